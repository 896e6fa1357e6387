"""Premiums that come without a distribution: a tariff, an array, or another library's model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.observations import read_observations
from cgbm_lgb._data.roles import Roles, finite
from cgbm_lgb._estimator.pipelines import layers
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.diagnostics._evaluation.scores import Evaluation
from cgbm_lgb.distributions import Family, Gamma, Normal, Poisson, Tweedie
from cgbm_lgb.pricing._by_peril import responses
from cgbm_lgb.pricing._means_only import MeansOnly
from cgbm_lgb.tariff import Tariff

#: For rows whose only role is an exposure, in a column of that name.
EXPOSURE_ONLY = Roles("exposure", {}, None, None, None, None, averages=False)
#: Whole numbers are amounts, unless most are below this, or their variance is below this many
#: times their mean.
_MANY = 10


def is_tariff(model: Any) -> bool:
    return isinstance(layers(model)[-1], Tariff)


def source_of(premiums: Any) -> str:
    return "A tariff" if is_tariff(premiums) else "An array of premiums"


def totals_of(premiums: Any, X: Any, frame: pd.DataFrame, name: str, *shape: int) -> Array:
    """Expected totals from an array, or from anything that predicts them."""
    if not isinstance(premiums, pd.Series | pd.DataFrame) and hasattr(premiums, "predict"):
        premiums = premiums.predict(X)
    elif premiums is None or np.ndim(premiums) == 0:
        raise TypeError(
            f"The {name} must be a fitted model, a Tariff, or a premium for each row, not "
            f"{premiums!r}. For a column of X, pass the column itself."
        )
    columns = frames.beside(premiums, frame, name, *shape)
    totals = np.column_stack([finite(values, f"The {name}") for values in columns])
    return totals.reshape(len(frame), *shape)


def factors_of(premiums: Any, X: Any, given: pd.DataFrame) -> tuple[pd.DataFrame, list[Label]]:
    """X as it reaches a tariff, and the tariff's rating factors. Other premiums have none."""
    *steps, tariff = layers(premiums)
    if not isinstance(tariff, Tariff):
        return given, []
    for step in steps:
        X = step.transform(X)
    labels = [axis.column for table in tariff.rating_tables for axis in table.axes]
    return tariff.frame(X), list(dict.fromkeys(labels))


def _exposure_of(premiums: Any, X: Any, given: pd.DataFrame, exposure: Any) -> Array:
    """From a tariff's own column, or from the argument. Otherwise each row counts as 1."""
    frame = given
    if is_tariff(premiums) and (own := layers(premiums)[-1].exposure) is not None:
        refuse_exposure(exposure)
        frame, exposure = factors_of(premiums, X, given)[0], own
    if exposure is None:
        return np.ones(len(given))
    if isinstance(exposure, Label):
        values = frames.column(frame, exposure, "the exposure")
    else:
        (values,) = frames.beside(exposure, given, "exposure")
    units = finite(values, "The exposure")
    frames.refuse_rows(units < 0, values, "The exposure is negative")
    return units


def refuse_exposure(exposure: Any) -> None:
    if exposure is not None:
        raise ValueError(
            "exposure= is for plain premiums. Here a model or a tariff brings its own, so leave "
            "the argument out."
        )


def _table_beside(premiums: Any, X: Any, y: Any) -> pd.DataFrame:
    """Plain premiums need X only for its segments, so that may be None."""
    if X is not None:
        return frames.as_frame(X)
    if hasattr(premiums, "predict") and not isinstance(premiums, pd.Series):
        raise ValueError("A tariff or a model needs the policies as X, before y.")
    labelled = [own.index for own in (y, premiums) if isinstance(own, pd.Series | pd.DataFrame)]
    return pd.DataFrame(index=labelled[0] if labelled else range(np.size(premiums)))


def quote_premiums(premiums: Any, X: Any, y: Any, exposure: Any) -> tuple[pd.DataFrame, MeansOnly]:
    """X as a frame, and each row's premium and exposure."""
    given = _table_beside(premiums, X, y)
    totals, units = (
        totals_of(premiums, X, given, "model"),
        _exposure_of(premiums, X, given, exposure),
    )
    return given, MeansOnly(Tweedie(), totals, units, source_of(premiums))


def evaluate_premiums(premiums: Any, X: Any, y: Any, weight: Any, exposure: Any) -> Evaluation:
    """Check the rows where no model says how. Of a count and a total, y is the total."""
    given, quoted = quote_premiums(premiums, X, y, exposure)
    totals, units = quoted.mean(), quoted.exposure
    if isinstance(y, Mapping):
        y = _total_of_perils(given, y, list(y))
    elif np.shape(y)[1:] == (2,):
        y = frames.beside(y, given, "y", 2)[1]
    elif np.ndim(y) == 2 and np.shape(y)[1] % 2 == 0:
        y = _total_of_perils(given, y, range(np.shape(y)[1] // 2))
    own = pd.DataFrame({"exposure": units}, given.index)
    own.attrs = given.attrs
    rows = read_observations(Normal(), EXPOSURE_ONLY, own, y, weight)
    kept = rows.informative()
    family = _kind_of(rows.y[kept], totals[kept])
    dist = MeansOnly(family, totals[kept], units[kept], quoted.source)
    frame, factors = factors_of(premiums, X, given)
    return Evaluation(given, kept, rows[kept], dist, frame[kept], factors)


def _total_of_perils(given: pd.DataFrame, y: Any, perils: Sequence[Any]) -> Array:
    """From each peril's number of claims and their total, as a ``Perils`` takes them."""
    if not perils:
        raise ValueError("y names no peril. Give each one's number of claims and their total.")
    totals = [
        finite(frames.beside(own, given, f"y of {name!r}", 2)[1], f"The total of {name!r}")
        for name, own in responses(given, y, perils).items()
    ]
    return np.sum(totals, axis=0)


def _kind_of(y: Array, premiums: Array) -> Family:
    """A family for this kind of response, from which the deviance follows."""
    if y.min() < 0:
        return Normal()
    if (y == np.floor(y)).all():
        expected = premiums * y.sum() / premiums.sum() if premiums.sum() > 0 else y.mean()
        small = 2 * np.count_nonzero(y >= _MANY) <= np.count_nonzero(y)
        if small or np.sum((y - expected) ** 2) < _MANY * y.sum():
            return Poisson()
    return Gamma() if y.all() else Tweedie()
