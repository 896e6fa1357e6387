"""One self-contained HTML page with the evidence for and against a model."""

from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cgbm_lgb._report import figures
from cgbm_lgb._report.page import Page, quietly
from cgbm_lgb._utils import files
from cgbm_lgb.diagnostics._backtest import Source
from cgbm_lgb.plots._canvas import require

__all__ = ["report"]


def report(
    model: Any,
    X: Any,
    y: Any,
    path: files.PathLike,
    baseline: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    claims: Any = None,
    title: str = "Model report",
) -> Path:
    """Write the findings, scores, diagnostics and effects of a model on some rows to one page.

    The page has no script and loads nothing. If writing fails, an earlier file stays as it was.
    Best give it rows that the model has not learnt from.

    Parameters
    ----------
    model : a fitted model, a Pipeline that ends in one, or a predicted distribution
    baseline : a model, or the expected total of each row
        Such as the current tariff. Totals alone are compared on deviance, lift and premium change.
        By default the scores are set against the model without its trees.
    claims : table
        For a FrequencySeverity, as in its ``fit``. They are added up by policy.

    Returns
    -------
    Path
        Where the page is.
    """
    jinja = require("jinja2")
    source = resources.files(__name__).joinpath("report.html").read_text(encoding="utf-8")
    template = jinja.Template(source, autoescape=True, undefined=jinja.StrictUndefined)
    require("matplotlib")
    page = Page(model, baseline, Source(X, y, sample_weight, exposure, claims))
    with figures.style(), quietly():
        html = template.render(page=page, title=title, version=version("cgbm-lgb"))
    files.replace(path, html.encode(errors="replace"))
    return Path(path).expanduser().resolve()
