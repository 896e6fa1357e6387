"""The distribution of a total of claims, from given distributions. Nothing here knows a model.

=================== ==============================================================
``compound``        each policy's total, as users meet it
``compound_sum``    the same over ``several`` perils, which a portfolio takes as a ``stack``
``portfolio``       the same for the sum of many policies
``policies``        counts, claims and terms, with their exact moments
``base``            what all totals share: refining a grid, and finding a quantile
``single``          each policy's own total, by ``mixture`` if it has a closed form
``pooling``         a portfolio's total, from its ``model_points``
``window``          a total as a Fourier series, from a payment's ``transform``
=================== ==============================================================
"""

from cgbm_lgb.pricing._totals.compound import Compound, PolicyTotals
from cgbm_lgb.pricing._totals.compound_sum import CompoundSum
from cgbm_lgb.pricing._totals.portfolio import Portfolio

__all__ = ["Compound", "CompoundSum", "PolicyTotals", "Portfolio"]
