"""The estimator of total claims: a model of their number, and one of their amounts."""

from collections.abc import Mapping
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import Roles
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit import winsorise
from cgbm_lgb._utils import checks, files
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import warn
from cgbm_lgb.distributions import Family, get_family
from cgbm_lgb.pricing import _experience, _fitting, _limit_tables, _part_data
from cgbm_lgb.pricing._explaining import Explaining
from cgbm_lgb.pricing._model import Pair
from cgbm_lgb.pricing._totals import Compound, Portfolio
from cgbm_lgb.pricing._totals.policies import check_families

#: A deductible or a limit: a column of X, one amount, or one for each row.
Term = str | ArrayLike | None

_SETTINGS = ("balance", "cap", "amount", "key")
_FIGURES = ("large_loss_load", "balance_factor", "balance_ratio")


class FrequencySeverity(Explaining, RegressorMixin, BaseEstimator):  # type: ignore[misc]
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
        Fit the severity to claims capped at this amount, and spread what was cut off back over
        all claims in proportion. On totals, it caps each policy's average claim.
    amount, key : column
        In the table ``claims``: the amount, and the column that links a claim to its row of X.
        They are needed only where the table leaves a doubt.
    """

    def __init__(
        self,
        frequency: CGBMRegressor,
        severity: CGBMRegressor,
        *,
        balance: bool = True,
        cap: float | None = None,
        amount: Label | None = None,
        key: Label | None = None,
    ) -> None:
        self.frequency = frequency
        self.severity = severity
        self.balance = balance
        self.cap = cap
        self.amount = amount
        self.key = key

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, claims: Any = None) -> Self:
        """Fit afresh. If this fails or is interrupted, an earlier fit stays as it was.

        y has two columns, the number of claims and their total amount. Or it is the number alone,
        and ``claims`` has a row for each claim: a table of the amount beside the policy's key or
        its features, a Series of amounts under X's index labels, or a pair (features, amounts).
        """
        self._check_arguments()
        frames.labels_of(frame := frames.as_frame(X))
        frequency, severity = clone(self.frequency), clone(self.severity)
        seen = self._read(frequency, severity, frame, y, sample_weight, claims, True)
        self._pair = _fitting.fit(frequency, severity, seen, self.balance, self.cap)
        self._fitted_with = {name: getattr(self, name) for name in _SETTINGS}
        return self

    def predict(self, X: Any, *, deductible: Term = None, limit: Term = None) -> Array:
        """The pure premium: each row's expected payments, exposure included."""
        return self.predict_dist(X, deductible=deductible, limit=limit).mean()

    def predict_dist(self, X: Any, *, deductible: Term = None, limit: Term = None) -> Compound:
        """The distribution of each row's total payments.

        Of each claim Y, ``min(Y, limit) - min(Y, deductible)`` is paid. Both are ground-up
        amounts: the name of a column of X, one amount, or one for each row. NaN means none.
        """
        frame = self.model_.frame(X)
        terms = _term(frame, deductible, "deductible"), _term(frame, limit, "limit")
        return Compound(*self.model_.predict(frame), *terms)

    def predict_params(self, X: Any) -> pd.DataFrame:
        """A column for each parameter, such as ``frequency__mean``, per year and per claim."""
        frame = self.model_.frame(X)
        totals = Compound(*self.model_.predict(frame, per_unit=True))
        return pd.DataFrame(totals.parameters, frame.index)

    def portfolio(
        self, X: Any, by: Any = None, *, deductible: Term = None, limit: Term = None
    ) -> Portfolio:
        """The distribution of the total over all rows, or over each segment.

        ``by`` is a column of X, a list of columns, or a label for each row. The policies are
        taken as independent, and their parameters as known.
        """
        frame = self.model_.frame(X)
        policies = self.predict_dist(frame, deductible=deductible, limit=limit)
        return policies.total(None if by is None else _segments(frame, by))

    def increased_limit_factors(
        self, X: Any, limits: ArrayLike, basic: float | None = None
    ) -> pd.DataFrame:
        """For each limit on a claim: these policies' premium, and its ratio to that at ``basic``.

        By default the basic limit is the first.
        """
        return _limit_tables.increased_limit_factors(
            *self.model_.predict(self.model_.frame(X)), limits, basic
        )

    def deductible_credits(
        self, X: Any, deductibles: ArrayLike, limit: float | None = None
    ) -> pd.DataFrame:
        """For each deductible on a claim: these policies' premium, and the share that it saves."""
        return _limit_tables.deductible_credits(
            *self.model_.predict(self.model_.frame(X)), deductibles, limit
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, claims: Any = None) -> float:
        """The weighted mean log-likelihood per policy, of its count and its amounts as observed."""
        frame = self.model_.frame(X)
        # A search hands claims= to fit, but not to score.
        if claims is None and np.shape(y)[1:] in ((), (1,)):
            weight = _weight(self.frequency_.model_.roles, frame, sample_weight, False)
            seen = _experience.from_counts(frame, y, weight)
            warn(
                "y has one column, so this score is of the number of claims alone, and says "
                "nothing of the severity. Give their total as a second column, or claims=."
            )
        else:
            seen = self._read(self.frequency_, self.severity_, frame, y, sample_weight, claims)
        return _fitting.log_likelihood(self.model_, seen)

    def hold(self, values: Mapping[Label, Any]) -> Self:
        """A copy that scores all rows at one value of some features or offset columns."""
        held = copy(self)
        held._pair = self.model_.hold(values)
        return held

    def save(self, path: files.PathLike) -> None:
        """Write the fitted model to one file, which ``cgbm_lgb.load`` reads."""
        pair = self.model_
        document = {role: part._to_document() for role, part in pair.parts.items()}
        figures = {name: getattr(pair, name) for name in _FIGURES}
        arguments = {name: np.asarray(value).item() for name, value in self._fitted_with.items()}
        files.write(
            path, {"kind": "FrequencySeverity", "arguments": arguments, **document, **figures}
        )

    @classmethod
    def _from_document(cls, document: Any, own: Family | tuple[Family, Family] | None) -> Self:
        """``own`` is the family that is not built in, or both."""
        parts = []
        for k, saved in enumerate((document["frequency"], document["severity"])):
            family = own[k] if isinstance(own, tuple) else own
            parts.append(
                CGBMRegressor._from_document(saved, None if saved["family"]["built_in"] else family)
            )
        arguments = {name: document["arguments"][name] for name in _SETTINGS}
        frequency, severity = parts
        model = cls(clone(frequency), clone(severity), **arguments)
        model._check_arguments()
        model._pair = Pair(frequency, severity, *(float(document[name]) for name in _FIGURES))
        model._fitted_with = arguments
        return model

    @property
    def frequency_(self) -> CGBMRegressor:
        """The fitted model of the ground-up number of claims."""
        return self.model_.frequency

    @property
    def severity_(self) -> CGBMRegressor:
        """The fitted model of one ground-up claim, with the load and the balance in it."""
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
    def balance_ratio_(self) -> float:
        """The observed over the expected total on the training rows, both weighted."""
        return self.model_.balance_ratio

    @property
    def n_trees_(self) -> dict[str, int]:
        """The number of trees kept for each parameter, such as ``frequency__mean``."""
        return {key: part.n_trees_[name] for key, (part, name) in self.model_.parameters.items()}

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the training table, features or not."""
        return self.frequency_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of those columns."""
        return self.frequency_.feature_names_in_

    @property
    def model_(self) -> Pair:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._pair

    def _check_arguments(self) -> None:
        for name in ("frequency", "severity"):
            if not isinstance(part := getattr(self, name), CGBMRegressor):
                raise TypeError(f"{name} must be a CGBMRegressor, not {part!r}.")
        check_families(*(get_family(part.distribution) for part in (self.frequency, self.severity)))
        checks.FLAG.check("balance", self.balance)
        if self.cap is None:
            return
        if not (isinstance(self.cap, Real) and self.cap > 0):
            raise ValueError(f"cap must be an amount above 0, not {self.cap!r}.")
        if self.severity.truncation is not None or self.severity.censoring is not None:
            raise ValueError(
                "cap cannot go with truncation or censoring, which hide the total that its load "
                "restores. To keep large claims from ruling the fit, lower the censoring."
            )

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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_pair")

    def __sklearn_tags__(self) -> Any:
        tags = CGBMRegressor().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _weight(roles: Roles, frame: pd.DataFrame, sample_weight: Any, tamed: bool) -> pd.Series:
    given = roles.read_weight(frame, sample_weight)
    if tamed and given is not None:
        lowered = winsorise.tamed_weights(given, 1.0)
        given = given if lowered is None else lowered
    return pd.Series(1.0 if given is None else given, frame.index, name=roles.weight)


def _term(frame: pd.DataFrame, term: Term, name: str) -> ArrayLike | None:
    if isinstance(term, str):
        return frames.numbers(frames.column(frame, term, f"the {name}"), f"The {name} {term!r}")
    if term is None or np.ndim(term) == 0:
        return term
    return frames.numbers(frames.beside(term, frame, name)[0], name)


def _segments(frame: pd.DataFrame, by: Any) -> pd.Series | pd.Index:
    if isinstance(by, Label):
        return frames.column(frame, by, "the segments")
    named = isinstance(by, list) and all(isinstance(c, Label) and c in frame.columns for c in by)
    # Beside an array, labels such as 0 and 1 are also columns, but those would not repeat.
    if named and len(set(by)) == len(by):
        return pd.MultiIndex.from_arrays([frames.column(frame, c, "the segments") for c in by])
    return frames.beside(by, frame, "by")[0].rename(getattr(by, "name", None))
