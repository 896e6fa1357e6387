"""Which family suits the data: several, cross-validated on the same folds."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from cgbm_lgb._data import folds, frames, repeats
from cgbm_lgb._data.observations import Observations
from cgbm_lgb._estimator.inputs import check_training_rows
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit.new_rows import objective_on
from cgbm_lgb._utils import messages, workers
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.dask._estimator import CLUSTER_ARGUMENTS, DaskCGBMRegressor
from cgbm_lgb.diagnostics._evaluation.comparing import masses, mean_and_error
from cgbm_lgb.distributions import Family, get_family


def compare_families(
    families: Iterable[str | Family] | Mapping[str, str | Family],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    cv: Any = None,
    per_parameter: Mapping[str, Mapping[str, Any]] | None = None,
    **arguments: Any,
) -> pd.DataFrame:
    """Rank families by their log-likelihood on the same validation rows, the best first.

    Each fit chooses its stopping times on a holdout within its own training rows, so a family
    with more parameters gains nothing from having more stopping times.

    Parameters
    ----------
    families : names or instances, or a dict of them by label
    cv : as for ``CGBMRegressor``
    per_parameter : dict
        Each entry applies to the families that have that parameter.
    **arguments
        Any others of ``CGBMRegressor``, for all families. With a Dask DataFrame or a ``client``,
        they are those of ``DaskCGBMRegressor``, and every fit runs on all workers.

    Returns
    -------
    DataFrame
        For each family, the weighted mean ``log_likelihood`` and its ``standard_error``, and its
        ``difference`` from the best with the ``difference_standard_error``. That last one is from
        paired rows, and is the one to judge a difference by. Groups count as one observation.
    """
    cluster = {k: arguments.pop(k) for k in CLUSTER_ARGUMENTS if k in arguments}
    models = _models(families, per_parameter or {}, arguments)
    if cluster or frames.is_dask(X):
        runner = DaskCGBMRegressor(**cluster, **arguments)
        return runner.on_workers(
            lambda _, **rows: _compare(models, cv, **rows), X, y, sample_weight
        )
    return _compare(models, cv, X, y, sample_weight)


def _compare(
    models: Mapping[str, CGBMRegressor], cv: Any, X: Any, y: Any, sample_weight: Any = None
) -> pd.DataFrame:
    frame = frames.as_frame(X)
    checked = {
        label: check_training_rows(model.get_params(deep=False), frame, y, sample_weight)
        for label, model in models.items()
    }
    _refuse_mass_against_density({label: (c.family, c.rows) for label, c in checked.items()})
    _, roles, settings, _, rows, *_ = next(iter(checked.values()))
    kept, groups = rows.informative(), folds.read_groups(frame, roles.groups)
    features = settings.features(frames.labels_of(frame), roles.labels)
    keep = settings.categorical(frames.labels_of(frame))
    rows = replace(rows, groups=groups)
    found, features = repeats.for_folds(cv, frame[kept], rows[kept], features, keep)
    if groups is None and found.groups is not None:
        groups = np.zeros(len(frame), dtype=np.intp)
        groups[kept] = found.groups
    splits = folds.split(cv, frame, replace(rows, groups=groups), features, kept, settings.seed)
    frame, rows = frame[kept], rows[kept]

    def part(chosen: IntArray) -> tuple[pd.DataFrame, Array, Array | None]:
        own = rows[chosen]
        return frame.iloc[chosen], own.y, None if sample_weight is None else own.weight

    def held_out_logpdf(model: CGBMRegressor, train: IntArray, held_out: IntArray) -> Array:
        # Extrapolation does not bear on the scores, and they show a poor family themselves.
        with messages.without(f"{folds.UNSEEN}|.* (extrapolation|poorly|no finite mean)"):
            return objective_on(clone(model).fit(*part(train)).model_, *part(held_out)).logpdf()

    logpdfs = {
        label: np.concatenate([held_out_logpdf(model, *split) for split in splits])
        for label, model in models.items()
    }
    scored = np.concatenate([held_out for _, held_out in splits])
    units = scored if groups is None else groups[kept][scored]
    if groups is None and workers.member():
        # Unrelated rows may share a unit, which keeps the sums over workers short.
        units = units % workers.GROUP_NUMBERS
    return _ranked(logpdfs, rows.weights[scored], units)


def _models(
    families: Any, per_parameter: Mapping[str, Mapping[str, Any]], arguments: Mapping[str, Any]
) -> dict[str, CGBMRegressor]:
    if isinstance(families, str | Family) or not (families := _labelled(families)):
        raise ValueError("families must be a list of names or instances, with at least one.")
    names = {name for family in families.values() for name in family.parameters}
    for name in set(per_parameter) - names:
        raise ValueError(f"No family has a parameter {name!r}. {suggestion(name, sorted(names))}")
    return {
        label: CGBMRegressor(
            family,
            cv=folds.HOLDOUT,
            per_parameter={
                name: own for name, own in per_parameter.items() if name in family.links
            },
            **arguments,
        )
        for label, family in families.items()
    }


def _labelled(families: Any) -> dict[str, Family]:
    if isinstance(families, Mapping):
        return {label: get_family(family) for label, family in families.items()}
    return {f if isinstance(f, str) else repr(f): get_family(f) for f in families}


def _refuse_mass_against_density(candidates: Mapping[str, tuple[Family, Observations]]) -> None:
    kinds = {
        label: masses(family, rows.y[rows.informative()])
        for label, (family, rows) in candidates.items()
    }
    first, *others = kinds
    for other in others:
        if workers.anywhere((kinds[first] != kinds[other]).any()):
            raise ValueError(
                f"{first!r} and {other!r} cannot be compared: on some rows one of them gives a "
                "probability, and the other a density."
            )


def _ranked(logpdfs: Mapping[str, Array], weight: Array, units: IntArray) -> pd.DataFrame:
    estimate = partial(mean_and_error, weight=weight, units=units)
    order = sorted(logpdfs, key=lambda label: -estimate(logpdfs[label])[0])
    return pd.DataFrame(
        [
            [*estimate(logpdfs[label]), *estimate(logpdfs[label] - logpdfs[order[0]])]
            for label in order
        ],
        pd.Index(order, name="family"),
        ["log_likelihood", "standard_error", "difference", "difference_standard_error"],
    )
