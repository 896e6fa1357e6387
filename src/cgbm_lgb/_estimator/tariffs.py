"""The method that turns any fitted estimator into rating tables."""

from collections.abc import Mapping
from typing import Any

from cgbm_lgb._data.frames import Label
from cgbm_lgb.tariff import Tariff
from cgbm_lgb.tariff._fitting.exact import exact_tariff


class MakesTariffs:
    """A part of every estimator."""

    def tariff(
        self: Any, parameter: str | None = None, reference: Mapping[Label, Any] | None = None
    ) -> Tariff:
        """One parameter as rating tables, if each of its trees has one feature.

        Parameters
        ----------
        parameter : str
            One with a log link. By default the first.
        reference : dict
            From feature to the value whose relativity is 1. Other tables average to 1.

        Returns
        -------
        Tariff
            A base rate, and a table of relativities for each feature.
        """
        return exact_tariff(self.model_, parameter, reference or {})
