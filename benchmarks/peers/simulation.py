"""The parts from which simulated problems are made."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .cases import SPREAD, Case, exposure_of, law

TEST_ROWS = 50_000


@dataclass(frozen=True)
class Simulation:
    """Call it with a seed for a ``Case``."""

    family: str
    rows: int
    recipe: Callable

    @property
    def seeds(self):
        return range(1 if self.rows > 100_000 else 3)

    def draw(self, rng, rows):
        columns, mean, spread = self.recipe(rng, rows)
        frame = pd.DataFrame(columns)
        exposure = "exposure" if "exposure" in frame else None
        truth = {"mean": mean * np.ones(rows), SPREAD[self.family]: spread * np.ones(rows)}
        y = law(self.family, truth, exposure_of(frame, exposure)).rvs(random_state=rng)
        return frame, y.astype(float), exposure, truth

    def __call__(self, seed):
        # The name enters the seed, or problems would share their features and their luck.
        rng = np.random.default_rng([seed, zlib.crc32(self.recipe.__name__.encode())])
        test, y_test, exposure, truth = self.draw(rng, TEST_ROWS)
        train, y, _, _ = self.draw(rng, self.rows)
        return Case(self.family, train, y, test, y_test, exposure, truth)


def simulated(problems, family, rows):
    """Add a recipe to ``problems``. It maps ``(rng, n)`` to columns, the mean and the spread."""

    def add(recipe):
        problems[recipe.__name__] = Simulation(family, rows, recipe)
        return recipe

    return add


def numbered(x):
    return {f"x{i}": column for i, column in enumerate(x)}


def factor(rng, n, levels, skew=0.0):
    """A categorical column whose level ``k`` has a share proportional to ``k ** -skew``."""
    shares = np.arange(1.0, levels + 1) ** -skew
    codes = rng.choice(levels, n, p=shares / shares.sum())
    return pd.Categorical.from_codes(codes, [f"c{k}" for k in range(levels)])


def effect(column, scale, key):
    """A normal effect for each level, which depends on ``key`` and not on the seed."""
    return np.random.default_rng(key).normal(0, scale, len(column.categories))[column.codes]


def policy_years(rng, n):
    """Durations, of which two in five are a whole year."""
    return np.minimum(1, rng.uniform(0.05, 1.63, n)).round(2)
