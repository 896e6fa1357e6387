"""One fitted model as the JSON of a model file, key by key, and back.

No key is taken from the fields of a class, so renaming one of those cannot change the format.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._data.schema import Feature, Schema
from cgbm_lgb._model import uncertainty_entry
from cgbm_lgb._model.model import Model, history_table
from cgbm_lgb._model.tables import Table, axes_entry, axes_from_entry
from cgbm_lgb._model.terms import BoostedTrees, Term, Terms, Trees
from cgbm_lgb._model.trees import Tree, check_trees
from cgbm_lgb._model.trend import Slope, Trend
from cgbm_lgb.distributions import FAMILIES, Family, get_family

_HISTORY = ("round", "parameter", "train", "validation")
_ROLES = (("trend", "numeric"), ("control", "categorical"))


class FamilyError(Exception):
    """The file may be sound, but its family is not the one at hand."""


def storable(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of an estimator's arguments, as they will come back from a file."""
    if isinstance(cv := arguments.get("cv"), list | tuple):
        arguments = {**arguments, "cv": f"{len(cv)} given splits"}
    return {k: v if k == "distribution" else _restored(_plain(v)) for k, v in arguments.items()}


def migrated(entry: dict[str, Any], version: int) -> dict[str, Any]:
    """One model's entry, brought from an earlier format to the current one."""
    if version == 1:
        entry["fit_summary"] = {"items": []}
        for feature in entry["schema"]["features"]:
            feature["span"] = None
        for own in entry["parameters"].values():
            ends = [*range(1, len(own["trees"]) + 1)]
            own["terms"] = [{"kind": "inherited", "trees": trees} for trees in own["earlier"]]
            own["terms"].append({"kind": "boosted", "trees": own["trees"], "round_ends": ends})
    if version <= 2:
        entry["uncertainty"] = {"levels": None, "smooth": {}, "trees": {}}
    return entry


def to_entry(model: Model) -> dict[str, Any]:
    arguments, schema, roles = dict(model.arguments), model.schema, model.roles
    asked = arguments.pop("distribution")
    return {
        "family": _family_entry(model.family),
        # The family as it was asked for, before the fit estimated any constant in it.
        "distribution": asked if isinstance(asked, str) else _family_entry(asked),
        "arguments": {name: _plain(value) for name, value in arguments.items()},
        "schema": {
            "columns": schema.columns,
            "features": [_feature_entry(feature) for feature in schema.features],
            "renamed": schema.renamed,
        },
        "roles": {
            "exposure": roles.exposure,
            "offsets": roles.offsets,
            "weight": roles.weight,
            "groups": roles.groups,
            "truncation": roles.truncation,
            "censoring": roles.censoring,
            "averages": roles.averages,
            "init_score": roles.init_score,
        },
        "parameters": {
            name: {
                "start": model.initial_intercepts[name],
                "intercept": model.intercepts[name],
                "terms": [_term_entry(term) for term in terms],
            }
            for name, terms in model.terms.by_parameter.items()
        },
        "history": {name: model.history[name].tolist() for name in _HISTORY},
        "balance_ratio": model.balance_ratio,
        "n_rows": model.n_rows,
        "fit_summary": _plain(model.fit_summary),
        "uncertainty": uncertainty_entry.to_entry(model.uncertainty),
    }


def from_entry(entry: Mapping[str, Any], own_family: Family | None) -> Model:
    family, asked = _family(entry["family"], own_family), entry["distribution"]
    arguments = {name: _restored(value) for name, value in entry["arguments"].items()}
    arguments["distribution"] = asked if isinstance(asked, str) else _family(asked, own_family)

    columns = _typed(entry["schema"]["columns"], Label)
    features = tuple(map(_feature, entry["schema"]["features"]))
    schema, named = Schema(columns, features, bool(entry["schema"]["renamed"])), entry["roles"]
    roles = Roles.from_arguments(
        family, columns, named | {"offset": named["offsets"]}, bool(named["averages"])
    )
    roles = replace(roles, init_score=bool(named["init_score"]))
    if not {*roles.labels, *schema.labels} <= set(columns):
        raise ValueError("a feature or a role is not among the columns")
    _check_distinct(schema.labels, "features")

    saved = {name: entry["parameters"][name] for name in family.parameters}
    initial, final = ({j: float(saved[j][key]) for j in saved} for key in ("start", "intercept"))
    # Only a model that LightGBM's objective trained can be without its second parameter.
    known = family.parameters[: 1 if "objective" in arguments else None]
    both = np.array([list(initial.values()), list(final.values())])
    if np.isinf(both).any() or np.isnan(both[:, : len(known)]).any():
        raise ValueError("an intercept is not finite")
    terms = Terms({name: _terms(saved[name]["terms"], features) for name in saved})
    changes = (_typed(entry["history"][name], str | int | float) for name in _HISTORY)
    history = history_table(zip(*changes, strict=True))
    record = (
        float(entry["balance_ratio"]),
        int(entry["n_rows"]),
        dict(_restored(entry["fit_summary"])),
    )
    model = Model(family, schema, roles, terms, initial, final, history, *record, arguments)
    error = uncertainty_entry.from_entry(entry["uncertainty"], features, terms)
    return replace(model, uncertainty=error)


def _term_entry(term: Term) -> dict[str, Any]:
    if isinstance(term, Trend):
        return {
            "kind": "trend",
            "feature": term.feature,
            "estimate": list(term.estimate),
            "centre": term.centre,
            "gain": term.gain,
            "mix": [_term_entry(table) for table in term.mix],
            "selected": term.selected and [term.selected[0], *term.selected[1]],
        }
    if isinstance(term, Table):
        return {
            "kind": "table",
            **axes_entry(term.axes),
            "values": term.values.ravel().tolist(),
            "counts": term.counts.ravel().tolist(),
            "gain": term.gain,
            "degrees_of_freedom": term.degrees_of_freedom,
        }
    trees = [tree.to_lists() for tree in term.as_trees()]
    if isinstance(term, BoostedTrees):
        return {"kind": "boosted", "trees": trees, "round_ends": list(term.round_ends)}
    return {"kind": "inherited", "trees": trees}


def _terms(entries: Sequence[Any], features: Sequence[Feature]) -> list[Term]:
    def trees(entry: Mapping[str, Any]) -> list[Tree]:
        found = [Tree.from_lists(lists) for lists in entry["trees"]]
        check_trees(found, features)
        return found

    readers: dict[str, Callable[[Any], Term]] = {
        "inherited": lambda entry: Trees(trees(entry)),
        "table": lambda entry: _table(entry, features),
        "trend": lambda entry: _trend(entry, features),
    }
    *earlier, last = entries
    boosted = BoostedTrees(trees(last), _typed(last["round_ends"], int))
    ends = [0, *boosted.round_ends]
    if last["kind"] != "boosted" or ends != sorted(ends) or ends[-1] != len(boosted.trees):
        raise ValueError("the last term does not hold the trees of each round")
    return [*(readers[entry["kind"]](entry) for entry in earlier), boosted]


def _table(entry: Mapping[str, Any], features: Sequence[Feature]) -> Table:
    axes = axes_from_entry(entry, features)
    shape = [axis.n_cells for axis in axes]
    values = np.array(entry["values"], dtype=float).reshape(shape)
    counts = np.array(entry["counts"], dtype=np.int64).reshape(shape)
    table = Table(axes, values, counts, float(entry["gain"]), float(entry["degrees_of_freedom"]))
    table.check()
    return table


def _trend(entry: Mapping[str, Any], features: Sequence[Feature]) -> Trend:
    (position,), selected = _typed([entry["feature"]], int), entry["selected"]
    numbers = [*entry["estimate"], entry["centre"], entry["gain"], *(selected or ())]
    slope, error, centre, gain, *bend = map(float, numbers)
    if position < 0 or features[position].role != "trend" or not np.isfinite(numbers).all():
        raise ValueError("a trend does not suit its feature")
    mix = [_table(table, features) for table in entry["mix"]]
    later = (bend[0], Slope(*bend[1:])) if bend else None
    return Trend(position, Slope(slope, error), centre, gain, mix, later, features[position].held)


def _family_entry(family: Family) -> dict[str, Any]:
    constants = {k: v for k, v in vars(family).items() if v is None or np.isscalar(v)}
    return {
        "name": family.name,
        "built_in": FAMILIES.get(family.name) is type(family),
        "links": [[name, link.name] for name, link in family.links.items()],
        "constants": {name: _plain(value) for name, value in constants.items()},
    }


def _family(entry: Mapping[str, Any], own: Family | None) -> Family:
    """A built-in family is looked up in the registry. Any other can only come from the caller."""
    if entry["built_in"]:
        return type(get_family(entry["name"]))(**entry["constants"])
    if own is None:
        raise FamilyError(
            f"is a model of the family {entry['name']!r}, which is not built in. "
            "Pass an instance of it: load(path, distribution=...)."
        )
    if (offered := _family_entry(get_family(own))) != entry:
        raise FamilyError(f"is a model of the family {entry}, but distribution is {offered}.")
    return own


def _feature_entry(feature: Feature) -> dict[str, Any]:
    return {
        "label": feature.label,
        "kind": feature.kind,
        "levels": feature.levels,
        "had_missing": feature.had_missing,
        "held": feature.held,
        "span": feature.span,
        **({"role": feature.role, "has_dates": feature.has_dates} if feature.role else {}),
    }


def _feature(entry: Mapping[str, Any]) -> Feature:
    if entry["kind"] not in ("numeric", "ordinal", "categorical"):
        raise ValueError(f"a feature is of the unknown kind {entry['kind']!r}")
    (label,), levels = _typed([entry["label"]], Label), _typed(entry["levels"], str)
    _check_distinct(levels, "levels")
    held = None if entry["held"] is None else float(entry["held"])
    if entry["kind"] == "numeric":
        if levels:
            raise ValueError(f"the number {label!r} has levels")
    elif not (held is None or np.isnan(held) or held in range(len(levels))):
        raise ValueError(f"{label!r} is held at none of its levels")
    span = None if entry["span"] is None else (float(entry["span"][0]), float(entry["span"][1]))
    role, has_dates = entry.get("role"), bool(entry.get("has_dates"))
    if (role, entry["kind"]) not in _ROLES and role is not None:
        raise ValueError(f"{label!r} cannot have the role {role!r}")
    had_missing = bool(entry["had_missing"])
    return Feature(label, entry["kind"], levels, had_missing, held, span, role, has_dates)


def _typed(values: Any, kind: Any) -> tuple[Any, ...]:
    if not isinstance(values, list) or not all(isinstance(value, kind) for value in values):
        raise TypeError(f"a list of {kind} holds something else")
    return tuple(values)


def _check_distinct(names: Sequence[Label], what: str) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"two {what} have the same name")


def _plain(value: Any) -> Any:
    """An argument as JSON. An object such as a splitter leaves only its description."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping | pd.Series):
        # JSON's own objects would turn a column position into a string.
        return {"items": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if is_list_like(value) and hasattr(value, "__len__"):
        return [_plain(item) for item in value]
    return repr(value)


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _restored(item) for key, item in value["items"]}
    return [_restored(item) for item in value] if isinstance(value, list) else value
