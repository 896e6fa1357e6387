"""Settings that are each valid, but that contradict each other or have no effect together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from cgbm_lgb._data.schema import Feature, Schema
from cgbm_lgb._fit import structure
from cgbm_lgb._fit.config import ParameterConfig
from cgbm_lgb._utils.messages import listing, warn

_NOT_ON_WORKERS = {
    # At the root, it reads the constraints of leaf -1.
    "interaction_constraints": "crashes on it. Give the pairs that may interact as interactions=",
    "cegb_penalty_feature_coupled": "would grow other trees on each worker",
    "cegb_penalty_feature_lazy": "would count the rows of one worker only",
}


def check_structure(
    shape: structure.Structure, parameters: Mapping[str, ParameterConfig], schema: Schema
) -> None:
    boosted = [own for own in parameters.values() if own.max_rounds]
    smooth = [own for own in boosted if own.smooth]
    if boosted and not smooth and (shape.spatial or shape.nested):
        raise ValueError(
            "spatial and nested shape the smooth terms, and this fit has none. Give smooth=True."
        )
    if shape.interactions is not None and any(
        "interaction_constraints" in p.given for p in boosted
    ):
        raise ValueError("Give interactions or interaction_constraints, not both.")
    for own in smooth:
        if not (shape.spatial and set(shape.spatial) <= set(own.features)):
            continue
        if not own.allows(shape.spatial) or any(map(own.monotone_signs.get, shape.spatial)):
            raise ValueError(
                f"A surface over {listing([schema.labels[k] for k in shape.spatial])} cannot keep "
                "the monotone or interaction constraints on those. Leave out one or the other."
            )


def for_workers(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as far as LightGBM's data-parallel learner can follow them."""
    for setting, fault in _NOT_ON_WORKERS.items():
        if settings.get(setting):
            raise ValueError(f"{setting} cannot be used on a cluster, where LightGBM {fault}.")
    # It estimates the rows in a leaf, and fails on an estimate of 0.
    return settings | {"min_data_in_leaf": 1} if settings.get("min_data_in_leaf") == 0 else settings


def check_monotone(settings: Mapping[str, Any], features: Iterable[Feature], update: str) -> None:
    for sign, feature in zip(settings.get("monotone_constraints", []), features, strict=False):
        if sign and feature.kind == "categorical":
            raise ValueError(
                f"monotone_constraints names {feature.label!r}, whose levels have no order. "
                "Make it an ordered categorical or a number."
            )
        if sign and update == "line_search":
            raise ValueError(
                "update='line_search' sets each leaf on its own, so it cannot keep "
                "monotone_constraints. Use another update."
            )


def _is_goss(settings: Mapping[str, Any]) -> bool:
    return "goss" in (settings.get("boosting"), settings.get("data_sample_strategy"))


def _is_bagging(settings: Mapping[str, Any]) -> bool:
    return settings.get("bagging_fraction", 1) < 1 and settings.get("bagging_freq", 0) > 0


def check_sampling(settings: Mapping[str, Any]) -> None:
    if _is_goss(settings) and settings.get("top_rate", 0.2) + settings.get("other_rate", 0.1) > 1:
        raise ValueError("top_rate and other_rate must add up to at most 1.")
    if settings["force_row_wise"] and settings["force_col_wise"]:
        raise ValueError("Give force_row_wise or force_col_wise, not both.")
    if _is_goss(settings) and _is_bagging(settings):
        raise ValueError("GOSS chooses its own rows, so it cannot be combined with bagging.")


def _idle(settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings that LightGBM ignores, each with the one that it would need."""
    monotone, quantised = any(settings.get("monotone_constraints", [])), "use_quantized_grad"
    needs = {
        "top_rate other_rate": ("GOSS", _is_goss(settings)),
        "monotone_penalty monotone_constraints_method": ("monotone_constraints", monotone),
        "num_grad_quant_bins quant_train_renew_leaf stochastic_rounding": (
            quantised,
            settings.get(quantised),
        ),
    }
    idle = {
        name: needed
        for names, (needed, present) in needs.items()
        for name in names.split()
        if name in settings and not present
    }
    if settings.get("bagging_fraction", 1) < 1 and not _is_bagging(settings):
        idle["subsample"] = "bagging_freq"
    return idle


def warn_of_idle_settings(parameters: Mapping[str, ParameterConfig]) -> None:
    affected = defaultdict(list)
    for name, config in parameters.items():
        for pair in _idle(config.trees).items() if config.max_rounds else ():
            affected[pair].append(name)
    for (setting, needed), names in affected.items():
        warn(f"{setting} has no effect on {listing(names)} without {needed}, as in LightGBM.")
