"""The responses that a family can be fitted to."""

from dataclasses import dataclass

import numpy as np

from cgbm_lgb._utils.arrays import Array, Mask


@dataclass(frozen=True)
class Support:
    """The responses that a family accepts: an interval, or the whole numbers in it.

    Parameters
    ----------
    description : str
        Completes "y must be ..." in an error message.
    advice : str, optional
        What to do about a response outside the support.
    lower, upper : float, optional
        The ends. By default they are infinite.
    includes_lower, includes_upper : bool, default False
        Whether that end belongs to the support.
    whole : bool, default False
        Whether only whole numbers do.
    """

    description: str
    #: What to do about a response outside the support.
    advice: str = ""
    lower: float = -np.inf
    includes_lower: bool = False
    upper: float = np.inf
    includes_upper: bool = False
    whole: bool = False

    def contains(self, y: Array) -> Mask:
        """Whether each response lies in the support.

        Parameters
        ----------
        y : ndarray
            The responses.

        Returns
        -------
        ndarray of bool
        """
        inside = y >= self.lower if self.includes_lower else y > self.lower
        inside &= y <= self.upper if self.includes_upper else y < self.upper
        return inside & (y == np.floor(y)) if self.whole else inside


REAL = Support("finite")
#: The support ``y > 0``.
POSITIVE = Support(
    "positive",
    "Fit amounts on the rows with a claim, or name the number of claims as exposure=. "
    "'tweedie' and 'zero_adjusted_gamma' take zeros, and 'normal' takes any sign.",
    lower=0.0,
)
#: The support ``y >= 0``.
NON_NEGATIVE = Support("0 or more", "'normal' takes any sign.", lower=0.0, includes_lower=True)
COUNTS = Support(
    "a whole number, 0 or more",
    "For a frequency, pass the counts as y and name the duration as exposure=, or use 'poisson'.",
    lower=0.0,
    includes_lower=True,
    whole=True,
)
#: The support ``0 < y < 1``.
OPEN_UNIT = Support(
    "strictly between 0 and 1", "'inflated_beta' takes 0 and 1 too.", lower=0.0, upper=1.0
)
CLOSED_UNIT = Support(
    "from 0 to 1",
    "Divide a percentage by 100.",
    lower=0.0,
    includes_lower=True,
    upper=1.0,
    includes_upper=True,
)
