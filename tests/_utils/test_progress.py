import sys
import time

import lightgbm as lgb

import cgbm_lgb as cg
from cgbm_lgb._utils import status
from cgbm_lgb._utils.progress import progress


def test_a_bar_shows_its_rounds_while_a_round_takes_long(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr(status, "LONG_CALL", 0.0)
    monkeypatch.setattr(status, "_REFRESH", 0.005)
    shown, deadline = "", time.monotonic() + 30
    with progress("Refitting", None, 20) as show:
        show(5, "mean")
        while not all(text in shown for text in ("fit: Refitting:  25%", "5/20", "mean=5")):
            assert time.monotonic() < deadline
            time.sleep(0.005)
            shown += capsys.readouterr().err
    assert "\n" not in shown + capsys.readouterr().err


def test_one_line_lasts_a_whole_fit_unless_that_is_silent(monkeypatch, quick, X, y):
    lines = []
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr(status, "_show", lambda doing, _: lines.append(doing[0]))
    for setting in ({"verbose": False}, {"verbosity": -1}, {}):
        quick(early_stopping_rounds=2, cv=2, average=False, **setting).fit(X, y)
        params = {"distribution": "poisson"} | setting
        cg.train(params, lgb.Dataset(X[["BonusMalus"]], y), 2)
        cg.cv(params, lgb.Dataset(X[["BonusMalus"]], y), 2, nfold=2)
        assert lines == ([] if setting else ["fit"] * 3)
