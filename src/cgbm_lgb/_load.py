"""Reading any kind of saved model."""

from typing import Any

from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._model import file_format
from cgbm_lgb._utils import files
from cgbm_lgb.distributions import Family, get_family
from cgbm_lgb.pricing import FrequencySeverity, Perils
from cgbm_lgb.pricing._discrimination_free import DiscriminationFree
from cgbm_lgb.tariff import Tariff
from cgbm_lgb.training import TrainedRegressor

_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        CGBMRegressor,
        DiscriminationFree,
        FrequencySeverity,
        Perils,
        Tariff,
        TrainedRegressor,
    )
}


def load(path: files.PathLike, distribution: Family | tuple[Family, ...] | None = None) -> Any:
    """Read a model that ``save`` wrote. A damaged file raises ValueError, and runs no code.

    Parameters
    ----------
    path : str or path
        The model file.
    distribution : Family, or a pair of them
        For a model of your own family, an instance of that family. A ``FrequencySeverity`` with
        two of them needs both. ``Perils`` takes one such pair for all, or each peril's two in turn.

    Returns
    -------
    CGBMRegressor, TrainedRegressor, FrequencySeverity, Perils or Tariff
        The fitted estimator, of the kind that was saved.
    """
    given = distribution if isinstance(distribution, tuple) else (distribution,)
    # These are checked apart from the reading, in which any error is put down to the file.
    families = [None if own is None else get_family(own) for own in given]
    with file_format.opened(path, families or [None]) as content:
        estimator = _estimator(content)
    saved = [model.family for model in content.all_models]
    if isinstance(distribution, tuple) and (len(saved) < 2 or len(families) not in (2, len(saved))):
        raise TypeError(
            f"{path} holds a {content.kind}. Give one family as distribution, or for a "
            "FrequencySeverity the pair (frequency, severity)."
        )
    if len(saved) == 1 and families[0] and type(families[0]) is not type(saved[0]):
        raise ValueError(f"{path} is a model of {saved[0]!r}, not of {distribution!r}.")
    return estimator


def _estimator(content: file_format.ModelFile) -> Any:
    return _KINDS[content.kind].from_file(content, *map(_estimator, content.estimators))
