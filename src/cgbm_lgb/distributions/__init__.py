"""The families that a response can follow."""

from cgbm_lgb._utils.messages import suggestion
from cgbm_lgb.distributions._base import Family
from cgbm_lgb.distributions._check_family import check_family
from cgbm_lgb.distributions._counts import CountFamily
from cgbm_lgb.distributions._links import ATANH, IDENTITY, LOG, LOGIT, Link
from cgbm_lgb.distributions._predicted import PredictedDistribution
from cgbm_lgb.distributions._support import NON_NEGATIVE, OPEN_UNIT, POSITIVE, Support
from cgbm_lgb.distributions.beta import Beta
from cgbm_lgb.distributions.beta_prime import BetaPrime
from cgbm_lgb.distributions.binomial import Binomial
from cgbm_lgb.distributions.bivariate_normal import BivariateNormal
from cgbm_lgb.distributions.burr import Burr
from cgbm_lgb.distributions.gamma import Gamma
from cgbm_lgb.distributions.generalized_pareto import GeneralizedPareto
from cgbm_lgb.distributions.hurdle_poisson import HurdlePoisson
from cgbm_lgb.distributions.inflated_beta import InflatedBeta
from cgbm_lgb.distributions.inverse_gaussian import InverseGaussian
from cgbm_lgb.distributions.laplace import Laplace
from cgbm_lgb.distributions.lognormal import LogNormal
from cgbm_lgb.distributions.negative_binomial import NegativeBinomial
from cgbm_lgb.distributions.normal import Normal
from cgbm_lgb.distributions.poisson import Poisson
from cgbm_lgb.distributions.poisson_inverse_gaussian import PoissonInverseGaussian
from cgbm_lgb.distributions.spliced import Spliced
from cgbm_lgb.distributions.student_t import StudentT
from cgbm_lgb.distributions.tweedie import Tweedie
from cgbm_lgb.distributions.weibull import Weibull
from cgbm_lgb.distributions.zero_adjusted_gamma import ZeroAdjustedGamma
from cgbm_lgb.distributions.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

__all__ = [
    "ATANH",
    "FAMILIES",
    "IDENTITY",
    "LOG",
    "LOGIT",
    "NON_NEGATIVE",
    "OPEN_UNIT",
    "POSITIVE",
    "Beta",
    "BetaPrime",
    "Binomial",
    "BivariateNormal",
    "Burr",
    "CountFamily",
    "Family",
    "Gamma",
    "GeneralizedPareto",
    "HurdlePoisson",
    "InflatedBeta",
    "InverseGaussian",
    "Laplace",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "PoissonInverseGaussian",
    "PredictedDistribution",
    "Spliced",
    "StudentT",
    "Support",
    "Tweedie",
    "Weibull",
    "ZeroAdjustedGamma",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "check_family",
    "get_family",
]

#: The class of each built-in family, by its name.
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Normal,
        Poisson,
        NegativeBinomial,
        Gamma,
        InverseGaussian,
        BetaPrime,
        BivariateNormal,
        ZeroInflatedPoisson,
        ZeroInflatedNegativeBinomial,
        HurdlePoisson,
        PoissonInverseGaussian,
        Binomial,
        LogNormal,
        Weibull,
        GeneralizedPareto,
        Burr,
        StudentT,
        Laplace,
        Spliced,
        Tweedie,
        ZeroAdjustedGamma,
        Beta,
        InflatedBeta,
    )
}


def get_family(distribution: str | Family) -> Family:
    """Look up a family by its name.

    Parameters
    ----------
    distribution : str or Family
        A key of ``FAMILIES``. An instance of a family is returned as it is.

    Returns
    -------
    Family

    Examples
    --------
    >>> from cgbm_lgb.distributions import get_family
    >>> get_family("gamma").parameters
    ('mean', 'dispersion')
    """
    if isinstance(distribution, Family):
        links = getattr(distribution, "links", None)
        if not links or not all(isinstance(link, Link) for link in links.values()):
            raise TypeError(
                f"{distribution!r} needs links: a dict from each parameter's name to IDENTITY, "
                "LOG, LOGIT or ATANH from cgbm_lgb.distributions."
            )
        return distribution
    if not isinstance(distribution, str):
        raise TypeError(f"distribution must be a name or a Family instance, not {distribution!r}.")
    if distribution not in FAMILIES:
        raise ValueError(
            f"There is no distribution {distribution!r}. {suggestion(distribution, FAMILIES)}"
        )
    return FAMILIES[distribution]()
