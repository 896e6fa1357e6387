"""One self-contained HTML page with the evidence for and against a model."""

from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cgbm_lgb._report import checks, effects, figures, perils, record, summary
from cgbm_lgb._report.page import Page, quietly
from cgbm_lgb._report.periods import Periods
from cgbm_lgb._report.prices import Prices
from cgbm_lgb._utils import files
from cgbm_lgb.diagnostics._backtest import Source
from cgbm_lgb.plots._canvas import require
from cgbm_lgb.pricing._progress import shows_progress

__all__ = ["report"]


@shows_progress
def report(
    model: Any,
    X: Any,
    y: Any = None,
    path: files.PathLike | None = None,
    baseline: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
    period: Any = None,
    title: str = "Model report",
) -> Path:
    """Write the findings, scores, diagnostics and effects of a model on some rows to one page.

    The page has no script and loads nothing. If writing fails, an earlier file stays as it was.
    Best give it rows that the model has not learnt from.

    Parameters
    ----------
    model : fitted model, PredictedDistribution, Tariff or array-like
        An array holds each row's premium. A Pipeline or a search that ends in a model will do too.
    X : table
        The rows.
    y : array-like
        The observed responses.
    path : str or path
        Where to write the page.
    baseline : model, Tariff or array-like, optional
        Such as the current premiums. By default the scores are set against the best constants.
    sample_weight : array-like, optional
        Each row's weight.
    exposure : column label or array-like, optional
        For an array of premiums with no model beside it. Without this, each row counts as 1.
    claims : table, optional
        For a FrequencySeverity or Perils, as in its ``fit``. Then y may be left out.
    period : column label or array-like, optional
        Each row's year or other period, for results over time. By default the model's ``trend``.
    title : str

    Returns
    -------
    Path
        Where the page is.
    """
    if path is None:
        raise TypeError("Say where to write the page, as with path='report.html'.")
    jinja = require("jinja2")
    source = resources.files(__name__).joinpath("report.html").read_text(encoding="utf-8")
    template = jinja.Template(source, autoescape=True, undefined=jinja.StrictUndefined)
    require("matplotlib")
    page = Page(model, baseline, Source(X, y, sample_weight, exposure, claims), period)
    sections = {"checks": checks, "effects": effects, "perils": perils, "record": record}
    with figures.style(), quietly():
        html = template.render(
            sections,
            summary=summary,
            page=page,
            periods=Periods(page),
            prices=Prices(page),
            title=title,
            version=version("cgbm-lgb"),
        )
    files.replace(path, html.encode(errors="replace"))
    return Path(path).expanduser().resolve()
