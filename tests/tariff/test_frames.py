"""Reading a tariff from plain tables."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import cgbm_lgb as cg

pytestmark = pytest.mark.filterwarnings("ignore:Column .* (spells|has levels|had no missing)")
RATES = {"relativity": [3.0, 2.0, 5.0]}


def test_the_frame_gives_the_tariff_back(tariff, policies, by_hand):
    frame = tariff.to_frame()
    assert [*frame.loc[0, ["feature", "relativity"]]] == ["(base rate)", 123.456]
    assert_frame_equal(cg.Tariff.from_frame(frame).to_frame(), frame)
    text = io.StringIO(frame.sample(frac=1, random_state=0).to_csv(index=False))
    read = pd.read_csv(text, keep_default_na=False, na_values="")
    # Before pandas 3, read_csv may miss the last digit of these two edges.
    clear = ~policies.iloc[:, 0].isin([-1e-35, 0.1 + 0.2])
    assert_allclose(cg.Tariff.from_frame(read).predict(policies)[clear], by_hand[clear], rtol=1e-13)
    with pytest.raises(ValueError, match="keep_default_na=False"):
        cg.Tariff.from_frame(pd.read_csv(io.StringIO(frame.to_csv())))


def test_the_tables_give_the_tariff_back(tariff, policies, by_hand):
    again = cg.Tariff.from_tables(
        tariff.base, tariff.tables, exposure="Exposure", offset="Log discount"
    )
    assert_allclose(again.predict(policies), by_hand, rtol=1e-14)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"above": [None, 24, 59], "up_to": [24, 59, None]} | RATES),
        pd.DataFrame({"up_to": [24, 59, 99]} | RATES)[::-1],
        pd.DataFrame({"from": [18, 25, 60], "below": [25, 60, np.inf]} | RATES),
        pl.DataFrame({"from": [18, 25, 60], "to": [24, 59, None]} | RATES),
        pd.DataFrame({"from": [18, 25, 60]} | RATES),
        pd.Series(RATES["relativity"], pd.IntervalIndex.from_breaks([17, 24, 59, 99])),
        pd.DataFrame({"Age": pd.cut([20, 30, 70], [18, 25, 60, 99], right=False)} | RATES),
        pd.DataFrame(RATES, pd.IntervalIndex.from_breaks([17, 24, 59, 99], name="Age")),
    ],
)
def test_bands_as_people_write_them(table):
    ages = pd.DataFrame({"Age": [16, 24, 25, 59, 60, 120, None]})
    assert cg.Tariff.from_tables(1, {"Age": table}).predict(ages).tolist() == [3, 3, 2, 2, 5, 5, 1]


GRID = pd.DataFrame([[2, 3], [4, 5]], ["a", "b"], pd.IntervalIndex.from_breaks([0, 1, 2]))


@pytest.mark.parametrize(
    "table",
    [
        GRID,
        GRID.unstack().swaplevel(),
        pd.DataFrame({"level": [*"aabb"], "up_to_2": [1, 2, 1, 2], "relativity": [2, 3, 4, 5]}),
        pd.DataFrame({"k": [*"aabb"], "up_to_2": [1, 2, 1, 2], "relativity": [2, 3, 4, 5]}),
        pd.DataFrame({"k": [*"aabb"], "x": [*GRID.columns] * 2, "relativity": [2, 3, 4, 5]}),
    ],
)
def test_two_way_tables_as_people_write_them(table):
    X = pd.DataFrame({"k": [*"aabbc"], "x": [1, 2, 1, 2, 1]})
    assert cg.Tariff.from_tables(1, {("k", "x"): table}).predict(X).tolist() == [2, 3, 4, 5, 1]


@pytest.mark.parametrize(
    ("key", "table", "message"),
    [
        ("x", pd.DataFrame({"above": [0, 2, 5], "up_to": [1, 5, 9]} | RATES), "gap from 1 to 2"),
        ("x", pd.DataFrame({"above": [0, 2, 4], "up_to": [2, 5, 9]} | RATES), "overlap from 4"),
        ("x", pd.DataFrame({"from": [0, 2, 5], "to": [2, 5, 9]} | RATES), "overlap from 2"),
        ("x", pd.DataFrame({"level": [1, 1.0, 2]} | RATES), "2 rows for '1'"),
        ("x", pd.DataFrame({"band": [1, 2, 3]} | RATES), "must be a column 'level'"),
        ("x", pd.DataFrame({"level": ["a"], "factor": [1]}), "no column 'relativity'"),
        ("x", {"a": "1,2"}, "must hold numbers"),
        ("x", {"a": 0}, "not a number above 0"),
        ("x", {}, "no rows"),
        (("x", "y"), {("a", "c"): 1, ("b", "d"): 1}, "no row for 'a x d'"),
    ],
)
def test_a_bad_table_is_named(key, table, message):
    with pytest.raises(ValueError, match=f"In the table .*'x'.*{message}"):
        cg.Tariff.from_tables(1, {key: table})


@pytest.mark.parametrize("edges", [{"up_to": [24, 40, None]}, {"from": [None, 25, 41]}])
def test_an_empty_edge_is_not_taken_for_the_missing_value_if_it_may_be_the_open_band(edges):
    with pytest.raises(ValueError, match="inf for the open band"):
        cg.Tariff.from_tables(1, {"Age": pd.DataFrame(edges | RATES)})


@pytest.mark.parametrize("band", ["18-25", "(17, 25]", (18, 25), pd.Interval(18, 25, "both")])
def test_numbers_are_not_priced_as_unknown_levels_of_a_table_of_bands_in_words(band):
    tariff = cg.Tariff.from_tables(1, {"Age": {band: 2, "older": 3}})
    assert tariff.predict(pd.DataFrame({"Age": [str(band), "older"]})).tolist() == [2, 3]
    assert tariff.predict(pd.DataFrame({"Age": [np.nan]})).tolist() == [1]
    with pytest.raises(ValueError, match="holds numbers, but the tariff has levels such as"):
        tariff.predict(pd.DataFrame({"Age": [20, 30]}))
