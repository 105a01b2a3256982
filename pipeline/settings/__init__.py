"""Every setting, with its default. A config file holds the same names as the command-line options."""

import tomllib
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, Field, ValidationError, field_validator
from pydantic.fields import FieldInfo

from pipeline.messages import UserError, log, suggestion
from pipeline.settings.contest import ContestSettings, HubSettings
from pipeline.settings.models import RETIRED_KEYS, ModelSettings
from pipeline.settings.outlook import SEASONAL, OutlookSettings
from pipeline.settings.reading import ANSWER_TABLES, ReadingSettings
from pipeline.settings.section import AsList, Files, Metavar, Names, Section

CONFIG_FORMAT = 1
SHIPPED_CONFIGS = Path(__file__).parents[1] / "configs"
NAMING_FILES = ("covariates", "history", "overrides", "exceeds", "ensemble", "pretrained")
HUB_LEVELS = (0.01, 0.025, *(round(0.05 * step, 2) for step in range(1, 20)), 0.975, 0.99)


class TunedOn(Section):
    """The dates whose outcomes chose these settings. `tune` writes it."""

    start: date
    end: date


class Settings(ReadingSettings, ModelSettings, OutlookSettings, ContestSettings, HubSettings):
    format: int = CONFIG_FORMAT
    source: tuple[Path, ...] = Field(default=(), exclude=True)  # the config files that these came from
    model: Annotated[list[Any], AsList] = Field(default=["ensemble"], min_length=1)
    """ensemble (default), baseline, lightgbm, catboost, adaboost, diem, rt-mixed, seir, arima, chronos or blend.
    Or your own, as module:name.

    In Python also a `Model`, or a scikit-learn regressor.
    """
    target: Names = []
    """Only this target. Default: all."""
    quantiles: tuple[float, ...] = HUB_LEVELS
    """The levels, where no contest sets them. 0.5 is always added."""
    jobs: int | None = Field(default=None, ge=1)
    """Cores to use. Default: all."""
    scheduler: Annotated[str | None, Metavar("ADDRESS")] = None
    """Run on this Dask scheduler's workers."""

    covariates: Files = []
    """Static or dated covariates."""
    known_ahead: Names = []
    """A dated covariate whose future values are known."""
    history: Files = []
    """Other series, as extra training rows."""
    overrides: Annotated[Any, Metavar("FILE")] = None
    """Manual edits to the forecast."""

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

    @field_validator("quantiles")
    @classmethod
    def _ordered_with_median(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        if not all(0 < level < 1 for level in levels):
            raise ValueError("levels lie between 0 and 1")
        return tuple(sorted({0.5, *(round(level, 10) for level in levels)}))  # 3 x 0.05 is not 0.15


MODEL_TABLES = {name for name, field in ModelSettings.model_fields.items() if isinstance(field.default, Section)}
MODEL_DATA = {"history": "history"} | dict.fromkeys(("covariates", "known_ahead", "future_covariates"), "covariates")
"""By setting, the data that a model must use for the setting to matter."""

# The settings that commands take, as keywords and as options.
READING = ("target", *ReadingSettings.model_fields, "target_columns", "cutoff", "jobs")
COVARIATES = ("covariates", "known_ahead", "future_covariates")
MODELLING = ("model", *COVARIATES, "history", "quantiles", "seed", *sorted(MODEL_TABLES))
FORECASTING = (*MODELLING, "overrides")
CONTEST = tuple(ContestSettings.model_fields)
OUTLOOK = tuple(OutlookSettings.model_fields)
TOPICS = {
    "Options": ("target", "cutoff", "jobs"),
    "The model": FORECASTING,
    "The outlook": OUTLOOK,
    "Reading the data (seldom needed)": READING,
}
"""The headings of a command's help, the starter config and the reference."""

Config = str | Path | Settings | Sequence[Settings | str | Path] | None
AnySection = TypeVar("AnySection", bound=BaseModel)


def topic_of(name: str) -> str:
    return next((title for title, names in TOPICS.items() if name in names), "Options")


def settings_by_heading() -> dict[str, dict[str, FieldInfo]]:
    """Those that a user sets, by topic, and then each model's `[table]`. A hub says what its `[team]` holds."""
    fields = Settings.model_fields
    hidden = {*MODEL_TABLES, "format", "source", "tuned_on", "team"}
    plain = [name for name in (*FORECASTING, *READING, *fields) if name not in hidden]
    topics = {title: {name: fields[name] for name in plain if topic_of(name) == title} for title in TOPICS}
    tables = (name for name in fields if name in MODEL_TABLES)
    return topics | {f"[{name}]": type(fields[name].default).model_fields for name in tables}


def load_settings(config: Config = None, **options: Any) -> Settings:
    """Config files or shipped configs' names, each laid over those before, and then the options that are not None."""
    stored: dict[str, Any] = {}
    for one in [config] if isinstance(config, Settings | str | Path) else config or []:
        if isinstance(one, Settings):
            layer = {name: getattr(one, name) for name in one.model_fields_set}
        else:
            layer = _read_config(Path(one))
        stored = _laid_over(stored, layer) | {"source": (*stored.get("source", ()), *layer.get("source", ()))}
    given = {name: value for name, value in options.items() if value is not None}
    # An answer that is pasted from a question adds to those in the config.
    answers = validated(ReadingSettings, {name: given.pop(name) for name in ANSWER_TABLES if name in given}, "options")
    return validated(Settings, _laid_over(stored, _as_table(answers)) | given, "options")


def _laid_over(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. Any other value, a list included, is replaced.

    >>> _laid_over({"seed": 1, "booster": {"trees": 9, "lags": 2}}, {"booster": {"trees": 5}})
    {'seed': 1, 'booster': {'trees': 5, 'lags': 2}}
    """
    merged = under | over
    for name in under.keys() & over.keys():
        old, new = _as_table(under[name]), _as_table(over[name])
        if isinstance(old, dict) and isinstance(new, dict):
            merged[name] = _laid_over(old, new)
    return merged


def _as_table(value: Any) -> Any:
    return value.model_dump(exclude_unset=True) if isinstance(value, Section) else value


def _read_config(path: Path) -> dict[str, Any]:
    shipped = SHIPPED_CONFIGS / f"{path.name}.toml"
    if not path.exists() and shipped.exists():
        path = shipped
    stored = validated(Settings, _migrated(read_toml(path), path), str(path)).model_dump(exclude_unset=True)
    return with_files(stored, path.parent.joinpath) | {"source": (path,)}


def with_files(table: dict[str, Any], change: Callable[[Path], Any]) -> dict[str, Any]:
    """Changes each file that a config names. It names them relative to itself, so that it works from any folder."""

    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return with_files(value, change)
        if isinstance(value, list):
            return [change(Path(str(file))) for file in value]
        return change(Path(value)) if isinstance(value, str | Path) and value != SEASONAL else value

    return {name: changed(value) if name in NAMING_FILES else value for name, value in table.items()}


def _migrated(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    table = stored.get("ensemble")
    if not isinstance(table, dict) or not (retired := [key for key in RETIRED_KEYS if key in table]):
        return stored
    log.warning("%s: these [ensemble] keys are retired, and have no effect: %s.", path, ", ".join(retired))
    return stored | {"ensemble": {key: value for key, value in table.items() if key not in retired}}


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
        raise UserError(f"{source}: {name} = {fault['input']!r}: {fault['msg'].removeprefix('Value error, ')}.")
    owner: Any = section.model_fields[parents[0]].annotation if parents else section
    known = next(iter(get_args(owner)), owner).model_fields
    raise UserError(f"{source}: unknown setting '{'.'.join([*parents, key])}'. {suggestion(key, known)}")
