"""A family's loss and gradients over many rows: exposure, offsets, weights, chunks and float32."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cgbm_lgb.arrays import Array, Float32Array
from cgbm_lgb.distributions import Family
from cgbm_lgb.distributions.links import LOG
from cgbm_lgb.observations import Observations

#: Rows that a family sees at once, so that its temporary arrays stay in the processor's cache.
CHUNK = 32_768


class Likelihood:
    """Some rows, and the current score of each parameter on them.

    A score is the intercept, plus the offset, plus the trees so far. On a log link it includes
    the exposure too, which is just another offset there and so costs nothing in the loop.
    """

    def __init__(self, family: Family, rows: Observations, intercepts: Mapping[str, float]) -> None:
        self.family = family
        self.rows = rows
        self.scores = {name: self.without_trees(name, intercepts[name]) for name in family.links}
        self._factors = {
            name: rows.exposure ** family.exposure_powers[name]
            for name, link in family.links.items()
            if rows.exposure is not None and link is not LOG
        }
        # Only the weights' proportions matter, and these are safe to round to float32.
        self._weight = None if rows.weight is None else rows.weight / rows.weight.mean()
        self._values = {name: np.empty(len(rows)) for name in family.parameters}
        self._outdated = set(family.parameters)

    def without_trees(self, name: str, intercept: float) -> Array:
        """The scores that one parameter starts from."""
        scores = np.full(len(self.rows), intercept)
        scores += self.rows.offsets.get(name, 0.0)
        if self.rows.exposure is not None and self.family.links[name] is LOG:
            scores += self.family.exposure_powers[name] * np.log(self.rows.exposure)
        return scores

    def move(self, name: str, scores: Array) -> None:
        """Set one parameter's scores. The array is not copied."""
        self.scores[name] = scores
        self._outdated.add(name)

    def loss(self) -> float:
        """The weighted mean of the negative log-likelihood."""
        total = sum(
            self._weighted(self.family.logpdf(y, **values), chunk).sum()
            for chunk, y, values in self._chunks()
        )
        return -float(total) / len(self.rows)

    def derivatives(self, names: Sequence[str]) -> tuple[Array, Array]:
        """The gradient of the loss in some intercepts, and the information about each."""
        totals = np.zeros((len(names), 2))
        for chunk, y, values in self._chunks():
            totals += [[d.sum() for d in self._gradient(name, chunk, y, values)] for name in names]
        gradient, information = totals.T / len(self.rows)
        return gradient, information

    def direction(self, name: str) -> tuple[Float32Array, Float32Array]:
        """Each row's gradient and curvature, for a tree.

        Both are divided by the mean curvature. The Newton step stays the same, and LightGBM's
        penalties are then counted in average rows, whatever the unit of the response.
        """
        gradient, curvature = result = np.empty((2, len(self.rows)), dtype=np.float32)
        total = 0.0
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            for chunk, y, values in self._chunks():
                gradient[chunk], curvature[chunk] = both = self._gradient(name, chunk, y, values)
                total += both[1].sum()
            result *= np.float32(len(self.rows) / total)
        # LightGBM would take NaN or infinity for "no split", and go on without a word.
        if not np.isfinite(result).all():
            raise FloatingPointError(
                f"The gradient of {name!r} is not finite. Look for extreme values in y, the "
                "offsets and the weights, or lower learning_rate."
            )
        return gradient, curvature

    def totals(self) -> tuple[float, float]:
        """The weighted means of the observed and of the expected response."""
        observed = expected = 0.0
        for chunk, y, values in self._chunks():
            observed += self._weighted(y, chunk).sum()
            expected += self._weighted(self.family.mean(**values), chunk).sum()
        return observed / len(self.rows), expected / len(self.rows)

    def _chunks(self) -> Iterator[tuple[slice, Array, dict[str, Array]]]:
        """The response and the parameters of its total, brought up to date chunk by chunk."""
        for start in range(0, len(self.rows), CHUNK):
            chunk = slice(start, start + CHUNK)
            values = {name: value[chunk] for name, value in self._values.items()}
            for name in self._outdated:
                self.family.links[name].inverse(self.scores[name][chunk], out=values[name])
                if name in self._factors:
                    values[name] *= self._factors[name][chunk]
            yield chunk, self.rows.y[chunk], values
        self._outdated.clear()

    def _gradient(
        self, name: str, chunk: slice, y: Array, values: dict[str, Array]
    ) -> tuple[Array, Array]:
        gradient, curvature = self.family.gradient(name, y, **values)
        if name in self._factors:
            factor = self._factors[name][chunk]
            gradient, curvature = gradient * factor, curvature * factor**2
        return self._weighted(gradient, chunk), self._weighted(curvature, chunk)

    def _weighted(self, values: Array, chunk: slice) -> Array:
        return values if self._weight is None else values * self._weight[chunk]
