"""The kinds of model that a default fit averages.

No one kind suits every effect. Curves learn gentle effects with the least noise, but ring around a
step. Trees with random thresholds (``extra_trees``) learn smooth interactions, and greedy trees
find steps. So each member is cross-validated, and ``stacking`` weights them for each parameter.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from cgbm_lgb._data.folds import LARGE
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit.config import FitConfig, ParameterConfig
from cgbm_lgb._fit.results import InitialValues, Member, TrainingData
from cgbm_lgb._utils import workers


class _Kind(NamedTuple):
    #: Whether it starts from the curves. All members start from the levels and any surface.
    curves: bool
    extra_trees: bool
    #: The data say less about the other parameters than about the first, so they get less depth.
    first_depth: int
    other_depth: int
    #: The learning rates. Weak trees need so many rounds that longer steps cost nothing.
    first_rate: float
    other_rate: float


_KINDS = {
    "curves and random trees": _Kind(True, True, 5, 3, 0.1, 0.1),
    "greedy trees": _Kind(False, False, 4, 3, 0.1, 0.1),
    "shallow random trees": _Kind(False, True, 3, 2, 0.15, 0.1),
}

#: On a large table each tree has little noise, so longer steps save time at hardly any loss.
#: There the shallow trees, which have the least noise and take the most rounds, get no weight.
_KINDS_IF_LARGE = {
    "curves and random trees": _Kind(True, True, 5, 3, 0.2, 0.2),
    "greedy trees": _Kind(False, False, 4, 3, 0.2, 0.2),
}

#: Trees cannot shrink a level by its size. So they leave a factor to credibility if it has over
#: this many levels, with fewer rows than this on average.
_MANY_LEVELS, _THIN_ROWS = 100, 1000
#: They also do from this many levels on, if the levels are less credible than this on average.
_SOME_LEVELS, _LITTLE_CREDIBILITY = 20, 0.1


def members(data: TrainingData, config: FitConfig, initial: InitialValues) -> dict[str, FitConfig]:
    """By name. Members that the user's settings make equal count once."""
    shared = {
        name: _restricted(data, initial, name, own) for name, own in config.parameters.items()
    }
    if not any(own.automatic and own.max_rounds for own in shared.values()):
        return {"trees": replace(config, parameters=shared)}
    found: dict[str, FitConfig] = {}
    kinds = _KINDS_IF_LARGE if data.train.rows.count >= LARGE else _KINDS
    for label, kind in kinds.items():
        parameters = {}
        for position, (name, own) in enumerate(shared.items()):
            has_curves = any(basis.is_curve for basis in initial.smooth.tables.get(name, ()))
            depth = kind.other_depth if position else kind.first_depth
            settings = {} if own.given & {"max_depth", "num_leaves"} else _of_depth(depth)
            settings |= {} if "extra_trees" in own.given else {"extra_trees": kind.extra_trees}
            if "learning_rate" not in own.given:
                settings["learning_rate"] = kind.other_rate if position else kind.first_rate
            if own.automatic and own.max_rounds:
                own = replace(
                    own, curves=kind.curves or not has_curves, trees={**own.trees, **settings}
                )
            parameters[name] = own
        if (member := replace(config, parameters=parameters)) not in found.values():
            found[label] = member
    return found


def in_doubt(config: FitConfig, initial: InitialValues) -> list[str]:
    """The parameters, other than the first, for which no smooth term has had enough evidence."""
    return [
        name
        for name, own in [*config.parameters.items()][1:]
        if own.automatic and own.smooth and not initial.smooth.tables.get(name)
    ]


def without_constants(config: FitConfig, initial: InitialValues, first: Member) -> FitConfig:
    """A later member, without trees for a parameter in doubt if the first has kept none either."""
    constants = [name for name in in_doubt(config, initial) if not first.rounds[name]]
    parameters = {name: replace(config.parameters[name], max_rounds=0) for name in constants}
    return replace(config, parameters={**config.parameters, **parameters})


def _of_depth(depth: int) -> dict[str, Any]:
    return {"max_depth": depth, "num_leaves": 2**depth}


def _restricted(
    data: TrainingData, initial: InitialValues, name: str, config: ParameterConfig
) -> ParameterConfig:
    """With its trees kept off thin factors, and to the pairs that may interact."""
    large = large_factors(data.schema) if config.smooth else []
    skipped = tuple(k for k in large if k in config.features and _is_thin(data, initial, name, k))
    trees = dict(config.trees)
    if skipped:
        weights = zip(
            config.features,
            trees.get("feature_contri") or [1.0] * len(config.features),
            strict=True,
        )
        trees["feature_contri"] = [0.0 if k in skipped else own for k, own in weights]
    if initial.pairs is not None:
        place = {position: k for k, position in enumerate(config.features)}
        pairs = [[place[a], place[b]] for a, b in initial.pairs if a in place and b in place]
        trees["interaction_constraints"] = pairs + [
            [k] for k in place.values() if not any(k in pair for pair in pairs)
        ]
        if workers.member() and config.patience:
            # There each round is for one group of features, and all should have had some turns.
            config = replace(
                config, patience=max(config.patience, 3 * len(trees["interaction_constraints"]))
            )
    return replace(config, trees=trees, left_to_credibility=skipped)


def large_factors(schema: Schema) -> list[int]:
    """Those that the trees may leave to credibility, unless they interact with another feature."""
    return [
        position
        for position, feature in enumerate(schema.features)
        if feature.kind == "categorical" and not feature.role and len(feature.levels) > _SOME_LEVELS
    ]


def _is_thin(data: TrainingData, initial: InitialValues, name: str, position: int) -> bool:
    if position in initial.interacting:
        return False
    count = len(data.schema.features[position].levels)
    tables = initial.smooth.tables.get(name, {}).values()
    freedom = sum(own.degrees_of_freedom for own in tables if own.axes[-1].feature == position)
    many = count > _MANY_LEVELS and data.train.rows.count < _THIN_ROWS * count
    return many or freedom < _LITTLE_CREDIBILITY * count
