"""Choosing each parameter's route, from runs in which all of them tried one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

import pandas as pd

from cgbm_lgb._fit import dispersion_correction
from cgbm_lgb._fit.loop.cycle import CyclicBooster
from cgbm_lgb._fit.loop.early_stopping import HISTORY, Change

#: A later route must gain this much in the log-likelihood of all validation rows, or it is chance.
MARGIN = 2.0


@dataclass
class Outcome:
    """Runs that have stopped, with the rounds that each parameter keeps."""

    runs: list[CyclicBooster]
    rounds: dict[str, int]
    #: The last round of each stage but the last, for the parameters that went along a route.
    ends: dict[str, list[int]]
    #: By parameter, the rows of ``history``.
    changes: dict[str, list[Change]]
    #: What is added to the intercepts of spreads, so that they hold on new rows.
    widening: Mapping[str, float] = field(default_factory=dict)

    def exchange(self, other: "Outcome", j: str) -> None:
        """Trade all that one parameter has learnt with other runs on the same rows."""
        for own, theirs in zip(self.runs, other.runs, strict=True):
            own.exchange(theirs, j)
        self.rounds[j], other.rounds[j] = other.rounds[j], self.rounds[j]
        self.ends[j], other.ends[j] = other.ends.get(j, []), self.ends.get(j, [])
        self.changes[j], other.changes[j] = other.changes[j], self.changes[j]

    @property
    def history(self) -> pd.DataFrame:
        rows = sorted(chain.from_iterable(self.changes.values()), key=lambda row: row[0])
        return pd.DataFrame(rows, columns=list(HISTORY)).astype(HISTORY)


def better_of(best: Outcome, trial: Outcome) -> Outcome:
    """The best outcome so far, with those parameters of a trial that validate better."""
    margin = MARGIN / sum(run.parts[1].rows.count for run in best.runs)
    lowest, loss = dispersion_correction.loss(best.runs), dispersion_correction.loss(trial.runs)
    # One parameter's gain may rest on another's. So if the trial wins, it gives parameters back.
    if loss < lowest - margin:
        best, trial, lowest, margin = trial, best, loss, -margin
    for j in best.runs[0].learners:
        best.exchange(trial, j)
        if (loss := dispersion_correction.loss(best.runs)) < lowest - margin:
            lowest = loss
        else:
            best.exchange(trial, j)
    return best
