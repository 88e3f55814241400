"""What all specs are made of, and how plain config values become specs or short messages."""

import functools
import math
import pkgutil
import re
import warnings
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_serializer,
)

from ablate.errors import UserError, nearest

# Strict, or `true` would pass as 1.
Count = Annotated[int, Field(strict=True, ge=1)]
Amount = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(strict=True, ge=0, le=1)]

# Stored runs and their ids name our own classes by the modules that first held them.
STORED_NAMES = {
    "ablate.models.activations.": "ablate.tasks.images.models.activations.",
    "ablate.training.muon.Muon": "ablate.tasks.images.training.optimizers.Muon",
    "ablate.training.optimizers.": "ablate.tasks.images.training.optimizers.",
}
HYDRA_KEYWORDS = ("_args_", "_convert_", "_partial_", "_recursive_")


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True, defer_build=True)

    def plain(self) -> dict[str, Any]:
        """The spec as JSON types. Unset fields are left out, so a new one changes no run id."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Component(Spec):
    """A class or function, named by `_target_`. Every other key is one of its arguments."""

    model_config = ConfigDict(extra="allow")

    target: str = Field(alias="_target_")

    @field_validator("target")
    @classmethod
    def _as_stored(cls, target: str) -> str:
        return _renamed(target, {now: stored for stored, now in STORED_NAMES.items()})

    @model_serializer(mode="wrap")
    def _with_null_arguments(self, serialise: Any) -> dict[str, Any]:
        """Passing None is not the same as leaving an argument to its default."""
        return serialise(self) | {key: None for key, value in self.options.items() if value is None}

    @property
    def options(self) -> dict[str, Any]:
        return {key: value for key, value in self.extras.items() if key not in HYDRA_KEYWORDS}

    @property
    def extras(self) -> dict[str, Any]:
        return self.model_extra or {}

    def resolve(self) -> Any:
        if self.target.startswith("__main__"):
            raise UserError(f"Workers cannot import {self.target}. Move it into a file of its own.")
        try:
            return pkgutil.resolve_name(_renamed(self.target, STORED_NAMES))
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"Cannot import _target_ '{self.target}': {error}") from error

    def as_function(self) -> Any:
        """An instance of a class, or a function with its options filled in."""
        if isinstance(target := self.resolve(), type):
            return self.build()
        args, options = self._arguments()
        return functools.partial(target, *args, **options)

    def build(self, *args: Any, **kwargs: Any) -> Any:
        target, (first, options) = self.resolve(), self._arguments()
        try:
            return target(*first, *args, **options, **kwargs)
        except (TypeError, ValueError) as error:
            raise UserError(f"{self.target} rejects its settings: {error}") from error

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """Those that have a `_target_` of their own are built by Hydra, at any depth."""
        arguments: list[Any] = [self.extras.get("_args_", []), self.options]
        if self.extras.get("_recursive_", True) and "'_target_'" in repr(arguments):
            from hydra.errors import InstantiationException  # reports need not wait for Hydra
            from hydra.utils import instantiate

            # Hydra 1.4 asks for a list of trusted targets. Here the user may name any.
            warnings.filterwarnings("ignore", r"(?s).*_execution_whitelist_", module=__name__)
            try:
                arguments = instantiate(arguments, _convert_="all")
            except InstantiationException as error:
                cause = " ".join(str(error).splitlines()[:2])
                raise UserError(f"An argument of {self.target} cannot be built. {cause}") from error
        return arguments[0], arguments[1]


def _renamed(target: str, names: dict[str, str]) -> str:
    found = (new + target.removeprefix(old) for old, new in names.items() if target.startswith(old))
    return next(found, target)


def validated[S: Spec](kind: type[S], values: dict[str, Any], within: str = "") -> S:
    """`within` is the key that the values stand under, if any."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        # Of a union's complaints, the deepest is about the alternative that the user meant.
        fault = max(error.errors(), key=lambda each: len(each["loc"]))
        raise UserError(_explain(dict(fault), values, within)) from error


def label(value: Any) -> str:
    """A config value as it is written in tables and on the command line."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def number_in(text: str) -> float | None:
    """The finite number that a label stands for, if any."""
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def same_label(one: str, other: str) -> bool:
    """`1e-3` is `0.001`, `True` is `true`, and `null` is `none`."""
    try:
        return float(one) == float(other)
    except ValueError:
        return one.lower() == other.lower() or {one, other} == {"null", "none"}


def as_number(text: str) -> str | int | float:
    """A label stays text unless it is a number. Leading zeros mark a name, such as 007."""
    if re.fullmatch(r"[+-]?(0|[1-9]\d*)", text):
        return int(text)
    is_real = re.fullmatch(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?", text)
    return float(text) if is_real else text


def _explain(fault: dict[str, Any], values: Any, within: str) -> str:
    path, tagged = [within] if within else [], None
    for part in fault["loc"]:  # which also names the alternatives of unions
        if isinstance(values, dict) and values is not tagged and part == values.get("kind"):
            tagged = values
        elif isinstance(values, dict) and part in values:
            values = values[part]
            path.append(part)
        elif isinstance(values, list) and isinstance(part, int):
            values = values[part]
            path.append(str(part))
    key, message = ".".join(map(str, path)), fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        return f"Nothing reads the key '{key}', so it would have no effect."
    if fault["type"] == "missing":
        return f"{'.'.join([*path, str(fault['loc'][-1])])} is needed."
    if not key:
        return message
    if fault["type"] == "literal_error":
        choices = fault["ctx"]["expected"].split("'")[1::2]
        return f"{key}={label(values)} is not valid. {nearest(label(values), choices)}"
    return f"{key}={label(values)} is not valid: {message.replace('Input', 'it', 1)}."
