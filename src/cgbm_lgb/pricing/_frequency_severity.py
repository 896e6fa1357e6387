"""The estimator of total claims: a model of their number, and one of their amounts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._estimator.base import Observed
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._model.explain import ShapValues
from cgbm_lgb._model.file_format import ModelFile
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._model.selected_trend import NO_TREND
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import get_family
from cgbm_lgb.pricing import (
    _experience,
    _explaining,
    _fitting,
    _observed,
    _part_data,
    _reading,
)
from cgbm_lgb.pricing._arguments import check_arguments
from cgbm_lgb.pricing._claims import counting, linking
from cgbm_lgb.pricing._claims.keys import Key
from cgbm_lgb.pricing._claims.linking import Layout, Linked
from cgbm_lgb.pricing._experience import WEIGHT, Experience
from cgbm_lgb.pricing._model import FrequencySeverityModel
from cgbm_lgb.pricing._reading import Rows
from cgbm_lgb.pricing._terms import Term, read_term
from cgbm_lgb.pricing._total_claims import TotalClaims
from cgbm_lgb.pricing._totals import Compound

_SETTINGS = ("balance", "cap", "peril", *Layout._fields)


class FrequencySeverity(TotalClaims[FrequencySeverityModel]):
    """Total claims as a number of claims, each with an independent amount.

    Parameters
    ----------
    frequency, severity : CGBMRegressor
        The models of the count and of one claim, which are cloned. A column with a role in one is
        no feature of the other. The frequency's ``weight`` and ``groups`` hold for both.
    balance : bool
        End by scaling the severity, so that the premiums add up to the training claims. That is
        never done under truncation or censoring, or to a fixed parameter.
    cap : float
        Fit the severity to claims capped at this amount, and load every premium in proportion for
        what was cut off. The load lies above the cap, so a limit at the cap leaves it out. On
        totals, the severity learns from each policy's capped average claim, and the load is what
        the single claims within those totals are expected to have above the cap.
    amount, key : column
        In the table ``claims``: the amount, and the column, or list of columns, that links a claim
        to its row of X. They are needed only where the table leaves a doubt.
    date, period : column
        To place each claim in one of its policy's rows: the date of the loss in ``claims``, and in
        X a column of calendar years, or the pair of columns with the first and last day of cover.
    claim_id : column or list of columns
        A policy's rows of ``claims`` with the same value here are the payments and recoveries of
        one claim. By default every payment is a claim.
    peril : pair of a column and a value
        Take only those rows of ``claims``, if it has that column. ``Perils`` sets this.

    Notes
    -----
    The total is ``S = Y_1 + ... + Y_N``, so the pure premium is ``E[N] E[Y]``.

    Examples
    --------
    >>> import cgbm_lgb as cg
    >>> policies = cg.datasets.simulate_motor(2000).policies
    >>> counts = cg.CGBMRegressor("poisson", exposure="Exposure", features=["BonusMalus"])
    >>> model = cg.FrequencySeverity(counts, cg.CGBMRegressor("gamma", features=["VehPower"]))
    >>> premiums = model.fit(policies, policies[["ClaimNb", "ClaimTotal"]]).predict(policies)
    >>> print(round(premiums.sum() / policies["ClaimTotal"].sum(), 6))
    1.0
    """

    def __init__(
        self,
        frequency: CGBMRegressor,
        severity: CGBMRegressor,
        *,
        balance: bool = True,
        cap: float | None = None,
        amount: Label | None = None,
        key: Key = None,
        date: Label | None = None,
        period: Key = None,
        claim_id: Key = None,
        peril: tuple[Label, Any] | None = None,
    ) -> None:
        self.frequency = frequency
        self.severity = severity
        self.balance = balance
        self.cap = cap
        self.amount = amount
        self.key = key
        self.date = date
        self.period = period
        self.claim_id = claim_id
        self.peril = peril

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
        """Fit afresh. If this fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : table
            A row for each policy.
        y : array
            Two columns, the number of claims and their total amount. With ``claims`` it is not
            needed, and a number of claims that is given must agree with that table.
        sample_weight : array
            Each policy's weight, which its claims share.
        claims : table
            A row for each claim: a table of the amount beside the policy's key or its features, a
            Series of amounts under X's index labels, or a pair (features, amounts).
            ``reconciliation_`` then says what became of each row.
        X_val, y_val, sample_weight_val, claims_val
            Rows that choose the stopping times in place of ``cv``. Without ``claims_val``, their
            claims are taken from ``claims``.
        init_model : FrequencySeverity, path or dict
            An earlier fit to go on from, or ``{"frequency": ..., "severity": ...}`` with anything
            that a ``CGBMRegressor`` starts from.

        Returns
        -------
        self
        """
        check_arguments(self)
        held_out = Rows(X_val, y_val, sample_weight_val, claims_val)
        rows, val = _reading.for_fit(Rows(X, y, sample_weight, claims), held_out, self._link)
        frequency, severity = clone(self.frequency), clone(self.severity)
        seen = _reading.experience(frequency, severity, rows, True)
        with frames.located("the validation rows"):
            validation = val and _reading.experience(frequency, severity, val)
        # Rows without any claim would stop every fit at once, so then the folds decide.
        if validation and not validation.claims[WEIGHT].any():
            validation = None
        if claims is not None and not isinstance(claims, Linked):
            counting.warn_of_payments(rows.claims, rows.X)
        _warn_of_losses(seen, y, claims)
        arguments = storable({name: getattr(self, name) for name in _SETTINGS})
        starts = self._starts(init_model)
        self._model = _fitting.fit(frequency, severity, seen, arguments, validation, starts)
        return self

    def predict_dist(self, X: Any, *, deductible: Term = None, limit: Term = None) -> Compound:
        """The distribution of each row's total payments.

        Of each claim Y, ``min(Y, limit) - min(Y, deductible)`` is paid.

        Parameters
        ----------
        X : table
            A row for each policy.
        deductible, limit : column, float or array
            Ground-up amounts: a column of X, one for all rows, or one for each. NaN means none.

        Returns
        -------
        Compound
        """
        frame = self.model_.frame(X)
        terms = read_term(frame, deductible, "deductible"), read_term(frame, limit, "limit")
        return Compound(*self.model_.predict(frame), *terms).showing(self.progress_setting())

    def predict_params(self, X: Any) -> pd.DataFrame:
        """The parameters of both distributions.

        Parameters
        ----------
        X : table

        Returns
        -------
        DataFrame
            A column for each, such as ``frequency__mean``, per year and per claim.
        """
        frame = self.model_.frame(X)
        totals = Compound(*self.model_.predict(frame, per_unit=True))
        return pd.DataFrame(totals.parameters, frame.index)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, claims: Any = None
    ) -> float:
        """The weighted mean log-likelihood per policy, of its count and its amounts as observed.

        Parameters
        ----------
        X, y, sample_weight, claims
            As for ``fit``.

        Returns
        -------
        float
            Higher is better.
        """
        frame = self.model_.frame(X)
        # A search hands claims= to fit, but not to score.
        if claims is None and y is not None and np.shape(y)[1:] in ((), (1,)):
            weight = _reading.read_weight(self.model_.roles, frame, sample_weight, False)
            seen = _experience.from_counts(frame, y, weight)
            warn(
                "y has one column, so this score is of the number of claims alone, and says "
                "nothing of the severity. Give their total as a second column, or claims=."
            )
        else:
            seen = self._read_new(frame, y, sample_weight, claims)
        return _fitting.log_likelihood(self.model_, seen)

    def select_trend(
        self,
        frequency: float | None = None,
        severity: float | None = None,
        *,
        since: Any = None,
        standard_error: float | None = None,
    ) -> Self:
        """Replace estimated trends with selected rates, from some date on.

        Parameters
        ----------
        frequency, severity : float
            A yearly rate such as 0.04. A part without one keeps its trend.
        since, standard_error
            As for ``CGBMRegressor.select_trend``.

        Returns
        -------
        FrequencySeverity
            A copy.
        """
        model = self.model_
        for name, rate in {"frequency": frequency, "severity": severity}.items():
            if rate is not None:
                with frames.located(f"the {name}"):
                    part = getattr(model, name).select_trend(rate, since, standard_error)
                model = replace(model, **{name: part})
        return self.with_model(model)

    def _reconciled(self, X: Any, y: Any, claims: Any, by: str) -> Any:
        seen = self._read_new(X, y, None, claims)
        if by == "line":
            return seen.reconciliation
        return seen.by_claim() if by == "claim" else seen.by_policy()

    def ground_up(self, X: Any) -> list[Compound]:
        return [self.predict_dist(X)]

    def observe(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Observed:
        return _observed.that_count(*_observed.observe(self.model_, frame, y, sample_weight))

    def claim_totals(self, X: Any, y: Any, claims: Any) -> Array:
        return _observed.claim_totals(self.model_, self._read_new(X, y, None, claims))

    def recalibrated(self, X: Any, y: Any, sample_weight: Any, claims: Any) -> Self:
        experience = self._read_new(X, y, sample_weight, claims)
        _warn_of_losses(experience, y, claims)
        return self.with_model(_fitting.recalibrated(self.model_, experience))

    @classmethod
    def from_file(cls, content: ModelFile) -> Self:
        """The estimator in a model file.

        :meta private:
        """
        model = FrequencySeverityModel.from_file(content)
        check_arguments(
            estimator := cls(clone(model.frequency), clone(model.severity), **model.arguments)
        )
        return estimator.with_model(model)

    def to_file(self) -> ModelFile:
        return self.model_.to_file()

    def _shap_values(self, frame: pd.DataFrame, parameter: str | None) -> ShapValues:
        return _explaining.shap_values(self.model_, frame, parameter)

    def _sweep(
        self, frame: pd.DataFrame, label: Label, of: str | float | None, grid: Iterable[Any] | None
    ) -> tuple[str | float, pd.Index, Iterator[Array]]:
        of = "mean" if of is None else of
        return of, *_explaining.sweep(self.model_, frame, label, of, grid)

    @property
    def parts_(self) -> dict[str, CGBMRegressor]:
        return self.model_.parts

    @property
    def frequency_(self) -> CGBMRegressor:
        """The fitted model of the ground-up number of claims."""
        return self.model_.frequency

    @property
    def severity_(self) -> CGBMRegressor:
        """The fitted model of one ground-up claim, with the load and the balance in its mean."""
        return self.model_.severity

    @property
    def large_loss_load_(self) -> float:
        """What ``cap`` cut off the training claims, over what it left."""
        return self.model_.large_loss_load

    @property
    def balance_factor_(self) -> float:
        """By how much the balance scaled the severity, beyond the large-loss load."""
        return self.model_.balance_factor

    @property
    def trend_(self) -> pd.DataFrame:
        """For each part that has a trend: its yearly ``rate``, and its ``standard_error``.

        ``borrowed`` marks a rate that is that of the other perils of a ``Perils``.
        """
        parts = {"frequency": self.frequency_, "severity": self.severity_}
        if not (found := {name: own.trend_ for name, own in parts.items() if own.model_.trend}):
            raise AttributeError(NO_TREND)
        summaries = [parts[name].fit_summary_ for name in found]
        borrowed = ["borrowed" in s.get("selected_trend", s.get("trend", {})) for s in summaries]
        return pd.DataFrame(found).T.rename_axis("part").assign(borrowed=borrowed)

    @property
    def reconciliation_(self) -> pd.DataFrame:
        """What became of the training claims: rows, claims and amounts, by line and in total."""
        if (table := self.model_.reconciliation) is None:
            raise AttributeError("This model's file has no reconciliation. Use reconcile().")
        return table.copy()

    def _link(self, tables: Sequence[pd.DataFrame], claims: Any, y: Any) -> Linked:
        roles = _part_data.roles_of(self.severity, tables[0]).labels
        counts = _experience.given_counts(tables[0], y)
        column, name = self.peril or (None, None)
        linked = linking.link(tables, claims, Layout.of(self), roles, counts, column)
        return linked if column is None else linking.of_peril(linked, column, name)

    def _read_new(self, X: Any, y: Any, sample_weight: Any, claims: Any) -> Experience:
        rows = Rows(self.model_.frame(X), y, sample_weight, claims).linked(self._link)
        if y is None and rows.claims is not claims:
            counting.warn_if_none_is_placed(rows.claims)
        return _reading.experience(self.frequency_, self.severity_, rows)

    def _starts(self, init_model: Any) -> tuple[Any, Any]:
        """The ``init_model`` of the frequency, and that of the severity."""
        families = [get_family(part.distribution) for part in (self.frequency, self.severity)]
        given = {} if init_model is None else self._read_init_model(init_model, families)
        if isinstance(given, FrequencySeverity):
            return given.frequency_, _fitting.without_load(given.model_)
        if not (isinstance(given, Mapping) and given.keys() <= {"frequency", "severity"}):
            raise TypeError(
                "init_model must be a fitted FrequencySeverity, its file, or a dict with the keys "
                "'frequency' and 'severity', of which one may be left out."
            )
        return given.get("frequency"), given.get("severity")


def _warn_of_losses(seen: Experience, y: Any, claims: Any) -> None:
    """Counts in y vouch for the claims. Those that come linked are told of by their ``Perils``."""
    _experience.warn_of_nil_totals(seen)
    if y is None and not isinstance(claims, Linked):
        counting.warn_of_losses(seen.reconciliation)
