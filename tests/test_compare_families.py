import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import KFold

import cgbm_lgb as cg


@pytest.fixture
def amounts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    return X, rng.lognormal(X["a"] / 2)


def test_the_true_family_ranks_first(amounts):
    families = ["gamma", "lognormal", cg.distributions.Tweedie(1.9)]
    table = cg.compare_families(families, *amounts, cv=3, per_parameter={"sigma": {"max_depth": 1}})
    assert table.index.tolist() == ["lognormal", "gamma", "Tweedie(power=1.9)"]
    assert (table["difference"] < -4 * table["difference_standard_error"])[1:].all()


def test_the_table_against_constant_fits_by_hand(amounts):
    X, y = amounts
    normal, lognormal = np.empty((2, len(y)))
    for train, test in KFold(4).split(X):
        normal[test] = stats.norm(*stats.norm.fit(y[train])).logpdf(y[test])
        lognormal[test] = stats.lognorm(*stats.lognorm.fit(y[train], floc=0)).logpdf(y[test])
    table = cg.compare_families(
        ["normal", "lognormal"], X, y, cv=KFold(4), n_estimators=0, balance=False
    )
    gap = normal - lognormal
    expected = [
        [lognormal.mean(), stats.sem(lognormal), 0, 0],
        [normal.mean(), stats.sem(normal), gap.mean(), stats.sem(gap)],
    ]
    assert_allclose(table, expected, rtol=1e-6)


def test_copies_within_a_group_or_as_weights_add_no_precision(amounts):
    X, y = amounts[0].assign(g=np.arange(2000)), amounts[1]
    arguments = {"groups": "g", "n_estimators": 0}
    once = cg.compare_families(["gamma"], X, y, **arguments)
    copied = cg.compare_families(["gamma"], pd.concat([X] * 3), np.tile(y, 3), **arguments)
    weighted = cg.compare_families(["gamma"], X, y, np.full(2000, 3), **arguments)
    assert_allclose([copied, weighted], [once, once], rtol=1e-6)


def test_counts_with_an_exposure(X, y):
    X.loc[y.index[y == 0][:9], "Exposure"] = 0
    table = cg.compare_families(["poisson", "negative_binomial"], X, y, cv=2, exposure="Exposure")
    assert table.index[0] == "negative_binomial"


def test_what_cannot_be_compared(X, y):
    with pytest.raises(ValueError, match="a probability, and the other a density"):
        cg.compare_families(["poisson", "normal"], X, y)
    with pytest.raises(ValueError, match="For 'gamma', y must be positive"):
        cg.compare_families(["tweedie", "gamma"], X, y)
    with pytest.raises(ValueError, match="No family has a parameter 'sise'"):
        cg.compare_families(["negative_binomial"], X, y, per_parameter={"sise": {}})
