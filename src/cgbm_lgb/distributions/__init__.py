"""The families that a response can follow."""

from cgbm_lgb.distributions.base import Family
from cgbm_lgb.distributions.gamma import Gamma
from cgbm_lgb.distributions.negative_binomial import NegativeBinomial
from cgbm_lgb.distributions.normal import Normal
from cgbm_lgb.distributions.poisson import Poisson
from cgbm_lgb.distributions.predicted import PredictedDistribution
from cgbm_lgb.messages import suggestion

__all__ = [
    "FAMILIES",
    "Family",
    "Gamma",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "PredictedDistribution",
    "get_family",
]

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Normal, Poisson, NegativeBinomial, Gamma)
}


def get_family(distribution: str | Family) -> Family:
    """The family of that name. An instance of a family is returned as it is."""
    if isinstance(distribution, Family):
        return distribution
    if not isinstance(distribution, str):
        raise TypeError(f"distribution must be a name or a Family instance, not {distribution!r}.")
    if distribution not in FAMILIES:
        raise ValueError(
            f"There is no distribution {distribution!r}. {suggestion(distribution, FAMILIES)}"
        )
    return FAMILIES[distribution]()
