"""What is timed inside a peer's environment, where cgbm-lgb is not installed."""

import warnings
from dataclasses import dataclass, replace

from .adapters import RATE
from .rows import Rows
from .timing import seconds, timed


@dataclass(frozen=True)
class Prepared(Rows):
    """Rows that know their constant spread. Our slow search for it is not the peer's set-up."""

    spread: float = 1.0

    @classmethod
    def of(cls, case, part):
        rows = super().of(case, part)
        return replace(rows, spread=rows.best_spread(rows.y.sum() / rows.w.sum()))

    def best_spread(self, mean):
        return self.spread


def time_fit(fit, train, test, settings):
    """The seconds of a fit, and its parameters for the test rows."""
    warnings.simplefilter("ignore")
    fit(train.take(slice(2_000)), None, replace(settings, rounds=2))  # Imports are not timed.
    took, fitted = timed(lambda: fit(train, None, settings))
    return took, fitted.predict(test)


def time_scoring(X, y, settings):
    import hessboost as hb

    params = {"objective": "dist:normal", "max_depth": settings.depth, "eta": RATE}
    model = hb.train(params, hb.DMatrix(X[: len(y)], y), settings.rounds)
    return seconds(lambda: model.predict_distribution(X))[0]
