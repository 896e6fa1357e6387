"""A tariff as one SELECT. It is built as a tree, so that sqlglot quotes each name and level."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from cgbm_lgb._data import levels
from cgbm_lgb._data.frames import Label
from cgbm_lgb._utils import messages
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.tariff._axes import MISSING, Axis, Bands, Groups
from cgbm_lgb.tariff._lookup import Column
from cgbm_lgb.tariff._plan import RatingPlan

#: SQLite takes a quoted name that is no column for text, unless the name of a table precedes it.
_ALIAS = "p"
#: These have no plain text type that can be compared.
_TEXT_TYPES = {"tsql": "NVARCHAR(4000)", "oracle": "VARCHAR(4000)"}
#: These ignore case unless they are told otherwise.
_EXACT_COLLATIONS = {"tsql": "Latin1_General_BIN2", "mysql": "utf8mb4_bin"}
#: Some databases hold NaN apart from NULL, and count it as above every number. 0 / 0 has a sign.
_NAN = ("nan", "-nan")


def to_sql(
    plan: RatingPlan,
    table: str | Sequence[str],
    dialect: str | None,
    column: str,
    keep: Sequence[Label] | None,
) -> str:
    sql = _Builder(plan, dialect)
    exp = sql.exp
    factors = [sql.number(plan.base)]
    for own in plan.rating_tables:
        # The inner CASE is repeated for each row of the outer one, so it gets the shorter side.
        order = np.argsort([-_length(axis) for axis in own.axes], kind="stable")
        factors.append(sql.case([own.axes[side] for side in order], own.selected.transpose(order)))
    factors += [exp.Exp(this=sql.as_number(label)) for label in plan.offsets]
    factors += [] if plan.exposure is None else [sql.as_number(plan.exposure)]
    premium = reduce(lambda a, b: exp.Mul(this=a, expression=b), factors)

    if keep is None and column.casefold() in (str(label).casefold() for label in plan.columns):
        keep = [label for label in plan.inputs if str(label).casefold() != column.casefold()]
    everything = exp.Column(this=exp.Star(), table=exp.to_identifier(_ALIAS))
    kept = [keep] if isinstance(keep, Label) else keep
    shown = [everything] if kept is None else [sql.column(label) for label in kept]
    parts = table.split(".") if isinstance(table, str) else list(table)
    if not (1 <= len(parts) <= 3 and all(parts)):
        raise ValueError(
            f"table must be a name such as 'policies' or 'db.policies', not {table!r}."
        )
    source = exp.table_(*parts[::-1], quoted=True, alias=_ALIAS)
    select = exp.select(*shown, exp.alias_(premium, column, copy=False), copy=False)
    return select.from_(source, copy=False).sql(
        dialect, pretty=True, max_text_width=100, copy=False
    )


def _length(axis: Axis) -> int:
    return len(axis.row_of) if isinstance(axis, Groups) else len(axis)


class _Builder:
    """The pieces of a SELECT for one tariff and dialect."""

    def __init__(self, plan: RatingPlan, dialect: str | None) -> None:
        sqlglot = messages.extra("sqlglot", "sql")
        self.exp, self.dialect = sqlglot.exp, dialect or ""
        sqlglot.Dialect.get_or_raise(dialect)
        self.columns = plan.lookup.columns
        self.spellings = {label: _spellings(own) for label, own in self.columns.items()}
        self.double = self.exp.DataType.build("DOUBLE")
        self.text_type = self.exp.DataType.build(_TEXT_TYPES.get(self.dialect, "TEXT"))

    def number(self, value: float) -> Any:
        """With an exponent, since a plain 1.05 is a decimal, and a product of those overflows."""
        if value < 0:  # sqlglot would drop the exponent of a negative literal.
            return self.exp.Neg(this=self.number(-value))
        text = repr(abs(float(value)))
        return self.exp.Literal.number(text if "e" in text else text.removesuffix(".0") + "e0")

    def edge(self, value: float) -> Any:
        """SQLite can misread a decimal's last bit, which would move a value on the edge."""
        if self.dialect != "sqlite":
            return self.number(value)
        whole, *steps = _in_whole_numbers(value)
        result = self.exp.Literal.number(whole)
        for step in steps:
            operation = self.exp.Mul if abs(value) > 2**53 else self.exp.Div
            result = operation(this=result, expression=self.exp.Literal.number(step))
        return result

    def column(self, label: Label) -> Any:
        name = self.exp.to_identifier(str(label), quoted=True)
        return self.exp.Column(this=name, table=self.exp.to_identifier(_ALIAS))

    def as_number(self, label: Label) -> Any:
        return self.exp.Cast(this=self.column(label), to=self.double.copy())

    def as_text(self, label: Label) -> Any:
        return self.exp.Cast(this=self.column(label), to=self.text_type.copy())

    def case(self, axes: Sequence[Axis], values: Array) -> Any:
        """The relativity of a table with these axes. The last row of an axis is its ELSE."""
        if (values == values.flat[0]).all():
            return self.number(values.flat[0])
        axis, *inner = axes
        same = [row.tobytes() for row in values]
        tests = self._bands(axis, same) if isinstance(axis, Bands) else self._groups(axis, same)
        whens = [self.exp.If(this=test, true=self.case(inner, values[row])) for row, test in tests]
        otherwise = self.case(inner, values[-1])
        return self.exp.Case(ifs=whens, default=otherwise) if whens else otherwise

    def _bands(self, axis: Bands, same: Sequence[bytes]) -> list[tuple[int, Any]]:
        exp, tests = self.exp, []
        within = exp.LTE if axis.closed == "right" else exp.LT
        for row, edge in enumerate(axis.edges):
            if same[row] != same[row + 1]:
                test = within(this=self.as_number(axis.column), expression=self.edge(edge))
                tests.append((row, test))
        return [*tests, (len(axis.edges), exp.Not(this=self._is_nan(axis.column)))]

    def _is_nan(self, label: Label) -> Any:
        texts = [self.exp.Literal.string(text) for text in _NAN]
        return self.exp.In(this=self.exp.Lower(this=self.as_text(label)), expressions=texts)

    def _groups(self, axis: Groups, same: Sequence[bytes]) -> list[tuple[int, Any]]:
        alike: dict[bytes, list[str]] = defaultdict(list)
        for row, members in enumerate(axis.members):
            if same[row] != same[-1]:
                alike[same[row]] += members
        return [(axis.row_of[own[0]], self._is_one_of(axis.column, own)) for own in alike.values()]

    def _is_one_of(self, label: Label, members: Sequence[str]) -> Any:
        exp, spellings = self.exp, self.spellings[label]
        literal: Callable[[str], Any] = exp.Literal.string
        if self.dialect == "tsql":
            literal = lambda text: exp.National(this=text)  # noqa: E731
        tests = []
        for place in (0, 1):
            if texts := [text for level in members for text in spellings[level][place]]:
                value = self.as_text(label)
                value = value if place else exp.Lower(this=exp.Trim(this=value))
                if self.dialect in _EXACT_COLLATIONS:
                    value = exp.Collate(
                        this=value, expression=exp.var(_EXACT_COLLATIONS[self.dialect])
                    )
                tests.append(exp.In(this=value, expressions=[literal(text) for text in texts]))
        if self.columns[label].stand_in in members:
            tests.append(exp.Is(this=self.column(label), expression=exp.Null()))
            if all(map(levels.NUMBER.fullmatch, spellings.keys() - {MISSING})):
                tests.append(self._is_nan(label))
        return reduce(lambda a, b: exp.Or(this=a, expression=b), tests)


def _in_whole_numbers(value: float) -> list[int]:
    """A whole number, and those that divide it to give the value. They multiply beyond 2 ** 53.

    Each is exact as a float, and only a division by a power of ten rounds, which it does correctly.
    """
    decimal = Decimal(repr(value)).normalize()
    places = max(-int(decimal.as_tuple().exponent), 0)
    if abs(whole := int(decimal.scaleb(places))) <= 2**53 and places <= 18:
        return [whole, 10**places] if places else [whole]
    fraction, power = math.frexp(value)
    # A whole number in SQLite has 64 bits.
    full, rest = divmod(abs(power - 53), 62)
    return [int(fraction * 2**53), 2**rest, *[2**62] * full]


def _spellings(column: Column) -> dict[str, tuple[list[str], list[str]]]:
    """For each level, what a database may make of it when casting to text.

    The first list is to be compared in lower case and without outer spaces, and the second as it
    stands. The column's own feature says which level a spelling is, so both agree with predict.
    """
    known = column.feature.levels
    texts = list(dict.fromkeys([*known, *(text for own in known for text in _other_types(own))]))
    codes = np.empty(len(texts))
    with messages.collected():
        column.feature.encode(pd.Series(texts, dtype=object), codes)
    owners = levels.by_loose_spelling(known)
    found: dict[str, tuple[list[str], list[str]]] = {level: ([], []) for level in known}
    for text, code in zip(texts, codes.tolist(), strict=True):
        if not np.isnan(code):
            loose, exact = found[level := known[int(code)]]
            alone = len(owners[levels.loose(level)]) == 1
            if alone and (lower := text.strip(" ").lower()) not in loose:
                loose.append(lower)
            # Databases differ in what LOWER does beyond ASCII, and to Oracle '' is NULL.
            if not (alone and text.isascii()):
                exact.append(text)
    return found


def _other_types(level: str) -> list[str]:
    """A level as the text of a boolean, an integer, a float or a timestamp."""
    if level in ("True", "False", "1", "0"):
        return ["true", "1", "1.0"] if level in ("True", "1") else ["false", "0", "0.0", "-0.0"]
    if levels.NUMBER.fullmatch(level):
        number = float(level)
        return [repr(number), f"{number:.15g}", levels.untyped(repr(number))]
    is_date = len(level) == 10 and level[4::3] == "--" and level.replace("-", "").isdigit()
    return [f"{level} 00:00:00"] * is_date
