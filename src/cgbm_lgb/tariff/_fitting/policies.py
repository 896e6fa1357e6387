"""What a tariff is fitted to: some policies, and a model's prices for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cgbm_lgb._data import fingerprints, frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import read_sample_weight
from cgbm_lgb._data.schema import Feature
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import collected, count_rows
from cgbm_lgb.tariff._fitting.quantity import Quantity

#: This many rows show how an offset acts.
_ROWS_FOR_OFFSETS = 100
#: A partial dependence averages this many policies, or fewer to stay near this many rows in all.
_PROBES, _PROBE_ROWS = 16, 30_000


@dataclass(frozen=True, eq=False)
class Policies:
    """The rows that have exposure, in an order that follows from what they hold."""

    quantity: Quantity
    frame: pd.DataFrame
    #: The columns that a tariff may rate by, and each one's numbers or level codes.
    features: Mapping[Label, Feature]
    values: Mapping[Label, Array]
    #: The columns whose exponential multiplies the price.
    offsets: Sequence[Label]
    #: Each row's exposure, times its weight. ``volume`` has the offsets in it too.
    exposure: Array
    volume: Array
    #: The model's price for one unit of volume.
    rates: Array

    @classmethod
    def of(cls, quantity: Quantity, X: Any, sample_weight: Any) -> Policies:
        model = quantity.estimator.model_
        frame = model.frame(X)
        exposure = _weighted_exposure(model.roles, frame, sample_weight)
        _check_covers(quantity, frame)
        frame, exposure = frame[exposure > 0], exposure[exposure > 0]
        if not len(frame):
            raise ValueError("X has no policy with any exposure, so there is nothing to fit to.")
        rates = _checked(quantity.per_unit(frame), quantity)
        features = {own.label: own for own in quantity.features if own.held is None}
        offsets = []
        for label in (*quantity.offsets, *quantity.covers):
            if label not in (*features, *quantity.covers) and _multiplies(
                quantity, frame[:_ROWS_FOR_OFFSETS], label
            ):
                offsets.append(label)
            else:
                features.setdefault(label, Feature(label, "numeric", (), had_missing=False))
        values = {label: np.empty(len(frame)) for label in features}
        with collected():  # The model has already warned of these rows.
            for label, feature in features.items():
                feature.encode(frames.column(frame, label, "a feature"), values[label])
        scale = np.exp(sum(frames.numbers(frame[label], "An offset") for label in offsets))
        hashes = np.zeros(len(frame), dtype=np.uint64)
        for column in (*values.values(), exposure, rates):
            hashes = fingerprints.mixed(hashes + fingerprints.mixed(np.nan_to_num(column, nan=-1)))
        order = np.argsort(hashes)
        values = {label: own[order] for label, own in values.items()}
        numbers = exposure[order], (exposure * scale)[order], (rates / scale)[order]
        return cls(quantity, frame.iloc[order], features, values, offsets, *numbers)

    @property
    def weights(self) -> Array:
        """What a row's error on the log scale counts for. They add up to 1.

        For a price that is its premium, as in the Poisson deviance. A dispersion can run over
        many powers of ten without mattering more, so there it is the exposure.
        """
        weights = self.volume * self.rates if self.quantity.is_price else self.exposure
        return weights / weights.sum()

    def partial_dependence(self, grids: Sequence[Mapping[Label, Array]]) -> list[Array]:
        """For each point of each grid: the mean log price of the first rows, were they there."""
        sizes = [len(next(iter(grid.values()))) for grid in grids]
        most = min(_PROBES, len(self.frame))
        counts = [int(np.clip(_PROBE_ROWS // len(grids) // size, 1, most)) for size in sizes]
        parts = [np.tile(np.arange(n), size) for n, size in zip(counts, sizes, strict=True)]
        rows, ends = np.concatenate(parts), np.cumsum([len(own) for own in parts])[:-1]
        columns = {label: own[rows] for label, own in self.values.items()}
        for grid, count, start in zip(grids, counts, [0, *ends], strict=True):
            for label, own in grid.items():
                if label in (*self.quantity.offsets, *self.quantity.covers):
                    own = np.nan_to_num(own, nan=self.values[label][0])  # These cannot be missing.
                columns[label][start : start + count * len(own)] = np.repeat(own, count)
        probe = self.frame.iloc[rows].copy()
        for label, own in columns.items():
            probe[label] = as_column(self.features[label], own)
        with collected(), np.errstate(all="ignore"):
            logs = np.split(np.log(self.quantity.per_unit(probe)), ends)
        # A price need not be positive for a mix of values that no policy has.
        tables = (own.reshape(size, -1) for own, size in zip(logs, sizes, strict=True))
        usable = (own[:, np.isfinite(own).all(axis=0)] for own in tables)
        return [own.sum(axis=1) / max(own.shape[1], 1) for own in usable]

    def covariance_of_sums(self, weights: sparse.csr_array) -> Array | None:
        """That of weighted sums of the first rows' log prices, or None where it is unknown."""
        estimator, frame = self.quantity.estimator, self.frame[: weights.shape[1]]
        if not estimator.uncertainty_note_:
            with collected():
                errors = estimator.errors(frame, self.quantity.parameter)
            covariance = errors.covariance_of_sums(weights * (1 / errors.values))
            return covariance if np.isfinite(covariance).all() else None
        if not self.quantity.is_price:
            return None
        # The model knows only a part of its error. That of a GLM with these tables stands in for
        # it, on as many rows as the model learnt from.
        with collected(), suppress(ValueError, NotImplementedError), np.errstate(all="ignore"):
            distribution = estimator.predict_dist(frame)
            variance = distribution.var() / distribution.mean() ** 2
            if np.isfinite(variance).all():
                n_rows = max(part.model_.n_rows for part in estimator.parts_.values())
                return ((weights * variance) @ weights.T).toarray() * len(frame) / n_rows
        return None


def as_column(feature: Feature, values: Array) -> Any:
    """From a feature's numbers or codes back to a column of X."""
    if feature.kind == "numeric":
        return values
    return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(np.intp), feature.levels)


def _weighted_exposure(roles: Any, frame: pd.DataFrame, sample_weight: Any) -> Array:
    # Policies that are only priced need not have the column of weights.
    if roles.weight in frame.columns:
        weight = roles.read_weight(frame, sample_weight)
    else:
        weight = read_sample_weight(frame, sample_weight)
    given = (own for own in (roles.read_exposure(frame), weight) if own is not None)
    return np.prod([np.ones(len(frame)), *given], axis=0)


def _check_covers(quantity: Quantity, frame: pd.DataFrame) -> None:
    exposure = quantity.estimator.model_.roles.read_exposure(frame)
    for label in quantity.covers if exposure is not None else ():
        values = frames.column(frame, label, "an exposure")
        frames.refuse_rows(
            (frames.numbers(values, f"The exposure {label!r}") > 0) & (exposure == 0),
            values,
            f"The exposure {label!r} is above 0 where {quantity.exposure!r} is 0",
            "One tariff has one exposure, so make one for each peril: model[name].tariff(X=...).",
        )


def _checked(rates: Array, quantity: Quantity) -> Array:
    if rates.ndim > 1:
        raise ValueError("This model has several responses. Name one as the tariff's parameter.")
    if wrong := int(np.sum(~((rates > 0) & (rates < np.inf)))):
        raise ValueError(
            f"A tariff multiplies, so it needs values that are finite and above 0. The model's "
            f"{quantity.name!r} is not in {count_rows(wrong)} of X. Fit a family with a log link "
            "and a finite mean, such as 'gamma' or 'tweedie', or name another parameter."
        )
    return rates


def _multiplies(quantity: Quantity, frame: pd.DataFrame, offset: Label) -> bool:
    """Whether an offset acts as on a log link. Any other is rated by, like a feature."""
    raised = frame.copy()
    raised[offset] = frames.numbers(frame[offset], "An offset") + 1
    with collected():
        return np.allclose(
            quantity.per_unit(raised) / quantity.per_unit(frame), np.exp(1), rtol=1e-9
        )
