"""A score test for an interaction that a model has missed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.diagnostics._backtest import Backtest, Comparison
from cgbm_lgb.diagnostics._mixing import link_of_mean
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.distributions._links import LOG, LOGIT
from cgbm_lgb.pricing._means_only import NotApplicable

#: Few bands have the most power against a broad interaction, and more against a local one.
_GRIDS = (3, 10)
#: The bands of a main effect, the levels that a factor keeps, and the passes over all features.
_MAIN_BANDS, _LEVELS, _PASSES = 50, 30, 5
_SIGNIFICANCE = 0.05
_STEP = 1e-2


def missed_interactions(data: Backtest, features: Sequence[Segments], of: str) -> dict[str, Array]:
    """For each pair of features: the size of what the residuals show, and its p-value."""
    fine = [_cells(data, feature, _MAIN_BANDS) for feature in features]
    scores, information = _scores(data, of, fine)
    # A frequency varies the less, the more exposure it is weighted with.
    variance = information / (data.rows.weights if data.is_frequency else 1)
    noise = data.compare(scores, 0.0, variance)
    information = information * data.rows.weights
    tests = []
    for bands in _GRIDS:
        cells = [_cells(data, feature, bands) for feature in features]
        tests.append([_test(*pair, noise, information) for pair in combinations(cells, 2)])
    p_values, sizes = np.reshape(tests, (len(_GRIDS), len(tests[0]), 2)).T
    p_value = np.minimum(p_values.min(axis=1) * len(_GRIDS), 1)
    clear = p_values * p_values.size < _SIGNIFICANCE
    return {"missed": (sizes * clear).max(axis=1), "p_value": p_value}


def _cells(data: Backtest, feature: Segments, bands: int) -> IntArray:
    """Bands of a number, or the largest levels and the others in bands of their prediction."""
    if feature.ordered:
        return feature.pooled(bands).codes
    if len(feature) <= _LEVELS:
        return feature.codes
    predicted = next(iter(data.ground_up.parameters.values()))
    means = feature.sum(predicted * data.volume) / feature.sum(data.volume).clip(1e-300)
    # As float32, so that the order of a sum's terms does not break a tie.
    by_risk = Segments.of(pd.Series(means.astype(np.float32)[feature.codes]), data.volume)
    codes = feature.pooled(_LEVELS + 1).codes
    return np.where(codes == _LEVELS, _LEVELS + 2 + by_risk.pooled(bands).codes, codes)


def _scores(data: Backtest, of: str, features: Sequence[IntArray]) -> tuple[Array, Array]:
    """Each row's score and information for a shift on the link scale, less all main effects."""
    weights, link = data.rows.weights, link_of_mean(data.ground_up.family)
    if of != "mean":
        scores, information = _parameter_scores(data, of)
    else:
        slope = mean = data.expected
        if link is not LOG:
            slope = mean * (1 - mean / data.rows.units) if link is LOGIT else data.rows.units
        finite = np.isfinite(data.noise).all()
        information = slope**2 / data.noise if finite else data.rows.units
        scores = information * (data.y - mean) / slope
    ratios = scores + information
    for codes in [*features] * _PASSES:
        totals = np.bincount(codes, weights * information).clip(1e-300)
        shift = (np.bincount(codes, weights * scores) / totals)[codes]
        if of == "mean" and link is LOG:
            # Two missed relativities multiply. Subtracting them would leave their product.
            information = information * (1 + shift).clip(1e-6)
            scores = ratios - information
        else:
            scores = scores - information * shift
    return scores, information


def _parameter_scores(data: Backtest, name: str) -> tuple[Array, Array]:
    """The slope of the log-likelihood as observed along a link scale, and its mean curvature."""
    dist = data.ground_up
    if name not in dist.family.parameters:
        raise NotApplicable(
            f"y does not show {name!r} alone. Leave y out, or pass the model's frequency_ with the "
            "counts, or its severity_ with the single claims."
        )

    def log_likelihood(step: float) -> Array:
        moved = {name: dist.family.links[name].shifted(dist.parameters[name], step)}
        other = dist.family.distribution(exposure=dist.exposure, **dist.parameters | moved)
        return replace(data, ground_up=other).log_likelihood()

    down, level, up = map(log_likelihood, (-_STEP, 0, _STEP))
    # A single row's curvature is noisy, and may have either sign.
    curvature = abs(np.average(up - 2 * level + down, weights=data.rows.weights)) / _STEP**2
    return (up - down) / (2 * _STEP), np.full(len(level), curvature)


def _test(
    first: IntArray, second: IntArray, noise: Comparison, information: Array
) -> tuple[float, float]:
    """A chi-squared test that the cells' mean residuals are a row's effect plus a column's."""
    height, width = first.max() + 1, second.max() + 1
    cells = first * width + second
    total, squares, modelled, known = (
        np.bincount(cells, values, height * width).reshape(height, width)
        for values in (noise.actual, noise.squares, noise.variances, information)
    )
    residual = total / known.clip(1e-300)
    weight = known**2 / np.maximum(squares, modelled).clip(1e-300)
    normal = np.block([[np.diag(weight.sum(1)), weight], [weight.T, np.diag(weight.sum(0))]])
    sums = np.r_[(weight * residual).sum(1), (weight * residual).sum(0)]
    effects, _, rank, _ = np.linalg.lstsq(normal, sums, rcond=1e-11)
    chi_square = np.sum(weight * (residual - effects[:height, None] - effects[height:]) ** 2)
    freedom = np.count_nonzero(weight > 1e-11 * weight.sum()) - rank
    if freedom < 1:
        return 1.0, 0.0
    return special.chdtrc(freedom, chi_square), np.sqrt(max(chi_square - freedom, 0) / weight.sum())
