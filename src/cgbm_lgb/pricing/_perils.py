"""The estimator of several perils: a frequency and a severity for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data.frames import Label
from cgbm_lgb._estimator.base import Observed
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._model.explain import ShapValues
from cgbm_lgb._model.file_format import ModelFile
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._model.selected_trend import NO_TREND
from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.pricing import (
    _by_peril,
    _perils_arguments,
    _perils_explaining,
    _perils_fitting,
    _perils_observed,
    _reading,
)
from cgbm_lgb.pricing._claims import counting, linking
from cgbm_lgb.pricing._claims.keys import Key
from cgbm_lgb.pricing._claims.linking import Layout, Linked
from cgbm_lgb.pricing._errors import Models
from cgbm_lgb.pricing._frequency_severity import FrequencySeverity
from cgbm_lgb.pricing._observed import that_count
from cgbm_lgb.pricing._perils_model import PerilsModel, for_each
from cgbm_lgb.pricing._reading import Rows
from cgbm_lgb.pricing._terms import Term
from cgbm_lgb.pricing._total_claims import TotalClaims
from cgbm_lgb.pricing._totals import Compound, CompoundSum

_SETTINGS = ("peril", *Layout._fields)


class Perils(TotalClaims[PerilsModel]):
    """Total claims over several perils, each with its own frequency and severity.

    It does in total all that a ``FrequencySeverity`` does, and ``model[name]`` is one peril's.

    Parameters
    ----------
    perils : dict
        From each peril's name in the claims to its ``FrequencySeverity``. Those are cloned, so one
        may serve several perils.
    peril : column
        The column of ``claims`` that names the peril.
    key, amount, date, period, claim_id
        As for ``FrequencySeverity``. They hold for all perils.

    Notes
    -----
    Given a policy's features, its perils are taken as independent. That leaves every premium as
    it is, but understates the spread where one accident hits several perils.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> policies, claims = cg.datasets.simulate_book(2000, years=[2025])
    >>> claims = claims[claims["Peril"].isin(["Damage", "Glass"])]
    >>> each = cg.FrequencySeverity(
    ...     cg.CGBMRegressor("poisson", exposure="Exposure", features=["DrivAge"]),
    ...     cg.CGBMRegressor("gamma", n_estimators=0, features=["VehPower"]),
    ... )
    >>> columns = {"key": "PolicyID", "peril": "Peril", "amount": "Amount", "claim_id": "ClaimID"}
    >>> model = cg.Perils({"Damage": each, "Glass": each}, **columns).fit(policies, claims=claims)
    >>> print(round(model.predict(policies).sum() / claims["Amount"].sum(), 6))
    1.0
    """

    def __init__(
        self,
        perils: Mapping[Label, FrequencySeverity],
        *,
        key: Key = None,
        peril: Label | None = None,
        amount: Label | None = None,
        date: Label | None = None,
        period: Key = None,
        claim_id: Key = None,
    ) -> None:
        self.perils = perils
        self.key = key
        self.peril = peril
        self.amount = amount
        self.date = date
        self.period = period
        self.claim_id = claim_id

    def __getitem__(self, name: Label) -> FrequencySeverity:
        if name not in (perils := self.model_.perils):
            raise KeyError(f"There is no peril {name!r}. {suggestion(name, perils)}")
        return perils[name]

    #: Without this, Python would iterate by asking for the perils 0, 1 and so on.
    __iter__ = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """All arguments, with each peril's under names such as ``Theft__severity__max_depth``."""
        params: dict[str, Any] = super().get_params(deep=False)
        if deep and isinstance(self.perils, Mapping):
            for name, own in self.perils.items():
                if isinstance(own, FrequencySeverity):
                    params |= {f"{name}__{k}": value for k, value in own.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change arguments before the next fit.

        Parameters
        ----------
        **params
            Arguments, or one peril's, as in ``Theft__severity__max_depth``.

        Returns
        -------
        self
        """
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for key in filter(lambda key: "__" in key, params):
            self.perils = _perils_arguments.with_setting(self.perils, key, params[key])
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        claims: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        claims_val: Any = None,
        init_model: Any = None,
    ) -> Self:
        """Fit every peril afresh. If this fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : table
            A row for each policy and period.
        y : dict or table
            Only where there is no table of claims: each peril's number of claims and their total.
            A dict gives each peril the names of two columns of X, or a table of two columns. One
            table has those pairs side by side, in the order of the perils.
        claims : table
            A row for each claim or payment, of any peril.
        sample_weight, X_val, y_val, sample_weight_val, claims_val
            As for ``FrequencySeverity.fit``.
        init_model : Perils, path or dict
            An earlier fit, or each peril's ``init_model``. A peril that it lacks starts afresh.

        Returns
        -------
        self
        """
        _perils_arguments.check(self.perils, self.peril, Layout.of(self))
        held_out = Rows(X_val, y_val, sample_weight_val, claims_val)
        rows, val = _reading.for_fit(
            Rows(X, y, sample_weight, claims), held_out, self._linker(self.perils)
        )
        perils = _perils_arguments.completed(self.perils, self.peril, Layout.of(self), rows)
        start = self._read_init_model(init_model, _perils_arguments.own_families(perils))
        if start is not None and not isinstance(start, Perils | Mapping):
            raise TypeError("init_model must be a fitted Perils, its file, or a dict by peril.")
        if isinstance(start, Perils):
            start = {name: own for name, own in start.perils_.items() if name in perils}
        perils = _perils_fitting.fit(perils, self.peril, rows, val, start)
        arguments = storable({name: getattr(self, name) for name in _SETTINGS})
        model = PerilsModel(perils, arguments, _perils_fitting.widest(perils, rows.X))
        counting.warn_of_losses(self.with_model(model).reconciliation_.loc[counting.TOTAL])
        self._model = model
        return self

    def predict_dist(self, X: Any, *, deductible: Term = None, limit: Term = None) -> CompoundSum:
        """The distribution of each row's total payments over all perils.

        Parameters
        ----------
        X : table
            A row for each policy.
        deductible, limit : column, float, array or dict
            On each claim, as for ``FrequencySeverity.predict_dist``. A dict gives them by peril,
            and none to a peril that it does not name.

        Returns
        -------
        CompoundSum
            Its ``perils`` are each peril's distribution.
        """
        frame, perils = self.model_.frame(X), self.model_.perils
        low = _by_peril.argument(deductible, list(perils), "deductible")
        high = _by_peril.argument(limit, list(perils), "limit")
        with status.working("predicting", self.progress_setting()):
            each = for_each(
                perils, lambda k, own: own.predict_dist(frame, deductible=low[k], limit=high[k])
            )
        return CompoundSum(each).showing(self.progress_setting())

    def predict_perils(
        self, X: Any, *, deductible: Term = None, limit: Term = None
    ) -> pd.DataFrame:
        """The pure premium of each peril.

        Parameters
        ----------
        X, deductible, limit
            As for ``predict_dist``.

        Returns
        -------
        DataFrame
            A column for each peril, exposure included. A row adds up to ``predict``.
        """
        frame = self.model_.frame(X)
        perils = self.predict_dist(frame, deductible=deductible, limit=limit).perils
        return pd.DataFrame({name: own.mean() for name, own in perils.items()}, frame.index)

    def predict_params(self, X: Any) -> pd.DataFrame:
        """The parameters of all distributions.

        Parameters
        ----------
        X : table

        Returns
        -------
        DataFrame
            A column for each, such as ``Theft__frequency__mean``, per year and per claim.
        """
        frame = self.model_.frame(X)
        each = for_each(self.perils_, lambda k, own: own.predict_params(frame).add_prefix(f"{k}__"))
        return pd.concat(each.values(), axis=1)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, claims: Any = None
    ) -> float:
        """The weighted mean log-likelihood per policy, of its counts and amounts in all perils.

        Parameters
        ----------
        X, y, sample_weight, claims
            As for ``fit``.

        Returns
        -------
        float
            Higher is better.
        """
        each, frame = self._new_rows(X, y, sample_weight, claims), self.model_.frame(X)
        weight = _reading.read_weight(self.model_.roles, frame, sample_weight, False).to_numpy()
        return _perils_fitting.score(self.perils_, each, frame, weight)

    def _reconciled(self, X: Any, y: Any, claims: Any, by: str) -> Any:
        rows = Rows(self.model_.frame(X), y, None, claims).linked(self._linker(self.perils_))
        return _perils_fitting.reconciled(self.perils_, self.peril, rows, by)

    def select_trend(
        self,
        frequency: Any = None,
        severity: Any = None,
        *,
        since: Any = None,
        standard_error: float | None = None,
    ) -> Self:
        """Replace estimated trends with selected rates, from some date on.

        Parameters
        ----------
        frequency, severity : float or dict
            A yearly rate such as 0.04, for every peril that has such a trend, or by peril.
        since, standard_error
            As for ``CGBMRegressor.select_trend``.

        Returns
        -------
        Perils
            A copy.
        """
        rates = {"frequency": frequency, "severity": severity}
        perils = _perils_fitting.with_selected_trends(self.perils_, rates, since, standard_error)
        return self.with_model(replace(self.model_, perils=perils))

    def responses(self, X: Any, y: Any, claims: Any) -> dict[Label, Any]:
        """Each peril's two-column y.

        :meta private:
        """
        each = self._new_rows(X, y, None, claims)
        if claims is None:
            return {name: own.y for name, own in each.items()}
        return for_each(
            self.perils_, lambda k, own: own.claim_totals(each[k].X, each[k].y, each[k].claims)
        )

    def ground_up(self, X: Any) -> list[Compound]:
        return list(self.predict_dist(X).perils.values())

    def observe(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Observed:
        return that_count(*_perils_observed.observe_perils(self.model_, frame, y, sample_weight))

    def claim_totals(self, X: Any, y: Any, claims: Any) -> Array:
        each = list(self.responses(X, y, claims).values())
        # Only deductibles and limits need the perils apart.
        return np.hstack(each) if _perils_observed.has_terms(self.model_) else np.sum(each, axis=0)

    def recalibrated(self, X: Any, y: Any, sample_weight: Any, claims: Any) -> Self:
        each = self._new_rows(X, y, sample_weight, claims, quietly=True)
        perils = _perils_fitting.recalibrated(self.perils_, each)
        result = self.with_model(replace(self.model_, perils=perils))
        counting.warn_of_losses(result.reconciliation_.loc[counting.TOTAL])
        return result

    @classmethod
    def from_file(cls, content: ModelFile, *within: Any) -> Self:
        """The estimator in a model file.

        :meta private:
        """
        names, arguments, widest = content.values
        each = within or map(FrequencySeverity.from_file, content.estimators)
        perils = dict(zip(dict.fromkeys(names), each, strict=True))
        estimator = cls({name: clone(own) for name, own in perils.items()}, **arguments)
        _perils_arguments.check(estimator.perils, estimator.peril, Layout.of(estimator))
        return estimator.with_model(PerilsModel(perils, arguments, range(len(names))[widest]))

    def to_file(self) -> ModelFile:
        model = self.model_
        inner = [own.to_file() for own in model.models.values()]
        return ModelFile("Perils", [], (list(model.perils), model.arguments, model.widest), inner)

    def _shap_values(self, frame: pd.DataFrame, parameter: str | None) -> ShapValues:
        return _perils_explaining.shap_values(self.model_, frame, parameter)

    def _sweep(
        self, frame: pd.DataFrame, label: Label, of: str | float | None, grid: Iterable[Any] | None
    ) -> tuple[str | float, pd.Index, Iterator[Array]]:
        of = "mean" if of is None else of
        return of, *_perils_explaining.sweep(self.model_, frame, label, of, grid)

    @property
    def perils_(self) -> dict[Label, FrequencySeverity]:
        """Each peril's fitted model, by name."""
        return dict(self.model_.perils)

    @property
    def peril_models(self) -> Models:
        return self.model_.models

    @property
    def parts_(self) -> dict[str, CGBMRegressor]:
        return {
            f"{name}__{prefix}": part
            for name, own in self.perils_.items()
            for prefix, part in own.parts_.items()
        }

    @property
    def trend_(self) -> pd.DataFrame:
        """By peril and part: the yearly ``rate``, its ``standard_error``, and if ``borrowed``."""
        tables = {k: own.trend_ for k, own in self.perils_.items() if hasattr(own, "trend_")}
        if not tables:
            raise AttributeError(NO_TREND)
        return pd.concat(tables, names=["peril"])

    @property
    def reconciliation_(self) -> pd.DataFrame:
        """What became of the training claims, by peril and line. The first peril is ``"total"``."""
        return _by_peril.reconciliation({k: own.reconciliation_ for k, own in self.perils_.items()})

    def _linker(self, perils: Mapping[Label, FrequencySeverity]) -> _reading.Link:
        def link(tables: Sequence[pd.DataFrame], claims: Any, _: Any) -> Linked:
            roles = _perils_arguments.role_labels(perils, tables[0], ["severity"])
            return linking.link(tables, claims, Layout.of(self), roles, None, self.peril)

        return link

    def _new_rows(
        self, X: Any, y: Any, sample_weight: Any, claims: Any, quietly: bool = False
    ) -> dict[Label, Rows]:
        rows = Rows(self.model_.frame(X), y, sample_weight, claims).linked(
            self._linker(self.perils_)
        )
        if claims is not None and not quietly:
            counting.warn_if_none_is_placed(rows.claims)
        return _by_peril.rows(rows, list(self.perils_), self.peril)
