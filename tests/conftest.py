import os

if "PYTEST_XDIST_WORKER" in os.environ:
    # Threads of processes that share their cores would spend their time waiting for each other.
    os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

import cgbm_lgb as cg
from cgbm_lgb.datasets import FEATURES

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--thorough",
        action="store_true",
        help="run the generated tests and the default fits in full",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "default_fit: gives no tree or stopping setting")
    config.addinivalue_line("markers", "slow_by_default: its default_fit cases need --thorough")


def pytest_collection_modifyitems(config, items):
    """A default fit takes as long as dozens of fits of a few rounds, so some cases are optional."""
    if config.getoption("--thorough"):
        return
    slow = {
        item
        for item in items
        if item.get_closest_marker("default_fit") and item.get_closest_marker("slow_by_default")
    }
    config.hook.pytest_deselected(items=list(slow))
    items[:] = [item for item in items if item not in slow]


@pytest.fixture(scope="session")
def thorough(request):
    return request.config.getoption("--thorough")


@pytest.fixture(scope="session")
def _policies():
    return cg.datasets.simulate_motor(6000, random_state=1).policies


@pytest.fixture
def X(_policies):
    """A small portfolio's features and exposure, which a test may change."""
    return _policies[[*FEATURES, "Exposure"]].copy()


@pytest.fixture
def y(_policies):
    return _policies["ClaimNb"].copy()


@pytest.fixture(scope="session")
def quick():
    """Makes an estimator with a few fixed rounds: by default for the counts in X and y."""

    def make(distribution="negative_binomial", **arguments):
        defaults = {"exposure": "Exposure", "n_estimators": 12, "early_stopping_rounds": None}
        return cg.CGBMRegressor(distribution, **defaults | arguments)

    return make


@pytest.fixture(scope="session")
def fitted(quick, _policies):
    """A model of X and y, which no test may change."""
    return quick().fit(_policies[[*FEATURES, "Exposure"]], _policies["ClaimNb"])


@pytest.fixture
def tables_only(monkeypatch):
    """A report works out and plots everything, but leaves out matplotlib's slow rendering."""
    monkeypatch.setattr(
        "matplotlib.backends.backend_svg.FigureCanvasSVG.print_svg",
        lambda _, file, **__: file.write("<svg></svg>"),
    )
