"""Fitting a banded tariff to a model's prices."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils import status
from cgbm_lgb.tariff._fitting import shapes
from cgbm_lgb.tariff._fitting.balance import balanced
from cgbm_lgb.tariff._fitting.factors import Factor, coarsened, factors_of
from cgbm_lgb.tariff._fitting.layout import Layout, Table
from cgbm_lgb.tariff._fitting.pairs import add_pairs
from cgbm_lgb.tariff._fitting.policies import Policies
from cgbm_lgb.tariff._fitting.reference import Reference
from cgbm_lgb.tariff._fitting.relativities import Relativities
from cgbm_lgb.tariff._fitting.request import Request
from cgbm_lgb.tariff._tariff import Tariff

#: The share of the variance of the model's log prices that each must add: a band or a cell, a
#: factor, and a two-way table.
BAND_COST, FACTOR_COST, PAIR_COST = 1e-4, 1e-3, 2e-3
#: A larger variance counts as this, or one factor such as a sum insured would hide all others.
_LARGEST_VARIANCE = 0.1
#: Pairs are sought among this many features, which are the model's most important.
_PAIRED_FEATURES = 16
#: From this share of the exposure on, missing values are a class like any level. To hold so many
#: at the average of the others would misprice both.
_COMMON_MISSING = 0.05


def banded_tariff(
    policies: Policies, request: Request, reference: Reference, level: float
) -> Tariff:
    """Choose the bands and the tables, and then fit their relativities within the shapes."""
    quantity, logs, weights = policies.quantity, np.log(policies.rates), policies.weights
    unit = float(np.clip(weights @ (logs - weights @ logs) ** 2, 1e-12, _LARGEST_VARIANCE))
    importance = quantity.importance()
    wanted = {*importance, *request.named}
    with status.step("choosing bands"):
        factors = factors_of(policies, request, [own for own in policies.features if own in wanted])

    singles = [factor for factor in factors if not factor.is_map and factor.n_bands > 2]
    paired = sorted(singles, key=lambda own: -importance.get(own.labels[0], 0))[:_PAIRED_FEATURES]
    named = [factor for factor in factors if request.named.intersection(factor.labels)]
    factors = [f for f in factors if f in paired or f in named or f.variance > BAND_COST * unit]
    layout = Layout(policies, [Table.of(factor) for factor in factors])
    if isinstance(request.pairs, int):
        pairs = list(combinations([factor for factor in factors if factor in paired], 2))
        layout = add_pairs(layout, pairs, request.pairs, BAND_COST * unit, PAIR_COST * unit)
    else:
        pairs = [(_single(factors, a), _single(factors, b)) for a, b in request.pairs]
        layout = add_pairs(layout, pairs, len(pairs), BAND_COST * unit, -np.inf)
    layout = _with_fewer_bands(_with_fewer_factors(layout, named, unit), unit)

    with status.step("errors of the relativities"):
        evidence = shapes.Evidence(layout.design.least_squares(), layout.design.covariance())
    layout = _with_neutral_missing(layout, evidence)
    steps = shapes.steps_of(layout, evidence, quantity.signs())
    fitted = layout.design.fit(layout.design.least_squares(), partial(shapes.broken_steps, steps))
    relativities = Relativities(layout, replace(evidence, coefficients=fitted), reference, level)
    tariff = quantity.tariff(1.0, relativities.tables(request.named), policies.offsets)
    return balanced(tariff, policies)


def _single(factors: list[Factor], label: Label) -> Factor:
    for factor in factors:
        if factor.labels == [label]:
            return factor
    raise ValueError(
        f"pairs cannot name {label!r}: it is a coordinate, which has its table of zones, or it is "
        "missing in all of X."
    )


def _with_fewer_factors(layout: Layout, kept: list[Factor], unit: float) -> Layout:
    """Leave out the factor that adds the least, while the others can nearly make up for it."""
    alone = [t for f, t in layout.one_way.items() if f not in kept and not layout.crossings(f)]
    needless = layout.design.needless([table.term for table in alone], FACTOR_COST * unit)
    left = [table for table in layout.one_way.values() if table.term not in needless]
    return Layout(layout.policies, left, layout.two_way, layout)


def _with_fewer_bands(layout: Layout, unit: float) -> Layout:
    """Pool neighbours that differ too little. A factor with few levels keeps them apart."""
    coefficients, changed = layout.design.least_squares(), {}
    for factor, table in layout.one_way.items():
        many = len(factor.bands) - 1 > factor.most_bands
        if not factor.is_given and (factor.is_ordered or many):
            shared = layout.shared_edges(factor) if factor.is_ordered else None
            effects = coefficients[layout.positions(table)]
            changed[factor] = coarsened(factor, effects, BAND_COST * unit, shared)
    return layout.with_factors(changed)


def _with_neutral_missing(layout: Layout, evidence: shapes.Evidence) -> Layout:
    """Missing values that are not common need the data's support for their own relativity."""
    changed = {}
    for factor, table in layout.one_way.items():
        if factor.prices_missing and factor.exposure[-1] < _COMMON_MISSING:
            shares = table.term.margins[0][:-1]
            contrast = np.append(-shares / shares.sum(), 1)
            if abs(evidence.score(layout.positions(table), contrast)) < shapes.SUPPORTED:
                changed[factor] = replace(factor, prices_missing=False)
    return layout.with_factors(changed)
