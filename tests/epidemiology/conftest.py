import numpy as np
import pandas as pd
import pytest

START = pd.Timestamp("2021-01-03")


@pytest.fixture(scope="session")
def long_table():
    """Arrays of regions by dates, as a table with a column for each. Regions are R00, R01 and so on."""

    def table(step=1, **columns):
        regions, dates = next(iter(columns.values())).shape
        keys = [[f"R{row:02}" for row in range(regions)], pd.date_range(START, periods=dates, freq=f"{step}D")]
        index = pd.MultiIndex.from_product(keys, names=["region", "date"])
        return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index).reset_index()

    return table


@pytest.fixture(scope="session")
def medians():
    """A forecast table's medians, regions by dates."""
    return lambda table: (
        table[table["quantile"] == 0.5].pivot(index="region", columns="date", values="value").to_numpy()
    )
