"""From the user's settings to a complete set for each parameter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import ROLES
from cgbm_lgb._data.schema import Schema
from cgbm_lgb._fit import byte_bins, conflicts, lightgbm_params, monotone, structure
from cgbm_lgb._fit.config import FitConfig, ParameterConfig
from cgbm_lgb._fit.unshrunk import arguments as unshrunk
from cgbm_lgb._utils import checks, workers
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb._utils.threads import thread_count
from cgbm_lgb.distributions import Family
from cgbm_lgb.distributions._links import IDENTITY

#: The arguments that choose a variant of the method.
_METHOD = {
    "update": checks.one_of("fisher", "newton", "gradient", "line_search"),
    "cycle": checks.one_of("sequential", "simultaneous"),
    "stopping": checks.one_of("individual", "shared"),
    "balance": checks.FLAG,
}
#: The estimator's arguments that are not settings of LightGBM's.
OWN_ARGUMENTS = (
    "distribution",
    *ROLES,
    *_METHOD,
    "average",
    *structure.ARGUMENTS,
    *unshrunk.ARGUMENTS,
    "cv",
    "per_parameter",
    "checkpoint",
)

PATIENCE = 20
MOST_ROUNDS = 5000
ROUNDS_WITHOUT_STOPPING = 100
MAX_DEPTH = 3
#: The largest Newton step on a log scale, where the information can all but vanish.
MAX_STEP = 1.0
#: A line search cannot overshoot. It needs a cap only for a leaf such as one without a claim.
MAX_SEARCH = 5.0


class Settings:
    """Checked settings: the shared ones, and over them those given for one parameter."""

    def __init__(self, family: Family, arguments: Mapping[str, Any], plain: bool = False) -> None:
        self._family, self._plain = family, plain
        self._method = {name: arguments[name] for name in _METHOD}
        for name, rule in _METHOD.items():
            rule.check(name, arguments[name])
        self._average = _read_average(arguments["average"])
        self._structure = {name: arguments[name] for name in structure.ARGUMENTS}
        self.unshrunk = unshrunk.Columns.of(arguments)
        shared = {name: value for name, value in arguments.items() if name not in OWN_ARGUMENTS}
        self._shared = lightgbm_params.resolve(shared, also_valid=OWN_ARGUMENTS)
        per_parameter = arguments["per_parameter"]
        if "fixed" in self._shared:
            raise ValueError("fixed is for one parameter: per_parameter={name: {'fixed': value}}.")
        own = _resolve_per_parameter(family, {} if per_parameter is None else per_parameter)
        self._own = {name: own.get(name, {}) for name in family.parameters}
        self._given = {name: self._shared | own.get(name, {}) for name in family.parameters}
        patiences = {given.get("early_stopping_rounds", PATIENCE) for given in self._given.values()}
        if arguments["stopping"] == "shared" and len(patiences - {None}) > 1:
            raise ValueError(
                "With stopping='shared', give early_stopping_rounds for all parameters."
            )
        # Without a seed the fit still repeats, as in LightGBM: a price should not move by chance.
        rng = np.random.default_rng(self._shared.get("random_state", 0))
        self.seed, *seeds = rng.integers(2**31, size=1 + len(self._given)).tolist()
        self._seeds = dict(zip(self._given, seeds, strict=True))

    def features(self, columns: Sequence[Label], roles: Sequence[Label]) -> list[Label]:
        """The columns that at least one parameter learns from."""
        used: dict[Label, None] = {}
        for given in self._given.values():
            labels = given.get("features", [c for c in columns if c not in roles])
            used |= dict.fromkeys(_known(labels, columns, "features", "column of X"))
        if both := [label for label in used if label in roles]:
            raise ValueError(
                f"Column {both[0]!r} is named both as a feature and as the exposure, an offset, "
                "the weight or the groups. To use it twice, copy it under another name."
            )
        return [label for label in columns if label in used or label in self.unshrunk.roles]

    def given(self, name: str) -> Mapping[str, Any]:
        """What the user has set for one parameter, under main names."""
        return self._given[name]

    def order(self, columns: Sequence[Label], roles: Sequence[Label]) -> list[Label]:
        """The shared features, in the order to which a list of values or a position refers."""
        return list(self._shared.get("features", [c for c in columns if c not in roles]))

    def categorical(self, columns: Sequence[Label]) -> list[Label]:
        """The columns to treat as unordered levels, whatever their type."""
        labels = self._shared.get("categorical_feature", [])
        nested = [label for pair in structure.nested_pairs(self._structure) for label in pair]
        declared = _by_position(labels, columns)
        return [
            *_known(declared, columns, "categorical_feature", "column of X"),
            *_known(nested, columns, "nested", "column of X"),
        ]

    def config(self, schema: Schema, roles: Sequence[Label]) -> FitConfig:
        n_jobs, verbose = self._shared.get("n_jobs"), self._shared.get("verbose")
        free = [c for c in schema.columns if c not in roles]
        constraints = self._monotone(schema, free)
        parameters, samples = {}, self._allows_samples(schema)
        for name, given in self._given.items():
            signs = constraints.signs[name]
            used = {i: f for i, f in enumerate(schema.features) if f.label in signs}
            lightgbm = self._for_lightgbm(name, free, [feature.label for feature in used.values()])
            if any(signs.values()):
                lightgbm["monotone_constraints"] = list(signs.values())
            elif constraints.choices:
                # Shared options of the constraints are meant for the parameters that have any.
                for setting in ("monotone_penalty", "monotone_constraints_method"):
                    if setting not in self._own[name]:
                        lightgbm.pop(setting, None)
            conflicts.check_monotone(lightgbm, used.values(), self._method["update"])
            conflicts.check_sampling(lightgbm)
            lightgbm["num_threads"] = thread_count(n_jobs)
            patience = given.get("early_stopping_rounds", PATIENCE)
            by_default = bool(patience) and not self._plain
            smooth = given.get("smooth", by_default)
            rounds = given.get("n_estimators", MOST_ROUNDS if patience else ROUNDS_WITHOUT_STOPPING)
            parameters[name] = ParameterConfig(
                features=tuple(used),
                max_rounds=int(rounds) if used and "fixed" not in given else 0,
                patience=patience,
                fixed=given.get("fixed"),
                binning={k: v for k, v in lightgbm.items() if k in lightgbm_params.BINNING},
                trees={k: v for k, v in lightgbm.items() if k not in lightgbm_params.BINNING},
                smooth=bool(smooth and used and rounds and "fixed" not in given),
                given=frozenset(given),
                # With neither smooth terms nor an average, it is the paper's algorithm.
                automatic=by_default and (smooth or self._average != 1),
                allows_sample=samples and given.keys() <= lightgbm_params.FOR_SAMPLES,
            )
        conflicts.warn_of_idle_settings(parameters)
        shape = structure.Structure.of(self._structure, schema)
        conflicts.check_structure(shape, parameters, schema)
        return FitConfig(
            parameters,
            **self._method,
            averages=self._average != 1 and not self._plain,
            n_fits=None if self._average == 1 else self._average,
            structure=shape,
            seed=self.seed,
            n_jobs=n_jobs,
            verbose=verbose,
            choices=constraints.choices,
        )

    def _allows_samples(self, schema: Schema) -> bool:
        """Samples need bins of our own, which all parameters share."""
        factors = [own for own in schema.features if own.kind == "categorical"]
        return (
            self._shared.get("split_on_sample", True)
            and not (self._plain or workers.member() or self._method["update"] == "line_search")
            and not any(lightgbm_params.BINNING.intersection(own) for own in self._given.values())
            and all(len(own.levels) <= byte_bins.MOST_LEVELS for own in factors)
        )

    def _monotone(self, schema: Schema, free: list[Label]) -> monotone.Constraints:
        def signs(settings: Mapping[str, Any], beside: Mapping[str, Any]) -> dict[Label, int]:
            value, order = settings.get("monotone_constraints", {}), beside.get("features", free)
            found = _by_label("monotone_constraints", value, order, free)
            for own in schema.features:
                if own.role and found.get(own.label):
                    raise ValueError(
                        f"monotone_constraints names {own.label!r}, but a {own.role} takes none."
                    )
            return found

        given, shrunk = self._given, [own.label for own in schema.features if not own.role]
        return monotone.for_parameters(
            self._family,
            shared=signs(self._shared, self._shared),
            own={name: signs(self._own[name], given[name]) for name in given},
            features={
                name: [label for label in shrunk if label in own.get("features", free)]
                for name, own in given.items()
            },
            constant=[
                n for n, own in given.items() if "fixed" in own or own.get("n_estimators") == 0
            ],
        )

    def _defaults(self, name: str) -> dict[str, Any]:
        """Where we differ from LightGBM."""
        given = self._given[name]
        cap = MAX_SEARCH if self._method["update"] == "line_search" else MAX_STEP
        # A tree's size may be given by depth or by leaves. The default of the other must not bind.
        depth = given.get("max_depth", -1 if "num_leaves" in given else MAX_DEPTH)
        return {
            "learning_rate": 0.1,
            "max_depth": depth,
            "num_leaves": 2 ** min(depth, 10) if depth > 0 else 31,
            "max_delta_step": 0.0 if self._family.links[name] is IDENTITY else cap,
            "is_enable_sparse": False,
            "enable_bundle": False,
            # The filter would apply one parameter's min_data_in_leaf to all of them.
            "feature_pre_filter": False,
            "seed": self._seeds[name],
        }

    def _for_lightgbm(self, name: str, free: list[Label], labels: list[Label]) -> dict[str, Any]:
        """One parameter's LightGBM settings, with features numbered as in ``labels``."""
        given = self._given[name]
        settings = _layout(given) | self._defaults(name)
        for setting, value in given.items():
            if setting == "monotone_constraints":
                continue
            # A list follows the order of the features that were named beside it.
            beside = self._shared if value is self._shared.get(setting) else given
            order = list(beside.get("features", free))
            if setting in lightgbm_params.PER_FEATURE:
                values = _per_feature(setting, value, order, free, given.get("max_bin", 255))
                settings[setting] = [values[label] for label in labels]
            elif setting == "interaction_constraints":
                settings[setting] = _interactions(value, order, free, labels)
            elif setting == "min_sum_hessian_in_leaf":
                # At 0, LightGBM takes rounding error for rows, and fails on the empty leaf.
                settings[setting] = max(value, 1e-6)
            elif setting not in lightgbm_params.OURS:
                settings[setting] = value
        return conflicts.for_workers(settings) if workers.member() else settings


def _read_average(given: Any) -> int | None:
    """The number of fits to average, where None leaves it to the fit and 1 is a refit."""
    if isinstance(given, bool | np.bool_) or checks.one_of("auto").accepts(given):
        return None if given else 1
    checks.whole(1).check("average, unless it is 'auto' or False,", given)
    return int(given)


def _resolve_per_parameter(family: Family, per_parameter: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(per_parameter, Mapping) or not all(
        isinstance(settings, Mapping) for settings in per_parameter.values()
    ):
        raise TypeError(
            f"per_parameter must look like {{parameter: {{setting: value}}}}: {per_parameter!r}."
        )
    _known(per_parameter, family.parameters, "per_parameter", f"parameter of {family.name!r}")
    resolved = {name: lightgbm_params.resolve(given) for name, given in per_parameter.items()}
    for name, given in resolved.items():
        if shared_only := sorted(lightgbm_params.WHOLE_FIT.intersection(given)):
            raise ValueError(f"{shared_only[0]} holds for the whole fit, not for {name!r} alone.")
        if "fixed" in given and not (link := family.links[name]).accepts(given["fixed"]):
            raise ValueError(f"{name!r} must be {link.domain}, but is fixed at {given['fixed']}.")
    return resolved


def _layout(given: Mapping[str, Any]) -> dict[str, Any]:
    """Left to itself LightGBM picks a layout by timing both, and results do not repeat."""
    return {
        "force_row_wise": not given.get("force_col_wise"),
        "force_col_wise": not given.get("force_row_wise", True),
    }


def _known(names: Iterable[Any], valid: Sequence[Label], setting: str, kind: str) -> list[Label]:
    for name in names:
        if name not in valid:
            raise ValueError(
                f"{setting} names {name!r}, which is no {kind}. {suggestion(name, valid)}"
            )
    return list(names)


def _by_position(names: Iterable[Any], labels: Sequence[Label]) -> list[Any]:
    """LightGBM users give features by number too. Read those as positions among named columns."""
    if not all(isinstance(label, str) for label in labels):
        return list(names)
    numbered = dict(enumerate(labels))
    return [numbered.get(name, name) for name in names]


def _per_feature(
    setting: str, value: Any, order: list[Label], free: list[Label], max_bin: int
) -> dict[Label, Any]:
    _, neutral = lightgbm_params.PER_FEATURE[setting]
    named = _by_label(setting, value, order, free)
    return dict.fromkeys(free, max_bin if neutral is None else neutral) | named


def _by_label(setting: str, value: Any, order: list[Label], free: list[Label]) -> dict[Label, Any]:
    rule, _ = lightgbm_params.PER_FEATURE[setting]
    if not isinstance(value, dict):
        if len(value) != len(order):
            raise ValueError(
                f"{setting} has {len(value)} values for {len(order)} features. "
                "A dict by feature name is safer than a list."
            )
        value = dict(zip(order, value, strict=True))
    for label in _known(value, free, setting, "feature"):
        rule.check(f"{setting} for {label!r}", value[label])
    return dict(value)


def _interactions(
    groups: Any, order: list[Label], free: list[Label], labels: list[Label]
) -> list[list[int]]:
    named = [
        _known(_by_position(group, order), free, "interaction_constraints", "feature")
        for group in groups
    ]
    positions = [[labels.index(label) for label in group if label in labels] for group in named]
    if named and labels and not any(positions):
        # LightGBM would read an empty list as "no constraint".
        raise ValueError(f"interaction_constraints allows none of the features {labels}.")
    return [group for group in positions if group]
