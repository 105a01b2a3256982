import shutil
import sqlite3
import traceback
from contextlib import closing
from pathlib import Path

import optuna
import pytest

from pipeline import UserError, load_settings, tune
from pipeline.evaluation.tuning.files import STUDY_FORMAT, opened_study

PASSWORD = "hunter2"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@127.0.0.1:{port}/studies",
        "postgresql://ann:{{hunter2}}@127.0.0.1:{port}/studies",
        "postgresql://127.0.0.1:{port}/studies?password=hunter2",
        "postgres:/ann:hunter2@127.0.0.1:{port}/studies",
        "nosuchdb://ann:hunter2@127.0.0.1:{port}/studies",
        "sqlite://ann:hunter2@127.0.0.1:{port}/studies",
        "ann:hunter2@127.0.0.1:{port}/studies",
    ],
)
def test_a_database_that_cannot_be_opened_does_not_give_its_password_away(url, closed_port, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (
        pytest.raises(UserError, match="could not be opened") as caught,
        opened_study(url.format(port=closed_port), ""),
    ):
        pass
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert not list(tmp_path.iterdir())


def test_a_working_url_reaches_no_notice_config_or_result(outbreak, tmp_path, caplog):
    caplog.set_level("INFO")
    database, out = tmp_path / f"{PASSWORD}.db", tmp_path / "tuned.toml"
    options = {"horizon": 7, "model": "lightgbm", "metric": "male", "splits": 2, "held_out": 1, "jobs": 1}
    table = tune(outbreak, 1, out, storage=f"sqlite:///{database}", target="cases", **options)
    assert set(tmp_path.iterdir()) == {database, out}
    assert PASSWORD not in caplog.text + out.read_text() + repr(table.attrs)


def test_a_study_of_another_format_is_refused(tmp_path):
    with opened_study(tmp_path / "study.db", "key") as study:
        assert study.user_attrs["format"] == STUDY_FORMAT
        study.set_user_attr("format", STUDY_FORMAT + 1)
    with (
        pytest.raises(UserError, match="format 2, and this release reads 1"),
        opened_study(tmp_path / "study.db", "key"),
    ):
        pass


def test_a_file_that_is_no_study_is_left_alone(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("not a database")
    with pytest.raises(UserError, match="not a study"), opened_study(notes, "key"):
        pass
    assert notes.read_text() == "not a database"


def test_a_file_name_is_taken_as_written(tmp_path):
    with opened_study(path := tmp_path / "100% {new} ?.db", "key"):
        assert list(tmp_path.iterdir()) == [path]


def test_the_first_releases_config_and_study_open_whole_and_tuning_goes_on_from_them(outbreak, tmp_path):
    stored, storage = Path(__file__).parent / "format-1", tmp_path / "tuned.study.db"
    config = shutil.copy(stored / "tuned.toml", tmp_path)
    with closing(sqlite3.connect(storage)) as database:
        database.executescript((stored / "study.sql").read_text())
    settings = load_settings(config)
    assert (settings.target, settings.booster.trees, str(settings.tuned_on.end)) == (["cases"], 100, "2021-03-27")
    (old,) = optuna.get_all_study_names(f"sqlite:///{storage}")

    def old_trials():
        with opened_study(storage, old.removeprefix("weekahead-")) as study:
            return [(trial.params, trial.value, trial.intermediate_values) for trial in study.trials]

    before = old_trials()
    options = {"horizon": 7, "metric": "male", "splits": 2, "held_out": 1, "target": "cases", "jobs": 1}
    untuned, *carried = tune(outbreak, 3, config, model="lightgbm", **options).attrs["trials"]
    assert len(before) == 2 and old_trials() == before
    assert untuned["target"] == "trend_ratio"
    kept = [(trial["target"], trial["trees"]) for trial in carried]
    assert kept[0] == ("mean_ratio", 100)

    on_other_dates = tune(outbreak[outbreak["date"] < "2021-03-21"], 2, config, model="lightgbm", **options)
    assert (on_other_dates.attrs["trials"][1]["target"], on_other_dates.attrs["trials"][1]["trees"]) not in kept


def test_the_command_takes_a_database_url_from_the_environment(cli, outbreak, tmp_path, monkeypatch):
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    monkeypatch.setenv("WEEKAHEAD_STORAGE", url := f"sqlite:///{tmp_path}/shared.db")
    done = cli("tune", "counts.csv", "--target=cases", "--horizon=1", "--trials=1", "--splits=2", "--out=tuned.toml")
    assert done.returncode == 0, done.stderr
    assert len(optuna.load_study(study_name=None, storage=url).trials) == 1
