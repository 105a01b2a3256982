"""Small made-up contests, one of each kind."""

import json
import logging
from contextlib import contextmanager
from functools import cache

import numpy as np
import pandas as pd
import pytest

from pipeline import simulate_outbreak

WEEK = pd.Timedelta(weeks=1)
WEEKS = pd.date_range("2024-01-03", periods=20, freq=WEEK)
POPULATIONS = {"01": 500_000, "02": 2_000_000, "US": 2_500_000}
LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]
CATEGORIES = ["large_decrease", "decrease", "stable", "increase", "large_increase"]
SCHEMA = {
    "type": "object",
    "properties": {
        "team_abbr": {"type": "string"},
        "model_abbr": {"type": "string"},
        "version": {"type": "string"},
        "license": {"type": "string", "enum": ["CC0-1.0"], "description": "Terms of use."},
    },
    "required": ["team_abbr", "model_abbr", "license"],
}

VALIDATIONS = """
default:
  validate_model_data:
    dates: {fn: opt_check_tbl_horizon_timediff, args: {t0_colname: origin_date, t1_colname: target_date}}
    sizes:
      fn: opt_check_tbl_counts_lt_popn
      args:
        targets: !expr list(target = 'pox beds')
"""


@pytest.fixture(autouse=True)
def notices(caplog):
    caplog.set_level(logging.INFO, "weekahead")


@pytest.fixture(scope="module")
def made():
    """For what a module's tests would each work out alike."""
    return {}


@pytest.fixture
def local_git(tmp_path, monkeypatch):
    """Git takes the folders in `host` for GitHub's repositories, and cannot reach the network."""
    (config := tmp_path / "gitconfig").write_text(
        f'[url "{(tmp_path / "host").as_uri()}/"]\ninsteadOf = https://github.com/\n'
        "[uploadpack]\nallowFilter = true\nallowAnySHA1InWant = true\n[user]\nname = a\nemail = a@example.org\n"
    )
    for name, value in {"CONFIG_GLOBAL": config, "CONFIG_NOSYSTEM": 1, "ALLOW_PROTOCOL": "file"}.items():
        monkeypatch.setenv(f"GIT_{name}", str(value))


def task(target, units, horizons, **outputs):
    def optional(values):
        return {"required": None, "optional": values}

    days = pd.date_range(WEEKS[1], periods=26, freq=WEEK).strftime("%Y-%m-%d").tolist()
    ids = {
        "origin_date": optional(days[1:20]),
        "target": optional([target]),
        "horizon": optional(horizons),
        "location": optional(list(POPULATIONS)),
        "target_date": optional(days if horizons else None),
    }
    about = {"target_id": target, "target_keys": {"target": target}, "target_units": units, "time_unit": "week"}
    return {"task_ids": ids, "output_type": outputs, "target_metadata": [about]}


def output(ids, is_required=False, **bounds):
    value = {"type": "double", "minimum": 0, **bounds}
    return {"output_type_id": {"required": ids}, "is_required": is_required, "value": value}


def hub_tasks():
    """Unlike CDC's hubs in its column names, weekday, targets, horizons, levels and bounds."""
    sampling = {
        "type": "character",
        "max_length": 9,
        "min_samples_per_task": 40,
        "max_samples_per_task": 40,
        "compound_taskid_set": ["origin_date", "location", "target"],
    }
    sample = {"output_type_id_params": sampling, "is_required": False, "value": {"type": "integer", "minimum": 0}}
    tasks = [
        task("pox beds", "count", [-1, 0, 1, 2], quantile=output(LEVELS, True), sample=sample),
        task("pox share", "proportion", [0, 1], quantile=output([0.2, 0.5, 0.8], maximum=0.05)),
        task("pox trend", "rate", [0, 1], pmf=output(CATEGORIES, maximum=1)),
        task("pox peak", "count", None, quantile=output(LEVELS)),
    ]
    due = {"relative_to": "origin_date", "start": -6, "end": -1}
    rounds = [{"round_id_from_variable": True, "round_id": "origin_date", "model_tasks": tasks, "submissions_due": due}]
    return {"schema_version": "hubverse/v6.0.0/tasks-schema.json", "rounds": rounds}


def hub_releases():
    """A release four days after each week, whose newest week is a tenth short."""
    keys = pd.MultiIndex.from_product([WEEKS, POPULATIONS], names=["target_date", "location"]).to_frame(index=False)
    size = keys["location"].map(POPULATIONS) / 1e4
    beds = np.random.default_rng(0).poisson(size * (2 + np.sin(keys.index / 12)))
    final = pd.concat(
        [
            keys.assign(target="pox beds", observation=beds),
            keys.assign(target="pox share", observation=beds / size / 60),
        ]
    )
    releases = pd.concat([final[final["target_date"] <= week].assign(as_of=week) for week in WEEKS], ignore_index=True)
    short = releases["as_of"].eq(releases["target_date"]) & releases["target"].eq("pox beds")
    releases.loc[short, "observation"] = (releases["observation"] * 0.9).round()
    return releases.assign(as_of=releases["as_of"] + pd.Timedelta(days=4))


@pytest.fixture
def hub(tmp_path):
    return written(tmp_path / "hub", hub_files())


@cache
def hub_files():
    """Rounds on Wednesdays from 2024-01-17 to 2024-05-22, and two teams' entries for April's."""
    files = {
        "hub-config/tasks.json": json.dumps(hub_tasks()),
        "hub-config/admin.json": json.dumps({"file_format": ["csv", "parquet"]}),
        "hub-config/model-metadata-schema.json": json.dumps(SCHEMA),
        "hub-config/validations.yml": VALIDATIONS,
        "auxiliary-data/locations.csv": pd.Series(POPULATIONS, name="population").rename_axis("location").to_csv(),
        "target-data/time-series.csv": hub_releases().to_csv(index=False),
    }
    for model, scale in {"Pox-baseline": 3, "Uni-model": 4}.items():
        for day in WEEKS[WEEKS.month == 4]:
            names = ["location", "horizon", "output_type_id"]
            rows = pd.MultiIndex.from_product([POPULATIONS, range(3), LEVELS], names=names).to_frame(index=False)
            rows = rows.assign(
                value=rows["location"].map(POPULATIONS) / 1e4 * scale * rows["output_type_id"],
                origin_date=day,
                target_date=day + rows["horizon"] * WEEK,
                target="pox beds",
                output_type="quantile",
            )
            files[f"model-output/{model}/{day.date()}-{model}.csv"] = rows.to_csv(index=False)
    return files


@pytest.fixture
def template(tmp_path):
    """In Kaggle's shape: `test.csv` overlaps the training days by two, and runs five past them."""
    counts = simulate_outbreak(regions=3, days=45).drop(columns="population")
    test = counts[counts["date"] >= "2021-02-10"].reset_index(drop=True).rename_axis("ForecastId")
    files = {
        "train.csv": counts[counts["date"] < "2021-02-12"].to_csv(index=False),
        "test.csv": test[["region", "date"]].to_csv(),
        "submission.csv": test[["cases", "deaths"]].mul(0).to_csv(),
        "truth.csv": test.to_csv(index=False),
        "entries/oracle.csv": test[["cases", "deaths"]].add(1).to_csv(),
    }
    return written(tmp_path / "template", files)


@pytest.fixture
def table(tmp_path):
    """Three Mondays' releases, each forecast for two Saturdays."""
    counts = simulate_outbreak(regions=3, days=70).drop(columns="population")
    origins = pd.date_range("2021-02-08", periods=3, freq=WEEK)
    cells = counts.melt(["date", "region"], var_name="target").merge(pd.DataFrame({"origin": origins}), how="cross")
    truth = cells[(cells["date"] - cells["origin"]).dt.days.isin([5, 12])]
    releases = [counts[counts["date"] < day].assign(as_of=day, cases=counts["cases"] + day.day) for day in origins]
    entries = [truth.assign(model=name, value=truth["value"] + miss) for name, miss in {"near": 2, "far": 80}.items()]
    files = {
        "observations.csv": pd.concat(releases).to_csv(index=False),
        "truth.csv": truth.to_csv(index=False),
        "entries.csv": pd.concat(entries).to_csv(index=False),
        "contest.toml": 'baseline = "far"',
    }
    return written(tmp_path / "table", files)


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def model_tasks(hub):
    """The hub's model tasks, to be changed in a `with` block."""

    @contextmanager
    def editing():
        config = json.loads((path := hub / "hub-config" / "tasks.json").read_text())
        yield config["rounds"][0]["model_tasks"]
        path.write_text(json.dumps(config))

    return editing


@pytest.fixture
def rewrite():
    """Passes a CSV file's rows through a function."""

    def change(path, function):
        function(pd.read_csv(path, dtype={"location": str})).to_csv(path, index=False)

    return change
