"""Scoring a default model, and a cold ``python -m cgbm_lgb``, against an earlier release.

    python -m benchmarks.released SOURCE FOLDER [--only scoring|cold] [--cpu] [--keep MODELS]

SOURCE is the release's ``src`` folder, and FOLDER has the real data. Each version fits its own
default model to the same rows, and scores rows drawn from those. The two take turns, and each time
is the least of its turns. A cold run starts with an empty numba cache, and is timed in CPU seconds.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import cgbm_lgb as cg

from .peers.page import duration, table
from .peers.problems import DEVELOPMENT
from .peers.real import real_problems

OURS = Path(__file__).parents[1] / "src"
#: The rows of a call, and the calls in a turn.
SIZES = {1: 50, 1_000: 10, 600_000: 1}
TURNS = 3


def python(source, *arguments, **variables):
    """Run Python on one version of the package, and return what it prints."""
    environment = os.environ | {"PYTHONPATH": str(Path(source).absolute())} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


def one_turn(data, path, clock):
    """Seconds by call, for whichever version this process has. It fits only if it has no model."""
    family, exposure, X, y = pickle.loads(Path(data).read_bytes())
    if not Path(path).exists():
        cg.CGBMRegressor(family, exposure=exposure).fit(X, y).save(path)
    rows = X.iloc[np.random.default_rng(0).integers(len(X), size=max(SIZES))]

    def least(job, calls=1):
        return min(timeit.repeat(job, timer=getattr(time, clock), repeat=calls, number=1))

    cg.load(path).predict_dist(rows[:10_000])  # This loads the compiled code.
    times, model = {"`load`": least(partial(cg.load, path))}, cg.load(path)
    times["first `predict`, of 1 row"] = least(partial(model.predict, rows[:1]))
    for method in ("predict", "predict_dist"):
        getattr(model, method)(rows[:1])
        for size, calls in SIZES.items():
            job = partial(getattr(model, method), rows[:size])
            times[f"`{method}` of {size:,}"] = least(job, calls)
    return times


def compared(ours, released):
    ratio = f"{ours / released:.2f}"
    return {"now": duration(ours), "released": duration(released), "times as long": ratio}


def scoring(source, folder, models, clock):
    problems = real_problems(folder) | DEVELOPMENT
    for name in ("fremtpl2_counts", "australian_injuries", "paper_normal"):
        case, data = problems[name](0), Path(models, f"{name}.pickle")
        data.write_bytes(pickle.dumps((case.family, case.exposure, case.train, case.y)))
        turn = "-m", __spec__.name, "--turn"
        turns = {"now": [], "released": []}
        for _ in range(TURNS):
            for (version, own), place in zip(turns.items(), (OURS, source), strict=True):
                path = Path(models, f"{name}-{version}.cgbm")
                own.append(pickle.loads(python(place, *turn, data, path, clock)))
        for call in turns["now"][0]:
            times = (min(each[call] for each in own) for own in turns.values())
            yield {"problem": f"`{name}`", "call": call} | compared(*times)


def cold(source):
    with tempfile.TemporaryDirectory() as folder:
        before, report = os.times(), Path(folder, "report.html")
        python(source, "-m", "cgbm_lgb", "--report", report, NUMBA_CACHE_DIR=folder)
        after = os.times()
    used = after.children_user + after.children_system
    return used - before.children_user - before.children_system


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="the src folder of the release")
    parser.add_argument("folder", help="the folder with the real data")
    parser.add_argument("--only", choices=["scoring", "cold"])
    parser.add_argument("--cpu", action="store_true", help="time the scoring in CPU seconds too")
    parser.add_argument("--keep", metavar="MODELS", help="a folder that keeps the fitted models")
    options = parser.parse_args()
    if options.only != "cold":
        clock = "process_time" if options.cpu else "perf_counter"
        with tempfile.TemporaryDirectory() as scratch:
            rows = scoring(options.source, options.folder, options.keep or scratch, clock)
            print(table([*rows]), end="\n\n", flush=True)
    if options.only != "scoring":
        times = compared(cold(OURS), cold(options.source))
        print(table([{"command": "`python -m cgbm_lgb`, cold"} | times]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--turn"]:
        sys.stdout.buffer.write(pickle.dumps(one_turn(*sys.argv[2:])))
    else:
        main()
