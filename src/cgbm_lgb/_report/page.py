"""What goes on the page. The rows are evaluated once, and every section draws on that."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from cgbm_lgb.diagnostics._evaluation import is_ours, parts
from cgbm_lgb.diagnostics._evaluation.totals import PAYMENTS
from cgbm_lgb.diagnostics._findings import searched
from cgbm_lgb.diagnostics._models import premium_table, scores
from cgbm_lgb.diagnostics._study import GivenAClaim, NotApplicable, Study
from cgbm_lgb.distributions import PredictedDistribution

#: The most rows for what takes an integral for each of them, and for the effects.
_SAMPLE, _EFFECT_ROWS = 25_000, 2_000
#: The most that are shown of the columns, the features of a parameter, and a feature's levels.
_COLUMNS, _IMPORTANT, _EFFECTS, _LEVELS = 10, 12, 3, 30
#: A diagnostic may have no meaning for a model, and a user's family may have only a density.
_LEFT_OUT = (NotApplicable, NotImplementedError)


@contextmanager
def quietly() -> Iterator[None]:
    """The first prediction has said all there is to say about unseen levels and the like."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column .* in training|The training data had")
        yield


class Panel(NamedTuple):
    """A figure, or why there is none."""

    title: str
    svg: str = ""
    reason: str = ""


class Page:
    def __init__(self, model: Any, X: Any, y: Any, baseline: Any, sample_weight: Any) -> None:
        self.model, self.study = model, Study.of(model, X, y, sample_weight)
        self.parts = {} if isinstance(model, PredictedDistribution) else parts(model)
        self.has_baseline = baseline is not None
        # From here on the model and its baseline hold the same rows, and only those that count.
        if baseline is None:
            with quietly():
                self.baseline_name, self.baseline = self._without_trees()
        elif is_ours(baseline):
            other, positions = self.study.beside(baseline, X, y, sample_weight)
            self.baseline_name, self.baseline = "baseline", other[positions]
        else:
            self.baseline_name = "baseline"
            self.baseline = self.study.rival(baseline, X, y, sample_weight)
        self.rows_left_out = int((~self.study.kept).sum())
        if self.rows_left_out:
            self.study = self.study[np.arange(len(self.study.rows))]

    @cached_property
    def facts(self) -> dict[str, str]:
        return tables.facts(self.study, self.rows_left_out)

    @cached_property
    def seems_in_sample(self) -> bool:
        return any(part.model_.n_rows == len(self.study.rows) for part in self.parts.values())

    @cached_property
    def findings(self) -> pd.DataFrame | str:
        """The table, or why there is none."""
        try:
            return diagnostics.findings(self.study, by=self.searched)
        except _LEFT_OUT as error:
            return str(error)

    @cached_property
    def searched(self) -> list[Any]:
        return searched(self.study)

    def scores(self) -> list[list[str]]:
        def table(study: Study, baseline: Any, *names: str) -> list[list[str]]:
            try:
                found = scores(
                    {"baseline": baseline, "model": study}, study, None, None, None, names
                )
            except _LEFT_OUT:
                return []
            note = "" if study is self.study else f", on {count_rows(len(study.rows))}"
            return [tables.score(found, name, note) for name in names]

        rows = table(self.study, self.baseline, "log_likelihood")
        rows += table(self.study, self.baseline, "deviance")
        # The masses at a limit make each row's integral tens of times as slow.
        most = _SAMPLE // 10 if self.study.note == PAYMENTS else _SAMPLE
        if len(self.study.rows) <= most:
            return rows + table(self.study, self.baseline, "crps")
        chosen = self._drawn[:most]
        return rows + table(self.study[chosen], self.baseline[chosen], "crps")

    def settings(self) -> dict[str, str]:
        return tables.settings(self.model)

    def parameters(self) -> list[list[str]]:
        return tables.parameters(self.model)

    def columns(self) -> list[list[str]]:
        return tables.columns(self.study)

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
            yield _drawn(f"Concentration of the {of}", partial(self._concentration, of))

    def comparison(self) -> Iterator[Panel]:
        yield self._panel("Double lift", "double_lift", X=None, y=None, baseline=self.baseline)
        for by in [None, *self._shown[:2]]:
            title = "Premium change" + ("" if by is None else f" by {by}")
            yield _drawn(title, partial(self._premium_change, by))

    def segments(self) -> Iterator[Panel]:
        for of, columns in (("mean", self._shown), ("variance", self._leading)):
            for by in columns:
                yield self._panel(f"{of.title()} by {by}", "actual_vs_expected", by=by, of=of)

    def shape(self) -> Iterator[Panel]:
        yield self._panel("PIT histogram", "pit_histogram")
        yield self._panel("Quantile residuals", "quantile_residuals")
        study, note = self._at_thresholds()
        yield self._panel(f"Rootogram{note}", "rootogram", study, bins=12)
        yield self._panel(f"Limited means{note}", "limited_means", study)
        for by in self._leading or [None]:
            title = "Coverage" + ("" if by is None else f" by {by}")
            yield self._panel(title, "coverage", by=by)

    def effects(self) -> Iterator[tuple[str, list[Panel]]]:
        """For each parameter, its features' importance and the effects of the leading ones."""
        rows = self.study[self._drawn[:_EFFECT_ROWS]]
        for prefix, part in self.parts.items():
            for name, gains in part.importance("gain").items():
                shares = gains[gains > 0].nlargest(_IMPORTANT) / gains.sum()
                panels = [_effect(part, name, label, rows) for label in shares.index[:_EFFECTS]]
                if panels:
                    panels.insert(0, Panel("Importance", figures.svg(figures.importance, shares)))
                yield prefix + name, panels

    def _panel(self, title: str, name: str, study: Study | None = None, **arguments: Any) -> Panel:
        table = partial(getattr(diagnostics, name), study or self.study, **arguments)
        return _drawn(title, lambda ax: getattr(plots, name)(table(), ax))

    def _at_thresholds(self) -> tuple[Study, str]:
        """The rows for the figures that take many probabilities of each, and a note on them."""
        study, family = self.study, self.study.ground_up.family
        if 0 in family.atoms and study.rows.y.any():
            # Of mostly zeros, a sample would hold few claims.
            claims = study[self._drawn[study.rows.y[self._drawn] > 0][:_SAMPLE]]
            return GivenAClaim.among(claims), f", on {count_rows(len(claims.rows))} with a claim"
        # Counts have few thresholds, and quick probabilities.
        if family.discrete or len(study.rows) <= 4 * _SAMPLE:
            return study, ""
        return study[self._drawn[: 4 * _SAMPLE]], f", on {count_rows(4 * _SAMPLE)}"

    def _concentration(self, of: str, ax: Any) -> Any:
        table = diagnostics.concentration_curve(self.study, of=of)
        plots.concentration_curve(table, ax, "model")
        rival = self.baseline
        if self.has_baseline and isinstance(rival, Study) and np.isfinite(rival.mean).all():
            # By the model's exposure and weights, which the baseline may not share.
            rival = replace(rival, rows=self.study.rows)
            plots.concentration_curve(diagnostics.concentration_curve(rival, of=of), ax, "baseline")
        return ax

    def _premium_change(self, by: Any, ax: Any) -> Any:
        study, rival = self.study, self.baseline
        current = rival.ground_up.mean() if isinstance(rival, Study) else rival
        by = None if by is None else study.by(by).pooled(None)
        table = premium_table(study.ground_up.mean(), current, study.rows.weights, study.volume, by)
        return plots.premium_change(table, ax)

    def _without_trees(self) -> tuple[str, Any]:
        study = self.study
        if list(self.parts) != [""]:
            rate = study.rows.weights @ study.rows.y / study.volume.sum()
            return "flat rate", np.multiply.outer(study.rows.units, rate)
        part = self.parts[""]
        values = part.predict_params(study.frame, n_trees=dict.fromkeys(part.n_trees_, 0))
        start = part.family_.distribution(exposure=study.rows.exposure, **values)
        return "without trees", replace(study, ground_up=start)[np.arange(len(study.rows))]

    @cached_property
    def _shown(self) -> list[Any]:
        """Columns with a finding, and then the features that matter most to any parameter."""
        if self.study.rows.y.ndim > 1:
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
    def _leading(self) -> list[Any]:
        """The few columns by which the spread is shown: any with a faulty dispersion first."""
        table = self.findings
        faulty = [] if isinstance(table, str) else table["feature"][table["kind"] == "dispersion"]
        return sorted(self._shown, key=lambda label: label not in set(faulty))[:2]

    @cached_property
    def _drawn(self) -> IntArray:
        """The rows in an order that looks random, and follows from their content alone."""
        study = self.study
        numbers = [
            *np.atleast_2d(study.rows.y.T),
            study.volume,
            *study.ground_up.parameters.values(),
        ]
        columns = [study.frame[label].array for label in study.features] + numbers
        table = pd.DataFrame(dict(enumerate(columns)), copy=False)
        order = np.argsort(pd.util.hash_pandas_object(table, index=False).to_numpy())
        return np.random.default_rng(0).permutation(order)


def _drawn(title: str, plot: Callable[..., Any]) -> Panel:
    try:
        return Panel(title, figures.svg(plot))
    except _LEFT_OUT as error:
        return Panel(title, reason=str(error))


def _effect(model: CGBMRegressor, parameter: str, label: Any, rows: Study) -> Panel:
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
