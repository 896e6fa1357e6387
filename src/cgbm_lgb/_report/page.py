"""What goes on the page. The rows are evaluated once, and every section draws on that."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgbm_lgb import diagnostics, plots
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._report import figures, tables
from cgbm_lgb._utils.arrays import IntArray
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.diagnostics._backtest import Backtest, GivenAClaim, Source
from cgbm_lgb.diagnostics._evaluation import final, parts
from cgbm_lgb.diagnostics._findings import rating_factors
from cgbm_lgb.diagnostics._models import premium_table, scores
from cgbm_lgb.distributions import PredictedDistribution
from cgbm_lgb.pricing._means_only import MeansOnly, NotApplicable
from cgbm_lgb.pricing._observed import PAYMENTS

#: The most rows for what takes an integral for each of them, and for the effects.
_SAMPLE, _EFFECT_ROWS = 25_000, 2_000
#: The most that are shown of the columns, the features of a parameter, and a feature's levels.
_COLUMNS, _IMPORTANT, _EFFECTS, _LEVELS = 10, 12, 3, 30
#: A diagnostic may have no meaning for a model, and a user's family may have only a density.
_LEFT_OUT = (NotApplicable, NotImplementedError)


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the warnings about unseen levels, which the first prediction has already given."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column .* in training|The training data had")
        yield


class Panel(NamedTuple):
    """A figure, or why there is none."""

    title: str
    svg: str = ""
    reason: str = ""


class Page:
    """The tables and panels that the template asks for."""

    def __init__(self, model: Any, baseline: Any, source: Source) -> None:
        self.model, data = model, Backtest.of(model, source, baseline)
        given = data.means_only or isinstance(model, PredictedDistribution)
        self.parts = {} if given else parts(model)
        self.has_baseline = baseline is not None
        with quietly() if baseline is None else nullcontext():
            self.baseline_name, other = (
                ("baseline", data.beside(baseline))
                if self.has_baseline
                else _simplest_rival(data, self.parts.get(""))
            )
        # From here on the model and its baseline hold the same rows, and only those that count.
        self.rows_left_out, every_row = int((~data.kept).sum()), np.arange(len(data.rows))
        self.data, self.baseline = data[every_row], other[every_row]

    @cached_property
    def facts(self) -> dict[str, str]:
        return tables.facts(self.data, self.rows_left_out)

    @cached_property
    def seems_in_sample(self) -> bool:
        return any(part.model_.n_rows == len(self.data.rows) for part in self.parts.values())

    @cached_property
    def findings(self) -> pd.DataFrame | str:
        """The table, or why there is none."""
        try:
            return diagnostics.findings(self.data, by=self.searched)
        except _LEFT_OUT as error:
            return str(error)

    @cached_property
    def searched(self) -> list[Any]:
        return rating_factors(self.data)

    def scores(self) -> list[list[str]]:
        def table(data: Backtest, baseline: Backtest, *names: str) -> list[list[str]]:
            try:
                found = scores({"baseline": baseline, "model": data}, data, names)
            except _LEFT_OUT:
                return []
            note = "" if data is self.data else f", on {count_rows(len(data.rows))}"
            return [tables.score(found, name, note) for name in names]

        if self.data.means_only and self.baseline.means_only:
            return table(self.data, self.baseline, "deviance")
        rows = table(self.data, self.baseline, "log_likelihood")
        rows += table(self.data, self.baseline, "deviance")
        # The masses at a limit make each row's integral tens of times as slow.
        most = _SAMPLE // 10 if self.data.note == PAYMENTS else _SAMPLE
        if len(self.data.rows) <= most:
            return rows + table(self.data, self.baseline, "crps")
        chosen = self._shuffled[:most]
        return rows + table(self.data[chosen], self.baseline[chosen], "crps")

    def settings(self) -> dict[str, str]:
        return tables.settings(self.model)

    def choices(self) -> list[tuple[str, str]]:
        return list(tables.choices(final(self.model).fit_summary_))

    def parameters(self) -> list[list[str]]:
        return tables.parameters(self.model)

    def columns(self) -> list[list[str]]:
        return tables.columns(self.data)

    def stopping(self) -> Iterator[Panel]:
        for prefix, part in self.parts.items():
            table, of = diagnostics.loss_changes(part), f": {prefix.rstrip('_')}" if prefix else ""
            yield Panel(f"Loss by round{of}", figures.svg(plots.loss_changes, table))
            if len(table):
                plot = partial(plots.loss_changes, cumulative=False)
                yield Panel(f"Change in loss from each tree{of}", figures.svg(plot, table))

    def ranking(self) -> Iterator[Panel]:
        yield self._panel("Lift", "lift", baseline=self.baseline if self.has_baseline else None)
        yield self._panel("Reliability", "reliability")
        for of in ("mean", "variance"):
            yield _try_panel(f"Concentration of the {of}", partial(self._concentration, of))

    def comparison(self) -> Iterator[Panel]:
        yield self._panel("Double lift", "double_lift", baseline=self.baseline)
        for by in [None, *self._shown_columns[:2]]:
            title = "Premium change" + ("" if by is None else f" by {by}")
            yield _try_panel(title, partial(self._premium_change, by))

    def segments(self) -> Iterator[Panel]:
        for of, columns in (("mean", self._shown_columns), ("variance", self._spread_columns)):
            for by in columns:
                yield self._panel(f"{of.title()} by {by}", "actual_vs_expected", by=by, of=of)

    def shape(self) -> Iterator[Panel]:
        yield self._panel("PIT histogram", "pit_histogram")
        yield self._panel("Quantile residuals", "quantile_residuals")
        data, note = self._at_thresholds()
        yield self._panel(f"Rootogram{note}", "rootogram", data, bins=12)
        yield self._panel(f"Limited means{note}", "limited_means", data)
        for by in self._spread_columns or [None]:
            title = "Coverage" + ("" if by is None else f" by {by}")
            yield self._panel(title, "coverage", by=by)

    def effects(self) -> Iterator[tuple[str, list[Panel]]]:
        """For each parameter, its features' importance and the effects of the leading ones."""
        rows = self.data[self._shuffled[:_EFFECT_ROWS]]
        for prefix, part in self.parts.items():
            for name, gains in part.importance("gain").items():
                shares = gains[gains > 0].nlargest(_IMPORTANT) / gains.sum()
                panels = [_effect(part, name, label, rows) for label in shares.index[:_EFFECTS]]
                if panels:
                    panels.insert(0, Panel("Importance", figures.svg(figures.importance, shares)))
                yield prefix + name, panels

    def _panel(
        self, title: str, name: str, data: Backtest | None = None, **arguments: Any
    ) -> Panel:
        table = partial(getattr(diagnostics, name), data or self.data, **arguments)
        return _try_panel(title, lambda ax: getattr(plots, name)(table(), ax))

    def _at_thresholds(self) -> tuple[Backtest, str]:
        """The rows for the figures that take many probabilities of each, and a note on them."""
        data, family = self.data, self.data.ground_up.family
        if 0 in family.atoms and data.rows.y.any():
            # Of mostly zeros, a sample would hold few claims.
            claims = data[self._shuffled[data.rows.y[self._shuffled] > 0][:_SAMPLE]]
            return GivenAClaim.among(claims), f", on {count_rows(len(claims.rows))} with a claim"
        # Counts have few thresholds, and quick probabilities.
        if family.discrete or len(data.rows) <= 4 * _SAMPLE:
            return data, ""
        return data[self._shuffled[: 4 * _SAMPLE]], f", on {count_rows(4 * _SAMPLE)}"

    def _concentration(self, of: str, ax: Any) -> Any:
        table = diagnostics.concentration_curve(self.data, of=of)
        plots.concentration_curve(table, ax, "model")
        other = self.baseline
        if (
            self.has_baseline
            and np.isfinite(other.mean).all()
            and (of == "mean" or not other.means_only)
        ):
            # By the model's exposure and weights, which the baseline may not share.
            other = replace(other, rows=self.data.rows)
            plots.concentration_curve(diagnostics.concentration_curve(other, of=of), ax, "baseline")
        return ax

    def _premium_change(self, by: Any, ax: Any) -> Any:
        data, baseline = self.data, self.baseline
        current = baseline.ground_up.mean()
        by = None if by is None else data.by(by).pooled(None)
        table = premium_table(data.ground_up.mean(), current, data.rows.weights, data.volume, by)
        return plots.premium_change(table, ax)

    @cached_property
    def _shown_columns(self) -> list[Any]:
        """Columns with a finding, and then the features that matter most to any parameter."""
        if self.data.rows.y.ndim > 1:
            return []
        found = [] if isinstance(self.findings, str) else list(self.findings["feature"])
        gains = [part.importance("gain") for part in self.parts.values()]
        shares = [(gain / gain.sum()).max(axis=1) for gain in gains]
        ranked = (
            pd.concat(shares).sort_values(ascending=False, kind="stable").index if gains else []
        )
        labels = [*found, *ranked] if gains else [*found, *self.searched]
        return [label for label in dict.fromkeys(labels) if label in self.searched][:_COLUMNS]

    @cached_property
    def _spread_columns(self) -> list[Any]:
        """The few columns by which the spread is shown: any with a faulty dispersion first."""
        table = self.findings
        faulty = [] if isinstance(table, str) else table["feature"][table["kind"] == "dispersion"]
        return sorted(self._shown_columns, key=lambda label: label not in set(faulty))[:2]

    @cached_property
    def _shuffled(self) -> IntArray:
        """The rows in an order that looks random, and follows from their content alone."""
        data = self.data
        numbers = [*np.atleast_2d(data.rows.y.T), data.volume, *data.ground_up.parameters.values()]
        columns = [data.frame[label].array for label in data.features] + numbers
        table = pd.DataFrame(dict(enumerate(columns)), copy=False)
        order = np.argsort(pd.util.hash_pandas_object(table, index=False).to_numpy())
        return np.random.default_rng(0).permutation(order)


def _simplest_rival(data: Backtest, model: CGBMRegressor | None) -> tuple[str, Backtest]:
    """What the scores are set against if no baseline is given, and its name."""
    rows = data.rows
    if model is None:
        totals = np.multiply.outer(rows.units, rows.weights @ rows.y / data.volume.sum())
        flat = MeansOnly(data.ground_up.family, totals, rows.units, "A flat rate")
        return "flat rate", replace(data, ground_up=flat)
    # Without its trees, a model with smooth terms would be a rival and not a baseline.
    if constants := model.fit_summary_.get("best_constants"):
        name, zeros = "constants", np.zeros(len(rows))
        values = {
            parameter: link.inverse(constants[parameter] + rows.offsets.get(parameter, zeros))
            for parameter, link in model.family_.links.items()
        }
    else:
        name, no_trees = "without trees", dict.fromkeys(model.n_trees_, 0)
        values = dict(model.predict_params(data.frame, n_trees=no_trees))
    return name, replace(
        data, ground_up=model.family_.distribution(exposure=rows.exposure, **values)
    )


def _try_panel(title: str, plot: Callable[..., Any]) -> Panel:
    try:
        return Panel(title, figures.svg(plot))
    except _LEFT_OUT as error:
        return Panel(title, reason=str(error))


def _effect(model: CGBMRegressor, parameter: str, label: Any, rows: Backtest) -> Panel:
    schema = model.model_.schema
    feature, grid = schema.features[schema.position(label)], None
    if len(feature.levels) > _LEVELS:
        codes = model.lightgbm_frame(rows.frame).iloc[:, schema.position(label)].dropna()
        counts = np.bincount(codes.astype(int), minlength=len(feature.levels))
        grid = [feature.levels[i] for i in np.sort(np.argsort(-counts, kind="stable")[:_LEVELS])]
    curve = model.partial_dependence(rows.frame, label, parameter, grid, rows.volume)
    if curve.empty:
        return Panel(f"Effect of {label}", reason=f"{label} is missing in all sampled rows.")
    return Panel(f"Effect of {label}", figures.svg(figures.effect, curve, not feature.levels))
