"""A simulated book of motor business over several years, as two raw tables, and its truth."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.arrays import Array

#: By peril: a typical policy's claims a year and mean claim in 2020, and the gamma's dispersion.
_PERILS = {
    "Damage": (0.07, 1800.0, 0.8),
    "Liability": (0.035, 3500.0, 1.6),
    "Glass": (0.06, 350.0, 0.25),
    "Theft": (0.008, 5000.0, 0.7),
    "Fire": (0.001, 7000.0, 0.9),
}
#: The yearly change of every peril's frequency, and of its severity.
_TRENDS = -0.02, 0.06
_REGIONS = {"Capital": (2, 2), "East": (4, 2), "North": (2, 4), "South": (2, 0), "West": (0, 2)}
#: Each occupation's share of the women, and of the men. It says much about the gender.
_OCCUPATIONS = {
    "Care": (0.35, 0.05),
    "Office": (0.35, 0.25),
    "Retail": (0.25, 0.2),
    "Trades": (0.05, 0.5),
}
_LAPSES = 0.15


class SimulatedBook(NamedTuple):
    """Policy years and their claims. The methods give the truth, for any rows and any year."""

    #: A row for each policy and calendar year.
    policies: pd.DataFrame
    #: A row for each payment or recovery.
    claims: pd.DataFrame

    @property
    def trends(self) -> dict[str, float]:
        """The yearly rates of change, which are the same for all perils."""
        return dict(zip(("frequency", "severity"), _TRENDS, strict=True))

    def true_params(self, X: Any) -> pd.DataFrame:
        """The true parameters, of the claims that have a cost.

        Parameters
        ----------
        X : table
            Rows like those of ``policies``, with any ``Year``.

        Returns
        -------
        DataFrame
            Laid out like ``Perils.predict_params``, for Poisson counts and gamma amounts.
        """
        return _true_parameters(frames.as_frame(X))

    def true_premium(self, X: Any) -> Array:
        """The true pure premium over all perils.

        Parameters
        ----------
        X : table
            Rows like those of ``policies``, with any ``Year``.

        Returns
        -------
        array of shape (rows,)
            Exposure included.
        """
        frame = frames.as_frame(X)
        at = _true_parameters(frame)
        costs = [at[f"{p}__frequency__mean"] * at[f"{p}__severity__mean"] for p in _PERILS]
        return np.sum(costs, axis=0) * frame["Exposure"].to_numpy(float)


def simulate_book(
    n_policies: int = 20_000, years: Iterable[int] = range(2021, 2026), random_state: Any = 0
) -> SimulatedBook:
    """Simulate the two tables that a rate review starts from.

    There are five perils, of which fire is rare. Frequencies fall by 2% a year, and amounts rise
    by 6%. Some claims are nil, some are paid in two parts, and some have a recovery.

    Parameters
    ----------
    n_policies : int, default 20_000
        The number of policies in each year. Those that lapse are replaced.
    years : list of int, default 2021 to 2025
        The calendar years.
    random_state : int or numpy.random.Generator, default 0
        A seed or a generator. The truth does not depend on it.

    Returns
    -------
    SimulatedBook
        ``policies`` and ``claims``, with ``true_premium(X)``, ``true_params(X)`` and ``trends``.

    Examples
    --------
    >>> from cgbm_lgb.datasets import simulate_book
    >>> book = simulate_book(100, years=[2024, 2025])
    >>> len(book.policies), list(book.claims)
    (200, ['ClaimID', 'PolicyID', 'LossDate', 'Peril', 'Amount'])
    """
    checks.whole(1).check("n_policies", n_policies)
    if not isinstance(years, Iterable) or not (years := sorted(set(years))):
        raise ValueError(f"years must be a list of years, such as [2024, 2025], not {years!r}.")
    for year in years:
        checks.whole(1900, 2200).check("Each year", year)
    rng = np.random.default_rng(random_state)
    policies = _policy_years(rng, n_policies, years)
    # The rates in force know of the driver's age and the car's power, and little else.
    rate = 0.3 * (policies["DrivAge"] < 25) + 0.06 * (policies["VehPower"] - 7)
    rate += 0.1 * (policies["Region"] == "Capital") + 0.03 * (policies["Year"] - 2020)
    policies["CurrentPremium"] = (480 * np.exp(rate) * policies["Exposure"]).round(2)
    return SimulatedBook(policies, _payments(rng, policies))


@cache
def _postcodes() -> pd.DataFrame:
    """Forty in each region, of very unequal size. Their risk is partly that of their neighbours."""
    rng, region = np.random.default_rng(0), np.repeat(np.arange(len(_REGIONS)), 40)
    east, north = (np.array([*_REGIONS.values()])[region] + rng.uniform(-1, 1, (200, 2))).T
    names = np.array([*_REGIONS])[region]
    size = rng.lognormal(0, 1, 200)
    smooth = 0.4 * np.exp(-((east - 2) ** 2 + (north - 2) ** 2) / 2) + 0.04 * (east - north)
    columns = {
        "Region": pd.Categorical(names),
        "Long": east.round(3),
        "Lat": (44 + north).round(3),
        "share": size / size.sum(),
        "risk": smooth + rng.normal(0, 0.12, 200) - 0.1,
    }
    return pd.DataFrame(columns, [f"{name[0]}{k % 40 + 1:02}" for k, name in enumerate(names)])


def _new_business(rng: np.random.Generator, n: int, first_number: int) -> pd.DataFrame:
    places, male = _postcodes(), rng.random(n) < 0.55
    place = rng.choice(len(places), n, p=places["share"])
    shares = np.cumsum([*_OCCUPATIONS.values()], axis=0).T[male.astype(int), :-1]
    occupation = (rng.random((n, 1)) > shares).sum(axis=1)
    columns = {
        "PolicyID": first_number + np.arange(n),
        "DrivAge": (18 + 66 * rng.beta(1.5, 2.6, n)).astype("int64"),
        "Gender": pd.Categorical.from_codes(male.astype(int), ["F", "M"]),
        "Occupation": pd.Categorical.from_codes(occupation, list(_OCCUPATIONS)),
        "VehAge": rng.gamma(1.8, 3.5, n).astype("int64"),
        "VehPower": 4 + rng.binomial(11, 0.25, n).astype("int64"),
        "Postcode": pd.Categorical.from_codes(place, places.index),
    }
    located = places[["Region", "Long", "Lat"]].iloc[place].reset_index(drop=True)
    return pd.DataFrame(columns).join(located)


def _policy_years(rng: np.random.Generator, n: int, years: list[int]) -> pd.DataFrame:
    book, new, tables = _new_business(rng, n, 1), rng.random(n) < _LAPSES, []
    for year, following in zip(years, [*years[1:], years[-1]], strict=True):
        first = np.datetime64(f"{year}-01-01")
        days = (np.datetime64(f"{year + 1}-01-01") - first).astype(int)
        lapses = rng.random(n) < _LAPSES
        start = np.where(new, rng.integers(0, days - 30, n), 0)
        end = np.where(lapses, rng.integers(start + 14, days), days - 1)
        period = {
            "PolicyID": book["PolicyID"],
            "Year": year,
            "Start": first + start,
            "End": first + end,
            "Exposure": ((end - start + 1) / days).round(4),
        }
        tables.append(pd.DataFrame(period).join(book.drop(columns="PolicyID")))
        fresh = _new_business(rng, lapses.sum(), book["PolicyID"].max() + 1)
        book[["DrivAge", "VehAge"]] += following - year
        book = pd.concat([book[~lapses], fresh], ignore_index=True)
        new = np.arange(n) >= n - len(fresh)
    return pd.concat(tables, ignore_index=True)


def _true_parameters(policies: pd.DataFrame) -> pd.DataFrame:
    age, car, power, year = (
        policies[name].to_numpy(float) for name in ("DrivAge", "VehAge", "VehPower", "Year")
    )
    youth, male = np.exp(-(age - 18) / 8), (policies["Gender"] == "M").to_numpy(float)
    place = _postcodes()["risk"].loc[policies["Postcode"].astype(str)].to_numpy()
    driver, power = youth * (0.9 + 0.4 * male) + 0.2 * male - 0.25, power - 7
    value = 0.08 * power - 0.04 * (car - 6)
    effects = {
        "Damage": (driver + 0.6 * place - 0.02 * (car - 6), value),
        "Liability": (1.2 * driver + place + 0.05 * power, 0.3 * youth),
        "Glass": (0.06 * power - 0.3 * (car >= 10), 0.5 * value),
        "Theft": (2.5 * place + 0.1 * power, 1.2 * value),
        "Fire": (0.05 * (car - 6), value),
    }
    fewer, dearer = ((1 + rate) ** (year - 2020) for rate in _TRENDS)
    columns: dict[str, Any] = {}
    for peril, (frequency, severity, dispersion) in _PERILS.items():
        columns[f"{peril}__frequency__mean"] = frequency * np.exp(effects[peril][0]) * fewer
        columns[f"{peril}__severity__mean"] = severity * np.exp(effects[peril][1]) * dearer
        columns[f"{peril}__severity__dispersion"] = dispersion
    return pd.DataFrame(columns, policies.index)


def _payments(rng: np.random.Generator, policies: pd.DataFrame) -> pd.DataFrame:
    truth, tables = _true_parameters(policies), []
    for peril, (*_, dispersion) in _PERILS.items():
        # One claim in 16 is nil, and comes on top of the true frequency.
        expected = truth[f"{peril}__frequency__mean"] * policies["Exposure"] * 16 / 15
        own = policies.loc[policies.index.repeat(rng.poisson(expected))]
        mean = truth.loc[own.index, f"{peril}__severity__mean"]
        cost = rng.gamma(1 / dispersion, mean * dispersion).clip(0.01).round(2)
        days = rng.integers((own["End"] - own["Start"]).dt.days + 1)
        tables.append(
            own[["PolicyID"]].assign(
                LossDate=own["Start"].to_numpy() + days.astype("timedelta64[D]"),
                Peril=peril,
                Amount=cost * (rng.random(len(own)) < 15 / 16),
            )
        )
    claims = pd.concat(tables).sort_values("LossDate", kind="stable", ignore_index=True)
    claims.insert(0, "ClaimID", claims.index + 1)
    # A fifth of the claims have a second row. One in four of those is a recovery.
    share = rng.uniform(-0.25, 0.75, len(claims)) * (rng.random(len(claims)) < 0.2)
    later = (share * claims["Amount"]).round(2)
    first = claims.assign(Amount=(claims["Amount"] - later).round(2))
    rows = pd.concat([first, claims.assign(Amount=later)[later != 0]])
    return rows.sort_values("ClaimID", kind="stable", ignore_index=True)
