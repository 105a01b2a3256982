"""Every setting, with its default. A config file holds the same names as the command-line options."""

import math
import re
import tomllib
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError, field_validator

from pipeline.messages import UserError, suggestion
from pipeline.settings.hub import HubSettings
from pipeline.settings.models import ModelSettings
from pipeline.settings.reading import ReadingSettings
from pipeline.settings.section import AsList, Section

CONFIG_FORMAT = 1
SHIPPED_CONFIGS = Path(__file__).parents[1] / "configs"
HUB_LEVELS = (0.01, 0.025, *(round(0.05 * step, 2) for step in range(1, 20)), 0.975, 0.99)

Metric = Literal["male", "rmsle", "mae", "pinball", "wis"]


class TunedOn(Section):
    """The dates whose outcomes chose these settings. `tune` writes it."""

    start: date
    end: date


class Settings(ReadingSettings, ModelSettings, HubSettings):
    format: int = CONFIG_FORMAT
    source: Path | None = Field(default=None, exclude=True)
    """The config file that these came from."""
    model: Annotated[list[Any], AsList] = Field(default=["ensemble"], min_length=1)
    """Names, or `Model` objects."""
    target: Annotated[list[str], AsList] = []
    quantiles: tuple[float, ...] = HUB_LEVELS
    jobs: int | None = Field(default=None, ge=1)
    scheduler: str | None = None

    covariates: Annotated[list[Any], AsList] = []
    """Paths or frames, as is `history`."""
    known_ahead: Annotated[list[str], AsList] = []
    history: Annotated[list[Any], AsList] = []
    overrides: Any = None
    totals: bool = False
    exceeds: Any = None
    """A number, or a table of limits."""
    nowcast: bool = False

    tuned_on: TunedOn | None = None

    @property
    def changed(self) -> set[str]:
        """The settings that differ from their defaults, and could change a result."""
        fields = Settings.model_fields
        given = self.model_fields_set - {"format", "source", "jobs", "tuned_on"}
        # A frame cannot be compared with `!=`.
        return {name for name in given if repr(getattr(self, name)) != repr(fields[name].default)}

    @field_validator("format")
    @classmethod
    def _known_format(cls, version: int) -> int:
        if version != CONFIG_FORMAT:
            raise ValueError(f"this release reads format {CONFIG_FORMAT}; upgrade weekahead")
        return version

    @field_validator("exceeds")
    @classmethod
    def _number_or_table(cls, limit: Any) -> Any:
        with suppress(TypeError, ValueError):
            limit = float(limit.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", str(limit)) else limit)
        if isinstance(limit, float) and not 0 <= limit < math.inf:
            raise ValueError("a limit is a number of zero or more, or a table of them")
        return limit

    @field_validator("quantiles")
    @classmethod
    def _ordered_with_median(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        if not all(0 < level < 1 for level in levels):
            raise ValueError("levels lie between 0 and 1")
        return tuple(sorted({0.5, *(round(level, 10) for level in levels)}))  # 3 x 0.05 is not 0.15


MODEL_TABLES = {name for name, field in ModelSettings.model_fields.items() if isinstance(field.default, Section)}
MODEL_DATA = {"history": "history"} | dict.fromkeys(("covariates", "known_ahead", "future_covariates"), "covariates")
"""By setting, the data that a model must use for the setting to matter."""

Config = Settings | str | Path | None
AnySection = TypeVar("AnySection", bound=BaseModel)


def load_settings(config: Config = None, **options: Any) -> Settings:
    """A config file (or a shipped config's name), overridden by the options that are not None."""
    if isinstance(config, Settings):
        stored = {name: getattr(config, name) for name in config.model_fields_set}
    else:
        stored = {} if config is None else _read_config(Path(config))
    given = {name: value for name, value in options.items() if value is not None}
    return validated(Settings, stored | given, "options")


def _read_config(path: Path) -> dict[str, Any]:
    shipped = SHIPPED_CONFIGS / f"{path.name}.toml"
    if not path.exists() and shipped.exists():
        path = shipped
    stored = read_toml(path)
    settings = validated(Settings, stored, str(path))
    # Files are named relative to the config, so that it works from any folder.
    for name in ("covariates", "history"):
        if name in stored:
            stored[name] = [path.parent / str(file) for file in getattr(settings, name)]
    for name in ("overrides", "exceeds"):
        if isinstance(file := getattr(settings, name), str):
            stored[name] = path.parent / file
    return stored | {"source": path}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise UserError(f"{path}: no such file.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: not valid UTF-8 TOML: {error}.") from None


def validated(section: type[AnySection], values: dict[str, Any], source: str) -> AnySection:
    try:
        return section.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    *parents, key = (str(part) for part in fault["loc"])
    if fault["type"] != "extra_forbidden":
        name = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
        raise UserError(f"{source}: {name} = {fault['input']!r}: {fault['msg']}.")
    owner: Any = section.model_fields[parents[0]].annotation if parents else section
    known = next(iter(get_args(owner)), owner).model_fields
    raise UserError(f"{source}: unknown setting '{'.'.join([*parents, key])}'. {suggestion(key, known)}")
