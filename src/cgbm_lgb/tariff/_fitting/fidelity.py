"""What a tariff loses against its model, and where."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.tariff._axes import MISSING, Bands
from cgbm_lgb.tariff._fitting.edges import round_edges
from cgbm_lgb.tariff._fitting.policies import Policies
from cgbm_lgb.tariff._tariff import Tariff

#: Segments are made of so many of the most important features, each cut into so many parts.
_FEATURES, _BANDS, _LEVELS = 12, 6, 12
_SEGMENTS = 10


def fidelity(policies: Policies, tariff: Tariff, rates: Array) -> dict[str, Any]:
    """``rates`` are the tariff's prices for the policies, like the model's ``policies.rates``."""
    ratios, exposure = rates / policies.rates, policies.exposure / policies.exposure.sum()
    flat = policies.volume @ policies.rates / policies.volume.sum() / policies.rates
    lost, whole = (policies.weights @ _deviance(own) for own in (ratios, flat))
    gaps = np.abs(ratios - 1)
    rated = {axis.column for table in tariff.rating_tables for axis in table.axes}
    premiums = policies.volume * policies.rates, policies.volume * rates
    return {
        "share_of_deviance_kept": float(1 - lost / whole) if whole > 1e-12 else 1.0,
        "mean_absolute_difference": float(exposure @ gaps),
        "share_within_5_percent": float(exposure @ (gaps <= 0.05)),
        "share_within_10_percent": float(exposure @ (gaps <= 0.1)),
        "features_left_out": ", ".join(str(own) for own in policies.features if own not in rated),
        "by_price": _by_price(policies, exposure, *premiums),
        "worst_segments": _worst_segments(policies, exposure, *premiums),
    }


def _deviance(ratios: Array) -> Array:
    """The Poisson deviance of prices that are so many times the model's, for each unit of those."""
    return 2 * (ratios - 1 - np.log(ratios))


def _by_price(policies: Policies, exposure: Array, model: Array, tariff: Array) -> pd.DataFrame:
    """For each tenth of the exposure, from the model's cheapest policies to its dearest."""
    tenths = np.arange(1, 10) / 10
    edges = np.quantile(policies.rates, tenths, weights=exposure, method="inverted_cdf")
    columns = {"exposure": exposure, "volume": policies.volume, "model": model, "tariff": tariff}
    sums = pd.DataFrame(columns).groupby(edges.searchsorted(policies.rates) + 1).sum()
    return pd.DataFrame(
        {
            "share_of_exposure": sums["exposure"],
            "model": sums["model"] / sums["volume"],
            "tariff": sums["tariff"] / sums["volume"],
            "tariff_over_model": sums["tariff"] / sums["model"],
        }
    ).rename_axis("tenth")


def _worst_segments(
    policies: Policies, exposure: Array, model: Array, tariff: Array
) -> pd.DataFrame:
    """The segments by one or two features whose totals differ with the most deviance."""
    importance = policies.quantity.importance()
    labels = sorted(policies.features, key=lambda own: -importance.get(own, 0))[:_FEATURES]
    parts = [_parts(policies, label) for label in labels]
    found = []
    for chosen in (*combinations(parts, 1), *combinations(parts, 2)):
        cells, names = zip(*chosen, strict=True)
        cell = cells[0] if len(cells) == 1 else cells[0] * len(names[1]) + cells[1]
        expected, charged = (np.bincount(cell, own) + 1e-300 for own in (model, tariff))
        losses = expected * _deviance(charged / expected)
        worst = int(losses.argmax())
        places = np.unravel_index(worst, [len(own) for own in names])
        text = "; ".join(own[place] for own, place in zip(names, places, strict=True))
        share = exposure @ (cell == worst)
        found.append((losses[worst], text, share, charged[worst] / expected[worst]))
    table = pd.DataFrame(
        found, columns=["loss", "segment", "share_of_exposure", "tariff_over_model"]
    )
    table = table.sort_values("loss", ascending=False, kind="stable", ignore_index=True)
    return table[:_SEGMENTS].drop(columns="loss")


def _parts(policies: Policies, label: Label) -> tuple[IntArray, list[str]]:
    """Each policy's part of a feature, and the parts in words."""
    feature, values = policies.features[label], policies.values[label]
    if feature.kind == "numeric":
        bands = Bands(label, round_edges(values, policies.exposure, _BANDS, or_each=False).tolist())
        return bands.rows(values), [f"{label} {text}" for text in bands.labels]
    levels = [*feature.levels, MISSING]
    codes = np.nan_to_num(values, nan=len(feature.levels)).astype(np.intp)
    largest = np.argsort(-np.bincount(codes, policies.exposure), kind="stable")[:_LEVELS]
    parts = np.full(len(levels), len(largest))
    parts[largest] = np.arange(len(largest))
    return parts[codes], [*(f"{label} {levels[code]}" for code in largest), f"{label} (others)"]
