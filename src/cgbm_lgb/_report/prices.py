"""How sure the prices are, and how a few of them come about."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._model.errors import Errors
from cgbm_lgb._report import figures
from cgbm_lgb._report.figures import LEFT_OUT, Panel
from cgbm_lgb._report.formats import Table, numbers, part_name, percent
from cgbm_lgb._report.page import Page
from cgbm_lgb.diagnostics._segments import text
from cgbm_lgb.distributions import IDENTITY, LOG, PredictedDistribution
from cgbm_lgb.pricing import drivers

LEVEL = 0.9
_SAMPLE = 2_000
#: The policies that are traced, by their rank in price. The first is the reference.
_TRACED = {"median price": 0.5, "low price": 0.05, "high price": 0.95}
_MOST_STEPS = 12


class Prices:
    """On a sample of the rows, per unit of exposure."""

    def __init__(self, page: Page) -> None:
        self.page, self.sample = page, page.sample(_SAMPLE)

    @cached_property
    def rates(self) -> pd.Series | None:
        """In rising order, by position in the sample. None unless they are finite and above 0."""
        page = self.page
        try:
            if page.tariff is not None:
                rates = page.tariff.predict(self.sample.frame) / self.sample.rows.units
            elif page.estimator is not None:
                rates = _per_unit(page.estimator.predict_dist(self.sample.frame))
            else:
                return None
        except LEFT_OUT:
            return None
        usable = rates.ndim == 1 and np.isfinite(rates).all() and (rates > 0).all()
        return pd.Series(rates).sort_values(kind="stable") if usable else None

    @cached_property
    def errors(self) -> Errors | None:
        if self.rates is None or self.page.estimator is None:
            return None
        return self.page.estimator.errors(self.sample.frame, per_unit=True)

    @cached_property
    def widths(self) -> dict[str, str]:
        """Half of the width of some bands, as a share of the price."""
        if (errors := self.errors) is None:
            return {}
        total = errors.sums(self.sample.volume[None])
        (lower, upper), ((least,), (most,)) = errors.band(LEVEL), total.band(LEVEL)
        median, wide = np.quantile((upper - lower) / 2 / errors.values, [0.5, 0.95])
        shares = {"median": median, "wide": wide, "total": (most - least) / 2 / total.values[0]}
        return {name: percent(share) for name, share in shares.items()}

    def moves(self) -> Table:
        rows = []
        for prefix, part in self.page.parts.items():
            if moves := part.fit_summary_.get("move_between_fits"):
                name, link = next(iter(part.family_.links.items()))
                sizes = [
                    percent(np.expm1(own)) if link is LOG else numbers(own, 2)
                    for own in moves.values()
                ]
                scale = "" if link in (LOG, IDENTITY) else f", on the {link.name} scale"
                count = part.fit_summary_["averaged_folds"]
                rows.append([(part_name(prefix) or name) + scale, str(count), *sizes])
        return Table(["prediction", "averaged fits", "median move", "95% move less than"], rows)

    def panels(self) -> Iterator[Panel]:
        if (errors := self.errors) is not None:
            table = pd.DataFrame(
                np.transpose([errors.values, *errors.band(LEVEL)]),
                columns=["price", "lower", "upper"],
            )
            yield Panel("Prices and their bands", figures.svg(partial(figures.price_bands, table)))
            yield Panel("Width of the bands", figures.svg(partial(figures.band_widths, table)))

    @cached_property
    def traces(self) -> Table | None:
        """A row for each step, and for each policy its value and factor there."""
        if self.rates is None or not self.sample.features:
            return None
        chosen = self.rates.index[[int(rank * len(self.rates)) for rank in _TRACED.values()]]
        policies, rates = self.sample.frame.iloc[chosen], self.rates[chosen].to_numpy()
        steps = self._of_tariff(policies) if self.page.tariff else self._of_estimator(policies)
        rows = [[name, *cells] for name, cells in steps]
        rows.append(["Price per unit of exposure", *map(numbers, rates)])
        if self.errors is not None:
            bands = np.transpose(self.errors.band(LEVEL))[chosen]
            rows.append([f"{LEVEL:.0%} band", *(f"{numbers(a)} to {numbers(b)}" for a, b in bands)])
        return Table(["step", *_TRACED], rows)

    def _of_tariff(self, policies: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
        assert self.page.tariff is not None
        traces = [self.page.tariff.trace(policies.iloc[[k]]) for k in range(len(policies))]
        yield "Base rate", [numbers(self.page.tariff.base)] * len(traces)
        last = len(traces[0]) - (self.page.tariff.exposure is not None)
        for k in range(1, last):
            yield traces[0].index[k], [_step(*own.iloc[k][["value", "factor"]]) for own in traces]

    def _of_estimator(self, policies: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
        """Shapley values of the log price, from the first policy to each of the others."""
        logs = drivers(
            self.page.estimator,
            policies,
            lambda dist: np.log(_per_unit(dist)),
            background=policies[:1],
        )
        starts, logs = logs.iloc[:, -1].to_numpy(), logs.iloc[:, :-1]
        yield "Median policy", [numbers(np.exp(starts[0]))] * len(policies)
        labels = logs.abs().max().round(9).sort_values(ascending=False, kind="stable").index
        for label in labels[:_MOST_STEPS]:
            yield str(label), list(map(_step, policies[label], np.exp(logs[label])))
        rest = {
            "Other features": logs[labels[_MOST_STEPS:]].sum(axis=1),
            "Offsets and cover": starts - starts[0],
        }
        for name, own in rest.items():
            if not np.allclose(own, 0):
                yield name, [f"{factor:.3f}" for factor in np.exp(own)]


def _per_unit(dist: PredictedDistribution) -> Any:
    return (dist.mean().T / dist.exposure).T


def _step(value: Any, factor: float) -> str:
    values = value if isinstance(value, tuple) else (value,)
    shown = ", ".join("missing" if pd.isna(own) else text(own, 4) for own in values)
    return f"{shown} → {factor:.3f}"
