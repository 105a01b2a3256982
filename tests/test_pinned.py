"""The default still makes the entries in `submissions/`. After a deliberate change, run `submissions/regenerate.py`."""

from pathlib import Path

import pandas as pd

from pipeline import submit

SUBMISSIONS = Path(__file__).parents[1] / "submissions"


def assert_same_file(written, pinned):
    pd.testing.assert_frame_equal(*(pd.read_csv(path, dtype={"location": str}) for path in (written, pinned)))


def test_a_daily_round(shared, tmp_path):
    submit(shared / "sberbank-2020", tmp_path / "entry.csv")
    assert_same_file(tmp_path / "entry.csv", SUBMISSIONS / "sberbank-2020.csv")


def test_a_weekly_round(shared, tmp_path):
    hub = shared / "flusight"
    submit(hub, tmp_path, "2025-01-11", history=hub / "auxiliary-data/ilinet-2010-2023.csv")
    assert_same_file(*(next(root.glob("model-output/*/*.csv")) for root in (tmp_path, SUBMISSIONS / "flusight")))
