"""The direction in which each parameter moves the mean, for a family that does not say."""

from collections.abc import Callable, Mapping

import numpy as np

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions._links import Link

#: The points at which the mean is probed, and their spreads around 0 on the link scales.
_POINTS, _SPREADS = 600, (0.5, 2.0, 5.0)
#: A relative change of the mean below this is rounding.
_ROUNDING = 1e-9


def by_probing(
    links: Mapping[str, Link], mean_at: Callable[[dict[str, Array], Array], Array]
) -> dict[str, int | None]:
    """Step each parameter up from points all over its range, and see where the mean goes.

    A parameter has a direction only if no point contradicts it. ``mean_at`` takes the parameters
    and the exposure.
    """
    draws = np.random.default_rng(0).normal(size=(len(links), _POINTS))
    points = dict(zip(links, draws * np.resize(_SPREADS, _POINTS), strict=True))

    def mean(at: dict[str, Array]) -> Array:
        values = {name: links[name].inverse(eta) for name, eta in at.items()}
        with np.errstate(all="ignore"):
            return mean_at(values, np.ones(_POINTS))

    def direction(before: Array, after: Array) -> int | None:
        finite = np.isfinite(before) & np.isfinite(after)
        before, after = before[finite], after[finite]
        signs = set(np.sign(after - before)[np.abs(after - before) > _ROUNDING * np.abs(before)])
        return int(sum(signs)) if finite.any() and len(signs) < 2 else None

    try:
        start = mean(points)
    except NotImplementedError:
        # With only a density there is no prediction, so each parameter stands for itself.
        return dict.fromkeys(links, 1)
    return {name: direction(start, mean(points | {name: points[name] + 0.1})) for name in points}
