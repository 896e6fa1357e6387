"""Six perils in one model, against their twelve separate fits, in CPU seconds.

    python benchmarks/perils.py [ROWS] [ROUNDS]

Both sides start from the two raw tables. The separate fits get theirs from pandas. Fewer rounds
leave more of the time to what is not boosting, which is where the two sides differ.
"""

import sys
import time

import numpy as np

import cgbm_lgb as cg

FEATURES = ["DrivAge", "Gender", "Occupation", "VehAge", "VehPower", "Postcode", "Region"]


def parts(rounds):
    settings = {"features": FEATURES, "n_jobs": 1}
    if rounds:
        settings |= {"n_estimators": rounds, "early_stopping_rounds": None}
    counts = cg.CGBMRegressor("poisson", exposure="Exposure", **settings)
    return counts, cg.CGBMRegressor("gamma", **settings)


def together(policies, claims, rounds):
    perils = dict.fromkeys(claims["Peril"].unique(), cg.FrequencySeverity(*parts(rounds)))
    columns = {"key": "PolicyID", "peril": "Peril", "amount": "Amount", "claim_id": "ClaimID"}
    cg.Perils(perils, **columns, date="LossDate", period="Year").fit(policies, claims=claims)


def apart(policies, claims, rounds):
    """Returns the seconds of the fits alone."""
    claims = claims.assign(Year=claims["LossDate"].dt.year)
    claims = claims.groupby(["PolicyID", "Year", "Peril", "ClaimID"], as_index=False)[
        "Amount"
    ].sum()
    claims, seconds = claims.query("Amount > 0").merge(policies.reset_index()), 0.0
    for _, own in claims.groupby("Peril"):
        counts, amounts = parts(rounds)
        y = np.bincount(own["index"], minlength=len(policies))
        seconds += timed(counts.fit, policies, y)[0] + timed(amounts.fit, own, own["Amount"])[0]
    return seconds


def timed(call, *arguments):
    start = time.process_time()
    result = call(*arguments)
    return time.process_time() - start, result


def tables(n_rows):
    policies, claims = cg.datasets.simulate_book(n_rows // 5)
    # The simulation has five perils.
    sixth = (claims["Peril"] == "Damage") & (claims["ClaimID"] % 4 == 0)
    return policies, claims.assign(Peril=claims["Peril"].mask(sixth, "Storm"))


def main(n_rows=1_000_000, rounds=20):
    together(*tables(200_000), 1)  # Loads the compiled code.
    policies, claims = tables(n_rows)
    separate, fits = timed(apart, policies, claims, rounds)
    joint, _ = timed(together, policies, claims, rounds)
    print(f"{len(policies):,} policy years, {len(claims):,} payments, {rounds or 'default'} rounds")
    print(f"Perils {joint:.1f} s. Separately {separate:.1f} s, of which the fits {fits:.1f} s.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
