import logging
from textwrap import dedent

import pandas as pd
import pytest

from pipeline import load_panel


@pytest.fixture(autouse=True)
def notices(caplog):
    caplog.set_level(logging.INFO, "weekahead")


@pytest.fixture
def saved(tmp_path):
    """Writes indented text as a file."""

    def save(text, name="counts.csv"):
        (tmp_path / name).write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return tmp_path / name

    return save


@pytest.fixture
def grid():
    """One target as it was read: regions by dates."""

    def read(data, target=None, **options):
        panel = load_panel(data, **options)
        (name,) = [target] if target else panel.targets
        return pd.DataFrame(panel.series[name].reported, panel.regions, panel.dates.strftime("%Y-%m-%d"))

    return read
