"""Time and memory of a fit at ten times the rows, each in a new process."""

from . import ours
from .page import duration, table
from .speed import ROWS, simulation
from .timing import PEAK, measured
from .worker import worker


def measure(rows, settings):
    ours.warm_up(simulation("motor_book", 200_000))
    case = simulation("motor_book", rows)
    return measured(lambda: ours.fit(case, **settings))


def growth(folder, scale):
    if not PEAK.exists():
        return "Peak memory is measured on Linux only."
    rows = []
    for name, settings in {f"{ours.ROUNDS} rounds": ours.FIXED, "default": {}}.items():
        found = []
        for size in (ROWS * scale, 10 * ROWS * scale):
            with worker() as call:
                took, peak, added = call(measure, size, settings)
            found.append((took, added))
            rows.append({"fit": name, "rows": f"{size:,.0f}", "time": duration(took)})
            rows[-1] |= {
                "memory added": f"{added:,.0f} MB",
                "peak of the process": f"{peak:,.0f} MB",
            }
        times, memory = (large / small for small, large in zip(*found, strict=True))
        rows.append(
            {
                "fit": name,
                "rows": "ratio",
                "time": f"**{times:.1f}**",
                "memory added": f"**{memory:.1f}**",
            }
        )
    return table(rows)
