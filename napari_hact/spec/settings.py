"""The base of every stage's settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_hact.runtime.errors import InputError


class Settings(BaseModel):
    """Frozen, so that settings can key a cache, and strict, so that a typo is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """From a user's values, with an error that names the first wrong one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(first_fault(error)) from error


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), f"{first['msg']}."]))
