"""What a search stores: the config that it chose, and the study that lets it resume."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import optuna
import pandas as pd
import tomli_w
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from optuna.trial import TrialState
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from pipeline.messages import UserError, log
from pipeline.settings import Settings, with_files
from pipeline.settings.contest import FunctionMetric
from pipeline.settings.section import Metavar
from pipeline.storage.writes import refuse_overwriting, relative_path, write_outputs

OF_THIS_MACHINE = {"jobs", "scheduler"}
STUDY_FORMAT = 1
CARRIED_OVER = 5
PREFIX = "weekahead-"
# Loose on purpose: a mistyped URL that was taken for a path would put its password in a file's name.
MEANT_AS_URL = re.compile(r"^[\w+]{2,}:|://|password=")

Storage = Annotated[str | Path | None, Metavar("FILE|URL")]


def checked_storage(out: Path | None, storage: Storage, inputs: list[Path]) -> Storage:
    """Where the study is kept, once it is known that neither it nor the config would replace an input."""
    if out:
        refuse_overwriting(out, inputs)
        storage = storage or out.absolute().with_suffix(".study.db")
    if file := _file_of(storage):
        refuse_overwriting(file, inputs)
        if out and file.resolve() == out.resolve():
            raise UserError(f"{out} cannot hold both the config and the study. Choose another --storage.")
    return storage


def write_config(settings: Settings, remarks: list[str], out: Path) -> None:
    """The user's other settings are carried over."""
    values = settings.model_dump(exclude=OF_THIS_MACHINE, exclude_unset=True, exclude_none=True)
    values = {"format": settings.format} | values | {"model": settings.model[0]}
    if not settings.target:  # laid over another config, an empty list would clear its targets
        values.pop("target", None)
    for name, value in list(values.items()):
        if any(
            isinstance(one, pd.DataFrame | FunctionMetric) for one in (value if isinstance(value, list) else [value])
        ):
            log.warning("A config cannot hold a frame or code. Pass `%s=` again wherever you use %s.", name, out)
            del values[name]
    if isinstance(settings.cutoff, dict):
        values["cutoff"] = {str(round): day for round, day in settings.cutoff.items()}
    values = with_files(values, lambda file: relative_path(file, out.parent).as_posix())
    lines = [line for remark in ["Written by `weekahead tune`.", *remarks] for line in textwrap.wrap(remark, 100)]
    write_outputs({out: ("".join(f"# {line}\n" for line in lines) + tomli_w.dumps(values)).encode()})
    log.info("Wrote %s", out)


def _file_of(storage: Storage) -> Path | None:
    return None if storage is None or MEANT_AS_URL.search(str(storage)) else Path(storage)


@contextmanager
def opened_study(storage: Storage, key: str, goes_on: bool = False) -> Iterator[optuna.Study]:
    """The study named by `key`, new or resumed. Other studies in the storage are left as they are.

    A new study that `goes_on` from the last one keeps that one's best parameters, as its attribute `earlier`.
    """
    with ExitStack() as undo:
        undo.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        database = None
        if storage is not None:
            database = _connected(storage)
            undo.callback(database.engine.dispose)
            undo.callback(database.remove_session)
        try:
            yield _study(database, PREFIX + key, _spoken(storage), goes_on)
        except (SQLAlchemyError, StorageInternalError):
            raise UserError(f"{_spoken(storage)} failed. Once it can be written, run again to resume.") from None


def _spoken(storage: Storage) -> str:
    """No part of a URL is ever repeated, nor a driver's message about one: either may hold the password."""
    return str(_file_of(storage) or "The --storage database")


def _connected(storage: str | Path) -> RDBStorage:
    url, fix = str(storage), "Check that it is up, and the URL: postgresql://USER:PASSWORD@HOST/NAME."
    if path := _file_of(storage):
        path.parent.mkdir(parents=True, exist_ok=True)
        url = URL.create("sqlite", database=str(path)).render_as_string()
        fix = "It is damaged, read-only or not a study, or the disk is full. Choose another --storage."
    try:
        return RDBStorage(url.replace("{", "{{").replace("}", "}}"))  # Optuna takes it for a template
    except ImportError:
        fix = "Install its driver, such as psycopg for PostgreSQL or mysqlclient for MySQL."
    except RuntimeError:
        fix = "Another release of Optuna wrote it. Run `optuna storage upgrade`, or choose another --storage."
    except Exception:  # each driver has errors of its own, and they may quote the URL
        pass
    raise UserError(f"{_spoken(storage)} could not be opened. {fix}")


def _study(database: RDBStorage | None, name: str, place: str, goes_on: bool) -> optuna.Study:
    names = [one for one in optuna.get_all_study_names(database) if one.startswith(PREFIX)] if database else []
    study = optuna.create_study(storage=database, study_name=name, direction="minimize", load_if_exists=True)
    if database and names and name not in names:
        log.info("Starting a new study: the stored ones are of other data, settings or code.")
        if goes_on:
            trials = optuna.load_study(study_name=names[-1], storage=database).get_trials(states=[TrialState.COMPLETE])
            best = sorted(trials, key=lambda trial: trial.values)[:CARRIED_OVER]
            study.set_user_attr("earlier", [trial.params for trial in best])
            log.info("The last one's best settings are tried first.")
    if (version := study.user_attrs.get("format", STUDY_FORMAT)) != STUDY_FORMAT:
        raise UserError(
            f"{place} holds a study of format {version}, and this release reads {STUDY_FORMAT}. "
            "Upgrade weekahead, or choose another --storage."
        )
    study.set_user_attr("format", STUDY_FORMAT)
    return study
