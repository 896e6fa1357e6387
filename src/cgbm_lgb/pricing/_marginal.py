"""The distribution of some features over a portfolio, whatever its other features are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature, Schema
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import listing, suggestion

#: Each group costs one more prediction of every row.
_MOST_GROUPS = 200


@dataclass(frozen=True, eq=False)
class Marginal:
    """Groups, each with one number or level for each column, and their shares of the exposure."""

    labels: Sequence[Label]
    values: Sequence[Sequence[float | str]]
    shares: Sequence[float]

    @classmethod
    def of(cls, schema: Schema, frame: pd.DataFrame, labels: list[Any], volume: Array) -> Marginal:
        if not labels or len(labels) == len(frame) > len(frame.columns):
            raise ValueError("protected must name a column of X, or be a list of such names.")
        features = [_feature(schema, label) for label in dict.fromkeys(labels)]
        codes = np.empty((len(features), len(frame)))
        for feature, out in zip(features, codes, strict=True):
            feature.encode(frames.column(frame, feature.label, "a protected column"), out)
        # Where the group is missing, a model infers it from the proxies. So that is no group.
        known = (volume > 0) & ~np.isnan(codes).any(axis=0)
        if not known.any():
            raise ValueError(f"No row of X has an exposure and a known {listing(labels)}.")
        groups, members = np.unique(codes.T[known], axis=0, return_inverse=True)
        shares = np.bincount(members, volume[known]) / volume[known].sum()
        if len(groups) > _MOST_GROUPS:
            groups, shares = _thinned(groups, shares)
        values = [
            [f.levels[int(c)] if f.levels else c for f, c in zip(features, group, strict=True)]
            for group in groups.tolist()
        ]
        return cls([feature.label for feature in features], values, shares.tolist())

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any], schema: Schema) -> Marginal:
        labels, values, shares = (
            entry["protected"],
            entry["groups"],
            np.array(entry["shares"], float),
        )
        for label, own in zip(labels, zip(*values, strict=True), strict=True):
            _feature(schema, label).encode_values(own)
        if shares.shape != (len(values),) or shares.min() <= 0 or not np.isclose(shares.sum(), 1):
            raise ValueError("Each protected group needs a share above 0, and they add up to 1.")
        return cls(labels, values, shares.tolist())

    def to_entry(self) -> dict[str, Any]:
        return {"protected": self.labels, "groups": self.values, "shares": self.shares}

    def to_series(self) -> pd.Series:
        index = pd.MultiIndex.from_tuples(map(tuple, self.values), names=self.labels)
        return pd.Series(self.shares, index if index.nlevels > 1 else index.get_level_values(0))

    def variants(self, frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """The rows, as if all of them were in each group in turn."""
        first = np.zeros(len(frame), np.int8)
        for group in self.values:
            variant = frame.copy(deep=False)
            for label, value in zip(self.labels, group, strict=True):
                is_level = isinstance(value, str)
                variant[label] = pd.Categorical.from_codes(first, [value]) if is_level else value
            yield variant


def _feature(schema: Schema, label: Any) -> Feature:
    free = [feature for feature in schema.features if feature.held is None]
    if not (found := [feature for feature in free if feature.label == label]):
        raise ValueError(
            f"{label!r} is no feature of the model, or is held at one value. Fit the model with "
            "the protected column: only then can its effect be told from that of its proxies. "
            + suggestion(label, [feature.label for feature in free])
        )
    # One part of a model may read as levels what another reads as numbers. A number suits both.
    return min(found, key=lambda feature: feature.kind != "numeric")


def _thinned(groups: Array, shares: Array) -> tuple[Array, Array]:
    """The groups at evenly spaced quantiles of the exposure."""
    points = (np.arange(_MOST_GROUPS) + 0.5) / _MOST_GROUPS
    chosen, counts = np.unique(shares.cumsum().searchsorted(points), return_counts=True)
    return groups[chosen], counts / _MOST_GROUPS
