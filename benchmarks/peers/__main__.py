"""Measure cgbm-lgb against its peers, and rewrite the tables of docs/peers.md."""

import argparse
import sys
from functools import partial

from . import accuracy, growth, page, results, speed, width
from .environments import PEERS
from .problems import DEVELOPMENT
from .real import real_problems
from .timing import timed
from .unseen import UNSEEN
from .worker import THREADS

ACCURACY = {
    "development": lambda folder: accuracy.simulated(DEVELOPMENT),
    "unseen": lambda folder: accuracy.simulated(UNSEEN),
    "real": lambda folder: accuracy.real(real_problems(folder)),
}
SPEED = {
    "fit": speed.fit,
    "samples": speed.samples,
    "default": speed.default,
    "scoring": speed.scoring,
    "width": width.width,
    "growth": growth.growth,
}
GROUPS = {"accuracy": ACCURACY, "speed": SPEED}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("folder", help="holds the real data, as docs/peers.md lists them")
    parts = ["cache", *GROUPS, *ACCURACY, *SPEED]
    parser.add_argument(
        "--only",
        nargs="+",
        choices=parts,
        default=list(GROUPS),
        metavar="PART",
        help=f"any of: {', '.join(parts)}",
    )
    parser.add_argument(
        "--trial", action="store_true", help="time a twentieth of the rows, and write nothing"
    )
    parser.add_argument(
        "--without",
        nargs="+",
        choices=[peer.name for peer in PEERS],
        default=[],
        metavar="PEER",
        help="peers to leave out of the part 'fit'",
    )
    arguments = parser.parse_args()
    timings = SPEED | {"fit": partial(speed.fit, without=arguments.without)}

    for part in (part for chosen in arguments.only for part in GROUPS.get(chosen, [chosen])):
        if part == "cache":
            results.fill(DEVELOPMENT | real_problems(arguments.folder) | UNSEEN)
            continue
        if part in SPEED:
            took, text = timed(
                partial(timings[part], arguments.folder, 0.05 if arguments.trial else 1)
            )
            text += f"\n\nThreads: {THREADS}."
        else:
            took, text = timed(partial(ACCURACY[part], arguments.folder))
        print(f"## {part}\n\n{text}\n", flush=True)
        print(f"That took {took:.0f} s.\n", file=sys.stderr)
        if not arguments.trial:
            page.rewrite(part, text)


if __name__ == "__main__":
    main()
