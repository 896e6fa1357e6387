"""A fitted model at a glance, for a notebook."""

from collections.abc import Iterator
from html import escape

import numpy as np
import pandas as pd

from cgbm_lgb._data.roles import ROLES
from cgbm_lgb._model.model import Model
from cgbm_lgb._model.tables import Table
from cgbm_lgb._model.terms import Trees
from cgbm_lgb._model.trend import Slope
from cgbm_lgb._utils.messages import count_rows


def to_html(model: Model) -> str:
    roles = model.roles
    facts = [count_rows(model.n_rows), f"{len(model.schema.features)} features"]
    named = {role: getattr(roles, role) for role in ROLES if role != "offset"} | vars(model.family)
    named |= {f"offset of {name}": label for name, label in roles.offsets.items()}
    facts += [f"{role}: {label}" for role, label in named.items() if label is not None]
    facts += _unshrunk(model)
    facts.append(f"observed / expected: {model.balance_ratio:.4f}")
    gains = model.importance("gain")
    table = pd.DataFrame([_describe(model, name, gains[name]) for name in model.family.parameters])
    # Jupyter would typeset a name between dollar signs as a formula, but for these classes.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>Cyclic boosting: {escape(model.family.name)}</strong><br>"
        f"{escape(' · '.join(facts))}</p>{table.to_html(index=False, border=0)}</div>"
    )


def _unshrunk(model: Model) -> Iterator[str]:
    def text(slope: Slope) -> str:
        return "{rate:+.2%} a year, standard error {standard_error:.2%}".format(**slope.as_rate())

    if trend := model.trend:
        time = model.schema.features[trend.feature]
        yield f"trend in {time.label}: {text(trend.estimate)}"
        if trend.selected:
            yield f"selected from {time.time_text(trend.selected[0])}: {text(trend.future)}"
        if trend.held is not None:
            yield f"held at {time.time_text(trend.held)}"
    yield from (f"control: {model.schema.labels[position]}" for position in model.controls)


def _describe(model: Model, name: str, gains: pd.Series) -> dict[str, object]:
    link, trees = model.family.links[name], model.terms.boosted[name].round_ends
    *start, _ = model.terms.by_parameter[name]
    controls = model.controls.values()
    inherited = [len(term.trees) for term in start if isinstance(term, Trees)]
    changes = model.history.loc[model.history["parameter"] == name, "validation"]
    leading = [
        f"{label} {gain / gains.sum():.0%}" for label, gain in gains.nlargest(3).items() if gain > 0
    ]
    base = link.inverse(np.array([model.intercepts[name]]))[0]
    change = changes.head(len(trees)).sum(min_count=1)
    return {
        "parameter": name,
        "link": link.name,
        "base value": "unknown" if np.isnan(base) else f"{base:,.5g}",
        "smooth terms": sum(isinstance(t, Table) and t not in controls for t in start),
        "trees": " + ".join(map(str, [*inherited, len(trees)])),
        "validation loss change": "" if np.isnan(change) else f"{change:+.3g}",
        "leading features, by gain": ", ".join(leading),
    }
