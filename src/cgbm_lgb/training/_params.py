"""LightGBM's ``params``, sorted into the estimator's arguments and what only LightGBM reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm as lgb
import numpy as np

from cgbm_lgb._estimator.regressor import ARGUMENTS, CGBMRegressor
from cgbm_lgb._fit import lightgbm_params
from cgbm_lgb._utils import checks
from cgbm_lgb._utils.messages import listing, suggestion, warn
from cgbm_lgb._utils.threads import thread_count
from cgbm_lgb.distributions import Family, Tweedie

#: Each objective's family, and its other names.
_OBJECTIVES = {
    "regression": ("normal", "regression_l2 l2 mean_squared_error mse l2_root rmse"),
    "poisson": ("poisson", ""),
    "gamma": ("gamma", ""),
    "tweedie": ("tweedie", ""),
    "binary": ("binomial", ""),
}
_MAIN_OBJECTIVES = {
    alias: name for name, (_, aliases) in _OBJECTIVES.items() for alias in (name, *aliases.split())
} | {"root_mean_squared_error": "regression"}

#: Settings that the estimator refuses, each with its aliases.
_NATIVE = {
    "objective": "objective_type app application loss",
    "metric": "metrics metric_types",
    "alpha": "",
    "boost_from_average": "",
    "early_stopping_min_delta": "",
    "fair_c": "",
    "first_metric_only": "",
    "poisson_max_delta_step": "",
    "tweedie_variance_power": "",
}
#: These act on LightGBM's command line only, or on objectives that sample.
_WITHOUT_EFFECT = {
    "is_provide_training_metric": "training_metric is_training_metric train_metric",
    "metric_freq": "output_freq",
    "objective_seed": "",
}
_MAIN_NAMES = lightgbm_params.MAIN_NAMES | {
    alias: name for name, own in (_NATIVE | _WITHOUT_EFFECT).items() for alias in own.split()
}


@dataclass(frozen=True)
class Request:
    """One call of ``train`` or ``cv``, less its data."""

    #: All of the estimator's arguments, and the keywords that would make the same model again.
    arguments: dict[str, Any]
    keywords: dict[str, Any]
    #: What goes to LightGBM as it is: any objective, the metrics, and their options.
    native: dict[str, Any]
    weight_is: str | None
    callbacks: list[Any]

    @property
    def objective(self) -> str | None:
        return self.native.get("objective")

    @property
    def threads(self) -> dict[str, int]:
        """For every Dataset and Booster: one without it resets the count of the whole process."""
        given = lightgbm_params.resolve({"n_jobs": self.arguments["n_jobs"]})
        return {"num_threads": thread_count(given.get("n_jobs"))}


def by_main_name(params: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are given, under names without aliases."""
    return lightgbm_params.without_aliases(
        {name: value for name, value in params.items() if value is not None}, _MAIN_NAMES
    )


def read(
    params: Mapping[str, Any], train_set: lgb.Dataset, rounds: int, callbacks: Sequence[Any] | None
) -> Request:
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict, not {type(params).__name__}.")
    binning = by_main_name(train_set.get_params())
    if train_set.categorical_feature != "auto" or train_set.pandas_categorical:
        binning.pop("categorical_feature", None)  # LightGBM's own copy of the Dataset's.
    given: dict[str, Any] = {"n_estimators": rounds} | binning | by_main_name(params)
    if isinstance(named := given.get("categorical_feature"), str) and named == "auto":
        del given["categorical_feature"]
    for name in [name for name in _WITHOUT_EFFECT if name in given]:
        warn(f"{name}={given.pop(name)!r} has no effect, as in lightgbm.train.")
    refused = {"average", "checkpoint", "controls", "cv", "groups", "split_on_sample", "trend"}
    for name in refused.intersection(given):
        raise ValueError(f"{name} is for CGBMRegressor, and not for train or cv.")
    patience = given.pop("early_stopping_rounds", 0)
    checks.whole(-1).check("early_stopping_rounds", patience)
    native = {name: given.pop(name) for name in _NATIVE if name in given}
    if (weight_is := given.pop("weight_is", None)) is not None:
        checks.one_of("exposure", "sample_weight").check("weight_is", weight_is)
    checks.FLAG.check("boost_from_average", native.get("boost_from_average", True))
    stop_at = native.pop("first_metric_only", False), native.pop("early_stopping_min_delta", 0.0)
    callbacks = list(callbacks or [])
    if patience > 0:
        verbose = given.get("verbose", 1) > 0
        callbacks.append(lgb.early_stopping(patience, stop_at[0], verbose, stop_at[1]))

    if "distribution" in given:
        patience = _for_distribution(given, native, callbacks)
    else:
        patience = None
        _for_objective(given, native)
    keywords = given | native | ({"weight_is": weight_is} if weight_is else {})
    arguments = CGBMRegressor().get_params() | given | {"early_stopping_rounds": patience}
    return Request(arguments, keywords, native, weight_is, callbacks)


def family_of(objective: object, native: Mapping[str, Any]) -> str | Family:
    if (name := _main_objective(objective)) == "tweedie":
        power = native.get("tweedie_variance_power")
        return Tweedie(1.5 if power is None else power)
    return _OBJECTIVES[name][0]


def _main_objective(name: object) -> str:
    if not isinstance(name, str) or name.lower() not in _MAIN_OBJECTIVES:
        raise ValueError(
            f"The objective {name!r} has no distribution here. {suggestion(name, _OBJECTIVES)} "
            "For any other loss, give 'distribution' in its place."
        )
    return _MAIN_OBJECTIVES[name.lower()]


def _for_objective(given: dict[str, Any], native: dict[str, Any]) -> None:
    native["objective"] = objective = _main_objective(native.get("objective", "regression"))
    if ours := sorted(set(given).intersection(ARGUMENTS).difference(lightgbm_params.RULES)):
        raise ValueError(
            f"An objective boosts the mean as LightGBM does, so {listing(ours)} cannot apply. "
            "Give 'distribution' in its place."
        )
    native |= {k: given.pop(k) for k in ("enable_bundle", "feature_pre_filter") if k in given}
    given["distribution"] = family_of(objective, native)
    _warn_of_idle(native, objective)


def _for_distribution(
    given: dict[str, Any], native: dict[str, Any], callbacks: list[Any]
) -> int | None:
    """Take over early stopping, so that each parameter can stop alone, and return the patience."""
    if "objective" in native:
        raise ValueError(
            "Give 'objective' to boost the mean as LightGBM does, or 'distribution' to boost every "
            "parameter, but not both."
        )
    asked, power = given["distribution"], native.get("tweedie_variance_power")
    # A result of train has both the power and the family that was made from it.
    if power is not None and (
        asked == "tweedie" or (type(asked) is Tweedie and asked.power == power)
    ):
        given["distribution"] = family_of("tweedie", native)
        _warn_of_idle(native, "tweedie")
    else:
        _warn_of_idle(native, None)
    stoppers = [own for own in callbacks if hasattr(own, "stopping_rounds")]
    callbacks[:] = [own for own in callbacks if own not in stoppers]
    if any(np.any(own.min_delta) for own in stoppers):
        reason = lightgbm_params.REASONS["early_stopping_min_delta"]
        raise ValueError(f"With 'distribution', early stopping takes no min_delta: {reason}.")
    if given.get("update") == "line_search" and any(map(is_early, callbacks)):
        raise ValueError("With update='line_search', a callback cannot change the settings.")
    return min((own.stopping_rounds for own in stoppers if own.stopping_rounds > 0), default=None)


def is_early(callback: Any) -> bool:
    """Whether LightGBM runs a callback before each round."""
    return getattr(callback, "before_iteration", False)


def _warn_of_idle(native: dict[str, Any], objective: str | None) -> None:
    """Options of another objective than this one, which LightGBM would ignore as well."""
    metrics = str(native.get("metric"))
    used = {
        "poisson_max_delta_step": objective == "poisson",
        "tweedie_variance_power": objective == "tweedie" or "tweedie" in metrics,
        "boost_from_average": "objective" in native or native.get("boost_from_average"),
        "alpha": "huber" in metrics or "quantile" in metrics,
        "fair_c": "fair" in metrics,
    }
    for name in [name for name in used if name in native and not used[name]]:
        warn(f"{name}={native.pop(name)!r} belongs to another objective, and has no effect.")
