"""What all specs are made of."""

import functools
import pkgutil
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from ablate.errors import UserError

# Strict, or `true` would pass as 1.
Count = Annotated[int, Field(strict=True, ge=1)]
Amount = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(strict=True, ge=0, le=1)]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True, defer_build=True)

    def plain(self) -> dict[str, Any]:
        """The spec as JSON types. Unset fields are left out, so a new one changes no run id."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Component(Spec):
    """A class or function, named by `_target_`. Every other key is one of its arguments."""

    model_config = ConfigDict(extra="allow")

    target: str = Field(alias="_target_")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def resolve(self) -> Any:
        if self.target.startswith("__main__"):
            raise UserError(f"Workers cannot import {self.target}. Move it into a file of its own.")
        try:
            return pkgutil.resolve_name(self.target)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"Cannot import _target_ '{self.target}': {error}") from error

    def as_function(self) -> Any:
        """An instance of a class, or a function with its options filled in."""
        target = self.resolve()
        return (
            self.build() if isinstance(target, type) else functools.partial(target, **self.options)
        )

    def build(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.resolve()(*args, **self.options, **kwargs)
        except (TypeError, ValueError) as error:
            raise UserError(f"{self.target} rejects its settings: {error}") from error
