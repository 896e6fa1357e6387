"""What all sections of the page draw on. The rows are evaluated once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._estimator.base import Estimator
from cgbm_lgb._estimator.pipelines import layers
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._report.figures import LEFT_OUT
from cgbm_lgb._utils.arrays import IntArray
from cgbm_lgb._utils.messages import collected
from cgbm_lgb.diagnostics import _left_out
from cgbm_lgb.diagnostics._apart import Book
from cgbm_lgb.diagnostics._backtest import Backtest, Source
from cgbm_lgb.diagnostics._evaluation import lead_of
from cgbm_lgb.diagnostics._factors import rating_factors
from cgbm_lgb.diagnostics._findings import Finding, find
from cgbm_lgb.pricing._means_only import MeansOnly
from cgbm_lgb.tariff import Tariff

#: The most columns by which actual is set against expected.
_COLUMNS = 10
#: Premiums whose totals differ by more than this share are also compared at the same total.
_SAME_TOTAL = 0.02
SIGNIFICANCE = 0.05


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the warnings about unseen levels, which the first prediction has already given."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column .* in training|The training data had")
        yield


class Page:
    """A model, its baseline, and the rows that count."""

    def __init__(self, model: Any, baseline: Any, source: Source, period: Any) -> None:
        self.model, last = model, layers(model)[-1]
        self.estimator = last if isinstance(last, Estimator) else None
        self.tariff = last if isinstance(last, Tariff) else None
        book = Book.of(model, source, baseline)
        data = book.whole
        #: Of the claims that were given for this page, and of those that were given to the fit.
        self.reconciliations = (
            _left_out.reconcile(lead_of(model, baseline), source),
            getattr(self.estimator, "reconciliation_", None),
        )
        self.claims_left_out = _left_out.of_rows(*self.reconciliations)
        #: The boosted models. A discrimination-free price has none of its own.
        self.parts = {} if self.estimator is None or data.means_only else {**last.parts_}
        self.has_baseline = baseline is not None
        if self.has_baseline:
            self.baseline_name, other = "baseline", data.beside(baseline)
        else:
            with collected():
                self.baseline_name, other = _simplest_rival(data, self.parts.get(""))
        self.periods = None if period is None else data.by(period)
        # From here on the model and its baseline hold the same rows, and only those that count.
        self.rows_left_out, every_row = int((~data.kept).sum()), np.arange(len(data.rows))
        self.book, self.baseline = book.among(every_row), other[every_row]
        self.data = self.book.whole

    @property
    def has_perils(self) -> bool:
        return len(self.parts) > 2

    @cached_property
    def totals_differ(self) -> bool:
        """Whether a given baseline is at another level than the model, as a loaded premium is."""
        data = self.data
        if not self.has_baseline or data.rows.y.ndim > 1 or data.is_signed:
            return False
        own, other = (data.rows.weights @ each.mean for each in (data, self.baseline))
        return bool(own < np.inf and 0 < other < np.inf and abs(own / other - 1) > _SAME_TOTAL)

    @cached_property
    def level_baseline(self) -> Backtest:
        """The baseline's means at the model's total, where the two differ."""
        data, other = self.data, self.baseline
        if not self.totals_differ:
            return other
        return scaled(other, data, float(data.rows.weights @ data.mean))

    @cached_property
    def seems_in_sample(self) -> bool:
        return any(part.model_.n_rows == len(self.data.rows) for part in self.parts.values())

    @cached_property
    def findings(self) -> list[Finding] | str:
        """The faults of the whole, or why it was not checked."""
        try:
            return find(self.book, self.searched, SIGNIFICANCE)
        except LEFT_OUT as error:
            return str(error)

    @cached_property
    def searched(self) -> list[Any]:
        return rating_factors(self.data)

    @cached_property
    def leading_features(self) -> list[Any]:
        """The features, with those first that matter most to any parameter."""
        if self.estimator is None:
            return self.data.features
        gains = self.estimator.importance("gain")
        shares = (gains / gains.sum()).max(axis=1).sort_values(ascending=False, kind="stable")
        return [label for label in shares.index if label in self.data.features]

    @cached_property
    def shown_columns(self) -> list[Any]:
        """Columns with a finding, and then the leading features."""
        if self.data.rows.y.ndim > 1:
            return []
        found = [] if isinstance(self.findings, str) else [f.feature for f in self.findings]
        labels = dict.fromkeys([*found, *(self.leading_features or self.searched)])
        return [label for label in labels if label in self.searched][:_COLUMNS]

    @cached_property
    def spread_columns(self) -> list[Any]:
        """The few columns by which the spread is shown: any with a faulty dispersion first."""
        found = [] if isinstance(self.findings, str) else self.findings
        faulty = {own.feature for own in found if own.kind == "dispersion"}
        return sorted(self.shown_columns, key=lambda label: label not in faulty)[:2]

    @cached_property
    def shuffled(self) -> IntArray:
        """The rows in an order that looks random, and follows from their content alone."""
        data = self.data
        predicted = [np.atleast_2d(own.T)[0] for own in data.ground_up.parameters.values()]
        numbers = [*np.atleast_2d(data.rows.y.T), data.volume, *predicted]
        columns = [data.frame[label].array for label in data.features] + numbers
        table = pd.DataFrame(dict(enumerate(columns)), copy=False)
        order = np.argsort(pd.util.hash_pandas_object(table, index=False).to_numpy())
        return np.random.default_rng(0).permutation(order)

    def sample(self, most: int) -> Backtest:
        return self.data[self.shuffled[:most]]


def scaled(own: Backtest, like: Backtest, total: float) -> Backtest:
    """Some means alone, scaled to a total, with the exposure and weights of ``like``."""
    means = own.mean * total / (like.rows.weights @ own.mean)
    dist = MeansOnly(like.ground_up.family, means, like.rows.units, "A price")
    return replace(like, ground_up=dist)


def _simplest_rival(data: Backtest, model: CGBMRegressor | None) -> tuple[str, Backtest]:
    """What the scores are set against if no baseline is given, and its name."""
    rows = data.rows
    if model is not None and (constants := model.fit_summary_.get("best_constants")):
        name, zeros = "constants", np.zeros(len(rows))
        values = {
            parameter: link.inverse(constants[parameter] + rows.offsets.get(parameter, zeros))
            for parameter, link in model.family_.links.items()
        }
    elif model is not None and not any(own.role for own in model.model_.schema.features):
        # After an init_model, this is what the fit started from.
        name, no_trees = "without trees", dict.fromkeys(model.n_trees_, 0)
        values = dict(model.predict_params(data.frame, n_trees=no_trees))
    else:
        totals = np.multiply.outer(rows.units, rows.weights @ rows.y / data.volume.sum())
        flat = MeansOnly(data.ground_up.family, totals, rows.units, "A flat rate")
        return "flat rate", replace(data, ground_up=flat)
    start = model.family_.distribution(exposure=rows.exposure, **values)
    return name, replace(data, ground_up=start)
