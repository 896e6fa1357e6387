"""A family's loss and gradients over many rows: exposure, offsets, weights, chunks and float32."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray, Mask
from cgbm_lgb.distributions import Family, PredictedDistribution, _numerics
from cgbm_lgb.distributions._incomplete import Incomplete
from cgbm_lgb.distributions._links import IDENTITY, LOG

#: Rows that a family sees at once, so that its temporary arrays stay in the processor's cache.
CHUNK = 65_536

_LARGEST = float(np.finfo(np.float32).max)

Curvature = Literal["expected", "observed", "none"]

# Trial steps overflow, and so do branches that np.where does not take. Results are checked.
_ignoring_overflow = np.errstate(all="ignore")


class Objective:
    """Some rows, and the current score of each parameter on them.

    A score is the intercept, plus the offset, plus the trees so far. On a log link it includes
    the exposure too, which is just another offset there and so costs nothing in the loop.
    """

    def __init__(self, family: Family, rows: Observations, intercepts: Mapping[str, float]) -> None:
        self.family = family
        self.rows = rows
        self._observed = Incomplete(family) if rows.bounds else family
        self._powers = {} if rows.exposure is None else family.exposure_powers or {}
        self.scores = {name: self.constant_scores(name, intercepts[name]) for name in family.links}
        self._factors = {
            name: rows.units**power
            for name, power in self._powers.items()
            if family.links[name] is not LOG
        }
        # Only the weights' proportions matter, and these are safe to round to float32.
        self._weight = None if rows.weight is None else rows.weight / workers.mean(rows.weight)
        self._values = {name: np.empty(len(rows)) for name in family.parameters}
        self._values |= {**family.known(rows.units), **rows.bounds}
        self._outdated = set(family.parameters)

    def constant_scores(self, name: str, intercept: float) -> Array:
        """One parameter's scores without any trees."""
        scores = np.full(len(self.rows), intercept)
        scores += self.rows.offsets.get(name, 0.0)
        if name in self._powers and self.family.links[name] is LOG:
            scores += self._powers[name] * np.log(self.rows.units)
        return scores

    def set_scores(self, name: str, scores: Array) -> None:
        """Set one parameter's scores. The array is not copied."""
        self.scores[name] = scores
        if self.family.links[name] is IDENTITY and name not in self._factors:
            self._values[name] = scores
            self._outdated.discard(name)
        else:
            self._outdated.add(name)

    @classmethod
    def at(cls, family: Family, rows: Observations, scores: Mapping[str, Array]) -> "Objective":
        """Some rows at the given scores, which are not copied."""
        objective = cls(family, rows, dict.fromkeys(scores, 0.0))
        for name, own in scores.items():
            objective.set_scores(name, own)
        return objective

    def plus(self, sums: Mapping[str, Array | float]) -> "Objective":
        """Add to some parameters' scores, and return this objective."""
        for name, own in sums.items():
            self.set_scores(name, self.scores[name] + own)
        return self

    def subset(self, chosen: IntArray | Mask | slice) -> "Objective":
        """Some of the rows, at their current scores."""
        scores = {name: own[chosen] for name, own in self.scores.items()}
        return Objective.at(self.family, self.rows[chosen], scores)

    def distribution(self) -> PredictedDistribution:
        """Each row's distribution at the current scores."""
        values = {}
        for name, link in self.family.links.items():
            exposure = self.constant_scores(name, 0.0) - self.rows.offsets.get(name, 0.0)
            values[name] = link.inverse(self.scores[name] - exposure)
        return self.family.distribution(exposure=self.rows.exposure, **values)

    @_ignoring_overflow
    def logpdf(self) -> Array:
        """Each row's log-likelihood, without its weight."""
        return _joined(self._observed.logpdf(y, **values) for _, y, values in self._chunks())

    @_ignoring_overflow
    def row_losses(self) -> Array:
        """Each row's weighted negative log-likelihood."""
        return -self._weighted(self.logpdf(), slice(None))

    @_ignoring_overflow
    def loss(self) -> float:
        """The weighted mean of the negative log-likelihood."""
        return float(workers.mean(self.row_losses()))

    @_ignoring_overflow
    def row_derivatives(self, name: str) -> tuple[Array, Array]:
        """Each row's weighted gradient and expected information, at full precision."""
        parts = [self._gradient(name, "expected", *part) for part in self._chunks()]
        return _joined(part[0] for part in parts), _joined(part[1] for part in parts)

    @_ignoring_overflow
    def intercept_derivatives(self, names: Sequence[str]) -> tuple[Array, Array]:
        """The gradient of the loss in some intercepts, and the information about each."""
        totals = np.zeros((len(names), 2))
        for chunk, y, values in self._chunks():
            for total, name in zip(totals, names, strict=True):
                total += [d.sum() for d in self._gradient(name, "expected", chunk, y, values)]
        gradient, information = workers.allreduce_sum(totals).T / self.rows.count
        return gradient, information

    @_ignoring_overflow
    def gradient(self, name: str) -> Array:
        """Each row's weighted gradient, at full precision."""
        return _joined(self._gradient(name, "none", *part)[0] for part in self._chunks())

    @_ignoring_overflow
    def gradient_and_hessian(self, name: str, kind: Curvature) -> tuple[Float32Array, Float32Array]:
        """Each row's gradient and Hessian, for a tree. ``kind`` says what stands for the Hessian.

        Both are divided by the mean curvature. The Newton step stays the same, and LightGBM's
        penalties are then counted in average rows, whatever the unit of the response.
        """
        gradient, curvature = result = np.empty((2, len(self.rows)), dtype=np.float32)
        total = unit = 0.0
        for chunk, y, values in self._chunks():
            both = self._gradient(name, kind, chunk, y, values)
            total += both[1].sum()
            unit = unit or _rough_unit(total / len(y))
            for exact, rounded in zip(both, result, strict=True):
                rounded[chunk] = exact if unit in (0, 1) else exact * unit
        usual = workers.ratio(total, len(self.rows))
        result *= np.float32(1 / (usual * (unit or 1)) if usual else 0.0)
        if not (np.isfinite(gradient.sum() ** 2) and total * unit < _LARGEST):
            if self.family.links[name] is not IDENTITY:
                # Where the information vanishes, steps are far beyond their cap in any case.
                gradient.clip(-1e9, 1e9, out=gradient)
            # LightGBM would take NaN or infinity for "no split", and go on without a word.
            if not np.isfinite(result).all():
                raise ValueError(
                    f"The gradient of {name!r} is not finite on {len(self.rows):,} rows. Look for "
                    "extreme values in y, the offsets and the weights, or lower learning_rate."
                )
        return gradient, curvature

    @_ignoring_overflow
    def has_no_curvature(self, name: str) -> bool:
        """Whether the loss has a slope but no curvature on most rows, as an absolute value has."""
        straight = sloped = 0
        for _, y, values in self._chunks():
            square = self._observed.gradient(name, y, **values)[0] ** 2
            straight += int(np.sum(np.abs(self._hessian(name, y, values)) < 1e-6 * square))
            sloped += int(np.sum(square > 0))
        return workers.allreduce_sum(straight - sloped / 2) > 0

    @_ignoring_overflow
    def totals(self) -> tuple[float, float]:
        """The weighted means of the response as it is observed, and of its expectation."""
        observed = expected = 0.0
        for chunk, y, values in self._chunks():
            observed += self._weighted(y.T, chunk).sum()
            expected += self._weighted(self._observed.mean(**values).T, chunk).sum()
        observed, expected = workers.allreduce_sum(np.array([observed, expected])) / self.rows.count
        return observed, expected

    def balance_ratio(self) -> float:
        """The observed over the expected total, or NaN for a family without a mean."""
        with suppress(NotImplementedError), np.errstate(divide="ignore", invalid="ignore"):
            return float(np.divide(*self.totals()))
        return np.nan

    def _chunks(self) -> Iterator[tuple[slice, Array, dict[str, Array]]]:
        """The response and the parameters of its total, brought up to date chunk by chunk."""
        for start in range(0, len(self.rows), CHUNK):
            chunk = slice(start, start + CHUNK)
            values = _numerics.take(self._values, chunk)
            for name in self._outdated:
                self.family.links[name].inverse(self.scores[name][chunk], out=values[name])
                if name in self._factors:
                    values[name] *= self._factors[name][chunk]
            yield chunk, self.rows.y[chunk], values
        self._outdated.clear()

    def _gradient(
        self, name: str, kind: Curvature, chunk: slice, y: Array, values: dict[str, Array]
    ) -> tuple[Array, Array]:
        gradient, curvature = self._observed.gradient(name, y, **values)
        if kind == "none":
            curvature = np.ones_like(gradient)
        elif kind == "observed":
            curvature = np.abs(self._hessian(name, y, values))
        elif curvature is None:
            link = self.family.links[name]
            curvature = _numerics.by_differences(self._observed.logpdf, name, link, y, values)[1]
        if name in self._factors:
            factor = self._factors[name][chunk]
            gradient = gradient * factor
            curvature = curvature if kind == "none" else curvature * factor**2
        return self._weighted(gradient, chunk), self._weighted(curvature, chunk)

    def _hessian(self, name: str, y: Array, values: dict[str, Array]) -> Array:
        link = self.family.links[name]
        step = 30 * _numerics.difference_step(self._observed.logpdf, name, link, y, values)
        return _numerics.slope(
            lambda y, **at: self._observed.gradient(name, y, **at)[0], name, link, step, y, values
        )

    def _weighted(self, values: Array, chunk: slice) -> Array:
        return values if self._weight is None else values * self._weight[chunk]


def _rough_unit(curvature: float) -> float:
    """Until the mean curvature is known, a factor that keeps values within the range of float32."""
    return 0.0 if not curvature else 1.0 if 1e-6 < curvature < 1e6 else 1 / curvature


def _joined(chunks: Iterable[Array]) -> Array:
    """A worker may have no row at all on one side of a split."""
    return np.concatenate([*chunks] or [np.empty(0)])
