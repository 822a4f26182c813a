"""Parameters that are declared as annotated class attributes and checked by pydantic."""

import typing
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar, dataclass_transform

import pydantic

from streamer.core.errors import UsageError, unknown

T = TypeVar("T")
_TUNABLE = "tunable"
Tunable = Annotated[T, _TUNABLE]
"""Marks a parameter that may change while the graph runs: `limit_m: Tunable[float] = 4.0`."""

REQUIRED: Any = object()
_CONFIG = pydantic.ConfigDict(
    allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True
)


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    default: Any

    @property
    def tunable(self) -> bool:
        return _TUNABLE in getattr(self.annotation, "__metadata__", ())

    @property
    def description(self) -> str:
        notes = getattr(self.annotation, "__metadata__", ())
        return " ".join(filter(None, (getattr(note, "description", None) for note in notes)))

    def checked(self, value: Any) -> Any:
        try:
            adapter = pydantic.TypeAdapter(self.annotation, config=_CONFIG)
            return adapter.validate_python(value, strict=isinstance(value, bool))
        except pydantic.ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise UsageError(f"Parameter '{self.name}' cannot be {value!r}. {reason}.") from None


def parameters_of(cls: type) -> dict[str, Parameter]:
    return {
        name: Parameter(name, annotation, getattr(cls, name, REQUIRED))
        for name, annotation in typing.get_type_hints(cls, include_extras=True).items()
        if not name.startswith("_") and typing.get_origin(annotation) is not ClassVar
    }


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable:
    """An object that is fully described by its class and its parameters."""

    def __init__(self, **values: Any) -> None:
        parameters = parameters_of(type(self))
        for name, value in values.items():
            if name not in parameters:
                raise unknown("parameter", name, parameters)
            setattr(self, name, parameters[name].checked(value))
        for name, parameter in parameters.items():
            if parameter.default is REQUIRED and name not in values:
                raise UsageError(f"Parameter '{name}' has no default, so give it a value.")
        self.validate()

    def validate(self) -> None:
        """Raise UsageError if parameters that are each valid do not go together."""
