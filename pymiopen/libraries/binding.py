"""Turning a ctypes function and its parameters into something that Python calls by name, and help() describes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pymiopen.libraries.integers import without_truncation
from pymiopen.libraries.parameters import Arguments, Parameter
from pymiopen.support.resource import Claim

# With a real `def`, Python itself matches keywords and names what is missing, faster than a loop could.
# The claims are dropped at the end, or an exception's traceback would keep closed wrappers' memory alive.
_SOURCE = """
def {name}({names}):
    _arguments, _claims = [{names}], []
    try:
        return _native({converted})
    finally:
        _claims.clear()
"""


class ArgumentCountError(TypeError, ValueError):
    """`prepare` was given too many arguments, or too few."""


class BoundFunction(partial[Any]):
    """A function of the library. It has the attributes of a ctypes function, and may be passed to C as one."""

    _as_parameter_: Any  # the ctypes function
    declared_types: tuple[Any, ...]

    def __get__(self, instance: object, owner: object = None) -> "BoundFunction":
        # This makes help() show it as a function. As a class attribute it gets no `self`, like a ctypes function.
        return self

    def __repr__(self) -> str:
        return f"<C function {self.func.__name__}>"

    @property
    def restype(self) -> Any:
        return self._as_parameter_.restype

    @restype.setter
    def restype(self, restype: Any) -> None:
        self._as_parameter_.restype = restype

    @property
    def errcheck(self) -> Any:
        return self._as_parameter_.errcheck

    @errcheck.setter
    def errcheck(self, errcheck: Any) -> None:
        self._as_parameter_.errcheck = errcheck

    @property
    def argtypes(self) -> Any:
        """Assigning to it replaces all of our conversions with ctypes' own."""
        return self._as_parameter_.argtypes if self.func is self._as_parameter_ else self.declared_types

    @argtypes.setter
    def argtypes(self, argtypes: Any) -> None:
        self._as_parameter_.argtypes = argtypes
        # This is the only way to change the function that a partial calls.
        self.__setstate__((self._as_parameter_, (), {}, vars(self)))  # type: ignore[attr-defined]


def _docstring(name: str, parameters: list[Parameter]) -> str:
    lines = [f"{name} of miopen.h.", ""]
    lines += [f"{parameter.name} ({parameter.c_type}): {parameter.takes}" for parameter in parameters]
    return "\n".join(lines).rstrip()


def bind(name: str, native: Any, parameters: list[Parameter]) -> BoundFunction:
    """`native` must have no `argtypes`: if ctypes ran the conversions, it would turn a Ctrl-C into an ArgumentError."""
    names = [parameter.name for parameter in parameters]
    converted = [f"_convert_{name}({name}, _arguments, _claims)" for name in names]
    source = _SOURCE.format(name=name, names=", ".join(names), converted=", ".join(converted))
    scope: dict[str, Any] = {f"_convert_{parameter.name}": parameter.convert for parameter in parameters}
    scope["_native"] = native
    exec(compile(source, "<pymiopen's binding>", "exec"), scope)

    function = BoundFunction(scope[name])
    function._as_parameter_ = native
    function.declared_types = without_truncation(parameter.ctype for parameter in parameters)
    vars(function).update(__name__=name, __qualname__=name, __wrapped__=scope[name])
    function.__doc__ = _docstring(name, parameters)
    return function


def prepare(name: str, native: Any, parameters: list[Parameter], arguments: Arguments) -> Callable[[], object]:
    """A call with its arguments already converted. It holds the wrappers' native objects for as long as it lives."""
    if len(arguments) != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        raise ArgumentCountError(f"{name} takes {len(parameters)} arguments ({names}), not {len(arguments)}")
    claims: list[Claim] = []
    pairs = zip(parameters, arguments, strict=True)
    call = partial(native, *[parameter.convert(value, arguments, claims) for parameter, value in pairs])
    if claims:
        vars(call)["claims"] = claims
    return call
