"""How much log-likelihood it takes before a parameter may vary by row.

The first parameter needs none: a doubtful effect is shrunk, and does little harm. A tail needs
strong evidence, since a small error in it can make a premium infinite.
"""

from cgbm_lgb._fit.bases import Basis
from cgbm_lgb.distributions import Family

SOME, _CLEAR, _STRONG = 1.0, 4.0, 8.0
#: Two features clearly interact if their strongest pattern is so many standard errors over chance.
LEAST_FOR_PAIR = 4.0


def least_for_parameter(family: Family, name: str) -> float:
    """As its gain over a constant on all validation rows."""
    if name in family.tail_parameters:
        return _STRONG
    return 0.0 if name == family.parameters[0] else SOME


def least_for_term(family: Family, name: str, basis: Basis) -> float:
    """As the log of the term's Bayes factor. A curve is smooth unless it clearly is not."""
    return max(least_for_parameter(family, name), _CLEAR if basis.is_by_value else 0.0)
