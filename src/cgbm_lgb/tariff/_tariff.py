"""The tariff that users hold: each thing that is done with one is a method here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import pandas as pd

from cgbm_lgb._data import frames
from cgbm_lgb._data.frames import Label
from cgbm_lgb._model import file_format
from cgbm_lgb._utils import checks, files, status
from cgbm_lgb._utils.arrays import Array
from cgbm_lgb.tariff import _capping, _changes, _display, _entry, _frames, _sql
from cgbm_lgb.tariff._plan import RatingPlan
from cgbm_lgb.tariff._table import Key
from cgbm_lgb.tariff._workbook import read, write


class Tariff(RatingPlan):
    """Rating tables: a premium is the base rate, one relativity from each table, and the exposure.

    ``model.tariff(X=policies)`` makes one from a model, and ``Tariff.from_tables`` from your own
    tables. A tariff never changes: ``override`` and ``rebase`` return a new one.

    Attributes
    ----------
    base : float
        The rate per unit of exposure at which all relativities are 1.
    exposure : str, int or None
        The column that multiplies the rate.
    offsets : tuple
        The columns whose exponential multiplies the rate.
    parameter : str
        What is tabled: the mean, or another parameter such as the dispersion.
    as_of : str or None
        The date for which the prices are stated.
    fidelity_ : dict or None
        What was lost against the model. It describes the tariff as it was fitted, before changes.
    other_parameters : dict
        From a further parameter, such as the dispersion, to its own tariff.

    Examples
    --------
    >>> import pandas as pd
    >>> import cgbm_lgb as cg
    >>> ages = pd.DataFrame({"up_to": [25, 70, 120], "relativity": [1.5, 1.0, 1.2]})
    >>> tariff = cg.Tariff.from_tables(200, {"Age": ages, "Area": {"Town": 1.25, "Rural": 1.0}})
    >>> policies = pd.DataFrame({"Age": [25, 26], "Area": ["Town", "Rural"]})
    >>> tariff.predict(policies)
    array([375., 200.])
    >>> tariff.override("Area", {"Town": 1.1}).rebase(policies, 1060).predict(policies)
    array([660., 400.])
    """

    @property
    def tables(self) -> dict[Key, pd.DataFrame]:
        """A frame for each table, under its column or its pair of columns.

        A row has a ``level``, or a band ``above < x <= up_to``. The second column of a pair adds
        ``_2`` to those names. ``relativity`` is the selected one, which is charged. A fitted table
        also has ``exposure``, ``indicated``, ``lower`` and ``upper``, and may have a ``zone``. The
        last row is for a missing or unknown value. The frames are copies: see ``override``.
        """
        return {table.key: table.to_frame() for table in self.rating_tables}

    @property
    def changes(self) -> pd.DataFrame:
        """Each change so far, in order: its action, table, row, before, after and reason."""
        return _display.changes(self)

    def override(self, table: Key, values: Mapping[Any, float], *, reason: str = "") -> Self:
        """Select other relativities for some rows of a table.

        Parameters
        ----------
        table : column, or pair of columns
            The table's key in ``tables``.
        values : dict
            From row to relativity. A row is a level, a zone, a number for the band that holds it,
            a ``pandas.Interval`` for the bands between two edges, or None for a missing value.
            In a two-way table it is a pair of those, where ``...`` stands for a whole side.
        reason : str
            Kept in ``changes``.

        Returns
        -------
        Tariff
            With the same base rate, so the total changes until you ``rebase``. The indicated
            relativities stay. A level that is given its own relativity leaves its zone.
        """
        return _changes.overridden(self, table, values, str(reason))

    def rebase(self, X: Any, total: float, *, reason: str = "") -> Self:
        """Set the base rate so that the premiums of some policies add up to a total.

        Parameters
        ----------
        X : table
            The policies.
        total : float
            The sum that ``predict(X)`` is to have.
        reason : str
            Kept in ``changes``.

        Returns
        -------
        Tariff
            With the same relativities.
        """
        checks.POSITIVE.check("total", total)
        if not (now := self.predict(X).sum()) > 0:
            raise ValueError("X has no policy with an exposure, so no base rate gives that total.")
        return _changes.with_base(self, self.base * (total / now), "rebase", str(reason))

    def cap(
        self,
        X: Any,
        current: Any,
        limit: float | tuple[float | None, float | None],
        *,
        total: float | None = None,
    ) -> Array:
        """Premiums that stay within a limit of the current ones, and keep the total.

        Each is ``predict(X)`` times one factor for all, moved to the nearer limit if it lies
        outside. So the policies that are not capped pay for those that are.

        Parameters
        ----------
        X : table
            The policies.
        current : Tariff, estimator, column or array
            The current premiums, exposure included. A policy with NaN is new, and has no limit.
        limit : float or pair
            The largest change, such as 0.1 for 10% either way, or ``(decrease, increase)``, where
            None is no limit.
        total : float
            The sum to keep. By default that of ``predict(X)``.

        Returns
        -------
        array of shape (rows,)
            If no premiums within the limits have that total, a ValueError gives the range.
        """
        frame = self.frame(X)
        premiums = self.predict(frame)
        if total is not None:
            checks.POSITIVE.check("total", total)
        if isinstance(current, str):
            current = frames.column(frame, current, "the current premium")
        elif hasattr(current, "predict"):
            current = current.predict(X)
        (current,) = frames.beside(current, frame, "current")
        return _capping.capped(premiums, current, limit, total or premiums.sum())

    def trace(self, policy: Any) -> pd.DataFrame:
        """One policy's price, factor by factor.

        Parameters
        ----------
        policy : dict, Series or table of one row

        Returns
        -------
        DataFrame
            For the base rate, each table and the exposure: the policy's ``value``, the ``row``
            that it falls in, the ``factor``, and the ``premium`` so far.
        """
        return _display.trace(self, policy)

    def to_frame(self) -> pd.DataFrame:
        """The base rate and all tables in one frame, which ``from_frame`` reads.

        Returns
        -------
        DataFrame
            The columns of ``tables``, after a column ``feature``. The first row is the feature
            ``"(base rate)"``, with that rate as its ``relativity``, and the ``exposure_column``.
        """
        return _frames.to_frame(self)

    @classmethod
    def from_frame(cls, frame: Any) -> Self:
        """Read what ``to_frame`` gave, also after editing.

        Parameters
        ----------
        frame : table

        Returns
        -------
        Tariff
            Without ``fidelity_`` and ``changes``, which a frame does not hold.
        """
        return _frames.from_frame(cls, frame)

    @classmethod
    def from_tables(
        cls,
        base: float,
        tables: Mapping[Key, Any],
        *,
        exposure: Label | None = None,
        offset: Label | None = None,
    ) -> Self:
        """Make a tariff from plain tables, such as those of the tariff in force.

        Parameters
        ----------
        base : float
            The base rate.
        tables : dict
            From a column, or a pair of columns, to its table. That is a dict or Series from level
            or ``pandas.Interval`` to relativity, or a frame with ``relativity`` beside ``level``,
            ``above`` and ``up_to``, ``from`` and ``below``, or whole numbers ``from`` and ``to``.
            A pair takes a grid, or a frame with ``_2`` after its second column's names.
        exposure, offset : str or int
            The column that multiplies the rate, and one whose exponential does.

        Returns
        -------
        Tariff
            Its first and last bands are open. Without a row for a missing value, that gets 1.
        """
        if not isinstance(tables, Mapping):
            raise TypeError("tables must be a dict from column to table. See also from_frame.")
        for name, label in {"exposure": exposure, "offset": offset}.items():
            if not isinstance(label, Label | None):
                raise TypeError(f"{name} must name a column, not be a {type(label).__name__}.")
        found = [_frames.read_table(key, table) for key, table in tables.items()]
        return cls(base, found, exposure=exposure, offsets=[] if offset is None else [offset])

    def to_excel(self, path: files.PathLike) -> None:
        """Write a workbook with a summary, a sheet and a chart for each table, and a calculator.

        This needs the extra ``excel``.

        Parameters
        ----------
        path : str or path
            An .xlsx file. If writing fails, an earlier file of that name stays as it was.
        """
        with status.working("writing the workbook"):
            write.write(self, path)

    @classmethod
    def from_excel(cls, path: files.PathLike) -> Self:
        """Read a workbook that ``to_excel`` wrote, with any edits to it.

        This needs the extra ``excel``.

        Parameters
        ----------
        path : str or path
            A gap or an overlap between bands, or a bad cell, raises ValueError with sheet and cell.

        Returns
        -------
        Tariff
            Each edit is added to ``changes``. A row whose edges or levels were edited has NaN for
            its exposure and its indicated relativity.
        """
        with status.working("reading the workbook"):
            return read.read(cls, path)

    def to_sql(
        self,
        table: str | Sequence[str] = "policies",
        dialect: str | None = None,
        *,
        column: str = "premium",
        keep: Sequence[Label] | None = None,
    ) -> str:
        """One SELECT that prices each row of a table of policies, as ``predict`` does.

        This needs the extra ``sql``.

        Parameters
        ----------
        table : str or list of str
            Such as ``"policies"`` or ``"pricing.policies"``, or those parts in a list. It is
            quoted, as the columns are, so spell it as the database does.
        dialect : str
            One of sqlglot's, such as ``"duckdb"``, ``"sqlite"``, ``"postgres"``, ``"mysql"``,
            ``"tsql"``, ``"oracle"``, ``"snowflake"``, ``"bigquery"`` or ``"spark"``.
        column : str
            The name of the result.
        keep : list of str
            The columns to select beside it. By default all. But if the training table had a column
            with the result's name, then only those that the tariff reads.

        Returns
        -------
        str
        """
        with status.working("writing SQL"):
            return _sql.to_sql(self, table, dialect, column, keep)

    def save(self, path: files.PathLike) -> None:
        """Write the tariff to one file, which ``cgbm_lgb.load`` reads.

        Parameters
        ----------
        path : str or path
            If writing fails, an earlier file of that name stays as it was.
        """
        file_format.write(path, file_format.ModelFile("Tariff", [], [_entry.to_entry(self)]))

    @classmethod
    def from_file(cls, content: file_format.ModelFile) -> Self:
        """For ``cgbm_lgb.load``."""
        return _entry.from_entry(cls, content.values[0])

    def __repr__(self) -> str:
        return _display.to_text(self)

    def _repr_html_(self) -> str:
        return _display.to_html(self)
