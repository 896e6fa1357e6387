import json
import os
import signal
import subprocess
import sys
import time

import lightgbm as lgb
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import cgbm_lgb as cg


@pytest.fixture
def trees(monkeypatch):
    """Counts the trees that are grown, and interrupts the fit at ``trees["limit"]``."""
    update, state = lgb.Booster.update, {"grown": 0, "limit": np.inf}

    def counted(booster, *arguments, **keywords):
        state["grown"] += 1
        if state["grown"] > state["limit"]:
            raise KeyboardInterrupt
        return update(booster, *arguments, **keywords)

    monkeypatch.setattr(lgb.Booster, "update", counted)
    # Each tree seems to take a second, so no checkpoint is skipped to save time.
    monkeypatch.setattr(time, "monotonic", lambda: float(state["grown"]))
    return state


SAMPLING = {"subsample": 0.7, "subsample_freq": 3, "colsample_bynode": 0.5, "extra_trees": True}
DEFAULT = {"smooth": "auto", "average": "auto"}


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"stopping": "shared", "cycle": "simultaneous"},
        {"early_stopping_rounds": None, "n_estimators": 90, "update": "line_search"},
        {"distribution": "tweedie", "cv": 0.3},
        SAMPLING,
        DEFAULT,
        DEFAULT | {"early_stopping_rounds": "auto", "cv": 0.3, "learning_rate": 0.2},
    ],
)
def test_a_fit_resumes_to_the_same_model_wherever_it_stopped(X, y, trees, tmp_path, arguments):
    X, y = X[:1500], y[:1500] * (1 + np.arange(1500) % 7 / 5 * ("distribution" in arguments))
    common = {"exposure": "Exposure", "early_stopping_rounds": 30, "cv": 2, "learning_rate": 0.05}
    model = cg.CGBMRegressor("negative_binomial", smooth=False, average=False, **common)
    model.set_params(**arguments)
    plain = clone(model).fit(X, y).predict_params(X)
    trees["grown"] = 0
    whole = clone(model.set_params(checkpoint=tmp_path)).fit(X, y)
    total = trees["grown"]
    assert arguments is SAMPLING or whole.predict_params(X).equals(plain)
    if arguments is DEFAULT:
        assert whole.fit_summary_["degrees_of_freedom"]["mean"]
        assert whole.history_["round"].max() > 50

    for share in (0.6, 0.99):
        trees.update(grown=0, limit=int(share * total))
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        trees.update(grown=0, limit=np.inf)
        assert model.fit(X, y).predict_params(X).equals(whole.predict_params(X))
        assert model.history_.equals(whole.history_)
        assert model.fit_summary_ == whole.fit_summary_
        # At most 50 rounds are repeated, of two parameters on two folds.
        assert trees["grown"] <= min((1 - share) * total + 201, total - 50)
        assert not list(tmp_path.iterdir())


def test_other_data_or_settings_start_afresh_and_damage_is_named(quick, X, y, trees, tmp_path):
    trees["limit"] = 110
    with pytest.raises(KeyboardInterrupt):
        quick(n_estimators=60, checkpoint=tmp_path).fit(X, y)
    (path,) = tmp_path.iterdir()
    for table, response, rate in (
        (X, y, 0.2),
        (X, y[::-1].to_numpy(), 0.1),
        (X.assign(VehAge=1), y, 0.1),
    ):
        trees.update(grown=0, limit=np.inf)
        quick(n_estimators=60, checkpoint=tmp_path, learning_rate=rate).fit(table, response)
        assert trees["grown"] == 120
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="is damaged"):
        quick(n_estimators=60, checkpoint=tmp_path).fit(X, y)


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_fit(
    quick, X, y, tmp_path, monkeypatch
):
    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.warns(UserWarning, match="the fit goes on: No space"):
        model = quick(checkpoint=tmp_path).fit(X, y)
    assert_array_equal(model.predict(X), quick().fit(X, y).predict(X))


KILLED = """
import json, os, signal, sys
import cgbm_lgb as cg
from cgbm_lgb._utils import files

replace = files.replace
files.replace = lambda *arguments: (replace(*arguments), os.kill(os.getpid(), signal.SIGKILL))
rows = cg.datasets.simulate_motor(2000).policies
cg.CGBMRegressor(**json.loads(sys.argv[2]), checkpoint=sys.argv[1]).fit(rows, rows["ClaimNb"])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_is_resumed_in_another(trees, tmp_path):
    """With many settings, so that the processes would hardly agree on the order of a set."""
    arguments = {"distribution": "poisson", "features": ["DrivAge", "Region"], "cv": 2}
    arguments |= {"early_stopping_rounds": 60, "learning_rate": 0.2, "max_depth": 2}
    arguments |= {"n_estimators": 300, "lambda_l2": 100, "max_bin": 50, "min_data_in_leaf": 30}
    child = subprocess.run(
        [sys.executable, "-c", KILLED, tmp_path, json.dumps(arguments)],
        env=os.environ | {"PYTHONHASHSEED": "random"},
    )
    assert child.returncode == -signal.SIGKILL
    rows, model = cg.datasets.simulate_motor(2000).policies, cg.CGBMRegressor(**arguments)
    whole = model.fit(rows, rows["ClaimNb"]).predict(rows)
    total, trees["grown"] = trees["grown"], 0
    model.set_params(checkpoint=tmp_path).fit(rows, rows["ClaimNb"])
    assert trees["grown"] == total - 2 * 50
    assert_array_equal(model.predict(rows), whole)
