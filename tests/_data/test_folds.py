"""Random folds follow from the seed and from what the rows hold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cgbm_lgb._data import folds
from cgbm_lgb._data.observations import Observations

N = 603


@pytest.fixture
def table():
    """Coarse features, so that many rows differ only in their response or weight."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": np.arange(N) % 3, "b": np.arange(N) // 3 % 3})
    frame = frame.assign(c=rng.choice([*"xyz"], N), d=rng.choice([0.1, 2.7, np.nan], N))
    return frame, Observations(rng.poisson(1.0, N) * 1.0, None, {}, rng.uniform(1, 2, N), {})


def draw(frame, rows, cv=5, seed=0, n_splits=None):
    return folds.split(cv, frame, rows, list(frame), np.ones(len(frame), bool), seed, n_splits)


def fold_of(splits):
    numbers = np.full(N, -1)
    for number, (_, held_out) in enumerate(splits):
        numbers[held_out] = number
    return numbers


@pytest.mark.parametrize("grouped", [False, True])
def test_the_same_rows_in_another_form_get_the_same_folds(table, grouped):
    frame, rows = table
    rows = replace(rows, groups=np.arange(N) // 3 if grouped else None)
    order = np.random.default_rng(1).permutation(N)
    other = frame.astype({"a": float, "b": "Int8", "c": "category", "d": "float32"})
    other = other.assign(a=other["a"] * 1000).iloc[order, ::-1].set_axis([*"pqrs"], axis=1)
    scaled = replace(rows, y=rows.y * 0.37, weight=rows.weight * 1e5)[order]
    if grouped:
        scaled = replace(scaled, groups=N - scaled.groups)
    assert np.array_equal(fold_of(draw(other, scaled)), fold_of(draw(frame, rows))[order])


def test_folds_are_even_and_independent_of_the_response_and_of_each_other(table):
    splits = draw(*table, n_splits=12)
    first, second, reseeded = map(fold_of, (splits[:5], splits[5:10], draw(*table, seed=1)))
    assert len(splits) == 12
    assert np.array_equal(first, fold_of(draw(*table)))
    assert np.bincount(second).tolist() == [121, 121, 120, 121, 120]
    for other in (second, reseeded, table[1].y > 0, table[0]["c"]):
        assert stats.chi2_contingency(pd.crosstab(first, other)).pvalue > 0.001


def test_further_holdouts_keep_groups_whole(table):
    frame, rows = table
    groups = np.arange(N) // 3
    splits = draw(frame, replace(rows, groups=groups), cv=0.25, n_splits=3)
    assert len({tuple(held_out) for _, held_out in splits}) == 3
    for train, held_out in splits:
        assert (len(train), len(held_out)) == (450, 153)
        assert not np.isin(groups[held_out], groups[train]).any()


@pytest.mark.parametrize(("cv", "kind", "count"), [(2, "folds", 2), (0.3, "holdout", 1)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_model_records_its_validation(quick, X, y, cv, kind, count):
    model = quick("gamma", exposure=None, cv=cv, groups="id", early_stopping_rounds=2)
    summary = model.fit(X.assign(id=np.arange(len(X)) // 2), y).fit_summary_
    assert (summary["validation"], summary["folds"]) == (f"random {kind}", count)
    assert summary["groups"] == "column 'id'"
