"""A tariff with every kind of table and awkward names, and its prices worked out row by row."""

import datetime
import math

import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg
from cgbm_lgb.tariff._axes import Bands, Groups
from cgbm_lgb.tariff._table import RatingTable

MAKES = ["a", "A", "a*", "a?", "~", "=1+1", "O'Neil", 'say "hi"', "Île", "007", "7", "1", "1.0"]
MAKES += ["<b>", "back\\slash", "Level", "_x0041_", "two\nlines", "#REF!", "http://a.b", "{=1}"]
AGE, MAKE = 'Driver\'s "age" [years]', "select"
LONG = "A name that is much too long for a sheet: "


def table(axes, seed, zones=None):
    rng = np.random.default_rng(seed)
    shape = [len(axis) for axis in axes]
    values = rng.uniform(0.5, 2, shape)
    if zones is not None:
        zones = np.reshape(zones, shape)
        for zone in sorted(set(zones.flat) - {""}):
            values[zones == zone] = rng.uniform(0.5, 2)
    return RatingTable(axes, values, values, values / 1.1, values * 1.1, 100 / values, zones)


@pytest.fixture(scope="session")
def tariff():
    ages = Bands(AGE, [-1e-35, 0.1 + 0.2, 25, 70.5])
    makes = Groups(MAKE, [[make] for make in MAKES])
    regions = Groups("Summary", [[name] for name in ["North", "South", "East", "(missing)"]])
    grouped = Groups(MAKE, [MAKES[:1], MAKES[1:7], MAKES[7:]])
    grid = [Bands("long", [2, 4]), Bands("lat", [45], closed="left")]
    zones = ["Z1", "Z1", "", "Z2", "z1", "", "Z2", "Z2", "", "", "", ""]
    tables = [
        table([ages], 0),
        table([makes], 1),
        table([regions], 2, ["Zone 1", "Zone 2", "Zone 1", "", ""]),
        table([Groups(LONG + "flag", [["False"], ["True"]])], 3),
        table([Groups(LONG + "date", [["2024-01-01"], ["2025-01-01"]])], 4),
        table([Groups("Doors", [["2"], ["3.5"], ["4"]])], 5),
        table([Groups("Cover", [["Full"], ["None"]], had_missing=False)], 6),
        table([Bands(AGE, [30], closed="left"), grouped], 7),
        table(grid, 8, zones),
    ]
    size = cg.Tariff(2.5, [table([Bands(AGE, [40])], 9)], parameter="size")
    by_table = pd.DataFrame({"loss": [0.5, np.nan]}, pd.Index(["=1+1", "b"], name="table"))
    return cg.Tariff(
        123.456,
        tables,
        exposure="Exposure",
        offsets=["Log discount"],
        as_of="2027-01-01",
        fidelity_={"share_kept": 0.98, "note": "<i>", "by_table": by_table},
        other_parameters={"size": size},
    )


@pytest.fixture
def policies():
    """Every band edge, level and missing value of that tariff, and some that it does not know."""
    choices = {
        AGE: [-1, -1e-35, 0, 0.1 + 0.2, 24.999, 25, 25.001, 30, 70.5, 71, np.nan],
        MAKE: [*MAKES, None, "ab", "o'neil ", "2"],
        "Summary": ["North", "South", "East", "(missing)", None, " NORTH", "Mars"],
        LONG + "flag": [True, False],
        LONG + "date": [datetime.datetime(year, 1, 1) for year in (2024, 2025, 2026)],
        "Doors": [2, 3.5, 4, np.nan, 5],
        "Cover": ["Full", "None", None, "Other"],
        "long": [1, 2, 3, 4, 5, np.nan],
        "lat": [44, 45, 46, np.nan, 45],
        "Exposure": [1, 0.25, 0.5, 2, 1, 1, 0.1, 1, 1, 1, 1, 1, 0],
        "Log discount": [0, -0.1, 0.3],
    }
    return pd.DataFrame({name: (own * 26)[:26] for name, own in choices.items()})


@pytest.fixture
def by_hand(tariff, policies):
    """The premiums, without the package's own look-up."""
    respelt = {"o'neil ": "O'Neil", " NORTH": "North"}

    def row(axis, value):
        if isinstance(axis, Bands):
            passed = [value > e if axis.closed == "right" else value >= e for e in axis.edges]
            return -1 if math.isnan(value) else sum(passed)
        if pd.isna(value):
            return {"Cover": 1, "Summary": 3}.get(axis.column, -1)
        text = f"{value:g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
        text = respelt.get(text, text)
        return next((i for i, own in enumerate(axis.members) if text in own), -1)

    def premium(policy):
        factors = (
            own.selected[tuple(row(axis, policy[axis.column]) for axis in own.axes)]
            for own in tariff.rating_tables
        )
        return 123.456 * math.prod(factors) * policy["Exposure"] * math.exp(policy["Log discount"])

    return np.array([premium(policy) for policy in policies.to_dict("records")])
