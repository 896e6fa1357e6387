"""The estimator of total claims: a model of their number, and one of their amounts."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._estimator.base import Observed
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit import winsorise
from cgbm_lgb._model.explain import ShapValues
from cgbm_lgb._model.file_format import ModelFile
from cgbm_lgb._model.model_entry import storable
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import get_family
from cgbm_lgb.pricing import (
    _experience,
    _explaining,
    _fitting,
    _observed,
    _part_data,
)
from cgbm_lgb.pricing._large_claims import LargeClaims
from cgbm_lgb.pricing._model import FrequencySeverityModel
from cgbm_lgb.pricing._terms import Term, read_term
from cgbm_lgb.pricing._total_claims import TotalClaims
from cgbm_lgb.pricing._totals import Compound
from cgbm_lgb.pricing._totals.policies import check_families

_SETTINGS = ("balance", "cap", "amount", "key")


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
        key: _experience.Key = None,
    ) -> None:
        self.frequency = frequency
        self.severity = severity
        self.balance = balance
        self.cap = cap
        self.amount = amount
        self.key = key

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, claims: Any = None) -> Self:
        """Fit afresh. If this fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : table
            A row for each policy.
        y : array
            Two columns, the number of claims and their total amount. With ``claims``, the number.
        sample_weight : array
            Each policy's weight, which its claims share.
        claims : table
            A row for each claim: a table of the amount beside the policy's key or its features, a
            Series of amounts under X's index labels, or a pair (features, amounts).

        Returns
        -------
        self
        """
        _check_arguments(self)
        frames.labels_of(frame := frames.as_frame(X))
        frequency, severity = clone(self.frequency), clone(self.severity)
        seen = self._read(frequency, severity, frame, y, sample_weight, claims, True)
        arguments = storable({name: getattr(self, name) for name in _SETTINGS})
        self._model = _fitting.fit(frequency, severity, seen, arguments)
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
        return Compound(*self.model_.predict(frame), *terms)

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

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, claims: Any = None) -> float:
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
        if claims is None and np.shape(y)[1:] in ((), (1,)):
            weight = _weight(self.model_.roles, frame, sample_weight, False)
            seen = _experience.from_counts(frame, y, weight)
            warn(
                "y has one column, so this score is of the number of claims alone, and says "
                "nothing of the severity. Give their total as a second column, or claims=."
            )
        else:
            seen = self._read_new(frame, y, sample_weight, claims)
        return _fitting.log_likelihood(self.model_, seen)

    def ground_up(self, X: Any) -> list[Compound]:
        return [self.predict_dist(X)]

    def observe(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Observed:
        rows, totals, note = _observed.observe(self.model_, frame, y, sample_weight)
        return Observed(kept := rows.informative(), rows[kept], totals[kept], note)

    def claim_totals(self, X: Any, y: Any, claims: Any) -> Array:
        return _observed.claim_totals(self.model_, self._read_new(X, y, None, claims))

    def recalibrated(self, X: Any, y: Any, sample_weight: Any, claims: Any) -> Self:
        experience = self._read_new(X, y, sample_weight, claims)
        return self.with_model(_fitting.recalibrated(self.model_, experience))

    @classmethod
    def from_file(cls, content: ModelFile) -> Self:
        """The estimator in a model file.

        :meta private:
        """
        frequency, severity = (
            CGBMRegressor.from_file(ModelFile("CGBMRegressor", [own])) for own in content.models
        )
        arguments, load, factor, ratio, entry = content.values
        large = None if entry is None else LargeClaims.from_entry(entry)
        model = FrequencySeverityModel(frequency, severity, arguments, load, factor, ratio, large)
        _check_arguments(estimator := cls(clone(frequency), clone(severity), **model.arguments))
        return estimator.with_model(model)

    def to_file(self) -> ModelFile:
        model = self.model_
        figures = model.large_loss_load, model.balance_factor, model.balance_ratio
        values = model.arguments, *figures, model.large_claims and model.large_claims.to_entry()
        return ModelFile(
            "FrequencySeverity",
            [p.model_ for p in model.parts.values()],
            values,
        )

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

    def _read_new(self, X: Any, y: Any, sample_weight: Any, claims: Any) -> _experience.Experience:
        frame = self.model_.frame(X)
        return self._read(self.frequency_, self.severity_, frame, y, sample_weight, claims)

    def _read(
        self,
        frequency: CGBMRegressor,
        severity: CGBMRegressor,
        frame: pd.DataFrame,
        y: Any,
        sample_weight: Any,
        claims: Any,
        to_learn: bool = False,
    ) -> _experience.Experience:
        own, other = (_part_data.roles_of(part, frame) for part in (frequency, severity))
        if other.weight not in (None, own.weight):
            raise ValueError(
                f"The severity has weight={other.weight!r}, and the frequency {own.weight!r}. A "
                "weight belongs to the policy, so name it in the frequency. The number of claims "
                "is no weight, and is taken from y."
            )
        weight = _weight(own, frame, sample_weight, to_learn)
        if claims is None:
            return _experience.from_totals(frame, y, weight)
        return _experience.from_claims(
            frame, y, weight, claims, self.amount, self.key, other.labels
        )

    def __sklearn_tags__(self) -> Any:
        tags = CGBMRegressor().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _check_arguments(model: FrequencySeverity) -> None:
    for name in ("frequency", "severity"):
        if not isinstance(part := getattr(model, name), CGBMRegressor):
            raise TypeError(f"{name} must be a CGBMRegressor, not {part!r}.")
    check_families(*(get_family(part.distribution) for part in (model.frequency, model.severity)))
    checks.FLAG.check("balance", model.balance)
    columns = model.key if isinstance(model.key, list | tuple) and model.key else [model.key]
    if model.key is not None and not all(isinstance(c, Label | np.integer) for c in columns):
        raise TypeError(f"key must name a column, or be a list of columns, not {model.key!r}.")
    if model.cap is None:
        return
    if not (isinstance(model.cap, Real) and model.cap > 0):
        raise ValueError(f"cap must be an amount above 0, not {model.cap!r}.")
    if model.severity.truncation is not None or model.severity.censoring is not None:
        raise ValueError(
            "cap cannot go with truncation or censoring, which hide the total that its load "
            "restores. To keep large claims from ruling the fit, lower the censoring."
        )


def _weight(roles: Roles, frame: pd.DataFrame, sample_weight: Any, to_learn: bool) -> pd.Series:
    given = roles.read_weight(frame, sample_weight)
    if to_learn and given is not None:
        lowered = winsorise.winsorised_weights(given, 1.0)
        given = given if lowered is None else lowered
    return pd.Series(1.0 if given is None else given, frame.index, name=roles.weight)
