"""The insurance model on freMTPL2. Run with ``pytest -m real_data``."""

import numpy as np
import pytest

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES, fremtpl2

pytestmark = pytest.mark.real_data

PAPER = {"max_depth": 2, "learning_rate": 0.01, "min_data_in_leaf": 20}


@pytest.fixture(scope="module")
def policies():
    return cg.datasets.load_fremtpl2()


def losses_over_seeds(policies, response, **arguments):
    learn, test = (policies[policies["LearnTest"] == part] for part in "LT")
    losses = []
    for seed in range(3):
        model = cg.CGBMRegressor(features=FEATURES, random_state=seed, **arguments)
        model.fit(learn, learn[response])
        assert model.predict(learn).sum() == pytest.approx(learn[response].sum(), rel=1e-6)
        losses.append(-model.score(test, test[response]))
        print(f"{arguments}, seed {seed}: {losses[-1]:.5f} with {model.n_trees_}")
    return np.array(losses)


def test_the_raw_files_give_the_books_data_and_split(monkeypatch, policies):
    find = fremtpl2._file
    monkeypatch.setattr(
        fremtpl2, "_file", lambda name, folder: None if "clean" in name else find(name, folder)
    )
    rebuilt = cg.datasets.load_fremtpl2()
    learn = rebuilt[rebuilt["LearnTest"] == "L"]
    assert (len(rebuilt), len(learn), (learn["ClaimNb"] > 0).sum()) == (678_007, 610_206, 22_434)
    assert rebuilt.drop(columns="ClaimTotal").equals(policies.drop(columns="ClaimTotal"))
    np.testing.assert_allclose(rebuilt["ClaimTotal"], policies["ClaimTotal"])


def test_counts(policies):
    model = {"distribution": "negative_binomial", "exposure": "Exposure"}
    cyclic = losses_over_seeds(policies, "ClaimNb", **model)
    constant = {"size": {"n_estimators": 0}}
    mean_only = losses_over_seeds(policies, "ClaimNb", per_parameter=constant, **model)
    assert cyclic.max() <= 0.1553
    assert cyclic.mean() <= mean_only.mean()


def test_amounts(policies):
    claims = policies[policies["ClaimNb"] > 0]
    model = {"distribution": "gamma", "exposure": "ClaimNb", **PAPER}
    cyclic = losses_over_seeds(claims, "ClaimTotal", **model)
    constant = {"dispersion": {"n_estimators": 0}}
    mean_only = losses_over_seeds(claims, "ClaimTotal", per_parameter=constant, **model)
    assert cyclic.max() <= 8.60
    assert cyclic.mean() < mean_only.mean()
