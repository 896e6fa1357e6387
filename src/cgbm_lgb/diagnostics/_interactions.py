"""Which pairs of features interact, and what one pair does to the prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import collected, suggestion
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.diagnostics._missed import missed_interactions
from cgbm_lgb.diagnostics._mixing import Mixer
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.distributions._links import LOG
from cgbm_lgb.pricing._means_only import NotApplicable
from cgbm_lgb.pricing._progress import shows_progress

#: About this many made-up rows are scored for the ranking, and for one pair's table.
_RANKING_ROWS, _TABLE_ROWS = 1_000_000, 300_000


@shows_progress
def interactions(
    model: Any,
    X: Any,
    y: Any = None,
    of: str = "mean",
    *,
    sample_weight: Any = None,
    claims: Any = None,
) -> pd.DataFrame:
    """Pairs of features, ranked by how strongly they interact.

    Parameters
    ----------
    model : fitted model or Tariff
        A Pipeline or a search that ends in a model will do too. The features are then those that
        reach the model.
    X : table
        The rows.
    y : array-like, optional
        The observed responses. With them, each pair is also tested for an interaction that the
        model has missed.
    of : str, default "mean"
        The mean, or the name of a parameter.
    sample_weight : array-like, optional
        Each row's weight.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.

    Returns
    -------
    DataFrame
        A row for each pair, strongest first, with the features ``first`` and ``second``.
        ``strength`` is the typical size of the model's interaction on the link scale: with a log
        link, 0.05 moves prices by about 5%, and a multiplicative model has 0. With y there are
        also the ``p_value`` of a score test on the residuals, and the size of what was ``missed``,
        which is 0 unless it is significant at 5% over all pairs. The order is then by the sum of
        both sizes.

    Notes
    -----
    Two rows are drawn by exposure, and swap one feature, the other, and both. That gives a double
    difference of predictions around each row, in which main effects cancel. ``strength`` is half
    the root of the mean product of the two. For independent features, this estimates the root mean
    square of what the two-way partial dependence has beyond the one-way ones: Friedman and
    Popescu's H before it is normalised.

    References
    ----------
    Friedman and Popescu (2008). Predictive learning via rule ensembles. The Annals of Applied
    Statistics 2, 916-954.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.integers(2, size=(2000, 3)), columns=["young", "urban", "fast"])
    >>> y = rng.poisson(1 + 2 * X["young"] * X["fast"])
    >>> model = cg.CGBMRegressor("poisson", n_estimators=30, early_stopping_rounds=None).fit(X, y)
    >>> cg.diagnostics.interactions(model, X, y).loc[0, ["first", "second"]].tolist()
    ['young', 'fast']
    """
    mixer = Mixer(model, X, of, sample_weight)
    table = pd.DataFrame(combinations(mixer.features, 2), columns=["first", "second"])
    sizes = table["strength"] = _strengths(mixer)
    keys = [-sizes]
    if y is not None or claims is not None:
        with collected():  # The mixer has warned of the same rows.
            data = Backtest.of(model, Source(X, y, sample_weight, claims=claims))
        features = [mixer.segments(label, data.frame, data.volume) for label in mixer.features]
        table = table.assign(**missed_interactions(data, features, of))
        keys = [table["p_value"], -sizes - table["missed"]]
    table = table.iloc[np.lexsort(keys)].reset_index(drop=True)
    table.attrs = {"of": of, "link": mixer.link.name}
    return table


def _strengths(mixer: Mixer) -> Array:
    labels = list(mixer.features)
    pairs = list(combinations(range(len(labels)), 2))
    if not pairs:
        return np.empty(0)
    # The features that are swapped: none, each one, and each pair.
    swaps = [(), *((k,) for k in range(len(labels))), *pairs]
    count = int(np.clip(_RANKING_ROWS / 2 / len(swaps), 500, 10_000))
    rng = np.random.default_rng(0)
    one, other = mixer.draw(count, rng), mixer.draw(count, rng)
    own, partner = np.r_[one, other], np.r_[other, one]
    values = []
    for start in range(0, len(swaps), len(labels)):
        batch = swaps[start : start + len(labels)]
        donors = {
            label: np.concatenate([partner if k in swap else own for swap in batch])
            for k, label in enumerate(labels)
        }
        values.append(mixer.predict(np.tile(own, len(batch)), donors))
    predicted = np.concatenate(values).reshape(len(swaps), 2, count)
    base, single, both = predicted[0], predicted[1 : len(labels) + 1], predicted[len(labels) + 1 :]
    first, second = np.array(pairs).T
    differences = both - single[first] - single[second] + base
    # Where the effects add up, only rounding is left.
    differences[np.abs(differences) < 1e-11 * (1 + np.abs(base))] = 0
    # What depends on a third feature differs between the two rows, and averages out.
    return np.sqrt(differences.prod(axis=1).mean(axis=1).clip(0)) / 2


@shows_progress
def two_way(
    model: Any,
    X: Any,
    pair: Sequence[Label] | None = None,
    of: str = "mean",
    *,
    bins: int | None = None,
    as_map: bool | None = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """The joint effect of two features: both main effects and their interaction.

    This is the partial dependence on the link scale, so all other features are averaged out.

    Parameters
    ----------
    model : fitted model or Tariff
        A Pipeline or a search that ends in a model will do too.
    X : table
        The rows.
    pair : two column labels, optional
        By default the model's ``spatial`` coordinates, or else the first pair of ``interactions``.
    of : str, default "mean"
        The mean, or the name of a parameter.
    bins : int, optional
        The most segments of each feature. By default more than 15 ordered values form 10 bands of
        about equal exposure, and of more than 30 levels the smallest are pooled. A map has 10 to 60
        bands each way, by the number of locations.
    as_map : bool, optional
        Whether the pair are coordinates, east and then north. By default only the model's
        ``spatial`` pair is. A map has bands of equal width, labelled by their middles, and leaves
        out rows without a location.
    sample_weight : array-like, optional
        Each row's weight.

    Returns
    -------
    DataFrame
        For each cell that holds a row: ``rows``, ``exposure`` and the ``effect`` on the link scale.
        With a log link there is also its ``relativity``. By exposure, effects average to 0 and
        relativities to 1.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> policies = cg.datasets.simulate_motor(2000).policies
    >>> model = cg.CGBMRegressor(
    ...     "poisson", exposure="Exposure", features=["DrivAge", "VehGas"], cv=0.2
    ... ).fit(policies, policies["ClaimNb"])
    >>> table = cg.diagnostics.two_way(model, policies, ("DrivAge", "VehGas"))
    >>> table["relativity"].unstack().shape
    (10, 2)
    """
    mixer = Mixer(model, X, of, sample_weight)
    pair, is_spatial = _chosen_pair(mixer, pair)
    as_map = is_spatial if as_map is None else as_map
    exact = [mixer.segments(label, mixer.frame, mixer.volume) for label in pair]
    if as_map:
        first, second = _map_bands(mixer, exact, bins)
        levels = [first.first, second.first]
    else:
        first, second = (each.pooled(bins) for each in exact)
        levels = [each.table({}).index for each in (first, second)]
    width = len(second) + 1
    cells, rows = np.unique(first.codes * width + second.codes, return_inverse=True)
    table = pd.DataFrame({"rows": np.bincount(rows), "exposure": np.bincount(rows, mixer.volume)})
    codes = np.array(np.divmod(cells, width))
    if as_map:
        located = (codes[0] < len(first)) & (codes[1] < len(second))
        table, codes = table[located], codes[:, located]
    table.index = pd.MultiIndex(levels, codes, names=pair, verify_integrity=False)

    count = int(np.clip(_TABLE_ROWS / len(table), 100, 2000))
    rng = np.random.default_rng(0)
    # All cells share their draws, so that effects which add up in the model do so in the table.
    donors = {
        values.name: _draws_by_band(mixer, values, bands, count, rng)[own].ravel()
        for values, bands, own in zip(exact, (first, second), codes, strict=True)
    }
    predicted = mixer.predict(np.tile(mixer.draw(count, rng), len(table)), donors)
    effect = predicted.reshape(len(table), count).mean(axis=1)
    table["effect"] = effect - np.average(effect, weights=table["exposure"])
    if mixer.link is LOG:
        relativity = np.exp(table["effect"])
        table["relativity"] = relativity / np.average(relativity, weights=table["exposure"])
    ordered = [bool(first.ordered), bool(second.ordered)]
    table.attrs = {"of": of, "link": mixer.link.name, "map": bool(as_map), "ordered": ordered}
    return table


def _chosen_pair(mixer: Mixer, pair: Sequence[Label] | None) -> tuple[list[Label], bool]:
    """The two features, and whether they are the coordinates of the model's surface."""
    given = (getattr(part, "spatial", None) for part in mixer.parts.values())
    surfaces = [list(own) for own in given if own is not None and set(own) <= set(mixer.features)]
    if len(mixer.features) < 2:
        raise NotApplicable("A two-way table needs a model with at least two features.")
    if pair is None and surfaces:
        pair = surfaces[0]
    elif pair is None:
        pair = list(combinations(mixer.features, 2))[int(_strengths(mixer).argmax())]
    if np.shape(pair) != (2,) or len(set(pair)) != 2:
        raise ValueError(f"pair must name two different features, not {pair!r}.")
    for label in pair:
        if label not in mixer.features:
            raise ValueError(
                f"{label!r} is no feature of the model, or is held at one value. "
                f"{suggestion(label, mixer.features)}"
            )
    return next(((own, True) for own in surfaces if set(own) == set(pair)), (list(pair), False))


def _map_bands(mixer: Mixer, axes: Sequence[Segments], bins: int | None) -> list[Segments]:
    """Bands of equal width. By default a cell holds several locations, so few are left blank."""
    if bins is None:
        locations = len(np.unique(axes[0].codes * (len(axes[1]) + 1) + axes[1].codes))
        bins = int(np.clip(np.sqrt(locations / 6), 10, 60))
    checks.whole(2).check("bins", bins)
    result = []
    for axis in axes:
        values = axis.first.to_numpy()
        if mixer.features[axis.name].kind != "numeric" or np.isfinite(values).sum() < 2:
            raise NotApplicable(
                f"A map needs coordinates that are numbers and vary, which {axis.name!r} does not "
                "hold. Pass as_map=False."
            )
        finite = np.isfinite(values)
        # Coordinates on a coarse lattice would leave stripes of empty bands.
        count = min(bins, int(finite.sum()))
        middles, step = np.linspace(values[finite][0], values[finite][-1], count, retstep=True)
        bands = np.where(finite, np.rint((values - middles[0]) / step), count)
        codes, labels = np.append(bands, count).astype(int)[axis.codes], pd.Index(middles)
        result.append(replace(axis, codes=codes, first=labels, last=labels))
    return result


def _draws_by_band(
    mixer: Mixer, values: Segments, bands: Segments, count: int, rng: np.random.Generator
) -> IntArray:
    """For each band, rows that are spread evenly over its values."""
    order = mixer.order[np.argsort(values.codes[mixer.order], kind="stable")]
    draws, codes = np.zeros((len(bands) + 1, count), dtype=np.intp), bands.codes[order]
    for band in np.unique(codes):
        draws[band] = mixer.draw(count, rng, order[codes == band])
    return draws
