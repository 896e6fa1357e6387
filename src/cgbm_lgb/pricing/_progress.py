"""A function of a model shows its progress as the ``verbose`` of its model says."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from cgbm_lgb._estimator.base import Estimator
from cgbm_lgb._estimator.pipelines import layers
from cgbm_lgb._utils import status
from cgbm_lgb.pricing._totals import PolicyTotals

P = ParamSpec("P")
T = TypeVar("T")


def shows_progress(function: Callable[P, T]) -> Callable[P, T]:
    """For a function whose first argument is a ``model``, or a dict of ``models``."""

    @wraps(function)
    def shown(*args: P.args, **kwargs: P.kwargs) -> T:
        given = args[0] if args else kwargs.get("model", kwargs.get("models"))
        models = given.values() if isinstance(given, Mapping) else [given]
        with status.working(function.__name__, status.verbosity_of(map(_verbose, models))):
            return function(*args, **kwargs)

    return shown


def _verbose(model: Any) -> int | None:
    if isinstance(last := layers(model)[-1], Estimator):
        return last.progress_setting()
    return last.verbose if isinstance(last, PolicyTotals) else None
