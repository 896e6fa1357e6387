"""What limits and deductibles on each claim do to the premium of some policies."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.pricing._totals import Compound


def increased_limit_factors(
    perils: list[Compound], limits: ArrayLike, basic: float | None
) -> pd.DataFrame:
    limits = _amounts("limits", limits)
    premiums = np.array([_premium(perils, None, limit) for limit in limits])
    base = premiums[0] if basic is None else _premium(perils, None, basic)
    columns = {
        "premium": premiums,
        "per_claim": premiums / _as_base(sum(peril.counts.mean().sum() for peril in perils)),
        "factor": premiums / _as_base(base),
    }
    return pd.DataFrame(columns, pd.Index(limits, name="limit"))


def deductible_credits(
    perils: list[Compound], deductibles: ArrayLike, limit: float | None
) -> pd.DataFrame:
    deductibles = _amounts("deductibles", deductibles)
    base, claims = (
        _as_base(_premium(perils, None, limit)),
        [peril.counts.mean() for peril in perils],
    )
    premiums = np.array([_premium(perils, each, limit) for each in deductibles])
    removed = [
        sum(own @ peril.amounts.cdf(each) for own, peril in zip(claims, perils, strict=True))
        for each in deductibles
    ]
    columns = {
        "premium": premiums,
        "claims_removed": np.array(removed) / np.sum(claims),
        "credit": 1 - premiums / base,
    }
    return pd.DataFrame(columns, pd.Index(deductibles, name="deductible"))


def _premium(perils: list[Compound], deductible: float | None, limit: float | None) -> float:
    return float(sum(Compound(p.counts, p.amounts, deductible, limit).mean().sum() for p in perils))


def _as_base(total: float) -> float:
    if not 0 < total < np.inf:
        raise ValueError(
            f"The total that this table compares with is {total:g}. It needs policies with some "
            "exposure, and a limit above 0 that is finite if the mean claim is not."
        )
    return total


def _amounts(name: str, given: ArrayLike) -> Array:
    values = np.array(given, dtype=float, ndmin=1)
    if values.ndim > 1 or not values.size or np.isnan(values).any():
        raise ValueError(f"{name} must be a list of amounts, not {given!r}.")
    return values
