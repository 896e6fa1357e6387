"""The methods that say how sure an estimator is."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import segments
from cgbm_lgb._model.errors import LEVEL, Errors, left_out
from cgbm_lgb._model.relativities import relativities
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb._utils.messages import suggestion, warn


class GivesConfidence:
    """A part of every estimator."""

    @abstractmethod
    def errors(
        self, frame: pd.DataFrame, of: str | float | None = None, per_unit: bool = False
    ) -> Errors:
        """Of each row's expected value, or of what ``ice`` takes as ``of``.

        :meta private:
        """

    def predict_confidence(self: Any, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """A confidence band for each row's expected value.

        It says how far ``predict`` may be from the true mean. For the range of the response
        itself, use ``predict_dist(X).interval``.

        Parameters
        ----------
        X : table
            As for ``predict``.
        level : float
            The share of the rows whose true mean should lie in their band.

        Returns
        -------
        lower, upper : arrays of the shape of ``predict(X)``
            Exposure is included.
        """
        self.before_band(level)
        frame, family = self.model_.frame(X), getattr(self, "family_", None)
        if family is None or not family.response_shape:
            return self.errors(frame).band(level)
        means = family.parameters[: family.response_shape[0]]
        lower, upper = np.transpose([self.errors(frame, of).band(level) for of in means], (1, 2, 0))
        return lower, upper

    def segment_totals(self: Any, X: Any, by: Any = None, level: float = 0.9) -> pd.DataFrame:
        """The expected total of each segment, with a confidence band.

        Policies share much of their error, so this is not the sum of their own bands.

        Parameters
        ----------
        X : table
        by : column, list of columns, or array
            Each row's segment. By default all rows are one.
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            By segment: ``policies``, ``expected``, ``standard_error``, ``lower`` and ``upper``.
        """
        self.before_band(level)
        frame = self.model_.frame(X)
        codes, labels = segments.numbered(segments.read(frame, by), len(frame))
        sums = self.errors(frame).sums(segments.membership(codes, len(labels)))
        lower, upper = sums.band(level)
        columns = {"policies": np.bincount(codes, minlength=len(labels)), "expected": sums.values}
        columns |= {"standard_error": np.sqrt(sums.variance()), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, labels)

    def relativities(
        self: Any, term: Any, parameter: str | None = None, level: float = 0.9
    ) -> pd.DataFrame:
        """One smooth term, as it was fitted before the trees: a curve, levels or a surface.

        For a feature's effect with the trees, use ``partial_dependence`` or ``tariff``.

        Parameters
        ----------
        term : column, or the pair of ``spatial``
        parameter : str
            By default the first.
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            For each level, or each interval of a number: its training ``exposure``, a level's
            ``credibility``, and the ``relativity`` between ``lower`` and ``upper``. Relativities
            average to 1. On any link but the log, the column is the ``effect`` on that scale.
        """
        owners = {
            prefix + name: (part.model_, name)
            for prefix, part in self.parts_.items()
            for name in part.family_.parameters
        }
        if parameter is not None and parameter not in owners:
            raise ValueError(
                f"There is no parameter {parameter!r}. {suggestion(parameter, owners)}"
            )
        model, name = owners[parameter or next(iter(owners))]
        return relativities(model, term, name, level)

    @property
    def uncertainty_note_(self: Any) -> str:
        """What its bands and its parameter risk leave out, or an empty text."""
        parts = dict.fromkeys(own for part in self.parts_.values() for own in left_out(part.model_))
        return f"The error of the fit leaves out {', and '.join(parts)}." if parts else ""

    def before_band(self, level: float) -> None:
        """Check the level, and warn of a band that will be too narrow.

        :meta private:
        """
        LEVEL.check("level", level)
        if note := self.uncertainty_note_:
            warn(f"{note} So this band is too narrow. A default fit gives the whole error.")
