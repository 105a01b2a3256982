import socket

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def steered():
    """Weekly counts, and covariates of which `push` sets the next week's growth."""
    random, regions, weeks = np.random.default_rng(1), 16, 30
    push = random.uniform(-0.4, 0.4, (regions, weeks))
    counts = 5000 * np.exp(push.cumsum(axis=1) - push)
    days = pd.date_range("2022-01-01", periods=weeks, freq="7D")
    keys = pd.MultiIndex.from_product([[f"R{n:02}" for n in range(regions)], days], names=["region", "date"])
    table = pd.DataFrame({"admissions": random.poisson(counts).ravel(), "push": push.ravel()}, keys).reset_index()
    return table.drop(columns="push"), table.drop(columns="admissions")


@pytest.fixture
def closed_port():
    """A loopback port that is held, so that nothing else can listen on it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
