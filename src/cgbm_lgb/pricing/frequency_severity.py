"""The estimator of total claims: a model of their number, and one of their amounts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from cgbm_lgb import catalogue, frames
from cgbm_lgb.arrays import Array
from cgbm_lgb.distributions import Binomial, PredictedDistribution, get_family
from cgbm_lgb.estimator import CGBMRegressor
from cgbm_lgb.frames import Label
from cgbm_lgb.observations import Roles
from cgbm_lgb.pricing import experience as reading
from cgbm_lgb.pricing import parts, tables
from cgbm_lgb.pricing.experience import NUMBER, WEIGHT, Experience
from cgbm_lgb.pricing.policies import check_families, closed_under_sums
from cgbm_lgb.pricing.recalibration import fixed_parameters
from cgbm_lgb.pricing.totals import Compound, Portfolio

#: A deductible or a limit: a column of X, one amount, or one for each row.
Term = str | ArrayLike | None


@dataclass(frozen=True)
class _Fitted:
    frequency: CGBMRegressor
    severity: CGBMRegressor
    large_loss_load: float
    balance_factor: float
    balance_ratio: float


class FrequencySeverity(RegressorMixin, BaseEstimator):  # type: ignore[misc]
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
        frame, given = frames.as_frame(X), (clone(self.frequency), clone(self.severity))
        experience = self._read(*given, frame, y, sample_weight, claims)
        self._state = self._learn(*_with_features(*given, experience), experience, parts.fit)
        return self

    def predict(self, X: Any, *, deductible: Term = None, limit: Term = None) -> Array:
        """The pure premium: each row's expected payments, exposure included."""
        return self.predict_dist(X, deductible=deductible, limit=limit).mean()

    def predict_dist(self, X: Any, *, deductible: Term = None, limit: Term = None) -> Compound:
        """The distribution of each row's total payments.

        Of each claim Y, ``min(Y, limit) - min(Y, deductible)`` is paid. Both are ground-up
        amounts: the name of a column of X, one amount, or one for each row. NaN means none.
        """
        frame = self._frame(X)
        terms = _term(frame, deductible, "deductible"), _term(frame, limit, "limit")
        return Compound(*self._predict_parts(frame), *terms)

    def predict_params(self, X: Any) -> pd.DataFrame:
        """A column for each parameter, such as ``frequency__mean``, per year and per claim."""
        frame = self._frame(X)
        return pd.concat(
            [
                part.predict_params(frame).add_prefix(f"{name}__")
                for name, part in self._parts.items()
            ],
            axis=1,
        )

    def portfolio(
        self, X: Any, by: Any = None, *, deductible: Term = None, limit: Term = None
    ) -> Portfolio:
        """The distribution of the total over all rows, or over each segment.

        ``by`` is a column of X, a list of columns, or a label for each row. The policies are
        taken as independent, and their parameters as known.
        """
        frame = self._frame(X)
        policies = self.predict_dist(frame, deductible=deductible, limit=limit)
        return policies.total(None if by is None else _segments(frame, by))

    def increased_limit_factors(
        self, X: Any, limits: ArrayLike, basic: float | None = None
    ) -> pd.DataFrame:
        """For each limit on a claim: these policies' premium, and its ratio to that at ``basic``.

        By default the basic limit is the first.
        """
        return tables.increased_limit_factors(*self._predict_parts(self._frame(X)), limits, basic)

    def deductible_credits(
        self, X: Any, deductibles: ArrayLike, limit: float | None = None
    ) -> pd.DataFrame:
        """For each deductible on a claim: these policies' premium, and the share that it saves."""
        return tables.deductible_credits(*self._predict_parts(self._frame(X)), deductibles, limit)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, claims: Any = None) -> float:
        """The weighted mean log-likelihood per policy, of its count and its amounts as observed."""
        frequency, severity = self.frequency_, self.severity_
        seen = self._read(frequency, severity, self._frame(X), y, sample_weight, claims)
        counts = parts.counts_view(frequency, severity, seen)
        total, weight = _log_likelihood(frequency, counts)
        if (weights := seen.claims[WEIGHT].to_numpy()).any():
            roles = severity._fitted.roles
            bounded = roles.truncation is not None or roles.censoring is not None
            if seen.single or bounded or closed_under_sums(severity.family_):
                total += _log_likelihood(severity, parts.amounts_view(severity, seen, None))[0]
            else:
                exactly = Binomial().distribution(mean=1 - 1e-15, exposure=seen.claims[NUMBER])
                sums = Compound(exactly, parts.one_claim(severity, seen.claims))
                total += weights[weights > 0] @ sums.logpdf(seen.amounts)[weights > 0]
        return float(total / weight)

    @property
    def frequency_(self) -> CGBMRegressor:
        """The fitted model of the ground-up number of claims."""
        return self._fitted.frequency

    @property
    def severity_(self) -> CGBMRegressor:
        """The fitted model of one ground-up claim, with the load and the balance in it."""
        return self._fitted.severity

    @property
    def large_loss_load_(self) -> float:
        """What ``cap`` cut off the training claims, over what it left."""
        return self._fitted.large_loss_load

    @property
    def balance_factor_(self) -> float:
        """By how much the balance scaled the severity, beyond the large-loss load."""
        return self._fitted.balance_factor

    @property
    def balance_ratio_(self) -> float:
        """The observed over the expected total on the training rows, both weighted."""
        return self._fitted.balance_ratio

    @property
    def n_trees_(self) -> dict[str, int]:
        """The number of trees kept for each parameter, such as ``frequency__mean``."""
        return {
            f"{name}__{parameter}": count
            for name, part in self._parts.items()
            for parameter, count in part.n_trees_.items()
        }

    @property
    def n_features_in_(self) -> int:
        return self.frequency_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.frequency_.feature_names_in_

    @property
    def _fitted(self) -> _Fitted:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._state

    @property
    def _parts(self) -> dict[str, CGBMRegressor]:
        return {"frequency": self.frequency_, "severity": self.severity_}

    def _frame(self, X: Any) -> pd.DataFrame:
        return self.frequency_._fitted.frame(X)

    def _predict_parts(
        self, frame: pd.DataFrame
    ) -> tuple[PredictedDistribution, PredictedDistribution]:
        return self.frequency_.predict_dist(frame), parts.one_claim(self.severity_, frame)

    def _check_arguments(self) -> None:
        for name in ("frequency", "severity"):
            if not isinstance(part := getattr(self, name), CGBMRegressor):
                raise TypeError(f"{name} must be a CGBMRegressor, not {part!r}.")
        check_families(*(get_family(part.distribution) for part in (self.frequency, self.severity)))
        catalogue.FLAG.check("balance", self.balance)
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
    ) -> Experience:
        own, other = (parts.roles_of(part, frame.columns) for part in (frequency, severity))
        if other.weight not in (None, own.weight):
            raise ValueError(
                f"The severity has weight={other.weight!r}, and the frequency {own.weight!r}. A "
                "weight belongs to the policy, so name it in the frequency. The number of claims "
                "is no weight, and is taken from y."
            )
        given = own._read_weight(frame, sample_weight)
        weight = pd.Series(1.0 if given is None else given, frame.index, name=own.weight)
        if claims is None:
            return reading.from_totals(frame, y, weight)
        return reading.from_claims(frame, y, weight, claims, self.amount, self.key, other.labels)

    def _learn(
        self,
        frequency: CGBMRegressor,
        severity: CGBMRegressor,
        experience: Experience,
        learn: parts.Learn,
    ) -> _Fitted:
        """Learn the severity, then the counts that it lets be seen, and balance their product."""
        frame, weights = experience.policies, experience.claims[WEIGHT].to_numpy()
        if not weights.any():
            raise ValueError(f"There is no claim to learn from among n_samples={len(frame)}.")
        roles = [parts.roles_of(part, frame.columns) for part in (frequency, severity)]
        amounts = parts.amounts_view(severity, experience, self.cap)
        with _naming("severity"):
            severity = parts.seeing(learn(severity, amounts), frame, roles[1])
        counts = parts.counts_view(frequency, severity, experience)
        with _naming("frequency"):
            frequency = learn(frequency, counts)
        counted = parts.seeing(frequency, counts.frame, counts.roles)
        seen = experience.weight.to_numpy() * counted.predict(counts.frame)
        frame, seen = frame[seen > 0], seen[seen > 0]

        observed = float(weights @ experience.amounts)
        load, factor = observed / float(weights @ amounts.y) - 1, 1.0
        claim = parts.one_claim(severity, frame)
        if self.balance and _is_free(severity, amounts):
            severity, factor = parts.rescale(severity, claim, seen, observed)
            factor /= 1 + load
        elif load > 0:
            severity = parts.rescale(severity, claim, seen, (1 + load) * seen @ claim.mean())[0]
        ratio = parts.observed_over_expected(
            severity, parts.one_claim(severity, frame), seen, replace(experience, policies=frame)
        )
        return _Fitted(parts.seeing(frequency, frame, roles[0]), severity, load, factor, ratio)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = CGBMRegressor().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _with_features(
    frequency: CGBMRegressor, severity: CGBMRegressor, experience: Experience
) -> tuple[CGBMRegressor, CGBMRegressor]:
    """Spell out the default features, so that neither model learns from the other's roles."""
    columns = frames.labels_of(experience.policies)
    roles: list[Roles] = [parts.roles_of(part, columns) for part in (frequency, severity)]
    taken = {*roles[0].labels, *roles[1].labels, *experience.reserved}
    free = [label for label in columns if label not in taken]
    if frequency.features is None:
        frequency.features = free
    if severity.features is None:
        severity.features = [label for label in free if label in experience.claims.columns]
    if severity.groups is None and frequency.groups in experience.claims.columns:
        severity.groups = frequency.groups
    if experience.single:
        severity.exposure = None
    return frequency, severity


def _is_free(severity: CGBMRegressor, view: parts.View) -> bool:
    """Whether the amounts are complete, and their level is the fit's to choose."""
    family = severity.family_
    complete = not view.roles.observe(family, view.frame, view.y, None).bounds
    return complete and fixed_parameters(severity).isdisjoint(family.rescaled(1.0)[1])


def _log_likelihood(estimator: CGBMRegressor, view: parts.View) -> tuple[float, float]:
    """The weighted sum over the rows that count, and their total weight."""
    seeing = parts.seeing(estimator, view.frame, view.roles)
    likelihood = seeing._likelihood(view.frame, view.y, None)
    return -likelihood.loss() * likelihood.rows.total_weight, likelihood.rows.total_weight


@contextmanager
def _naming(part: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In the {part}: {error}") from error


def _term(frame: pd.DataFrame, term: Term, name: str) -> ArrayLike | None:
    if isinstance(term, str):
        return frames.numbers(frames.column(frame, term, f"the {name}"), f"The {name} {term!r}")
    if term is None or np.ndim(term) == 0:
        return term
    return frames.numbers(frames.beside(term, frame, name)[0], name)


def _segments(frame: pd.DataFrame, by: Any) -> pd.Series | pd.Index:
    if isinstance(by, Label):
        return frames.column(frame, by, "the segments")
    if isinstance(by, list) and all(isinstance(c, Label) and c in frame.columns for c in by):
        return pd.MultiIndex.from_arrays([frames.column(frame, c, "the segments") for c in by])
    return frames.beside(by, frame, "by")[0].rename(getattr(by, "name", None))
