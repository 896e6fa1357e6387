"""A tariff as plain frames, and back: this package's own, and those of a current tariff."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._data.levels import level_text
from cgbm_lgb._utils.arrays import Array, IntArray
from cgbm_lgb._utils.messages import listing
from cgbm_lgb.tariff._axes import ENDS, Axis, Bands, Groups, band_fault
from cgbm_lgb.tariff._changes import Plan
from cgbm_lgb.tariff._plan import BASE_RATE, RatingPlan
from cgbm_lgb.tariff._table import EVIDENCE, SUFFIXES, RatingTable

_SIDE = ("feature", "level", "members", "missing_as", *ENDS["right"], *ENDS["left"])
_ORDER = (
    *(name + suffix for suffix in SUFFIXES for name in _SIDE),
    *("zone", *EVIDENCE, "relativity", "exposure_column", "offset_column"),
)


def to_frame(plan: RatingPlan) -> pd.DataFrame:
    def labels(label: Any, count: int = 1) -> pd.Series:
        """As objects, since a column's position would become a float beside a gap."""
        return pd.Series([label] * count, dtype=object)

    base = pd.DataFrame({"feature": labels(BASE_RATE), "relativity": plan.base})
    if plan.exposure is not None:
        base["exposure_column"] = labels(plan.exposure)
    if plan.offsets:
        base["offset_column"] = json.dumps(plan.offsets, ensure_ascii=False)
    parts = [base]
    for table in plan.rating_tables:
        parts.append(table.to_frame())
        for axis, suffix in zip(table.axes, SUFFIXES, strict=False):
            parts[-1]["feature" + suffix] = labels(axis.column, table.selected.size)
    frame = pd.concat(parts, ignore_index=True)
    shown = {*frame, "level", *ENDS["right"]}
    return frame.reindex(columns=[name for name in _ORDER if name in shown])


def from_frame(kind: type[Plan], given: Any) -> Plan:
    frame = frames.as_frame(given)
    if not {"feature", "relativity"} <= {*frame} or (frame["feature"] == BASE_RATE).sum() != 1:
        raise ValueError(
            f"The frame needs the columns 'feature' and 'relativity', and one row {BASE_RATE!r}, "
            "as to_frame() gives them. For separate tables, use Tariff.from_tables."
        )
    frames.refuse_rows(frame["feature"].isna().to_numpy(), frame["feature"], "'feature' is empty")
    is_base = (frame["feature"] == BASE_RATE).to_numpy(dtype=bool)
    base, rest = frame[is_base].iloc[0].dropna(), frame[~is_base]
    pairs = rest.reindex(columns=["feature", "feature_2"]).itertuples(index=False)
    codes, keys = pd.factorize(pd.Series([tuple(map(_label, pair)) for pair in pairs]))
    tables = [
        read_table(key[0] if key[1] is None else key, rest[codes == code])
        for code, key in enumerate(keys)
    ]
    exposure, offsets = _label(base.get("exposure_column")), base.get("offset_column", "[]")
    return kind(base["relativity"], tables, exposure=exposure, offsets=json.loads(offsets))


def read_table(key: Any, given: Any) -> RatingTable:
    columns = key if isinstance(key, tuple) else (key,)
    if len(columns) > 2 or not all(isinstance(column, Label) for column in columns):
        raise TypeError(f"A table goes by a column's name, or by a pair of them, not by {key!r}.")
    with frames.located(f"the table {key!r}"):
        frame = _long(columns, given)
        if not len(frame):
            raise ValueError("There are no rows.")
        sides = [_side(frame, *own) for own in zip(columns, SUFFIXES, strict=False)]
        axes, rows = zip(*sides, strict=True)
        shape = tuple(map(len, axes))
        cells = np.ravel_multi_index(rows, shape)

        def spread(values: Any, absent: Any) -> Any:
            found = np.full(np.prod(shape), absent, dtype=np.asarray(values).dtype)
            found[cells] = values
            return found

        selected = frames.numbers(frame["relativity"], "'relativity'")
        bad = ~((selected > 0) & (selected < np.inf))
        frames.refuse_rows(bad, frame["relativity"], "The relativity is not a number above 0")
        _check_cells(RatingTable(axes, np.ones(shape)), cells)
        arrays = {
            name: spread(frames.numbers(frame[name], repr(name)), np.nan)
            for name in EVIDENCE
            if _filled(frame, name)
        }
        if _filled(frame, "zone"):
            zones = ["" if pd.isna(zone) else level_text(zone) for zone in frame["zone"]]
            arrays["zones"] = spread(np.array(zones, dtype=object), "")
        return RatingTable(axes, spread(selected, 1.0), **arrays)


def _long(columns: tuple[Label, ...], given: Any) -> pd.DataFrame:
    """Any form of a table as a frame with a row for each cell, under this package's headings."""
    levels = ["level" + suffix for suffix in SUFFIXES[: len(columns)]]
    if isinstance(given, Mapping | pd.Series):
        items = list(given.items())
    else:
        frame = frames.as_frame(given)
        if "relativity" in frame:
            frame = frame.reset_index() if any(frame.index.names) else frame
            if any(_filled(frame, name) for name in ("level", *ENDS["right"], *ENDS["left"])):
                levels = [name for name in levels if name != "level"]
            own = dict(zip(columns[::-1], levels[::-1], strict=False))
            return frame if "feature" in frame else frame.rename(columns=own)
        if len(columns) == 1 or not all(frames.holds_numbers(own) for _, own in frame.items()):
            raise ValueError(f"There is no column 'relativity' among {listing([*frame])}.")
        items = [((a, b), value) for b, own in frame.items() for a, value in own.items()]
    if len(columns) == 2 and not all(isinstance(row, tuple) and len(row) == 2 for row, _ in items):
        raise ValueError("Each key must be a pair of values, one for each of the two columns.")
    rows = [(*row, value) if len(columns) == 2 else (row, value) for row, value in items]
    return pd.DataFrame(rows, columns=[*levels, "relativity"], dtype=object)


def _side(frame: pd.DataFrame, column: Label, suffix: str) -> tuple[Axis, IntArray]:
    """One axis of a table, and the place on it of each of the frame's rows."""
    own = {name: frame[name + suffix] for name in (*_SIDE, "to") if _filled(frame, name + suffix)}
    if "level" in own:
        return _intervals(column, own["level"]) or _groups(column, own)
    closed: Literal["right", "left"] = "left" if own.keys() & ENDS["left"] else "right"
    if not own.keys() & ENDS[closed]:
        if "feature" in own:  # A factor that was missing throughout has no row but that one.
            return Groups(column, []), np.zeros(len(frame), dtype=np.intp)
        level, above, up_to, start, below = (
            repr(name + suffix) for name in ("level", *ENDS["right"], *ENDS["left"])
        )
        raise ValueError(
            f"For {column!r} there must be a column {level}, or {above} and {up_to}, or {start} "
            f"and {below}. The columns are {listing([*frame])}."
        )
    starts, ends = (
        frames.numbers(own[name], repr(name)) if name in own else None for name in ENDS[closed]
    )
    if closed == "left" and ends is None and "to" in own:
        # Whole numbers, as in 18 to 24 and 25 to 29.
        ends = frames.numbers(own["to"], "'to'") + 1
    if starts is None or ends is None:
        _check_blank(column, *((starts, -np.inf) if ends is None else (ends, np.inf)))
    if starts is None:
        starts = _neighbours(ends, -1)
    return _bands(column, starts, _neighbours(starts, 1) if ends is None else ends, closed)


def _check_blank(column: Label, edges: Any, open_end: float) -> None:
    """Where bands are given by one end only, an empty one can mean two things."""
    if np.isnan(edges).any() and open_end not in edges:
        raise ValueError(
            f"An edge of {column!r} is empty, which may stand for the open band or for a missing "
            f"value. Write {open_end} for the open band. An empty edge is then the missing value."
        )


def _neighbours(given: Any, step: int) -> Array:
    """The other end of bands that are given by one end only."""
    edges = np.concatenate([[-np.inf], np.unique(given[np.isfinite(given)]), [np.inf]])
    places = np.clip(edges.searchsorted(given) + step, 0, len(edges) - 1)
    return np.where(np.isnan(given), np.nan, edges[places])


def _intervals(column: Label, levels: pd.Series) -> tuple[Axis, IntArray] | None:
    """Bands, if the levels are intervals such as ``pd.cut`` makes."""
    kinds = {getattr(level, "closed", None) for level in levels.dropna()}
    if kinds not in ({"right"}, {"left"}):
        return None
    ends = (np.array([getattr(v, end, np.nan) for v in levels], float) for end in ("left", "right"))
    return _bands(column, next(ends), next(ends), "left" if "left" in kinds else "right")


def _bands(
    column: Label, starts: Array, ends: Array, closed: Literal["right", "left"]
) -> tuple[Axis, IntArray]:
    missing = np.isnan(starts) & np.isnan(ends)
    pairs = np.column_stack(
        [np.where(np.isnan(starts), -np.inf, starts), np.where(np.isnan(ends), np.inf, ends)]
    )
    bands, places = np.unique(pairs[~missing], axis=0, return_inverse=True)
    if fault := band_fault(bands[:, 0], bands[:, 1]):
        raise ValueError(f"{column!r} has {fault[1]}.")
    rows = np.full(len(pairs), len(bands))
    rows[~missing] = places.ravel()
    return Bands(column, bands[:-1, 1].tolist(), bool(missing.any()), closed), rows


def _groups(column: Label, own: Mapping[str, pd.Series]) -> tuple[Axis, IntArray]:
    texts = [None if pd.isna(level) else level_text(level) for level in own["level"]]
    rows, names = pd.factorize(np.array(texts, dtype=object))
    listed = dict(zip(texts, own.get("members", []), strict=False))
    members = [
        json.loads(listed[name]) if isinstance(listed.get(name), str) else [name] for name in names
    ]
    had_missing = None in texts and "missing_as" not in own
    return Groups(column, members, list(names), had_missing), np.where(rows < 0, len(names), rows)


def _check_cells(table: RatingTable, cells: IntArray) -> None:
    """Each cell needs one row. Only those for a missing value may be left out."""
    counts = np.bincount(cells, minlength=table.selected.size).reshape(table.shape)
    ordinary = np.zeros(table.shape, dtype=bool)
    ordinary[(slice(-1),) * len(table.axes)] = True
    if (absent := (counts == 0) & ordinary).any():
        raise ValueError(f"There is no row for {table.label(int(absent.argmax()))!r}.")
    if counts.max() > 1:
        cell = int(counts.argmax())
        advice = " If a level such as 'NA' was read as missing, pass keep_default_na=False."
        raise ValueError(
            f"There are {counts.max()} rows for {table.label(cell)!r}."
            + advice * (not ordinary.flat[cell])
        )


def _filled(frame: pd.DataFrame, name: str) -> bool:
    return name in frame and bool(frame[name].notna().any())


def _label(value: Any) -> Any:
    """A column's label from a cell, in which a position may have become a float."""
    return None if pd.isna(value) else value if isinstance(value, str) else int(value)
