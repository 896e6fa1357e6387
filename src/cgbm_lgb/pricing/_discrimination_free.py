"""Prices that use a protected characteristic neither directly nor through its proxies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._estimator.base import Estimator, Observed
from cgbm_lgb._model.errors import Errors
from cgbm_lgb._model.file_format import ModelFile
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import collected, listing
from cgbm_lgb.pricing._marginal import Marginal
from cgbm_lgb.pricing._means_only import MeansOnly, NotApplicable
from cgbm_lgb.pricing._observed import COUNTS_ALONE
from cgbm_lgb.pricing._progress import shows_progress
from cgbm_lgb.tariff import Tariff

T = TypeVar("T")
_SOURCE = "A discrimination-free price"


@shows_progress
def discrimination_free(
    model: Any, X: Any, protected: Label | Sequence[Label], *, sample_weight: Any = None
) -> DiscriminationFree:
    """A copy of a model that prices without some protected columns, and without their proxies.

    Merely leaving a column out of a fit lets other features stand in for it. Here the model is
    fitted with it, and each policy's price is averaged over the groups of the whole portfolio.

    Parameters
    ----------
    model : fitted model
        One that has the protected columns among its features. It is not changed.
    X : table
        The portfolio, with those columns. It sets the groups' shares, by exposure, and the total.
    protected : column label or list
        Such as ``"Gender"``. Several columns are averaged over their joint distribution.
    sample_weight : array-like, optional
        Each row's weight.

    Returns
    -------
    estimator
        It has ``predict``, ``tariff``, ``hold`` and ``save``, and goes into the diagnostics of the
        mean and the report. X no longer needs the protected columns.

    Notes
    -----
    The price is ``c * sum(P(d) * mu(x, d) for d in groups)``, where ``mu`` is the model's. The
    constant ``c``, in ``balance_factor_``, keeps the model's total on X.

    References
    ----------
    Lindholm, Richman, Tsanakas and Wüthrich (2022). Discrimination-free insurance pricing. ASTIN
    Bulletin 52(1), 55-89.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> policies = cg.datasets.simulate_motor(2000).policies
    >>> model = cg.CGBMRegressor(
    ...     "poisson", exposure="Exposure", features=["DrivAge", "Region"], cv=0.2
    ... ).fit(policies, policies["ClaimNb"])
    >>> free = cg.pricing.discrimination_free(model, policies, "Region")
    >>> prices = free.predict(policies.drop(columns="Region"))
    >>> print(round(prices.sum() / model.predict(policies).sum(), 6))
    1.0
    """
    if not isinstance(model, Estimator):
        raise TypeError(
            "model must be a fitted CGBMRegressor, FrequencySeverity or Perils, not a "
            f"{type(model).__name__}. Of a Pipeline, give the last step, and X as it reaches it."
        )
    if isinstance(model, DiscriminationFree):
        raise TypeError("Start from the fitted model, and give all protected columns in one list.")
    labels = [protected] if np.ndim(protected) == 0 else list(protected)  # type: ignore[arg-type]
    averaged = Averaged.of(model, X, labels, sample_weight)
    return DiscriminationFree(model, protected).with_model(averaged)


@dataclass(frozen=True, eq=False)
class Averaged:
    """A fitted estimator, the groups over which its prices are averaged, and their balance."""

    estimator: Estimator[Any]
    groups: Marginal
    factor: float = 1.0
    #: Per unit of exposure. It takes the factor's place if the response may have either sign.
    shift: float = 0.0

    @classmethod
    def of(cls, estimator: Estimator[Any], X: Any, labels: list[Any], weight: Any) -> Averaged:
        fitted = estimator.model_
        frame = fitted.frame(X)
        dist, weight = estimator.predict_dist(frame), fitted.roles.read_weight(frame, weight)
        weight, prices = np.ones(len(frame)) if weight is None else weight, dist.mean()
        if prices.ndim > 1 or not np.isfinite(prices).all():
            raise ValueError("The model must give each policy one finite price, and does not.")
        volume = weight * dist.exposure
        with collected():  # The prediction above has warned of the same rows.
            model = cls(estimator, Marginal.of(fitted.schema, frame, labels, volume))
            target, total = weight @ prices, weight @ model.prices(frame).mean()
        if dist.family.support.lower < 0:
            return replace(model, shift=float((target - total) / volume.sum()))
        return replace(model, factor=float(target / total))

    @cached_property
    def schema(self) -> Schema:
        """The protected features count as held, so that nothing reads them from X."""
        schema = self.estimator.model_.schema
        features = (
            replace(own, held=np.nan) if own.label in self.groups.labels else own
            for own in schema.features
        )
        return replace(schema, features=tuple(features))

    @property
    def roles(self) -> Roles:
        return self.estimator.model_.roles

    @property
    def balance_ratio(self) -> float:
        return self.estimator.balance_ratio_

    @property
    def fit_summary(self) -> dict[str, Any]:
        return self.estimator.fit_summary_ | {"discrimination_free": self.to_entry()}

    def to_entry(self) -> dict[str, Any]:
        return self.groups.to_entry() | {"balance_factor": self.factor, "shift": self.shift}

    def frame(self, X: Any) -> pd.DataFrame:
        frame = frames.as_frame(X)
        others = [label for label in self.schema.columns if label not in self.groups.labels]
        if frame.columns.tolist() == [*range(len(others))]:
            return frames.align(frame, others)
        return self.estimator.model_.frame(frame)

    def hold(self, values: Mapping[Label, Any]) -> Averaged:
        if protected := [label for label in self.groups.labels if label in values]:
            raise ValueError(f"These prices do not depend on {listing(protected)}. Leave it out.")
        return replace(self, estimator=self.estimator.hold(values))

    def each(self, frame: pd.DataFrame, of: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        """Something of the rows, as if all of them were in each group in turn."""
        variants = self.groups.variants(frame)
        yield of(next(variants))
        for variant in variants:
            with collected():  # A fault of X is told once.
                result = of(variant)
            yield result

    def average(self, values: Iterable[Array], exposure: Array | float) -> Array:
        total: Any = sum(share * own for share, own in zip(self.groups.shares, values, strict=True))
        return self.factor * total + self.shift * exposure

    def prices(self, frame: pd.DataFrame, **terms: Any) -> MeansOnly:
        dists = self.each(frame, lambda rows: self.estimator.predict_dist(rows, **terms))
        first = next(dists)
        means = self.average((own.mean() for own in chain([first], dists)), first.exposure)
        return MeansOnly(first.family, means, first.exposure, _SOURCE)


class DiscriminationFree(Estimator[Averaged]):
    """What ``discrimination_free`` returns. It has prices, and no distributions.

    Parameters
    ----------
    estimator : estimator
        The model that uses the protected columns.
    protected : column label or list
    """

    def __init__(self, estimator: Any, protected: Label | Sequence[Label]) -> None:
        self.estimator = estimator
        self.protected = protected

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **arguments: Any) -> Self:
        """Fit a clone of the model afresh, and average and balance its prices on X.

        Parameters
        ----------
        X, y, sample_weight, **arguments
            As for the model's own ``fit``.

        Returns
        -------
        self
        """
        fitted = clone(self.estimator).fit(X, y, sample_weight, **arguments)
        free = discrimination_free(fitted, X, self.protected, sample_weight=sample_weight)
        self._model = free.model_
        return self

    def predict(self, X: Any, **terms: Any) -> Array:
        """Each row's discrimination-free price.

        Parameters
        ----------
        X : table
            It need not have the protected columns, and they are ignored if it does.
        **terms
            What the model's ``predict_dist`` takes, such as a ``deductible`` or a ``limit``.

        Returns
        -------
        array of shape (rows,)
            Exposure is included.
        """
        return self.predict_dist(X, **terms).mean()

    def predict_dist(self, X: Any, **terms: Any) -> MeansOnly:
        """The prices as ``mean()``. Every other figure of a distribution raises ValueError.

        Parameters
        ----------
        X, **terms
            As for ``predict``.

        Returns
        -------
        PredictedDistribution
        """
        return self.model_.prices(self.model_.frame(X), **terms)

    def tariff(self, *arguments: Any, **keywords: Any) -> Tariff:
        """Rating tables that are fitted to these prices, such as a unisex tariff.

        Parameters
        ----------
        *arguments, **keywords
            As for any model's ``tariff``. It needs ``X=``.

        Returns
        -------
        Tariff
        """
        if keywords.get("X") is None:
            raise ValueError(
                f"{_SOURCE} is an average, which has no exact tables. Give the policies to fit "
                "them to: tariff(X=policies)."
            )
        return super().tariff(*arguments, **keywords)

    @property
    def balance_factor_(self) -> float:
        """What the averaged prices are multiplied by, to keep the model's total."""
        return self.model_.factor

    @property
    def shares_(self) -> pd.Series:
        """Each protected group's share of the exposure, which is its weight in the average."""
        return self.model_.groups.to_series()

    @property
    def parts_(self) -> Mapping[str, Any]:
        return self.model_.estimator.parts_

    @property
    def takes_claim_counts(self) -> bool:  # type: ignore[override]
        return bool(self.estimator.takes_claim_counts)

    def observe(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Observed:
        model = self.model_
        seen = model.each(frame, lambda rows: model.estimator.observe(rows, y, sample_weight))
        first = next(seen)
        if first.rows.bounds:
            raise NotApplicable(
                f"{_SOURCE} is of the ground-up loss, and these claims are truncated or censored. "
                "Check the model that it came from."
            )
        if first.note == COUNTS_ALONE:
            raise ValueError(f"{_SOURCE} is of the total claims. Give their total as y.")
        units, family = first.distribution.exposure, first.distribution.family
        means = model.average((own.distribution.mean() for own in chain([first], seen)), units)
        return first._replace(distribution=MeansOnly(family, means, units, _SOURCE))

    def claim_totals(self, X: Any, y: Any, claims: Any) -> Array:
        model = self.model_
        variants = model.groups.variants(model.frame(X))
        return model.estimator.claim_totals(next(variants), y, claims)

    def recalibrated(self, X: Any, y: Any, sample_weight: Any, claims: Any) -> Self:
        moved = self.model_.estimator.recalibrated(X, y, sample_weight, claims)
        return self.with_model(Averaged.of(moved, X, [*self.model_.groups.labels], sample_weight))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Not for these prices: it raises ValueError.

        :meta private:
        """
        raise NotApplicable(
            f"{_SOURCE} is an average of several prices, so it has no parameters, distribution or "
            "trees of its own. Take risk measures from the model that it came from, explain it "
            "with pricing.drivers(of='mean'), and deploy it with tariff(X=policies)."
        )

    score = predict_params = portfolio = to_lightgbm = to_onnx = _shap_values = _refuse

    def errors(
        self, frame: pd.DataFrame, of: str | float | None = None, per_unit: bool = False
    ) -> Errors:
        if of not in (None, "mean"):
            self._refuse()
        model = self.model_
        parts = [*model.each(frame, lambda rows: model.estimator.errors(rows, of, per_unit))]
        exposure = None if per_unit else model.roles.read_exposure(frame)
        values = model.average((own.values for own in parts), 1.0 if exposure is None else exposure)
        weights = [np.full(len(frame), model.factor * share) for share in model.groups.shares]
        return replace(Errors.mixture(parts, weights), values=values)

    def _sweep(
        self, frame: pd.DataFrame, label: Label, of: str | float | None, grid: Iterable[Any] | None
    ) -> tuple[str | float, pd.Index, Iterator[Array]]:
        if of not in (None, "mean"):
            self._refuse()
        model, grid = self.model_, None if grid is None else list(grid)
        if label in model.groups.labels:
            raise ValueError(f"These prices do not depend on {label!r}.")
        tables = model.each(frame, lambda rows: model.estimator.ice(rows, label, "mean", grid))
        first = next(tables)
        curves = model.average((own.to_numpy().T for own in chain([first], tables)), 1.0)
        return "mean", first.columns, iter(curves)

    def to_file(self) -> ModelFile:
        model = self.model_
        return ModelFile("DiscriminationFree", [], [model.to_entry()], [model.estimator.to_file()])

    @classmethod
    def from_file(cls, content: ModelFile, estimator: Estimator[Any]) -> Self:
        """The estimator in a model file.

        :meta private:
        """
        (entry,) = content.values
        groups = Marginal.from_entry(entry, estimator.model_.schema)
        checks.POSITIVE.check("The balance factor", entry["balance_factor"])
        checks.NUMBER.check("The shift", entry["shift"])
        model = Averaged(estimator, groups, entry["balance_factor"], entry["shift"])
        return cls(estimator, groups.labels).with_model(model)
