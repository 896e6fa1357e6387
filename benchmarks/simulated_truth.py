"""Random portfolios whose true means are known, for checking bands and the VaR."""

import numpy as np
import pandas as pd


class Truth:
    """Smooth effects, steps, interactions and thin levels, each of a random size or absent."""

    def __init__(self, rng):
        self.sizes = rng.uniform(0.3, 1.3, 8) * (rng.random(8) < rng.uniform(0.2, 1))
        self.n_noise = rng.integers(0, 5)
        self.wave, self.phase = rng.uniform(2, 8), rng.uniform(0, 6)
        self.cuts = rng.uniform(0.15, 0.85, 3)
        self.regions = rng.normal(0, 0.2, 8)
        n_levels = int(np.exp(rng.uniform(np.log(30), np.log(1000))))
        self.levels = rng.normal(0, 0.25, n_levels)
        self.shares = rng.dirichlet(np.full(n_levels, 0.7))

    def policies(self, rng, count):
        columns = {
            "age": 18 + np.round(70 * rng.beta(2, 3.5, count)),
            "value": rng.lognormal(0, 0.6, count),
            "a": rng.random(count),
            "b": rng.random(count),
            "c": rng.random(count),
            "region": pd.Categorical(rng.integers(0, 8, count), range(8)),
            "zone": pd.Categorical(
                rng.choice(len(self.levels), count, p=self.shares), range(len(self.levels))
            ),
            **{f"noise{k}": rng.normal(size=count) for k in range(self.n_noise)},
        }
        return pd.DataFrame(columns)

    def log_relativity(self, X):
        region, zone = X.region.cat.codes.to_numpy(), X.zone.cat.codes.to_numpy()
        effects = [
            0.9 * np.exp(-(X.age - 18) / 10),
            0.3 * np.log(X.value),
            0.3 * np.sin(self.wave * X.a + self.phase),
            0.4 * (X.b > self.cuts[0]),
            0.5 * ((X.c > self.cuts[1]) & (X.a > self.cuts[2])),
            0.8 * (X.c - 0.5) * np.log(X.value) * np.where(region < 4, 1, 0),
            self.regions[region],
            self.levels[zone],
        ]
        return self.sizes @ np.array(effects, dtype=float)

    def thinnest_tenth(self, X):
        """The rows in the rarest zones, or furthest out in age or value."""
        rarity = pd.Series(self.shares[X.zone.cat.codes]).rank(pct=True).to_numpy()
        tails = [1 - np.abs(2 * X[name].rank(pct=True).to_numpy() - 1) for name in ("age", "value")]
        commonness = np.min([rarity, *tails], axis=0)
        return commonness <= np.quantile(commonness, 0.1)
