"""The peers at pinned versions, each in an environment of its own under the cache folder."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import adapters
from .cases import SPREAD

CACHE = Path(os.environ.get("CGBM_LGB_PEERS", Path.home() / ".cache/cgbm-lgb/peers")).absolute()
STACK = "numpy==2.4.6 scipy==1.17.1 pandas==3.1.2 scikit-learn==1.9.1"
OLD_STACK = "numpy==2.3.5 scipy==1.16.3 pandas==2.2.3 scikit-learn==1.7.2"


@dataclass(frozen=True)
class Peer:
    name: str
    fit: Callable
    pins: str
    families: tuple[str, ...] = tuple(SPREAD)
    most_rows: float = float("inf")

    def takes(self, case):
        return case.family in self.families and len(case.y) <= self.most_rows

    def python(self):
        """The interpreter of this peer's environment, which is made if it lacks a pin."""
        folder = CACHE / "environments" / self.name.lower()
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pins = self.pins.split()
        if subprocess.run([python, "-I", "-c", HAS_PINS, *pins], capture_output=True).returncode:
            uv = shutil.which("uv")
            pip = [uv, "pip", "install", "-p", python] if uv else [python, "-m", "pip", "install"]
            subprocess.run([*pip, "--quiet", *pins], check=True)
        return python


HAS_PINS = """
import sys, importlib.metadata as installed
for name, version in (pin.split("==") for pin in sys.argv[1:]):
    assert installed.version(name).partition("+")[0] == version
"""

HESSBOOST = Peer("hessboost", adapters.hessboost, f"hessboost==0.3.0 {STACK}")
#: The one peer that learns only the mean.
LIGHTGBM = Peer("LightGBM", adapters.lightgbm, f"lightgbm==4.7.0 {STACK}")
#: Cheapest first, so that a run which is cut short has the most to show.
PEERS = [
    HESSBOOST,
    LIGHTGBM,
    Peer("CatBoost", adapters.catboost, f"catboost==1.2.10 {STACK}", ("normal",)),
    Peer(
        "xgboost-distribution",
        adapters.xgboost_distribution,
        f"xgboost-distribution==0.4.0 {'xgboost' if sys.platform == 'darwin' else 'xgboost-cpu'}"
        f"==3.2.0 {STACK}",
        ("normal", "negative_binomial"),
    ),
    Peer(
        "LightGBMLSS",
        adapters.lightgbmlss,
        f"lightgbmlss==0.6.1 lightgbm==4.7.0 torch==2.9.1 {OLD_STACK}",
    ),
    Peer("NGBoost", adapters.ngboost, f"ngboost==0.7.1 {STACK}", most_rows=20_000),
]
