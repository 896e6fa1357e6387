import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cgbm_lgb.datasets import simulate_book


def test_the_claims_follow_the_truth_and_lie_within_their_periods():
    policies, payments = book = simulate_book(30_000, [2021, 2024])
    claims = payments.groupby(["ClaimID", "PolicyID", "LossDate", "Peril"], as_index=False).sum()
    claims = claims.assign(Year=claims["LossDate"].dt.year).merge(policies, how="left")
    assert claims["LossDate"].between(claims["Start"], claims["End"]).all()
    assert claims["ClaimID"].is_unique
    assert payments["Amount"].min() < claims["Amount"].min() == 0
    truth = book.true_params(policies)
    for peril, own in claims[claims["Amount"] > 0].groupby("Peril"):
        expected = truth[f"{peril}__frequency__mean"] @ policies["Exposure"]
        assert abs(len(own) - expected) < 3.5 * np.sqrt(expected)
        ratio = own["Amount"] / book.true_params(own)[f"{peril}__severity__mean"]
        assert abs(ratio.mean() - 1) < 3.5 * ratio.sem()
    assert claims["Amount"].sum() == pytest.approx(book.true_premium(policies).sum(), 0.05)


def test_the_truth_goes_on_into_the_future_and_a_seed_repeats():
    book = simulate_book(20, [2025])
    later = book.true_premium(book.policies.assign(Year=2027))
    assert_allclose(later / book.true_premium(book.policies), (0.98 * 1.06) ** 2)
    pd.testing.assert_frame_equal(book.claims, simulate_book(20, [2025]).claims)
    assert len(simulate_book(1).policies) == 5
    with pytest.raises(ValueError, match="list of years"):
        simulate_book(10, 3)
