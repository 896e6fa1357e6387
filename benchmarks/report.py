"""The report against the default fit, both on all policies of freMTPL2.

    python benchmarks/report.py [FOLDER]

The two take turns, and each time is the median of its turns. The first report of a process also
imports matplotlib and loads compiled code, so its time is given too.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

from peers.timing import timed

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

TURNS = 3


def seconds(function, *arguments):
    return timed(partial(function, *arguments))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    policies = cg.datasets.load_fremtpl2(parser.parse_args().folder)
    y = policies["ClaimNb"]
    arguments = {"exposure": "Exposure", "features": FEATURES, "verbose": False}
    tariff = cg.CGBMRegressor("poisson", max_depth=1, **arguments).fit(policies, y)
    model = cg.CGBMRegressor("negative_binomial", **arguments)
    times = {"fit": [], "report": [], "report with a baseline": []}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        for _ in range(TURNS):
            times["fit"].append(seconds(model.fit, policies, y))
            times["report"].append(seconds(cg.report, model, policies, y, path))
            times["report with a baseline"].append(
                seconds(cg.report, model, policies, y, path, tariff)
            )
        size = path.stat().st_size
    print(f"{len(policies):,} policies, trees {model.n_trees_}, a page of {size / 1e6:.1f} MB")
    fit = statistics.median(times["fit"])
    for name, turns in times.items():
        median = statistics.median(turns)
        print(f"{name:24}{median:6.1f} s, {median / fit:.2f} of the fit; first {turns[0]:.1f} s")


if __name__ == "__main__":
    main()
