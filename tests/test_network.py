"""The networks and their losses, on rules that are known."""

import numpy as np
from scipy.special import ndtri

from pipeline.models.network import Network
from pipeline.uncertainty.spread import LEARNT_LEVELS, OUTPUTS, SUMS, spread_gradient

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


def test_the_spreads_loss_finds_a_normals_quantiles_and_a_negative_binomials_parameters():
    log_width = RANDOM.uniform(-1, 1, 40_000)
    errors, excess = RANDOM.normal(0, np.exp(log_width)), RANDOM.uniform(0, 2, len(log_width))
    counts = np.where(RANDOM.random(len(errors)) < 0.7, RANDOM.negative_binomial(2, 2 / (2 + 3), len(errors)), np.nan)

    def gradient(outputs, rows):
        return spread_gradient(outputs, errors[rows], excess[rows], counts[rows], np.zeros(len(rows)))

    found = np.exp(Network.fit({"x": log_width}, gradient, OUTPUTS, 1, 10, 0)({"x": np.log([0.5, 2])}))
    np.testing.assert_allclose(found[:, :-3] @ SUMS, np.outer([0.5, 2], ndtri(LEARNT_LEVELS)), rtol=0.1, atol=1e-9)
    np.testing.assert_allclose(found[:, -3:], [[1.98, 3, 2]] * 2, rtol=0.1)
