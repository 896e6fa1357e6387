"""Reading any kind of saved model."""

from typing import Any

from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._model import file_format
from cgbm_lgb._utils import files
from cgbm_lgb.distributions import Family, get_family
from cgbm_lgb.pricing import FrequencySeverity
from cgbm_lgb.training import TrainedRegressor

#: By the ``kind`` in its document, which a plain estimator lacks.
_KINDS: dict[str | None, Any] = {
    None: CGBMRegressor,
    "FrequencySeverity": FrequencySeverity,
    "TrainedRegressor": TrainedRegressor,
}


def load(path: files.PathLike, distribution: Family | tuple[Family, Family] | None = None) -> Any:
    """Read a model that ``save`` wrote. A damaged file raises ValueError, and runs no code.

    A model of your own family needs an instance of that family as ``distribution``. A
    ``FrequencySeverity`` with two of them needs both.
    """
    # These are checked apart from the reading, in which any error is put down to the file.
    families = distribution if isinstance(distribution, tuple) else (distribution,)
    for family in filter(None, families):
        get_family(family)
    with file_format.opened(path) as document:
        kind = _KINDS[document.get("kind")]
        if not isinstance(distribution, tuple) or (kind, len(families)) == (FrequencySeverity, 2):
            return kind._from_document(document, distribution)
    raise TypeError(
        f"{path} holds a {kind.__name__}. Give one family as distribution, or for a "
        "FrequencySeverity the pair (frequency, severity)."
    )
