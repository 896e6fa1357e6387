"""The last step of a tariff's fit: its base rate, each row's exposure, and its fidelity."""

from dataclasses import replace

import numpy as np

from cgbm_lgb._utils.messages import collected
from cgbm_lgb.tariff._fitting.fidelity import fidelity
from cgbm_lgb.tariff._fitting.policies import Policies
from cgbm_lgb.tariff._fitting.segments import sums_by
from cgbm_lgb.tariff._tariff import Tariff


def balanced(tariff: Tariff, policies: Policies) -> Tariff:
    """The tariff with the base rate that gives the model's total on the policies."""
    with collected():  # The model has already warned of these rows.
        all_cells = tariff.cells(policies.frame)
    rates, tables = np.ones(len(policies.rates)), []
    for table, cells in zip(tariff.rating_tables, all_cells, strict=True):
        rates *= table.selected.take(cells)
        exposure = sums_by(cells, policies.exposure, table.selected.size)
        tables.append(replace(table, exposure=exposure))
    base = float(policies.volume @ policies.rates / (policies.volume @ rates))
    found = fidelity(policies, tariff, base * rates)
    return replace(tariff, base=base, rating_tables=tables, fidelity_=found)
