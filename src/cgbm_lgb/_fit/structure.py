"""The arguments that shape the terms: ``spatial``, ``nested`` and ``interactions``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pandas.api.types import is_list_like

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.messages import suggestion

ARGUMENTS = ("spatial", "nested", "interactions")

Pair = tuple[int, int]


@dataclass(frozen=True)
class Structure:
    """Those arguments, with each feature as its position in the schema."""

    #: The coordinates of a surface.
    spatial: Pair | None = None
    #: From a factor to its parent.
    nested: Mapping[int, int] = field(default_factory=dict)
    #: The only pairs that may interact, or how many to find. None leaves the trees free.
    interactions: Sequence[Pair] | int | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any], schema: Schema) -> Structure:
        spatial, interactions = arguments["spatial"], arguments["interactions"]
        if spatial is not None:
            spatial = _pair("spatial", spatial, schema)
            for feature in (schema.features[position] for position in spatial):
                if feature.kind != "numeric":
                    raise ValueError(
                        f"spatial needs coordinates, but {feature.label!r} holds levels. Convert "
                        "it to numbers."
                    )
        if is_list_like(interactions):
            pairs = (_pair("Each of interactions", pair, schema) for pair in interactions)
            interactions = list(dict.fromkeys(pairs))
        elif interactions is not None:
            checks.whole(0).check("interactions, unless it is a list of pairs,", interactions)
            interactions = int(interactions)
        links = (_pair("Each of nested", pair, schema) for pair in nested_pairs(arguments))
        return cls(spatial, dict(links), interactions)


def nested_pairs(arguments: Mapping[str, Any]) -> list[tuple[Label, Label]]:
    """Each nested factor's column, with its parent's."""
    nested = {} if arguments["nested"] is None else arguments["nested"]
    if not isinstance(nested, Mapping):
        raise TypeError(f"nested must be a dict such as {{'model': 'make'}}, not {nested!r}.")
    for label in nested:
        above = [label]
        while isinstance(above[-1], Label) and above[-1] in nested:
            if nested[above[-1]] in above:
                raise ValueError(f"nested makes {above[-1]!r} its own parent.")
            above.append(nested[above[-1]])
    return list(nested.items())


def _pair(argument: str, given: Any, schema: Schema) -> Pair:
    labels = list(given) if is_list_like(given) else []
    if len(labels) != 2 or labels[0] == labels[1]:
        raise ValueError(f"{argument} must be a pair of two different features, not {given!r}.")
    for label in labels:
        if label not in schema.labels:
            raise ValueError(
                f"{argument} must be a pair of features, but {label!r} is none. "
                f"{suggestion(label, schema.labels)}"
            )
        if role := schema.features[schema.position(label)].role:
            raise ValueError(f"{argument} names {label!r}, but a {role} has an effect of its own.")
    return schema.position(labels[0]), schema.position(labels[1])
