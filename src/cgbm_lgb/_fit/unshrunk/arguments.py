"""The arguments ``trend`` and ``controls``."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from cgbm_lgb._data import frames, times
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.roles import as_label
from cgbm_lgb._data.schema import Role
from cgbm_lgb.distributions import LOG, Family

ARGUMENTS = ("trend", "controls")


class Columns(NamedTuple):
    """The columns with an unshrunk effect. The trend's may be a control too."""

    trend: Label | None = None
    controls: Sequence[Label] = ()

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Columns:
        trend, controls = (arguments[name] for name in ARGUMENTS)
        if not is_list_like(controls):
            controls = [] if controls is None else [controls]
        return cls(
            None if trend is None else as_label("trend", trend),
            list(dict.fromkeys(as_label("Each of controls", label) for label in controls)),
        )

    @property
    def roles(self) -> dict[Label, Role]:
        roles: dict[Label, Role] = dict.fromkeys(self.controls, "control")
        return roles if self.trend is None else {**roles, self.trend: "trend"}

    def without(self, labels: Collection[Label]) -> Columns:
        controls = [label for label in self.controls if label not in labels]
        return Columns(None if self.trend in labels else self.trend, controls)

    def check(self, frame: pd.DataFrame, taken: Collection[Label]) -> None:
        for label, role in self.roles.items():
            frames.column(frame, label, "the trend" if role == "trend" else "a control")
            if label in taken:
                raise ValueError(
                    f"Column {label!r} is named both as a {role} and as the exposure, an offset, "
                    "the weight, the groups or a bound. To use it twice, copy it under "
                    "another name."
                )

    def in_years(self, frame: pd.DataFrame, whole: bool = False) -> pd.DataFrame:
        """The frame with the trend's column as numbers, which are the same for any kind of date."""
        if self.trend is None:
            return frame
        years = times.read(frame[self.trend], f"The trend's column {self.trend!r}").years
        frame = frame.copy(deep=False)
        frame[self.trend] = np.floor(years) if whole else years
        return frame

    def check_family(self, family: Family) -> None:
        if self.controls and family.response_shape:
            raise ValueError(f"controls= needs a single response, and {family.name!r} has several.")
        first = family.parameters[0]
        is_scale = first != "mean" and family.links[first] is LOG
        if self.controls and is_scale and len(family.rescaled(1.0)[1]) > 1:
            raise ValueError(
                f"controls= act on {first!r}, which is only one of the scales of "
                f"{family.name!r}, so their levels could not balance. Use a family such as "
                "'gamma', 'lognormal' or 'burr'."
            )
        if self.trend is not None and not _mean_is_proportional(family):
            raise ValueError(
                f"trend= multiplies the mean by a yearly factor, and the mean of {family.name!r} "
                f"is not proportional to its {first!r} on a log link. Use a family "
                "such as 'poisson', 'negative_binomial', 'gamma', 'lognormal' or 'tweedie'."
            )


def _mean_is_proportional(family: Family) -> bool:
    """Whether the first parameter has a log link, and is the mean or the only scale."""
    first = family.parameters[0]
    if family.links[first] is not LOG or first == "mean":
        return family.links[first] is LOG
    if family.discrete or family.atoms or family.rescaled(1.0)[1] != (first,):
        return False
    return family.mean_directions()[first] == 1
