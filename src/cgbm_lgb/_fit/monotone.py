"""From monotone constraints on the prediction to constraints on each parameter."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from cgbm_lgb._data.frames import Label
from cgbm_lgb._model.model import Model
from cgbm_lgb._utils.messages import listing, warn
from cgbm_lgb.distributions import Family

#: For each feature: 1 for rising, -1 for falling, and 0 for free.
Signs = Mapping[Label, int]

_CHOICE = "monotone_constraints"


@dataclass(frozen=True)
class Constraints:
    """The constraints of each parameter."""

    #: For each parameter, the features that it may learn from, each with its sign.
    signs: Mapping[str, Signs]
    #: The same in plain values, for ``fit_summary_``. Empty without constraints.
    choices: Mapping[str, Any]


def for_parameters(
    family: Family,
    shared: Signs,
    own: Mapping[str, Signs],
    features: Mapping[str, Collection[Label]],
    constant: Collection[str],
) -> Constraints:
    """Make the ``shared`` constraints hold for the mean. A parameter's ``own`` come first.

    A parameter that lowers the mean gets the opposite sign, and one that can move it either way
    does not see the feature. One that leaves the mean alone stays free: a premium that rises says
    nothing about the dispersion. The ``constant`` parameters are the same in every row.
    """
    asked = [label for signs in (shared, *own.values()) for label, sign in signs.items() if sign]
    if not asked:
        return Constraints({name: dict.fromkeys(features[name], 0) for name in features}, {})
    directions = family.mean_directions()
    signs: dict[str, dict[Label, int]] = {name: {} for name in features}
    kept_out: dict[str, list[str]] = {}
    for name, labels in features.items():
        for label in labels:
            if label in own[name]:
                signs[name][label] = int(own[name][label])
            elif shared.get(label) and directions[name] is None:
                kept_out.setdefault(name, []).append(str(label))
            else:
                signs[name][label] = int(shared.get(label, 0)) * (directions[name] or 0)

    moving = [name for name in signs if directions[name] != 0 and name not in constant]
    prediction = {}
    for label in dict.fromkeys(asked):
        users = [name for name in moving if label in signs[name]]
        effects = {signs[name][label] * (directions[name] or 0) for name in users}
        if effects in ({1}, {-1}) and shared.get(label, 0) * sum(effects) >= 0:
            prediction[str(label)] = sum(effects)
        elif (
            users
            and not family.response_shape
            and (shared.get(label) or any(signs[name][label] for name in users))
        ):
            warn(
                f"The monotone constraint on {label!r} does not carry over to predict(), which "
                f"depends on it through {listing(users)}. To constrain the prediction, give "
                f"{label!r} in monotone_constraints= of the estimator, and not in per_parameter."
            )
    by_parameter = {
        name: {str(label): sign for label, sign in signs[name].items() if sign} for name in signs
    }
    record = {"prediction": prediction, "parameters": by_parameter, "kept_out": kept_out}
    return Constraints(signs, {_CHOICE: record})


def _used_labels(model: Model) -> set[str]:
    terms = (term for own in model.terms.by_parameter.values() for term in own)
    return {str(model.schema.labels[position]) for term in terms for position in term.features}


def warn_unless_shared(parts: Mapping[str, Model]) -> None:
    """Say so if a constraint on one of these named models does not hold for their product."""
    held = {
        name: part.fit_summary.get(_CHOICE, {}).get("prediction", {})
        for name, part in parts.items()
    }
    for label in dict.fromkeys(label for signs in held.values() for label in signs):
        users = [name for name, part in parts.items() if label in _used_labels(part)]
        if len({held[name].get(label, 0) for name in users}) > 1:
            warn(
                f"The monotone constraint on {label!r} does not carry over to the premium, which "
                f"depends on it through the {' and the '.join(users)}. Give both the same "
                "monotone_constraints, or leave it out of the features= of one."
            )
