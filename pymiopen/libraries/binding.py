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
# Our own calls pass plain ints, which take a short cut.
_CONVERSION = (
    "_from_int_{name}({name}) if _type({name}) is _int and {low} <= {name} < {high} "
    "else _convert_{name}({name}, _arguments, _claims)"
)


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
        return self.declared_types

    @argtypes.setter
    def argtypes(self, argtypes: Any) -> None:
        self._as_parameter_.argtypes = self.declared_types = argtypes
        # This is the only way to change the function that a partial calls.
        self.__setstate__((self._as_parameter_, (), {}, vars(self)))  # type: ignore[attr-defined]


class Signature:
    """A C function's name and parameters.

    The `native` function that its methods take must have no `argtypes`. If ctypes ran the conversions, it would number
    the arguments in place of naming them, and turn a Ctrl-C into an ArgumentError.
    """

    def __init__(self, name: str, parameters: list[Parameter], argtypes: tuple[Any, ...]) -> None:
        self._name = name
        self._parameters = parameters
        self._argtypes = argtypes
        self._names = ", ".join(parameter.name for parameter in parameters)

    def _docstring(self) -> str:
        lines = [f"{self._name} of miopen.h.", ""]
        lines += [f"{parameter.name} ({parameter.c_type}): {parameter.takes}" for parameter in self._parameters]
        return "\n".join(lines).rstrip()

    def bind(self, native: Any) -> BoundFunction:
        scope: dict[str, Any] = {"_native": native, "_type": type, "_int": int}
        conversions = []
        for parameter in self._parameters:
            scope[f"_from_int_{parameter.name}"] = parameter.from_param
            scope[f"_convert_{parameter.name}"] = parameter.convert
            conversions.append(_CONVERSION.format(name=parameter.name, low=parameter.low, high=parameter.high))
        source = _SOURCE.format(name=self._name, names=self._names, converted=", ".join(conversions))
        exec(compile(source, "<pymiopen's binding>", "exec"), scope)

        function = BoundFunction(scope[self._name])
        function._as_parameter_ = native
        function.declared_types = without_truncation(self._argtypes)
        vars(function).update(__name__=self._name, __qualname__=self._name, __wrapped__=function.func)
        function.__doc__ = self._docstring()
        return function

    def prepare(self, native: Any, arguments: Arguments) -> Callable[[], object]:
        """A call with its arguments already converted. It holds the wrappers' native objects while it lives."""
        count = len(self._parameters)
        if len(arguments) != count:
            raise TypeError(f"{self._name} takes {count} arguments ({self._names}), not {len(arguments)}")
        claims: list[Claim] = []
        converted = []
        for parameter, value in zip(self._parameters, arguments, strict=True):
            # An RNN is prepared again whenever its addresses change, so plain ints take a short cut here too.
            if type(value) is int and parameter.low <= value < parameter.high:
                converted.append(parameter.from_param(value))
            else:
                converted.append(parameter.convert(value, arguments, claims))
        call = partial(native, *converted)
        vars(call)["claims"] = claims
        return call
