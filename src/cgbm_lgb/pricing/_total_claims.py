"""What any model of total claims answers: premiums, portfolios, and tables of terms."""

import os
from abc import abstractmethod
from typing import Any, Self

import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._estimator.base import Estimator, M
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._model import file_format
from cgbm_lgb._utils import status
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.distributions import Family, PredictedDistribution
from cgbm_lgb.pricing import _limit_tables
from cgbm_lgb.pricing._portfolio import MakesPortfolios
from cgbm_lgb.pricing._terms import Term
from cgbm_lgb.pricing._totals import Compound


class TotalClaims(MakesPortfolios, Estimator[M]):
    """An estimator of numbers of claims and their amounts, for one peril or for several."""

    takes_claim_counts = True

    @abstractmethod
    def predict_dist(
        self, X: Any, *, deductible: Term = None, limit: Term = None
    ) -> PredictedDistribution: ...

    @abstractmethod
    def ground_up(self, X: Any) -> list[Compound]:
        """Each peril's claims, without a deductible or a limit.

        :meta private:
        """

    @abstractmethod
    def _reconciled(self, X: Any, y: Any, claims: Any, by: str) -> Any: ...

    def reconcile(self, X: Any, y: Any = None, *, claims: Any = None, by: str = "line") -> Any:
        """Account for the claims of any rows, as ``reconciliation_`` does for those of the fit.

        Parameters
        ----------
        X, y, claims
            As for ``fit``.
        by : "line", "claim" or "policy"
            ``"line"`` gives the reconciliation. ``"claim"`` gives the line of each row of the
            claims, so those that are not ``"counted"`` were left out. ``"policy"`` gives each row
            of X its number of counted ``claims`` and their ``amount``, as a y for a ``Tariff``.

        Returns
        -------
        DataFrame
            Or a Series with the index of the claims, for ``by="claim"``.
        """
        if by not in (choices := ("line", "claim", "policy")):
            raise ValueError(f"by cannot be {by!r}. {suggestion(by, choices)}")
        with status.working("reconcile", self.progress_setting()):
            return self._reconciled(X, y, claims, by)

    @classmethod
    @abstractmethod
    def from_file(cls, content: file_format.ModelFile) -> Self:
        """The estimator in a model file.

        :meta private:
        """

    @classmethod
    def _read_init_model(cls, given: Any, families: list[Family]) -> Any:
        """The estimator in a file, if ``given`` is a path, and else that itself."""
        if not isinstance(given, str | os.PathLike):
            return given
        with file_format.opened(given, families) as content:
            if content.kind == cls.__name__:
                return cls.from_file(content)
        raise ValueError(
            f"init_model must be a {cls.__name__}, but {given} holds a {content.kind}."
        )

    def __sklearn_tags__(self) -> Any:
        tags = CGBMRegressor().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any, *, deductible: Term = None, limit: Term = None) -> Array:
        """The pure premium.

        Parameters
        ----------
        X, deductible, limit
            As for ``predict_dist``.

        Returns
        -------
        array of shape (rows,)
            Each row's expected payments, exposure included.
        """
        return self.predict_dist(X, deductible=deductible, limit=limit).mean()

    def increased_limit_factors(
        self, X: Any, limits: ArrayLike, basic: float | None = None
    ) -> pd.DataFrame:
        """What each limit on a claim does to the premium of some policies.

        Parameters
        ----------
        X : table
        limits : list of amounts
        basic : float
            The limit whose factor is 1. By default the first.

        Returns
        -------
        DataFrame
            By limit: the ``premium``, the expected payment ``per_claim``, and the ``factor``.
        """
        return _limit_tables.increased_limit_factors(self.ground_up(X), limits, basic)

    def deductible_credits(
        self, X: Any, deductibles: ArrayLike, limit: float | None = None
    ) -> pd.DataFrame:
        """What each deductible on a claim does to the premium of some policies.

        Parameters
        ----------
        X : table
        deductibles : list of amounts
        limit : float
            A ground-up limit on each claim.

        Returns
        -------
        DataFrame
            By deductible: the ``premium``, the share of ``claims_removed``, and the ``credit``,
            which is the share of the premium that it saves.
        """
        return _limit_tables.deductible_credits(self.ground_up(X), deductibles, limit)
