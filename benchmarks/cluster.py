"""Time, memory and traffic of a fit on two workers, against one process on the same cores.

python -m benchmarks.cluster [ROWS]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import cgbm_lgb as cg

from .peers import ours
from .peers.page import duration, table
from .peers.problems import DEVELOPMENT
from .peers.timing import measured, peak, reset_peak

WORKERS = 2
ROWS_PER_FILE = 500_000
MODEL = {"distribution": "negative_binomial", "exposure": "exposure", "verbose": False}
FITS = {"100 rounds": ours.FIXED, "default": {}}
BOOK = DEVELOPMENT["motor_book"]


def draw(seed):
    frame, y, _, _ = BOOK.draw(np.random.default_rng(seed), ROWS_PER_FILE)
    return frame.assign(claims=y)


def fit(model, frame):
    return model.fit(frame.drop(columns="claims"), frame["claims"])


def described(model):
    test = draw(10**6)
    loss = -model.score(test, test["claims"])
    return {"trees": sum(model.n_trees_.values()), "test loss": f"{loss:.5f}"}


def alone(files, settings):
    model = cg.CGBMRegressor(**MODEL, **settings, n_jobs=WORKERS)
    fit(cg.CGBMRegressor(**MODEL, n_estimators=2, early_stopping_rounds=None), draw(0))
    took, most, _ = measured(lambda: fit(model, pd.read_parquet(files)))
    return took, most, described(model)


def together(files, settings):
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **on_loopback) as cluster,
        Client(cluster) as client,
    ):
        model = cg.dask.DaskCGBMRegressor(**MODEL, n_estimators=2, early_stopping_rounds=None)
        fit(model, dd.read_parquet(files[:WORKERS]))  # Imports are not timed.
        client.run(reset_peak)
        model, before = cg.dask.DaskCGBMRegressor(**MODEL, **settings), traffic()
        took, own, _ = measured(lambda: fit(model, dd.read_parquet(files)))
        return took, own, max(client.run(peak).values()), traffic() - before, described(model)


def traffic():
    """Bytes on loopback, which has those of LightGBM, the sums and Dask's own messages."""
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def in_a_new_process(job, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def compare(files, name, settings):
    base, base_memory, local = in_a_new_process(alone, files, settings)
    took, client, worker, sent, ours = in_a_new_process(together, files, settings)
    row = {"fit": name, "rows": f"{len(files) * ROWS_PER_FILE:,}"}
    row |= {"one process": f"{duration(base)}, {base_memory:,.0f} MB"}
    row |= {"two workers": f"{duration(took)} ({took / base:.2f})"}
    row |= {"the larger worker": f"{worker:,.0f} MB ({worker / base_memory:.2f})"}
    row |= {
        "client": f"{client:,.0f} MB",
        "traffic per tree": f"{sent / ours['trees'] / 1e3:.0f} kB",
    }
    return row | {key: f"{local[key]} / {ours[key]}" for key in ours}


def main(rows=20_000_000):
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"{k}.parquet")) for k in range(int(rows) // ROWS_PER_FILE)]
        for seed, file in enumerate(files):
            draw(seed).to_parquet(file)
        tenth = files[: max(len(files) // 10, WORKERS)]
        results = [compare(tenth, "100 rounds", ours.FIXED)]
        results += [compare(files, *fit) for fit in FITS.items()]
    print(table(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
