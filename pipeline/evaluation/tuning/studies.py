"""Keeps a search's finished trials in an Optuna storage: a SQLite file, a database, or memory."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import optuna
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from pipeline.messages import UserError, log

STUDY_FORMAT = 1
PREFIX = "weekahead-"
# Loose on purpose: a mistyped URL that was taken for a path would put its password in a file's name.
MEANT_AS_URL = re.compile(r"^[\w+]{2,}:|://|password=")

Storage = str | Path | None


def file_of(storage: Storage) -> Path | None:
    return None if storage is None or MEANT_AS_URL.search(str(storage)) else Path(storage)


@contextmanager
def opened_study(storage: Storage, key: str) -> Iterator[optuna.Study]:
    """The study named by `key`, new or resumed. Other studies in the storage are left as they are."""
    with ExitStack() as undo:
        undo.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        database = None
        if storage is not None:
            database = _connected(storage)
            undo.callback(database.engine.dispose)
            undo.callback(database.remove_session)
        try:
            yield _study(database, PREFIX + key, _spoken(storage))
        except (SQLAlchemyError, StorageInternalError):
            raise UserError(f"{_spoken(storage)} failed. Once it can be written, run again to resume.") from None


def _spoken(storage: Storage) -> str:
    """No part of a URL is ever repeated, nor a driver's message about one: either may hold the password."""
    return str(file_of(storage) or "The --storage database")


def _connected(storage: str | Path) -> RDBStorage:
    url, fix = str(storage), "Check that it is up, and the URL: postgresql://USER:PASSWORD@HOST/NAME."
    if path := file_of(storage):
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


def _study(database: RDBStorage | None, name: str, place: str) -> optuna.Study:
    names = optuna.get_all_study_names(database) if database else []
    if name not in names and any(other.startswith(PREFIX) for other in names):
        log.info("Starting a new study: the stored ones are of other data, settings or code.")
    study = optuna.create_study(storage=database, study_name=name, direction="minimize", load_if_exists=True)
    if (version := study.user_attrs.get("format", STUDY_FORMAT)) != STUDY_FORMAT:
        raise UserError(
            f"{place} holds a study of format {version}, and this release reads {STUDY_FORMAT}. "
            "Upgrade weekahead, or choose another --storage."
        )
    study.set_user_attr("format", STUDY_FORMAT)
    return study
