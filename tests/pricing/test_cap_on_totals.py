"""With a cap on totals, prices are those of the single claims that the totals hide."""

import numpy as np
import pandas as pd
import pytest

import cgbm_lgb as cg


@pytest.mark.parametrize(("rate", "shape"), [(0.3, 0.5), (2, 0.5), (2, 3), (5, 0.2)])
def test_layers_match_the_claims_that_were_added_up(rate, shape):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"power": rng.random(int(30_000 / rate))})
    counts = rng.poisson(rate, len(X))
    claims = rng.gamma(shape, 1000 / shape, counts.sum())
    totals = np.bincount(X.index.repeat(counts), claims, len(X))
    cap, high = np.quantile(claims, [0.95, 0.98])
    parts = (cg.CGBMRegressor(family, n_estimators=0) for family in ("poisson", "gamma"))
    model = cg.FrequencySeverity(*parts, cap=cap).fit(X, np.column_stack([counts, totals]))

    def cost(**terms):
        return len(X) * model.predict(X[:1], **terms).item()

    assert cost() == pytest.approx(claims.sum())
    assert cost(limit=cap) == pytest.approx(claims.clip(max=cap).sum(), rel=0.01)
    assert cost(deductible=cap) == pytest.approx((claims - cap).clip(0).sum(), rel=0.05)
    assert cost(deductible=high) == pytest.approx((claims - high).clip(0).sum(), rel=0.1)
