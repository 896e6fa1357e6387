"""A fitted model at a glance, for a notebook."""

from html import escape

import numpy as np
import pandas as pd

from cgbm_lgb.messages import count_rows
from cgbm_lgb.model import Model
from cgbm_lgb.observations import ROLES


def to_html(model: Model) -> str:
    roles = model.roles
    facts = [count_rows(model.n_rows), f"{len(model.schema.features)} features"]
    named = {role: getattr(roles, role) for role in ROLES if role != "offset"} | vars(model.family)
    named |= {f"offset of {name}": label for name, label in roles.offsets.items()}
    facts += [f"{role}: {label}" for role, label in named.items() if label is not None]
    facts.append(f"observed / expected: {model.balance_ratio:.4f}")
    table = pd.DataFrame([_describe(model, name) for name in model.family.parameters])
    # Jupyter would typeset a name between dollar signs as a formula, but for these classes.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>Cyclic boosting: {escape(model.family.name)}</strong><br>"
        f"{escape(' · '.join(facts))}</p>{table.to_html(index=False, border=0)}</div>"
    )


def _describe(model: Model, name: str) -> dict[str, object]:
    link, trees = model.family.links[name], model.trees[name]
    changes = model.history.loc[model.history["parameter"] == name, "validation"]
    gains = np.zeros(len(model.schema.features))
    for tree in trees:
        np.add.at(gains, tree.split_feature, tree.split_gain)
    leading = [
        f"{model.schema.features[i].label} {gains[i] / gains.sum():.0%}"
        for i in np.argsort(-gains)[:3]
        if gains[i] > 0
    ]
    change = changes.head(len(trees)).sum(min_count=1)
    return {
        "parameter": name,
        "link": link.name,
        "base value": f"{link.inverse(np.array([model.intercepts[name]]))[0]:,.5g}",
        "trees": len(trees),
        "validation loss change": "" if np.isnan(change) else f"{change:+.3g}",
        "leading features, by gain": ", ".join(leading),
    }
