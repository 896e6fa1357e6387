"""Testing a family against its own density."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy import special

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._base import Family
from cgbm_lgb.distributions._links import IDENTITY
from cgbm_lgb.distributions._predicted import PredictedDistribution
from cgbm_lgb.distributions._support import Support

_POINTS = 200_001
_TOLERANCE = 2e-3


def check_family(family: Family, **parameters: float) -> None:
    """Check that the methods of a family agree with its density.

    The density is summed over a fine grid. It must add up to 1, and agree with whatever else the
    family has: gradients, information, mean, cdf, quantiles and limited means.

    Parameters
    ----------
    family : Family
        A family with a single response.
    **parameters : float
        The values to test at. Any that is left out is at 0.4, 0.8, ... on its link scale.

    Raises
    ------
    AssertionError
        With every fault that was found.

    Examples
    --------
    >>> from cgbm_lgb.distributions import Poisson, check_family
    >>> check_family(Poisson(), mean=3.0)
    """
    if family.response_shape:
        raise ValueError("check_family tests families with a single response.")
    at = {
        name: link.inverse(np.array([0.4 * position])).item()
        for position, (name, link) in enumerate(family.links.items(), start=1)
    }
    dist = family.distribution(**(at | parameters))
    with np.errstate(all="ignore"):
        y, mass = _grid(dist)
        faults = [*_check_density(dist, y, mass)]
        with suppress(NotImplementedError):
            faults.extend(_check_predictions(dist, y, mass) if len(y) else ())
    if faults:
        raise AssertionError("\n- ".join([f"{family.name!r} fails at {at | parameters}:", *faults]))


def _grid(dist: PredictedDistribution) -> tuple[Array, Array]:
    """Points in rising order, and the probability that each stands for."""
    family, support = dist.family, dist.family.support
    low, high = -700.0, 700.0
    # Zoom in on where the mass is. Logs find it even when no point comes close at first.
    for _ in range(1 if family.discrete else 4):
        edges = np.linspace(low, high, 2 * _POINTS + 1)
        points = np.floor(np.exp(edges / 20)) if family.discrete else _onto(support, edges)
        y = points[1::2]
        log_mass = dist.logpdf(y) + (0 if family.discrete else np.log(np.diff(points[::2])))
        log_mass[np.isin(y, family.atoms) | ~(log_mass < np.inf)] = -np.inf
        matter = np.flatnonzero(log_mass >= log_mass.max() - 35)
        low, high = edges[max(2 * matter[0] - 2, 0)], edges[min(2 * matter[-1] + 4, 2 * _POINTS)]
    mass, atoms = np.exp(log_mass), np.array(family.atoms)
    if family.discrete:
        first, last = np.floor(np.exp(np.array([low, high]) / 20))
        if last - first > 20 * _POINTS:
            raise ValueError("These counts are too many to sum. Check at smaller parameters.")
        y, mass, atoms = np.empty(0), np.empty(0), np.arange(first, last + 1)
    y, mass = np.append(y, atoms), np.append(mass, np.exp(dist.logpdf(atoms)))
    order = np.argsort(y, kind="stable")
    order = order[mass[order] > 0]
    return y[order], mass[order]


def _onto(support: Support, u: Array) -> Array:
    """Map the real line onto the support."""
    if np.isfinite(support.lower) and np.isfinite(support.upper):
        return support.lower + (support.upper - support.lower) * special.expit(u)
    if np.isfinite(support.lower):
        return support.lower + np.exp(u)
    return support.upper - np.exp(-u) if np.isfinite(support.upper) else np.sinh(u)


def _check_density(dist: PredictedDistribution, y: Array, mass: Array) -> Iterator[str]:
    family = dist.family
    if not abs(mass.sum() - 1) < _TOLERANCE:
        yield f"the density adds up to {mass.sum():.6g}: check its constants and the support."
        return
    values = family.totals({n: np.repeat(v, len(y)) for n, v in dist.parameters.items()}, 1 + 0 * y)
    for name in family.parameters:
        gradient, information = family.gradient(name, y, **values)
        numerical = Family.gradient(family, name, y, **values)[0]
        variance = mass @ numerical**2
        # What a difference of log-densities cannot resolve. A location's step has its own unit.
        rounding = 0 if family.links[name] is IDENTITY else 1e-8 * (1 + mass @ y * family.discrete)
        if not mass @ np.abs(gradient - numerical) <= 1e-4 * np.sqrt(variance) + rounding:
            yield f"the gradient of {name!r} is not the derivative of -logpdf on its link scale."
        own = type(family).gradient is not Family.gradient
        if information is None or not own or np.sqrt(variance) < 10 * rounding:
            continue
        if not (information >= 0).all() or not 0.1 < (mass @ information) / variance < 10:
            yield (
                f"the information about {name!r} is {mass @ information:.3g}. It must be positive, "
                f"and near the variance of the gradient, {variance:.3g}."
            )


def _check_predictions(dist: PredictedDistribution, y: Array, mass: Array) -> Iterator[str]:
    cumulative = mass.cumsum()
    chosen = np.searchsorted(cumulative / cumulative[-1], [0.05, 0.3, 0.6, 0.95])
    x = y[chosen]
    # A grid can only confirm a mean that does not come from its far ends.
    parts = np.abs(y) * mass
    settled = dist.family.discrete or parts[[0, -1]].max() < 1e-7 * parts.sum()
    if settled and not abs(dist.mean()[0] - mass @ y) <= _TOLERANCE * parts.sum():
        yield f"the mean is {dist.mean()[0]:.6g}, but that of the density is {mass @ y:.6g}."
    if not np.allclose(dist.cdf(x), cumulative[chosen], rtol=0, atol=_TOLERANCE):
        yield "the cdf is not the integral of the density."
    if not np.allclose(dist.cdf(x) + dist.sf(x), 1):
        yield "cdf and sf do not add up to 1."
    if not np.allclose(dist.ppf(dist.cdf(x) - 1e-12), x, rtol=1e-6, atol=1e-6 * np.ptp(x)):
        yield "ppf is not the inverse of the cdf."
    layer = mass @ (y - x[0]).clip(0, np.ptp(x))
    if not np.isclose(dist.layer(x[0], np.ptp(x))[0], layer, rtol=_TOLERANCE):
        yield "limited means or excesses are not those of the density."
