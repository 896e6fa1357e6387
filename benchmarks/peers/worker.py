"""Call functions of this package in another interpreter, which stays alive between calls."""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

#: ``OMP_NUM_THREADS`` limits every library alike, also those that do not read it themselves.
THREADS = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count())


@contextmanager
def worker(python=sys.executable):
    """Yield ``call(function, *arguments)``, which runs in a new process of ``python``."""
    root = str(Path(__file__).parents[2])
    command = [
        python,
        "-c",
        f"import sys; sys.path[0] = {root!r}; import {__name__} as w; w.serve()",
    ]
    environment = os.environ | {"RAYON_NUM_THREADS": str(THREADS)}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:

        def call(function, *arguments):
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            if not process.stdout.peek(1):
                raise RuntimeError(f"{function.__name__} failed in {python}: see above")
            return pickle.load(process.stdout)

        yield call


def serve():
    # Answers get the real standard output, and whatever the libraries print goes nowhere.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    while sys.stdin.buffer.peek(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), answers)
        answers.flush()
