"""Default limits on leaves, levels and bins for rows that each hold many claims.

LightGBM's limits count rows. On 70 rating cells they allow no split at all, though each cell may
hold a thousand claims. For such a table the limits count claims instead.
"""

from dataclasses import replace
from math import gcd
from typing import Any

import numpy as np

from cgbm_lgb._data.observations import Observations
from cgbm_lgb._fit.config import FitConfig
from cgbm_lgb._fit.loop.updates import CREDIBILITY, CURVATURES
from cgbm_lgb._utils import workers
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.distributions import Binomial, Family

#: With fewer claims than this in an average row, a table is an ordinary one.
_MANY_CLAIMS = 5.0
#: Rows with many claims are seldom 0. This is the largest share of the exposure in such rows.
_MOST_ZEROS = 0.05
#: Where it is not certain that a number counts claims, it is taken so only in a table of fewer
#: rows than this. Limits in rows do little harm to a larger one.
_FEW_ROWS = 1000
#: Beside the first, the parameters of which every claim tells something. Of a dispersion, a row
#: is one observation however many claims it holds.
_MEANS = {"mean", "mean_2", "severity", "count_rate"}


def by_information(
    config: FitConfig, family: Family, rows: Observations, has_bins: bool = False
) -> FitConfig:
    """The settings with limits in claims, where the user has given none and rows hold many."""
    claims = claims_per_row(family, rows)
    if claims < _MANY_CLAIMS:
        return config
    parameters, chosen = dict(config.parameters), {}
    for name, own in config.parameters.items():
        if own.max_rounds and (name == family.parameters[0] or name in _MEANS):
            trees = {k: v for k, v in _limits(claims).items() if k not in own.trees}
            if "min_data_in_leaf" in own.trees:
                trees.pop("min_sum_hessian_in_leaf", None)
            if CURVATURES[config.update] == "none":
                trees.pop("lambda_l2", None)
            binning = {} if has_bins or "min_data_in_bin" in own.binning else {"min_data_in_bin": 1}
            parameters[name] = replace(
                own, trees={**own.trees, **trees}, binning={**own.binning, **binning}
            )
            chosen[name] = trees | binning
    choices = {**config.choices, "claims_per_row": claims, "leaf_limits": chosen}
    return replace(config, parameters=parameters, choices=choices) if chosen else config


def _limits(claims: float) -> dict[str, Any]:
    """The usual limits, divided by the claims in a row."""
    limits = {
        # A Hessian of 1 is an average row, so this can ask for less than a whole one. LightGBM
        # estimates a leaf's rows from its Hessian, and on a cluster fails on an estimate of 0.
        "min_sum_hessian_in_leaf": max(20 / claims, 1e-6),
        "min_data_in_leaf": 1 if workers.member() else 0,
        "min_data_per_group": max(int(100 / claims), 1),
        "cat_smooth": 10 / claims,
        "cat_l2": 10 / claims,
        "lambda_l2": CREDIBILITY / claims,
    }
    if claims >= 20:
        # LightGBM counts a level with under half an average row as empty. It sorts such a level
        # among the others only without smoothing, and sets it apart only in a split of one against
        # the rest. Beyond 12 levels and the bin for missing ones, such splits learn too slowly.
        limits |= {"cat_smooth": 0.0, "max_cat_to_onehot": 13}
    return limits


def claims_per_row(family: Family, rows: Observations) -> float:
    """About how many claims, or other observations, an average row holds. At least 1.

    The unit of an exposure or a weight is the user's choice, so a large one alone proves nothing.
    """
    small = rows.count < _FEW_ROWS
    repeats = _repeats(rows.weight) if small and rows.weight is not None else 1.0
    if family.discrete or 0 in family.atoms:
        if not (family.discrete and _are_whole(rows.y)):
            repeats = 1.0  # The weights of a frequency or a premium are exposures.
        volume = rows.units * rows.weights
        if workers.mean((rows.y == 0).astype(float), volume) > _MOST_ZEROS:
            claims = 1.0
        elif family.discrete:
            claims = _counted(family, rows, small)
        elif workers.anywhere((zero := rows.y == 0).any()):
            # Amounts do not tell their number, but a row without any expected about one at most.
            claims = workers.mean(volume) / workers.mean(volume[zero])
        else:
            claims = workers.mean(volume if small else rows.units)
    else:
        claims = workers.mean(rows.units) if small or _are_whole(rows.units) else 1.0
    # Rounded, so that the order of a sum cannot change the trees.
    return float(f"{max(claims, repeats, 1.0):.3g}")


def _counted(family: Family, rows: Observations, small: bool) -> float:
    """The mean count. Fractions are frequencies, whose weights make them counts."""
    frequencies = rows.weight is not None and not _are_whole(rows.y)
    scale = rows.weights if frequencies else 1.0
    counts = rows.y * scale
    has_volume = frequencies or rows.exposure is not None or bool(rows.offsets)
    if not (small or (has_volume and _are_whole(counts))):
        return 1.0
    claims = workers.mean(counts)
    if isinstance(family, Binomial):
        claims = min(claims, workers.mean(rows.units * scale) - claims)
    # Without any exposure, a count of a few is more likely one policy's than a cell's.
    return claims if has_volume or claims >= 4 * _MANY_CLAIMS else 1.0


def _repeats(weight: Array) -> float:
    """The mean of weights that may be numbers of claims or of policies, in their largest unit."""
    if not _are_whole(weight):
        return 1.0
    unit = gcd(*workers.allreduce_sum([int(own) for own in weight.round()]))
    return workers.mean(weight) / unit if unit else 1.0


def _are_whole(values: Array) -> bool:
    """To within float32, in which a Dataset keeps labels and weights."""
    return not workers.anywhere((np.abs(values - values.round()) > 1e-6 * values).any())
