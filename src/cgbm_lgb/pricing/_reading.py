"""From the arguments of a fit or a score to checked rows, for one peril or for several."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.roles import Roles
from cgbm_lgb._estimator.regressor import CGBMRegressor
from cgbm_lgb._fit import winsorise
from cgbm_lgb._utils.arrays import Mask
from cgbm_lgb.distributions import get_family
from cgbm_lgb.pricing import _experience, _part_data
from cgbm_lgb.pricing._claims.linking import Linked
from cgbm_lgb.pricing._experience import Experience

#: From some tables of policies, a table of claims and the first table's y, to the linked claims.
Link = Callable[[Sequence[pd.DataFrame], Any, Any], Linked]


class Rows(NamedTuple):
    """Some policies and what happened to them, as the user gave it."""

    X: Any
    y: Any
    sample_weight: Any
    claims: Any

    def linked(self, link: Link) -> "Rows":
        if self.claims is None or isinstance(self.claims, Linked):
            return self
        return self._replace(claims=link([self.X], self.claims, self.y))


def for_fit(rows: Rows, val: Rows, link: Link) -> tuple[Rows, Rows | None]:
    """The training rows and any validation rows, as frames with their claims linked."""
    rows = rows._replace(X=frames.as_frame(rows.X))
    labels = frames.labels_of(rows.X)
    if val.X is None:
        if any(own is not None for own in val):
            raise ValueError("To validate on your own rows, give them as X_val.")
        return rows.linked(link), None
    with frames.located("X_val"):
        val = val._replace(X=frames.align(frames.as_frame(val.X), labels))
    if rows.claims is None or val.claims is not None:
        rows = rows.linked(link)
        with frames.located("the validation rows"):
            return rows, val.linked(link)
    own, held_out = link([rows.X, val.X], rows.claims, rows.y).split(len(rows.X))
    if held_out.owner is None or not (held_out.owner >= 0).any():
        raise ValueError("No claim belongs to a row of X_val. Give their claims as claims_val.")
    return rows._replace(claims=own), val._replace(claims=held_out)


def experience(
    frequency: CGBMRegressor, severity: CGBMRegressor, rows: Rows, to_learn: bool = False
) -> Experience:
    """What happened to rows whose X is a frame, and whose claims are linked."""
    frame = rows.X
    own, other = (_part_data.roles_of(part, frame) for part in (frequency, severity))
    if other.weight not in (None, own.weight):
        raise ValueError(
            f"The severity has weight={other.weight!r}, and the frequency {own.weight!r}. A "
            "weight belongs to the policy, so name it in the frequency. The number of claims "
            "is no weight, and is taken from y."
        )
    weight = read_weight(own, frame, rows.sample_weight, to_learn)
    keep_nil = 0 in get_family(severity.distribution).atoms
    if rows.claims is None:
        return _experience.from_totals(frame, rows.y, weight, keep_nil)
    exposure = own.read_exposure(frame) if rows.y is None else None
    unexposed = None if exposure is None else exposure == 0
    # To drop a row that lacks one cover would lose it for the other perils too.
    uncovered = unexposed if rows.claims.of_one_peril else None
    seen = _experience.from_claims(frame, rows.y, weight, rows.claims, keep_nil, uncovered)
    if unexposed is not None:
        refuse_unexposed(seen.counts, unexposed, f"the exposure {own.exposure!r}")
    return seen


def refuse_unexposed(counts: pd.Series, unexposed: Mask, exposure: str) -> None:
    frames.refuse_rows(
        unexposed & (counts.to_numpy() > 0),
        counts,
        f"X has claims where {exposure} is zero,",
        "Nothing can happen without exposure: correct those rows, or drop them from X.",
    )


def read_weight(roles: Roles, frame: pd.DataFrame, sample_weight: Any, to_learn: bool) -> pd.Series:
    given = roles.read_weight(frame, sample_weight)
    if to_learn and given is not None:
        lowered = winsorise.winsorised_weights(given, 1.0)
        given = given if lowered is None else lowered
    return pd.Series(1.0 if given is None else given, frame.index, name=roles.weight)
