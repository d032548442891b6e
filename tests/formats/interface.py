"""The public interface as plain data: every name, base class, parameter, C declaration and flag."""

import ctypes
import dataclasses
import enum
import inspect
import io

import click

import pymiopen
import pymiopen.megengine
import pymiopen.torch
from pymiopen import _capi
from pymiopen.cli import main

# Users get these from other calls. Their constructors take private types.
NOT_CONSTRUCTED = ("Tape",)
# A release defined these itself. They still count where they come from another package's base class.
INHERITED = ("flatten_parameters",)


def is_ours(value):
    return getattr(value, "__module__", "").startswith("pymiopen")


def describe_function(function):
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is parameter.empty:
            default = None
        elif inspect.isfunction(default):
            default = "a function"
        else:
            default = repr(default)
        parameters.append([parameter.name, parameter.kind.name, default])
    return {"parameters": parameters}


def public_members(cls):
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    names |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    names |= {name for name in INHERITED if hasattr(cls, name)}
    protocols = {"__call__", "__enter__", "__exit__", "__array__", "__dlpack__", "__dlpack_device__"}
    return sorted(name for name in names if not name.startswith("_") or name in protocols)


def describe_class(name, cls):
    bases = [base.__name__ for base in cls.__mro__[1:] if not is_ours(base) or base.__name__ in pymiopen.__all__]
    yield name, {"bases": [base for base in bases if base not in ("ABC", "Generic", "ReprEnum")]}
    if issubclass(cls, enum.Enum):
        yield from ((f"{name}.{member.name}", {"value": member.value}) for member in cls)
        return
    if issubclass(cls, tuple):
        yield f"{name}()", describe_function(cls)
    elif inspect.isfunction(cls.__init__) and name not in NOT_CONSTRUCTED:
        yield f"{name}()", describe_function(cls.__init__)
    for member in public_members(cls):
        value = getattr(cls, member, None)
        if inspect.isfunction(value) or inspect.ismethod(value):
            yield f"{name}.{member}", describe_function(value)
        else:
            yield f"{name}.{member}", {"settable": True} if getattr(value, "fset", None) else {}


def describe_value(name, value):
    if inspect.isclass(value):
        yield from describe_class(name, value)
    else:
        yield name, describe_function(value) if callable(value) else {}


def describe_capi():
    for name, value in vars(_capi).items():
        if not name.lower().startswith("miopen"):
            continue
        if isinstance(value, _capi.Function):
            yield f"_capi.{name}", {"sizes": [ctypes.sizeof(kind) for kind in value.argtypes]}
        else:
            yield f"_capi.{name}", {"value": value} if isinstance(value, int) else {}


def describe_flags():
    for name, command in main.commands.items():
        for parameter in command.params:
            default = parameter.default if type(parameter.default) in (int, str) else None
            entry = {"takes": 0 if getattr(parameter, "is_flag", False) else parameter.nargs, "default": default}
            spellings = parameter.opts if isinstance(parameter, click.Option) else [parameter.name.upper()]
            yield from ((f"pymiopen {name} {spelling}", entry) for spelling in spellings)


def describe_interface():
    entries = {}
    for prefix, module in ("", pymiopen), ("torch.", pymiopen.torch), ("megengine.", pymiopen.megengine):
        for name in module.__all__:
            entries.update(describe_value(prefix + name, getattr(module, name)))
    # Public calls return these, though they are not exported.
    problem = pymiopen.read_logs(io.BytesIO(b"rnn -n 1")).commands[0].problem
    for value in problem, problem.batch:
        entries.update(describe_class(type(value).__name__, type(value)))
    entries.update(describe_capi())
    entries.update(describe_flags())
    return entries
