"""The spliced family: a body of ordinary claims, and a tail of large ones."""

from collections.abc import Mapping

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family, Gradient, share, weighted_quantile
from cgbm_lgb.distributions._links import LOG, LOGIT, Link
from cgbm_lgb.distributions._numerics import integral, take
from cgbm_lgb.distributions._support import POSITIVE
from cgbm_lgb.distributions._zero_modified import on_rows
from cgbm_lgb.distributions.gamma import Gamma
from cgbm_lgb.distributions.generalized_pareto import GeneralizedPareto
from cgbm_lgb.distributions.lognormal import LogNormal

_BODIES: dict[str, LogNormal | Gamma] = {"lognormal": LogNormal(), "gamma": Gamma()}
_TAIL = GeneralizedPareto()
#: By default, this share of the training rows lies above the threshold.
_TAIL_SHARE = 0.1


class Spliced(Family):
    """A lognormal or gamma body for ordinary claims, and a generalised Pareto tail for large ones.

    With ``tail_probability``, an amount is the threshold plus a generalised Pareto excess with
    ``tail_scale`` and ``tail_shape``. Otherwise it follows the body, truncated at the threshold.

    :Support: ``y > 0``
    :Links: ``body_median`` and ``body_sigma`` log, or for a gamma body ``body_mean`` and
        ``body_dispersion``; ``tail_probability`` logit; ``tail_scale`` and ``tail_shape`` log
    :Exposure: not accepted

    Parameters
    ----------
    body : {"lognormal", "gamma"}, default "lognormal"
        The family of the amounts up to the threshold.
    threshold : float, optional
        The same for all rows. By default, a fit takes the 90% quantile of its uncensored responses.

    Examples
    --------
    >>> from cgbm_lgb.distributions import Spliced
    >>> dist = Spliced(threshold=5000).distribution(
    ...     body_median=1000, body_sigma=1, tail_probability=0.1, tail_scale=2000, tail_shape=0.5
    ... )
    >>> dist.sf(9000)
    array([0.025])
    """

    name = "spliced"
    support = POSITIVE
    heavy_tailed = True
    tail_parameters = ("tail_shape",)

    def __init__(self, body: str = "lognormal", threshold: float | None = None) -> None:
        if body not in _BODIES:
            raise ValueError(f"body must be 'lognormal' or 'gamma', not {body!r}.")
        if threshold is not None and not 0 < threshold < np.inf:
            raise ValueError(f"threshold must be a positive amount, not {threshold!r}.")
        self.body = body
        self.threshold = None if threshold is None else float(threshold)

    @property
    def links(self) -> Mapping[str, Link]:  # type: ignore[override]
        body = {f"body_{name}": link for name, link in self._body.links.items()}
        return body | {"tail_probability": LOGIT, "tail_scale": LOG, "tail_shape": LOG}

    @property
    def spreads(self) -> Mapping[str, float]:  # type: ignore[override]
        return {f"body_{name}": power for name, power in self._body.spreads.items()}

    def for_data(self, y: Array, weight: Array) -> Family:
        threshold = self.threshold or weighted_quantile(y, weight, 1 - _TAIL_SHARE)
        for side, rows in (("up to", y <= threshold), ("above", y > threshold)):
            if len(np.unique(y[rows])) < 2:
                raise ValueError(
                    f"'spliced' needs different uncensored amounts {side} its threshold of "
                    f"{threshold:g}. Choose another with Spliced(threshold=...)."
                )
        return Spliced(self.body, threshold)

    def logpdf(self, y: Array, **values: Array) -> Array:
        cut, p, body, tail = self._parts(values)
        ordinary = np.log1p(-p) + self._body.logpdf(y, **body) - self._logcdf(cut, **body)
        large = np.flatnonzero(y > cut)
        ordinary[large] = np.log(p[large]) + _TAIL.logpdf((y - cut)[large], **take(tail, large))
        return ordinary

    def gradient(self, parameter: str, y: Array, **values: Array) -> Gradient:
        cut, p, body, tail = self._parts(values)
        part, name = parameter.split("_")
        if name == "probability":
            return p - (y > cut), p * (1 - p)
        if part == "tail":
            rows = np.flatnonzero(y > cut)
            return on_rows(rows, len(y), _TAIL.gradient(name, (y - cut)[rows], **take(tail, rows)))
        # The information is that of the body before it is cut off.
        gradient, information = self._body.gradient(name, y, **body)
        gradient -= self._body.tail_gradient(name, cut, False, **body)
        ordinary = y <= cut
        return gradient * ordinary, None if information is None else information * ordinary

    def guess(self, y: Array, exposure: Array, weight: Array) -> dict[str, float]:
        large = y > self._cut
        body = self._body.guess(y[~large], exposure[~large], weight[~large])
        tail = _TAIL.guess(y[large] - self._cut, exposure[large], weight[large])
        values = *body.values(), share(large, weight), *tail.values()
        return dict(zip(self.links, values, strict=True))

    def rescaled(self, factor: float) -> tuple[Family, tuple[str, ...]]:
        return Spliced(self.body, factor * self._cut), (self.parameters[0], "tail_scale")

    def mean_directions(self) -> dict[str, int | None]:
        # A wider body has more small amounts, but also more just below the threshold.
        return {name: None if name in self.spreads else 1 for name in self.links}

    def mean(self, **values: Array) -> Array:
        cut, p, body, tail = self._parts(values)
        return (1 - p) * self._body_moment(1, cut, cut, body) + p * (cut + _TAIL.mean(**tail))

    def var(self, **values: Array) -> Array:
        cut, p, body, tail = self._parts(values)
        first, second = (self._body_moment(order, cut, cut, body) for order in (1, 2))
        between = p * (1 - p) * (cut + _TAIL.mean(**tail) - first) ** 2
        return (1 - p) * (second - first**2) + p * _TAIL.var(**tail) + between

    def cdf(self, y: Array, **values: Array) -> Array:
        cut, p, body, _ = self._parts(values)
        ordinary = (1 - p) * self._body_moment(0, y, cut, body)
        return np.where(y < cut, ordinary, 1 - self.sf(y, **values))

    def sf(self, y: Array, **values: Array) -> Array:
        return np.exp(self.logsf(y, **values))

    def logsf(self, y: Array, **values: Array) -> Array:
        cut, p, body, tail = self._parts(values)
        result = np.log(p) + _TAIL.logsf(np.maximum(y - cut, 0), **tail)
        rows = np.flatnonzero(y < cut)
        below = self._body_moment(0, y[rows], cut[rows], take(body, rows))
        result[rows] = np.log1p(-(1 - p[rows]) * below)
        return result

    def ppf(self, q: Array, **values: Array) -> Array:
        cut, p, body, tail = self._parts(values)
        large = cut + _TAIL.isf(np.minimum((1 - q) / p, 1), **tail)
        return np.where(q < 1 - p, self._body_ppf(q / (1 - p), cut, body), large)

    def limited_mean(self, x: Array, **values: Array) -> Array:
        cut, p, body, tail = self._parts(values)
        low = np.minimum(x, cut)
        ordinary = (1 - p) * self._body_moment(1, low, cut, body) + low * self.sf(low, **values)
        return ordinary + p * _TAIL.limited_mean(x - low, **tail)

    def limited_square(self, x: Array, **values: Array) -> Array:
        cut, p, body, tail = self._parts(values)
        low = np.minimum(x, cut)
        ordinary = (1 - p) * self._body_moment(2, low, cut, body) + low**2 * self.sf(low, **values)
        beyond = 2 * cut * _TAIL.limited_mean(x - low, **tail)
        return ordinary + p * (beyond + _TAIL.limited_square(x - low, **tail))

    def excess(self, x: Array, **values: Array) -> Array:
        cut, p, _, tail = self._parts(values)
        ordinary = super().excess(x, **values)
        return np.where(x < cut, ordinary, p * _TAIL.excess(np.maximum(x - cut, 0), **tail))

    def mean_of_minimum(self, **values: Array) -> Array:
        cut, p, body, tail = self._parts(values)

        def ordinary(q: Array) -> Array:
            return 2 * (1 - p) * (1 - q * (1 - p)) * self._body_ppf(q, cut, body)

        return integral(ordinary, np.ones_like(p)) + p**2 * (cut + _TAIL.mean_of_minimum(**tail))

    @property
    def _body(self) -> LogNormal | Gamma:
        return _BODIES[self.body]

    @property
    def _cut(self) -> float:
        if self.threshold is None:
            raise ValueError("Outside a fit, this family needs Spliced(threshold=...).")
        return self.threshold

    def _parts(
        self, values: Mapping[str, Array]
    ) -> tuple[Array, Array, dict[str, Array], dict[str, Array]]:
        p = values["tail_probability"]
        body = {name: values[f"body_{name}"] for name in self._body.links}
        tail = {name: values[f"tail_{name}"] for name in _TAIL.links}
        return np.full_like(p, self._cut), p, body, tail

    def _logcdf(self, x: Array, **body: Array) -> Array:
        return self._body.log_moment_below(x, 0, **body)

    def _body_moment(self, order: int, x: Array, cut: Array, body: dict[str, Array]) -> Array:
        """``E[Y^order; Y <= x]`` for the body, given that it is at most the threshold."""
        return np.exp(self._body.log_moment_below(x, order, **body) - self._logcdf(cut, **body))

    def _body_ppf(self, q: Array, cut: Array, body: dict[str, Array]) -> Array:
        q, log_mass = np.minimum(q, 1), self._logcdf(cut, **body)
        # Where the mass below the threshold underflows, the cdf there is a power of y.
        power = cut * np.exp(self._body.logpdf(cut, **body) - log_mass)
        usual = np.minimum(self._body.ppf(q * np.exp(log_mass), **body), cut)
        return np.where(log_mass > -600, usual, cut * q ** (1 / power))
