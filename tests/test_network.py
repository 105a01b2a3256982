"""The networks and their losses, on rules that are known."""

import numpy as np
from scipy.special import ndtri

from pipeline.models.network import Network
from pipeline.uncertainty.spread import LEARNT_LEVELS, SUMS, pinball_gradient

RANDOM = np.random.default_rng(0)


def test_a_network_learns_a_product_and_what_a_missing_value_means():
    a, b = RANDOM.uniform(-1, 1, (2, 20_000))
    columns = {"a": a, "b": np.where(b > 0.5, np.nan, b), "constant": np.ones_like(a)}
    truth = np.where(b > 0.5, 1, a * b)[:, None]
    network = Network.fit(columns, lambda outputs, rows: outputs - truth[rows], 1, 2, 20, 0)
    assert np.abs(network(columns) - truth).mean() < 0.03
    np.testing.assert_allclose(
        network(columns), (network.member(0)(columns) + network.member(1)(columns)) / 2, atol=1e-6
    )


def test_the_pinball_loss_finds_the_quantiles_of_a_normal_whose_width_varies():
    log_width = RANDOM.uniform(-1, 1, 40_000)
    errors, excess = RANDOM.normal(0, np.exp(log_width)), RANDOM.uniform(0, 2, len(log_width))

    def gradient(outputs, rows):
        return pinball_gradient(outputs, errors[rows], excess[rows])

    widths = np.exp(Network.fit({"x": log_width}, gradient, 7, 1, 10, 0)({"x": np.log([0.5, 2])}))
    np.testing.assert_allclose(widths[:, :-1] @ SUMS, np.outer([0.5, 2], ndtri(LEARNT_LEVELS)), rtol=0.1)
    np.testing.assert_allclose(widths[:, -1], 1.98, rtol=0.03)
