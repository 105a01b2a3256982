"""A table of settings: fixed once made, and with no unknown keys."""

from pydantic import BaseModel, BeforeValidator, ConfigDict

AsList = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple) else [value])


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
