"""Predictions for made-up rows, which take some of their features from other rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import fingerprints, frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._estimator.pipelines import layers
from cgbm_lgb._model.explain import statistic_of
from cgbm_lgb._utils import messages, status
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.diagnostics._evaluation import parts, quote, unwrap
from cgbm_lgb.diagnostics._evaluation.premiums import factors_of, is_tariff
from cgbm_lgb.diagnostics._segments import Segments
from cgbm_lgb.distributions import Binomial, Family, PredictedDistribution
from cgbm_lgb.distributions._links import IDENTITY, LOG, LOGIT, Link
from cgbm_lgb.pricing._means_only import MeansOnly, NotApplicable
from cgbm_lgb.tariff import Tariff
from cgbm_lgb.tariff._lookup import Lookup

#: The most made-up rows that are held in memory at once.
_BATCH = 100_000


class Mixer:
    """A model, the quantity ``of`` on its link scale, and the rows that have an exposure."""

    def __init__(self, model: Any, X: Any, of: str, sample_weight: Any) -> None:
        self.estimator, inner = _last_step(model, X)
        self.of, self.parts = of, {} if is_tariff(model) else parts(model)
        frame, dist, weight = quote(self.estimator, inner, sample_weight)
        kept = np.flatnonzero((volume := weight * dist.exposure) > 0)
        if not len(kept):
            raise ValueError("X has no row with an exposure and a weight above 0.")
        links = {
            prefix + name: link
            for prefix, part in ({} if isinstance(dist, MeansOnly) else self.parts).items()
            for name, link in part.family_.links.items()
        }
        if of not in (names := dict.fromkeys(["mean", *links])):
            raise ValueError(
                f"of must be 'mean' or a parameter, not {of!r}. {messages.suggestion(of, names)}"
            )
        if of not in links and dist.family.response_shape:
            raise NotApplicable(f"{dist.family.name!r} has two means. Name a parameter as of=.")
        self.link: Link = links[of] if of in links else link_of_mean(dist.family)
        self.features, roles = _columns_of(self.estimator)
        used = dict.fromkeys([*self.features, *roles])
        # Other columns would only slow the copying, and a table without names needs them all.
        named = any(isinstance(label, str) for label in frame.columns)
        frame = frame[[label for label in used if label in frame]] if named else frame
        self.frame, self.volume = frame.iloc[kept], volume[kept]
        columns = (self.frame[label] for label in self.features)
        predicted = next(iter(dist.parameters.values()))[kept]
        #: An order of the rows that depends on what they hold alone, and so do all draws.
        self.order = np.argsort(fingerprints.of_rows(columns, predicted, [self.volume]))

    def draw(self, count: int, rng: np.random.Generator, among: IntArray | None = None) -> IntArray:
        """Rows in proportion to their exposure: evenly along ``among``, and then shuffled."""
        rows = self.order if among is None else among
        ends = self.volume[rows].cumsum()
        points = (np.arange(count) + rng.random()) / count * ends[-1]
        return rng.permutation(rows[np.searchsorted(ends, points)])

    def predict(self, rows: IntArray, donors: Mapping[Label, IntArray]) -> Array:
        """For these rows, with each feature in ``donors`` taken from the rows given there."""
        values = []
        for start in status.counted(range(0, len(rows), _BATCH), "batch"):
            part = slice(start, start + _BATCH)
            mixed = {
                label: column.array.take(donors.get(label, rows)[part])
                for label, column in self.frame.items()
            }
            # Any warning was given for X itself, with the right count of rows.
            with messages.collected():
                made_up = pd.DataFrame(mixed, copy=False)
                if isinstance(self.estimator, Tariff):
                    dist = quote(self.estimator, made_up)[1]
                else:
                    dist = self.estimator.predict_dist(made_up)
            values.append(self._on_link_scale(dist))
        return np.concatenate(values)

    def segments(self, label: Label, frame: pd.DataFrame, volume: Array) -> Segments:
        """A feature's values as the model reads them: whole numbers may be levels, for example."""
        feature, codes = self.features[label], np.empty(len(frame))
        with messages.collected():
            feature.encode(frame[label], codes)
        if feature.kind == "numeric":
            return Segments.of(pd.Series(codes, name=label), volume)
        levels = pd.Categorical.from_codes(
            np.nan_to_num(codes, nan=-1).astype(int), feature.levels, feature.kind == "ordinal"
        )
        return Segments.of(pd.Series(levels, name=label), volume)

    def _on_link_scale(self, dist: PredictedDistribution) -> Array:
        values = statistic_of(self.of, dist.parameters)(dist)
        if self.of not in dist.parameters:
            values = values / dist.exposure
        if not self.link.accepts(values).all():
            raise NotApplicable(
                "The predicted mean is not finite for some rows. Name a parameter as of=."
            )
        return self.link(values)


def _last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The estimator or the tariff within any Pipeline, and X as it reaches it."""
    if is_tariff(model):
        return layers(model)[-1], factors_of(model, X, frames.as_frame(X))[0]
    if not hasattr(model, "predict"):
        raise TypeError(
            "This needs a fitted model or a Tariff, as it prices policies that are not in X. An "
            "array of premiums or a predicted distribution cannot do that."
        )
    return unwrap(model, X)


def _columns_of(model: Any) -> tuple[dict[Label, Feature], list[Label]]:
    """The features that may vary, and the other columns that a prediction needs."""
    if not isinstance(model, Tariff):
        features = {f.label: f for f in model.model_.schema.features if f.held is None}
        return features, [c for part in model.parts_.values() for c in part.model_.roles.labels]
    roles = [label for label in (model.exposure, *model.offsets) if label is not None]
    return {label: own.feature for label, own in Lookup(model.rating_tables).columns.items()}, roles


def link_of_mean(family: Family) -> Link:
    """The scale on which effects on the mean per unit of exposure add up."""
    if isinstance(family, Binomial) or (family.support.lower, family.support.upper) == (0, 1):
        return LOGIT
    return IDENTITY if family.support.lower < 0 else LOG
