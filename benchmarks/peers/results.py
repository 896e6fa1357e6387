"""The peers' predictions for the test rows, fitted once and then read from the cache."""

import ast
import hashlib
import inspect
import sys
import time
import warnings
from contextlib import ExitStack

import numpy as np

from .adapters import PATIENCE, RATE, Settings, lightgbm_params
from .cases import POISSON_SIZE
from .environments import CACHE, PEERS
from .rows import Rows
from .worker import THREADS, worker

DEPTHS = (3, 6)
MOST_ROUNDS = 3_000
HOLDOUT = 0.2


def fit_and_predict(fit, train, test, settings):
    """In the peer's environment: the parameters of the test rows, and how they came about."""
    warnings.simplefilter("ignore")
    np.random.seed(settings.seed)  # noqa: NPY002 - NGBoost draws from the global generator.
    held = np.random.default_rng(settings.seed).permutation(len(train.y)) < HOLDOUT * len(train.y)
    holdout = train.take(held)
    try:
        fitted = fit(train.take(~held), holdout, settings)
    except ValueError as error:
        # NGBoost says so, or draws from impossible parameters. Any other error is the harness's.
        if not any(sign in str(error) for sign in ("diverged", "Domain error", "too large")):
            raise
        return test.parameters(np.nan, np.nan) | {"rounds": 0}
    predicted = fitted.predict(holdout)
    ours, own = holdout.loss(predicted), fitted.holdout_loss
    comparable = np.isfinite(ours) and np.max(predicted.get("size", 0)) < POISSON_SIZE
    if own is not None and comparable and not np.isclose(ours, own, rtol=1e-4):
        raise AssertionError(f"The holdout loss is {own} by the peer, and {ours} by SciPy")
    return fitted.predict(test) | {"rounds": fitted.rounds}


def digest(*parts):
    found = hashlib.sha256()
    for part in parts:
        found.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return found.hexdigest()[:16]


def paths(name, seed, case):
    """The file of each peer and depth. Its name changes with the data, the pins or the code."""
    train, test = Rows.of(case, "train"), Rows.of(case, "test")
    data = digest(case.family, case.exposure, train.levels, case.y)
    data += digest(*train.columns.values(), *test.columns.values())
    files = {}
    for peer in (peer for peer in PEERS if peer.takes(case)):
        code = [
            ast.unparse(ast.parse(inspect.getsource(part)))  # Without comments and layout.
            for part in (peer.fit, lightgbm_params, Rows)
        ]
        key = digest(data, peer.pins, code, RATE, PATIENCE, MOST_ROUNDS, HOLDOUT)
        for depth in DEPTHS:
            files[peer, depth] = CACHE / "results" / f"{name}-{seed}-{peer.name}-{depth}-{key}.npz"
    return files


def fill(problems, peers=PEERS):
    """Fit whatever the cache lacks."""
    (CACHE / "results").mkdir(parents=True, exist_ok=True)
    runs = [(name, seed) for name, problem in problems.items() for seed in problem.seeds]
    with ExitStack() as stack:
        workers = {}
        for name, seed in runs:
            case = problems[name](seed)
            train, test = Rows.of(case, "train"), Rows.of(case, "test")
            for (peer, depth), path in paths(name, seed, case).items():
                if path.exists() or peer not in peers:
                    continue
                if peer not in workers:
                    workers[peer] = stack.enter_context(worker(peer.python()))
                start, settings = time.perf_counter(), Settings(depth, MOST_ROUNDS, THREADS, seed)
                result = workers[peer](fit_and_predict, peer.fit, train, test, settings)
                np.savez(unfinished := path.with_suffix(".part.npz"), **result)
                unfinished.replace(path)
                took = f"{result['rounds']} rounds, {time.perf_counter() - start:.1f} s"
                print(f"{name}, seed {seed}: {peer.name}, depth {depth}, {took}", file=sys.stderr)


def cached_losses(name, cases):
    """For each peer, its better depth and the test losses there, with a row for each seed.

    The depth is chosen on the test rows, which favours the peer. A fit that diverged has an
    infinite loss. A peer is left out until the cache has all of its fits.
    """
    files = [paths(name, seed, case) for seed, case in enumerate(cases)]

    def read(case, path):
        with np.load(path) as parameters, np.errstate(all="ignore"):
            return np.nan_to_num(case.losses(parameters), nan=np.inf, posinf=np.inf)

    found = {}
    for peer in (peer for peer in PEERS if peer.takes(cases[0])):
        if all(own[peer, depth].exists() for own in files for depth in DEPTHS):
            losses = {
                depth: np.array(
                    [read(c, own[peer, depth]) for c, own in zip(cases, files, strict=True)]
                )
                for depth in DEPTHS
            }
            found[peer] = min(losses.items(), key=lambda item: item[1].mean())
    return found
