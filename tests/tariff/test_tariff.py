"""Pricing with a tariff, changing it, and keeping it."""

import json
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import cgbm_lgb as cg
from cgbm_lgb._model import file_format
from tests.tariff.conftest import AGE, MAKE

pytestmark = pytest.mark.filterwarnings("ignore:Column .* (spells|has levels|had no missing)")


def test_a_premium_is_the_product_of_its_rows(tariff, policies, by_hand):
    assert_allclose(tariff.predict(policies), by_hand, rtol=1e-14)
    assert_allclose(tariff.predict(pl.from_pandas(policies.iloc[:, ::-1])), by_hand, rtol=1e-14)
    many = np.arange(40_000) % len(policies)
    assert_allclose(tariff.predict(policies.iloc[many]), by_hand[many], rtol=1e-14)
    assert tariff.predict(policies[:0]).shape == (0,)


def test_a_column_in_two_tables_warns_once(tariff, policies):
    with pytest.warns(UserWarning, match="Column") as said:
        tariff.predict(policies)
    assert sum(f"{MAKE!r} has levels not seen" in str(own.message) for own in said) == 1


def test_a_missing_value_that_training_lacked_is_announced():
    tariff = cg.Tariff.from_tables(10, {"x": {pd.Interval(0, 1): 2.0}})
    with pytest.warns(UserWarning, match="in 1 row. Those get the tariff's row for a missing"):
        assert tariff.predict(pd.DataFrame({"x": [5, None]})).tolist() == [20, 10]


@pytest.mark.slow
def test_an_array_is_read_by_the_training_columns(quick, X, y):
    array = X[["Exposure", "DrivAge", "BonusMalus"]].to_numpy()
    model = quick(exposure=0, max_depth=1).fit(array, y)
    assert_allclose(model.tariff().predict(array), model.predict(array), rtol=1e-12)
    again = cg.Tariff.from_frame(model.tariff().to_frame())
    assert_allclose(again.predict(array), model.predict(array), rtol=1e-12)


def test_a_tariff_cannot_be_changed_in_place(tariff):
    for own in (tariff, pickle.loads(pickle.dumps(tariff))):
        with pytest.raises(FrozenInstanceError):
            own.base = 1
        with pytest.raises(ValueError, match="read-only"):
            own.rating_tables[0].selected[0] = 1
    frame = tariff.tables[AGE]
    frame.loc[0, "relativity"] = 9
    assert tariff.tables[AGE]["relativity"][0] != 9


@pytest.mark.parametrize(
    ("table", "row", "cells", "names"),
    [
        (AGE, 25, [2], ["above 0.30000000000000004, up to 25"]),
        (AGE, None, [5], ["(missing)"]),
        (AGE, pd.Interval(25, np.inf), [3, 4], ["above 25, up to 70.5", "above 70.5"]),
        (MAKE, "A", [1], ["A"]),
        ("Doors", 4.0, [2], ["4"]),
        ("Summary", "Zone 1", [0, 2], ["Zone 1"]),
        ("Summary", None, [3], ["(missing)"]),
        ("Summary", "(unknown)", [4], ["(unknown)"]),
        ("Summary", "East", [2], ["East"]),
        ((AGE, MAKE), (30, "Group 1"), [5], ["from 30 x Group 1"]),
        (("long", "lat"), "Z2", [3, 6, 7], ["Z2"]),
        (("long", "lat"), (1, ...), [0, 1, 2], ["Z1", "up to 2 x (missing)"]),
    ],
)
def test_an_override_changes_the_rows_that_it_names(tariff, table, row, cells, names):
    changed = tariff.override(table, {row: 3}, reason="why")
    before, after = tariff.tables[table], changed.tables[table]
    assert np.flatnonzero(before["relativity"] != after["relativity"]).tolist() == cells
    assert after["indicated"].equals(before["indicated"])
    assert changed.changes["row"].tolist() == names
    first = changed.changes.iloc[0]
    assert [*first[["before", "after", "reason"]]] == [before["relativity"][cells[0]], 3, "why"]
    assert tariff.changes.empty


def test_a_level_keeps_its_override_beside_that_of_its_zone(tariff):
    frame = tariff.override("Summary", {"East": 3, "Zone 1": 4}).tables["Summary"]
    assert frame.loc[[0, 2], ["zone", "relativity"]].values.tolist() == [["Zone 1", 4], ["", 3]]


@pytest.mark.parametrize(
    ("table", "values", "message"),
    [
        ("Door", {2: 1}, "Did you mean 'Doors'"),
        (("lat", "long"), {}, "in that order"),
        ("Summary", {"Nort": 1}, "Did you mean 'North'. Its zones are 'Zone 1'"),
        (AGE, {"young": 1}, "a number in it"),
        (AGE, {pd.Interval(20, 25): 1}, "from one edge"),
        (AGE, {20: 1, 21: 2}, "the same row"),
        (AGE, {20: 0}, "above 0"),
        (AGE, {20: np.nan}, "above 0"),
        ((AGE, MAKE), {30: 1}, "is a pair"),
        ((AGE, MAKE), {(30, "A"): 1}, "name 'Group 1'"),
    ],
)
def test_a_bad_override_is_refused(tariff, table, values, message):
    with pytest.raises(ValueError, match=message):
        tariff.override(table, values)


def test_rebasing_meets_the_total_and_is_recorded(tariff, policies, by_hand):
    rebased = tariff.override("Doors", {2: 1}).rebase(policies, 1e6)
    assert rebased.predict(policies).sum() == pytest.approx(1e6, rel=1e-14)
    assert rebased.changes["action"].tolist() == ["override", "rebase"]
    assert rebased.changes["after"][1] == rebased.base
    with pytest.raises(ValueError, match="no policy with an exposure"):
        tariff.rebase(policies.assign(Exposure=0), 1)


def test_capping_has_the_closed_form():
    new = cg.Tariff.from_tables(100, {"x": {"a": 2.0, "b": 1.0, "c": 0.5}})
    X = pd.DataFrame({"x": ["a", "b", "c", "b"]})
    # 110 and 80 are at their limits, and the other two share the rest of 450 equally.
    assert_allclose(new.cap(X, [100, 125, 100, np.nan], (0.2, 0.1)), [110, 130, 80, 130])
    flat = cg.Tariff.from_tables(100, {})
    assert_allclose(new.cap(X, flat, 0.1, total=400), [110, 100, 90, 100])
    assert_allclose(new.cap(X, flat, 0.1, total=440), 110)
    assert_allclose(new.cap(X.assign(now=100), "now", 0.1, total=400), [110, 100, 90, 100])
    assert_allclose(new.cap(X, flat, (None, None)), new.predict(X))
    with pytest.raises(ValueError, match="from 360 to 440, but not 450"):
        new.cap(X, flat, 0.1)
    with pytest.raises(ValueError, match="give NaN"):
        new.cap(X, [100, 0, 100, 100], 0.5)
    with pytest.raises(ValueError, match=r"such as 0\.1 for 10%"):
        new.cap(X, flat, 10)


def test_capping_keeps_the_total_beside_zero_exposure(tariff, policies, by_hand):
    current = policies["Exposure"] * by_hand.sum() / policies["Exposure"].sum()
    capped = tariff.cap(policies, current, 0.15)
    assert capped.sum() == pytest.approx(by_hand.sum(), rel=1e-12)
    assert (np.abs(capped - current) <= 0.15 * current * (1 + 1e-12)).all()


def test_a_trace_ends_in_the_premium(tariff, policies, by_hand):
    for policy in (policies.iloc[5], policies.iloc[[5]], policies.iloc[5].to_dict()):
        steps = tariff.trace(policy)
        assert steps["premium"].iloc[-1] == pytest.approx(by_hand[5], rel=1e-14)
    assert steps.loc[MAKE, "row"] == "=1+1"
    assert steps.loc["Summary", "row"] == "North (Zone 1)"
    with pytest.raises(ValueError, match="one policy, not 26 rows"):
        tariff.trace(policies)


def test_text_and_html_name_the_tables_and_escape_them(tariff):
    assert "base rate 123.456 per unit of Exposure" in repr(tariff)
    assert "4 x 3 rows (6 of them in 3 zones)" in repr(tariff)
    html = tariff.override(MAKE, {"<b>": 1}, reason="<u>")._repr_html_()
    assert "&lt;b&gt;" in html
    assert not any(tag in html for tag in ("<b>", "<i>", "<u>"))


def test_saving_and_pickling_keep_everything(tariff, policies, tmp_path):
    tariff = tariff.override(AGE, {20: 2}, reason="é")
    tariff.save(tmp_path / "tariff")
    for again in (cg.load(tmp_path / "tariff"), pickle.loads(pickle.dumps(tariff))):
        assert_array_equal(again.predict(policies), tariff.predict(policies))
        assert_frame_equal(again.to_frame(), tariff.to_frame())
        assert_frame_equal(again.changes, tariff.changes)
        assert_frame_equal(again.fidelity_["by_table"], tariff.fidelity_["by_table"])
        assert repr(again.other_parameters["size"]) == repr(tariff.other_parameters["size"])
        assert repr(again) == repr(tariff)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["base"], -1),
        (["base"], "1"),
        (["offsets"], "abc"),
        (["tables"], {}),
        (["tables", 0, "selected"], [1]),
        (["tables", 0, "selected", 0], float("nan")),
        (["tables", 0, "axes"], []),
        (["tables", 0, "axes", 0, "edges", 0], 99),
        (["tables", 0, "axes", 0, "column"], MAKE),
        (["tables", 1, "axes", 0, "members", 0], ["A"]),
        (["tables", 2, "selected", 0], 7),
        (["tables", 7, "axes", 0, "column"], "Doors"),
        (["changes"], [[1]]),
        (["fidelity", "by_table", "values"], None),
    ],
)
def test_a_damaged_file_is_refused(tariff, tmp_path, path, value):
    tariff.save(file := tmp_path / "tariff")
    document = json.loads(file.read_bytes().partition(b"\n")[2])
    place = document["tariff"]
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    file.write_bytes(file_format.sealed(json.dumps(document).encode()))
    with pytest.raises(ValueError, match="does not hold a valid model"):
        cg.load(file)
