"""A tariff for the eye: its overview, its page in a notebook, and one policy's price by step."""

from collections.abc import Mapping
from html import escape
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._utils.messages import count_rows
from cgbm_lgb.tariff._plan import BASE_RATE, Change, RatingPlan
from cgbm_lgb.tariff._table import EVIDENCE, RatingTable


def trace(plan: RatingPlan, policy: Any) -> pd.DataFrame:
    one = isinstance(policy, Mapping | pd.Series)
    frame = plan.frame(pd.DataFrame([dict(policy)]) if one else policy)
    if len(frame) != 1:
        raise ValueError(
            f"trace takes one policy, not {count_rows(len(frame))}. Pass a dict, or X.iloc[[i]]."
        )
    plan.volume(frame)  # This refuses a bad exposure or offset.
    steps: list[tuple[str, Any, str, float]] = [(BASE_RATE, "", "", plan.base)]
    for table, (cell,) in zip(plan.rating_tables, plan.cells(frame), strict=True):
        values = tuple(frame[axis.column].tolist()[0] for axis in table.axes)
        zone = table.zone(cell)
        row = table.label(cell) + (f" ({zone})" if zone else "")
        value = values if len(values) > 1 else values[0]
        steps.append((table.name, value, row, table.selected.flat[cell]))
    exposure = [] if plan.exposure is None else [plan.exposure]
    for role, labels, factor in (("(offset)", plan.offsets, np.exp), ("(exposure)", exposure, abs)):
        for label in labels:
            (amount,) = frames.numbers(frame[label], f"Column {label!r}")
            steps.append((str(label), amount, role, factor(amount)))
    found = pd.DataFrame(steps, columns=["table", "value", "row", "factor"]).set_index("table")
    return found.assign(premium=found["factor"].cumprod())


def changes(plan: RatingPlan) -> pd.DataFrame:
    found = pd.DataFrame(plan.change_log, columns=Change._fields)
    return found.astype({"before": float, "after": float})


def size(table: RatingTable) -> str:
    cells = " x ".join(f"{length:,}" for length in table.shape)
    zoned = [] if table.zones is None else [zone for zone in table.zones.flat if zone]
    if not zoned:
        return f"{cells} rows"
    zones = "one zone" if (count := len(set(zoned))) == 1 else f"{count:,} zones"
    return f"{cells} rows ({len(zoned):,} of them in {zones})"


def headline(plan: RatingPlan) -> str:
    facts = [f"base rate {plan.base:,.6g}"]
    if plan.exposure is not None:
        facts[0] += f" per unit of {plan.exposure}"
    facts += [f"offset {label}" for label in plan.offsets]
    facts += [f"as of {plan.as_of}"] * (plan.as_of is not None)
    if count := len(plan.change_log):
        facts.append(f"{count:,} change{'s' * (count > 1)}")
    facts += [f"with tables of the {name}" for name in plan.other_parameters]
    return f"{title(plan)}: {', '.join(facts)}"


def title(plan: RatingPlan) -> str:
    return "Tariff" + f" of the {plan.parameter}" * (plan.parameter != "mean")


def to_text(plan: RatingPlan) -> str:
    rows = [(table.name, size(table), _range(table)) for table in plan.rating_tables]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"  {name:{widths[0]}}  {rows:{widths[1]}}  {span}" for name, rows, span in rows]
    return "\n".join([headline(plan), *lines])


def to_html(plan: RatingPlan) -> str:
    parts = [f"<p><strong>{escape(headline(plan))}</strong></p>"]
    for table in plan.rating_tables:
        title = f"{table.name}: {size(table)}, {_range(table)}"
        parts.append(_folded(title, _html(_readable(table))))
    if plan.change_log:
        parts.append(_folded("Changes", _html(changes(plan))))
    if plan.fidelity_ is not None:
        facts = (
            f"<p>{escape(heading(key))}</p>{_html(flat(value))}"
            if isinstance(value, pd.DataFrame)
            else f"<p>{escape(heading(key))}: {escape(_plain(value))}</p>"
            for key, value in plan.fidelity_.items()
        )
        parts.append(_folded("Fidelity to the model", "".join(facts)))
    # Jupyter would typeset a name between dollar signs as a formula, but for these classes.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def heading(key: object) -> str:
    text = str(key).replace("_", " ")
    return text[:1].upper() + text[1:]


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame with its index as columns, unless that only counts the rows."""
    counts = frame.index.names == [None] and frame.index.dtype.kind == "i"
    return frame if counts else frame.reset_index(allow_duplicates=True)


def _plain(value: Any) -> str:
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    magnitude = abs(float(value))
    return format(value, ",.0f" if magnitude >= 1000 else ".3g" if 0 < magnitude < 0.01 else ".4f")


def _range(table: RatingTable) -> str:
    return f"relativities {table.selected.min():.3g} to {table.selected.max():.3g}"


def _readable(table: RatingTable) -> pd.DataFrame:
    if len(table.axes) == 2 and table.zones is None:
        down, across = table.axes
        rows = pd.Index(down.labels, name=f"{down.column} down, {across.column} across")
        return flat(pd.DataFrame(table.selected, rows, across.labels))
    frame = table.to_frame().filter(["zone", *EVIDENCE, "relativity"])
    frame.insert(0, "row", [table.label(cell) for cell in range(len(frame))])
    return frame


def _html(frame: pd.DataFrame) -> str:
    return frame.to_html(
        index=False, border=0, max_rows=60, max_cols=30, float_format=_plain, na_rep=""
    )


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{body}</details>"
