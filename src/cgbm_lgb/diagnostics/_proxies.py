"""Which features tell a policy's protected group, and what they do to that group's price."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.sparse import linalg

from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb.diagnostics._backtest import Backtest
from cgbm_lgb.diagnostics._segments import Segments

#: A number is cut into so many bands. Levels are not pooled, as a postcode may be the best proxy.
_BANDS = 30
#: The chance that features which say nothing of a group get any association above 0.
_SIGNIFICANCE = 0.05


def proxies(data: Backtest, groups: Segments, labels: Sequence[Any], direct: bool) -> pd.DataFrame:
    """By feature and group. With ``direct``, the group has an effect of its own, under its name."""
    columns = [own.pooled(_BANDS) if own.ordered else own for own in map(data.by, labels)]
    cells = [np.unique(own.codes, return_inverse=True)[1] for own in [*columns, groups]]
    members, names = cells[-1], groups.table({}).index
    labels, cells = ([*labels, groups.name], cells) if direct else (labels, cells[:-1])
    share = data.volume / data.volume.sum()
    sizes, level = np.bincount(members, share), _SIGNIFICANCE / max(len(columns), 1) / len(names)
    effects = _main_effects(np.log(data.expected / data.rows.units), cells, share)
    tables = []
    for label, codes, effect in zip(labels, cells, effects, strict=True):
        joint = sparse.coo_array((share, (codes, members))).toarray()
        own = {
            "feature": pd.Series([label] * len(names), dtype=object),
            "group": names,
            "association": _association(joint, codes, share, level),
            "price_effect": np.expm1(effect @ joint / sizes - effect @ joint.sum(axis=1)),
        }
        tables.append(pd.DataFrame(own))
    tables.sort(key=lambda table: -round(table["association"].max(), 9))
    empty = pd.DataFrame(columns=["feature", "group", "association", "price_effect"], dtype=float)
    return pd.concat(tables or [empty]).set_index(["feature", "group"])


@np.errstate(divide="ignore", invalid="ignore")
def _association(joint: Array, codes: IntArray, share: Array, level: float) -> Array:
    """For each group: the root of the share of its indicator's variance that the cells explain.

    For two groups that is Cramér's V. What cells of these sizes explain by chance is taken off.
    """
    cells, sizes = joint.sum(axis=1), joint.sum(axis=0)
    explained = ((joint**2).T @ (1 / cells) - sizes**2) / (sizes * (1 - sizes))
    chance, freedom = np.sum(np.bincount(codes, share**2) / cells) - share @ share, len(cells) - 1
    significant = special.chdtrc(freedom, freedom * explained / chance) < level
    return np.sqrt(np.where(significant, (explained - chance) / (1 - chance), 0).clip(0, 1))


def _main_effects(values: Array, cells: Sequence[IntArray], share: Array) -> list[Array]:
    """Weighted least squares, with a coefficient for each cell of each column."""
    if not cells:
        return []
    rows, root = np.arange(len(values)), np.sqrt(share)
    blocks = [sparse.csr_array((root, (rows, codes))) for codes in cells]
    design = sparse.hstack(blocks, format="csr")
    gram, target = design.T @ design, design.T @ (root * (values - share @ values))
    # The columns overlap, so there are many solutions. This one shares a common effect evenly.
    scaling = sparse.diags_array(1 / gram.diagonal())
    found, _ = linalg.cg(gram, target, rtol=1e-9, atol=1e-14, M=scaling)
    return np.split(found, np.cumsum([block.shape[1] for block in blocks])[:-1])
