"""Test losses with default settings, against the peers'."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.stats import gmean

from . import ours, results
from .cases import Case, paired
from .environments import LIGHTGBM, PEERS
from .page import table

FLOOR = 0.001
MARGIN = 0.05
COVERAGE_FROM_ROWS = 5_000


@dataclass(frozen=True)
class Comparison:
    """All models on one problem. Losses have a row for each seed and a column for each test row.

    Where the truth is known, they are in excess of its own.
    """

    name: str
    case: Case
    ours: np.ndarray
    peers: dict
    depths: dict
    coverage: float | None

    @property
    def ratio(self):
        best = min(losses.mean() for peer, losses in self.peers.items() if peer != LIGHTGBM)
        return max(self.ours.mean(), FLOOR) / max(best, FLOOR)

    def leads(self):
        """For each peer that did not diverge, its lead over us and the standard error of that."""
        finite = {peer: losses for peer, losses in self.peers.items() if np.isfinite(losses).all()}
        return {peer: paired(self.ours, losses) for peer, losses in finite.items()}

    def ahead(self):
        least = MARGIN * self.ours.mean() if self.case.truth else 0
        return [p.name for p, (lead, error) in self.leads().items() if lead > max(least, 2 * error)]


@cache
def compare(name, problem):
    results.fill({name: problem})
    cases = [problem(seed) for seed in problem.seeds]
    predicted = [(c, ours.fit(c, seed).predict_params(c.test)) for seed, c in enumerate(cases)]
    case, found = cases[0], results.cached_losses(name, cases)
    true = np.array([c.losses(c.truth) for c in cases]) if case.truth else 0
    has_intervals = case.family != "negative_binomial" and len(case.y) >= COVERAGE_FROM_ROWS
    return Comparison(
        name,
        case,
        ours=np.array([c.losses(parameters) for c, parameters in predicted]) - true,
        peers={peer: losses - true for peer, (_, losses) in found.items()},
        depths={peer: depth for peer, (depth, _) in found.items()},
        coverage=np.mean([c.coverage(p) for c, p in predicted]) if has_intervals else None,
    )


def losses_row(comparison, show):
    row = {"problem": f"`{comparison.name}`", "family": comparison.case.family.replace("_", " ")}
    row |= {"rows": f"{len(comparison.case.y):,}", "cgbm-lgb": show(comparison.ours.mean())}
    row |= dict.fromkeys((peer.name for peer in PEERS), "")
    for peer, losses in comparison.peers.items():
        loss, depth = losses.mean(), comparison.depths[peer]
        row[peer.name] = f"{show(loss)} ({depth})" if np.isfinite(loss) else "diverged"
    return row


def verdict_row(comparison, show):
    peer, (lead, error) = max(comparison.leads().items(), key=lambda item: item[1])
    row = {"problem": f"`{comparison.name}`"}
    if comparison.case.truth:
        row["ratio"] = f"{comparison.ratio:.2f}"
    row |= {"best of the others": peer.name, "its lead": f"{show(lead)} ± {show(error)}"}
    row["clearly ahead"] = ", ".join(comparison.ahead()) or "none"
    row["90% coverage"] = f"{comparison.coverage:.1%}" if comparison.coverage else ""
    return row


def tables(problems, show):
    comparisons = [compare(*item) for item in problems.items()]
    return "\n\n".join(
        table([row(c, show) for c in comparisons]) for row in (losses_row, verdict_row)
    )


def simulated(problems):
    comparisons = [compare(*item) for item in problems.items()]
    coverage = [c.coverage for c in comparisons if c.coverage]
    return tables(problems, lambda loss: f"{1000 * loss:.1f}") + (
        f"\n\nOver these {len(comparisons)} problems, the geometric mean of the ratio is "
        f"**{gmean([c.ratio for c in comparisons]):.3f}**. Another model is clearly ahead on "
        f"{sum(bool(c.ahead()) for c in comparisons)}.\n"
        f"Coverage runs from {min(coverage):.1%} to {max(coverage):.1%}."
    )


def real(problems):
    counts = compare("fremtpl2_counts", problems["fremtpl2_counts"])
    return f"{tables(problems, '{:.5f}'.format)}\n\n{with_the_exposure_as_a_feature(counts)}"


def with_the_exposure_as_a_feature(comparison):
    case = comparison.case
    train, test = (own.assign(copy=own[case.exposure]) for own in (case.train, case.test))
    losses = case.losses(ours.fit(replace(case, train=train)).predict_params(test))
    peer, (lead, error) = max(replace(comparison, ours=losses).leads().items(), key=lambda x: x[1])
    return (
        f"With a copy of the exposure as a feature, our loss on `{comparison.name}` is "
        f"{losses.mean():.5f}, and the lead of {peer.name} is {lead:.5f} ± {error:.5f}."
    )
