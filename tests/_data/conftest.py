import numpy as np
import pandas as pd
import pytest

from .entry_points import ENTRY_POINTS, N, by_default


@pytest.fixture(params=[*ENTRY_POINTS, pytest.param("default", marks=pytest.mark.default_fit)])
def fit(request):
    return ENTRY_POINTS.get(request.param, by_default)


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Age": rng.integers(18, 90, N),
            "Value": rng.lognormal(8, 1, N).round(2),
            "Region": pd.Categorical(rng.choice(["East", "Île", "North", "South", "West"], N)),
            "Fuel": pd.Categorical(rng.choice(["Diesel", "Petrol"], N)),
            "Garage": rng.random(N) < 0.4,
        }
    )


@pytest.fixture
def y(X):
    effect = 30 / X["Age"] + X["Region"].cat.codes % 2 + X["Garage"] + (X["Value"] > 4000)
    return np.exp(effect + X["Fuel"].cat.codes) * np.random.default_rng(1).gamma(20, 5, N)
