"""The method that turns any fitted estimator into rating tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._model.errors import LEVEL
from cgbm_lgb._utils import status
from cgbm_lgb.tariff import Tariff
from cgbm_lgb.tariff._fitting.banded import banded_tariff
from cgbm_lgb.tariff._fitting.exact import exact_tariff
from cgbm_lgb.tariff._fitting.policies import Policies
from cgbm_lgb.tariff._fitting.quantity import Quantity
from cgbm_lgb.tariff._fitting.reference import Reference
from cgbm_lgb.tariff._fitting.refit import chosen_values, refitted
from cgbm_lgb.tariff._fitting.request import Request


class MakesTariffs:
    """A part of every estimator."""

    def tariff(
        self: Any,
        parameter: str | list[str] | None = None,
        reference: Mapping[Label, Any] | None = None,
        *,
        X: Any = None,
        bands: int | Mapping[Label, Any] | None = None,
        pairs: int | Sequence[tuple[Label, Label]] | None = None,
        sample_weight: Any = None,
        level: float = 0.9,
        refit: Tariff | None = None,
        fixed: Any = None,
    ) -> Tariff:
        """The model as a base rate times tables of relativities.

        Parameters
        ----------
        parameter : str or list
            By default the expected value, as ``predict`` gives it. Or a parameter, such as
            ``"dispersion"`` or ``"severity__mean"``. Of a list, those after the first become
            the tariff's ``other_parameters``.
        reference : dict
            From feature to the value whose relativity is 1. Other tables average to 1.
        X : table
            Policies. The tariff is fitted to the model's prices for them, and has the same total.
            Without X, a model of one-way and two-way terms gives its exact tables.
        bands : int or dict
            The most bands or zones of a factor, by default 20. A dict has, for some features, such
            a number, a list of edges, or a list of groups of levels. An edge belongs to the band
            below it.
        pairs : int or list of pairs
            The most two-way tables to find, by default 8, or the ones to make.
        sample_weight : array
            How many policies each row of X stands for. It multiplies the exposure.
        level : float
            That of the confidence bands.
        refit : Tariff
            Keep this tariff's tables and rows, and the relativities that were overridden. The
            others are fitted again.
        fixed : list or dict
            What else a refit keeps: a list of tables, or a dict from table to a list of rows,
            named as for ``Tariff.override``. A table may also have a dict from row to relativity,
            which needs no ``refit``: the other relativities are fitted around those.

        Returns
        -------
        Tariff
            For a model with a trend, it is that of one date: the one that is held, or else the one
            that all of X has.

        Examples
        --------
        >>> import cgbm_lgb as cg
        >>> policies = cg.datasets.simulate_motor(3000).policies
        >>> model = cg.CGBMRegressor(
        ...     "poisson", exposure="Exposure", features=["BonusMalus"], cv=0.2
        ... ).fit(policies, policies["ClaimNb"])
        >>> tariff = model.tariff(X=policies, bands={"BonusMalus": [60, 100]})
        >>> tariff.tables["BonusMalus"]["up_to"].tolist()
        [60.0, 100.0, inf, nan]
        """
        LEVEL.check("level", level)
        chosen = list(chosen_values(fixed))
        if refit is None and not chosen:
            reason = "needs a tariff as refit=, or relativities, as in {'Region': {'North': 1.1}}"
            _refuse(reason, fixed=fixed)
        elif refit is not None:
            reason = "cannot go with refit=, which keeps the tariff's tables. Leave it out"
            _refuse(reason, bands=bands, pairs=pairs, reference=reference)
        if X is None:
            reason = "is for a tariff that is fitted to policies. Give those as X="
            _refuse(reason, bands=bands, pairs=pairs, sample_weight=sample_weight, refit=refit)
            _refuse(reason, fixed=fixed)
        names: list[Any] = parameter if isinstance(parameter, list) and parameter else [parameter]
        if len(names) > 1:
            _refuse("is for one parameter at a time", refit=refit, fixed=fixed)
        estimator = self if X is None else _at_the_date_of(X, self)

        def of(name: str | None) -> Tariff:
            quantity = Quantity.of(estimator, name)
            at = Reference(quantity, reference)
            if X is None:
                return exact_tariff(quantity, at)
            with status.step("pricing the policies"):
                policies = Policies.of(quantity, X, sample_weight)
            if refit is not None:
                return refitted(refit, policies, fixed)
            free = banded_tariff(policies, Request.of(policies, bands, pairs, chosen), at, level)
            return refitted(free, policies, fixed) if chosen else free

        with status.working("tariff", self.progress_setting()):
            first, *others = map(of, names)
        if not others:
            return first
        return replace(first, other_parameters={own.parameter: own for own in others})


def _at_the_date_of(X: Any, estimator: Any) -> Any:
    """Policies that all have the same date state the date of a trend."""
    frame = estimator.model_.frame(X)
    for feature in estimator.model_.schema.features:
        if feature.role == "trend" and feature.held is None and feature.label in frame.columns:
            dates = frames.column(frame, feature.label, "the trend's column")
            if dates.nunique(dropna=False) == 1:
                estimator = estimator.hold({feature.label: dates.iloc[0]})
    return estimator


def _refuse(reason: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name} {reason}.")
