"""Reading any kind of saved model."""

from typing import Any

from cgbm_lgb import files, persistence
from cgbm_lgb.distributions import Family
from cgbm_lgb.estimator import CGBMRegressor
from cgbm_lgb.training import TrainedRegressor

#: A class saves ``files.write(path, document)`` with its name as ``kind``, and reads the document
#: back in ``_from_document(document, distribution)``. A plain estimator has no ``kind``.
_KINDS: dict[str | None, Any] = {None: CGBMRegressor, "TrainedRegressor": TrainedRegressor}


def load(path: files.PathLike, distribution: Family | None = None) -> Any:
    """Read a model that ``save`` wrote. A damaged file raises ValueError, and runs no code.

    A model of your own family needs an instance of that family as ``distribution``.
    """
    with persistence.opened(path) as document:
        return _KINDS[document.get("kind")]._from_document(document, distribution)
