import re
import sys
import threading
import time

import pytest

import cgbm_lgb as cg
from cgbm_lgb._utils import status


@pytest.fixture
def watched(monkeypatch):
    """As in a notebook, where every call is long. It lists the calls that got a line."""
    calls = []
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr(status, "_show", lambda doing, _: calls.append(doing[0]))
    return calls


def test_a_long_call_says_what_it_is_doing_and_then_clears_its_line(capsys, monkeypatch):
    with status.working("quick", verbose=True):
        pass
    assert capsys.readouterr().err == ""

    monkeypatch.setattr(status, "LONG_CALL", 0.0)
    monkeypatch.setattr(status, "_REFRESH", 0.005)
    shown, deadline = "", time.monotonic() + 30
    with status.working("outer", verbose=True), status.working("inner", verbose=True):
        for number in status.counted([1, 2], "block"):
            while f"outer: block {number} of 2" not in shown:
                assert time.monotonic() < deadline
                time.sleep(0.005)
                shown += capsys.readouterr().err
    shown += capsys.readouterr().err
    assert "inner" not in shown
    assert re.search(r"\r +\r$", shown)


def test_an_error_ends_the_line(watched):
    before = set(threading.enumerate())
    with pytest.raises(KeyError), status.working("first"), status.step("a step"):
        raise KeyError
    with status.working("second"):
        pass
    assert watched == ["first", "second"]
    assert set(threading.enumerate()) <= before


def test_a_log_gets_no_line_unless_it_is_asked_for(watched, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: False)
    for verbose in (None, False, True):
        with status.working(str(verbose), verbose):
            pass
    assert watched == ["True"]


@pytest.mark.parametrize("setting", [{}, {"verbose": False}, {"verbosity": -1}], ids=str)
def test_the_calls_after_a_fit_follow_the_estimator(quick, request, setting):
    X, claims = cg.datasets.simulate_book(600, [2025])
    given = {"features": ["DrivAge"], "n_estimators": 0, "smooth": False}
    each = cg.FrequencySeverity(
        quick("poisson", **setting, **given), quick("gamma", exposure=None, **given)
    )
    claims = claims[claims["Peril"].isin(["Damage", "Glass"])]
    columns = {"key": "PolicyID", "peril": "Peril", "amount": "Amount", "claim_id": "ClaimID"}
    model = cg.Perils({"Damage": each, "Glass": each}, **columns).fit(X, claims=claims)

    watched, totals = request.getfixturevalue("watched"), "distribution of total claims"
    dist, portfolio = model.predict_dist(X), model.portfolio(X)
    calls = [
        ("tariff", lambda: model.tariff(X=X)),
        ("portfolio", lambda: model.portfolio(X)),
        ("reconcile", lambda: model.reconcile(X, claims=claims)),
        ("lift", lambda: cg.diagnostics.lift(model=model, X=X, claims=claims)),
        ("compare_models", lambda: cg.diagnostics.compare_models({"a": dist[:3]}, y=[0, 0, 5.5])),
        (totals, lambda: dist[:3].ppf(0.99)),
        (totals, lambda: portfolio[0].ppf(0.99)),
        (totals, lambda: model["Glass"].predict_dist(X).mean()),
    ]
    for title, call in calls:
        watched.clear()
        call()
        assert watched[:1] == ([] if setting else [title])
