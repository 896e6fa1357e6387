"""Insurance data to try the library on."""

from cgbm_lgb.datasets._book import SimulatedBook, simulate_book
from cgbm_lgb.datasets._fremtpl2 import FEATURES, load_fremtpl2, load_fremtpl2_claims
from cgbm_lgb.datasets._simulated import SimulatedPortfolio, simulate_motor

__all__ = [
    "FEATURES",
    "SimulatedBook",
    "SimulatedPortfolio",
    "load_fremtpl2",
    "load_fremtpl2_claims",
    "simulate_book",
    "simulate_motor",
]
