"""The fit of a review on raw French motor tables, with constant models to keep it quick."""

import os
from pathlib import Path

import pandas as pd
import pytest

import cgbm_lgb as cg

pytestmark = pytest.mark.real_data


def read(name):
    path = Path(os.environ.get("CGBM_LGB_DATA", ""), f"{name}.parquet")
    if not path.exists():
        pytest.skip(f"{path.name} is not in CGBM_LGB_DATA")
    return pd.read_parquet(path)


def constant(feature, **roles):
    settings = {"features": [feature], "n_estimators": 0, "early_stopping_rounds": None}
    counts = cg.CGBMRegressor("poisson", **settings, **roles)
    return cg.FrequencySeverity(counts, cg.CGBMRegressor("gamma", **settings))


def test_six_perils_are_counted_as_the_file_of_counts_has_them():
    policies, claims, counts = (read(f"fremotor1{own}0304a") for own in ("prem", "sev", "freq"))
    perils = dict.fromkeys(claims["Guarantee"].unique(), constant("DrivAge"))
    model = cg.Perils(
        perils, key="IDpol", peril="Guarantee", amount="Payment", date="OccurDate", period="Year"
    )
    # The policies lack 12,288 of the rows of 2004 that the file of counts has.
    with pytest.warns(UserWarning, match=r"outside the policy's periods \(1,314 for"):
        model.set_params(claim_id="IDclaim").fit(policies, claims=claims)
    counts = policies[["IDpol", "Year"]].merge(counts)
    for name in perils:
        table = model[name].reconciliation_
        assert table["claims"][["counted", "nil"]].sum() == counts[name].sum()
        assert table["amount"]["total"] == claims["Payment"][claims["Guarantee"] == name].sum()
        assert model[name].predict(policies).sum() == pytest.approx(table["amount"]["counted"])


def test_two_perils_are_fitted_to_counts_and_totals():
    policies = read("pg15training")
    y = {"Property": ("Numtppd", "Indtppd"), "Injury": ("Numtpbi", "Indtpbi")}
    model = cg.Perils(dict.fromkeys(y, constant("Age", exposure="Exppdays")))
    with pytest.warns(UserWarning, match="For 'Property': .* a total of 0 in 21 rows"):
        model.fit(policies, y)
    totals = policies[["Indtppd", "Indtpbi"]].sum().tolist()
    assert model.predict_perils(policies).sum().tolist() == pytest.approx(totals)
