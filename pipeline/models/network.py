"""Small neural networks on named features, trained by Adam on any loss whose gradient is given.

Several are trained side by side and averaged, since one alone depends on its seed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from features import Columns
from features.windows import Array, Positions

WIDTHS = (96, 48)
BATCH, WARM_UP = 512, 200
LEARNING_RATE, WEIGHT_DECAY, MOMENTUM = 0.003, 0.15, 0.9

Gradient = Callable[[Array, Positions], Array]
"""Of the loss, from the outputs for some rows and those rows' positions. Both arrays are members by rows by outputs."""


@dataclass(frozen=True, eq=False)
class Network:
    features: list[str]
    centre: Array
    scale: Array
    has_gaps: NDArray[np.bool_]
    """For each feature, whether its being missing is an input too."""
    weights: list[Array]
    """For each layer, members by inputs by outputs. The last input is the constant."""

    def __call__(self, columns: Columns) -> Array:
        """Rows by outputs."""
        return self.outputs(self.inputs(columns))

    def outputs(self, inputs: Array) -> Array:
        return self._layers(inputs)[-1].mean(axis=0).astype(float)

    def member(self, number: int) -> "Network":
        return replace(self, weights=[layer[number : number + 1] for layer in self.weights])

    @classmethod
    def from_lists(cls, features: list[str], centre: Any, scale: Any, has_gaps: Any, weights: Any) -> "Network":
        layers = [np.array(layer, np.float32) for layer in weights]
        return cls(features, np.array(centre), np.array(scale), np.array(has_gaps, bool), layers)

    @classmethod
    def fit(
        cls, columns: Columns, gradient: Gradient, outputs: int, members: int, epochs: int, seed: int, jitter: float = 0
    ) -> "Network":
        """`jitter` is noise on the inputs, which keeps the network from memorising single seasons."""
        random, values = np.random.default_rng(seed), columns.values()
        centre = np.array([np.median(np.append(one[np.isfinite(one)], 0)) for one in values])
        scale = np.array(
            [np.nan_to_num(np.abs(one - middle)).mean() for one, middle in zip(values, centre, strict=True)]
        )
        has_gaps = np.array([np.isnan(one).any() for one in values])
        sizes = pairwise([len(columns) + has_gaps.sum(), *WIDTHS, outputs])
        weights = [random.normal(0, size**-0.5, (members, size + 1, after)).astype(np.float32) for size, after in sizes]
        weights[-1] *= 0
        network = cls(list(columns), centre, np.where(scale > 0, 2 * scale, np.inf), has_gaps, weights)
        inputs = network.inputs(columns)
        for part in np.array_split(inputs, len(inputs) // BATCH + 1) if jitter else ():
            part += jitter * random.standard_normal(part.shape, np.float32)
        order = np.concatenate([random.permutation(len(inputs)) for _ in range(epochs)])
        network._descend(inputs, gradient, np.array_split(order, len(order) // BATCH + 1))
        return network

    def inputs(self, columns: Columns) -> Array:
        """The features on one scale. Far values are drawn in, so that none rules the result."""
        scaled = np.array([columns[name] for name in self.features], np.float32)
        is_missing = np.isnan(scaled[self.has_gaps])
        # In place, since training has millions of rows.
        scaled -= self.centre[:, None].astype(np.float32)
        scaled /= self.scale[:, None].astype(np.float32)
        np.arcsinh(scaled, out=scaled)
        scaled *= 2
        scaled[np.isnan(scaled)] = 0
        by_row = np.empty((scaled.shape[1], len(scaled) + len(is_missing)), np.float32)
        return np.concatenate([scaled.T, is_missing.T], axis=1, out=by_row)

    def _layers(self, inputs: Array) -> list[Array]:
        layers = [inputs]
        for weights in self.weights:
            sums = layers[-1] @ weights[:, :-1]
            sums += weights[:, -1:]
            layers.append(sums if weights is self.weights[-1] else np.maximum(sums, 0, out=sums))
        return layers

    def _descend(self, inputs: Array, gradient: Gradient, batches: list[Positions]) -> None:
        moments = [np.zeros((2, *weights.shape), np.float32) for weights in self.weights]
        for number, rows in enumerate(batches):
            *layers, outputs = self._layers(inputs[rows])
            error: Array = gradient(outputs, rows).astype(np.float32)
            rate = LEARNING_RATE * min(number / WARM_UP, 1) * (1 - number / len(batches))
            for layer, weights, (mean, square) in zip(layers[::-1], self.weights[::-1], moments[::-1], strict=True):
                slope = np.concatenate([layer.swapaxes(-1, -2) @ error, error.sum(axis=1, keepdims=True)], axis=1)
                if layer is not layers[0]:
                    error = error @ weights[:, :-1].swapaxes(1, 2) * (layer > 0)
                mean += (1 - MOMENTUM) * (slope - mean)
                square += (1 - MOMENTUM) ** 2 * (slope**2 - square)
                weights -= rate * mean / (np.sqrt(square) + 1e-4)
                weights[:, :-1] *= 1 - rate * WEIGHT_DECAY
