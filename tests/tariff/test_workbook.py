"""The workbook: read back, edited, and recalculated by LibreOffice."""

import subprocess
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import cgbm_lgb as cg
from tests.tariff.conftest import AGE

pytestmark = pytest.mark.filterwarnings("ignore:Column .* (spells|has levels|had no missing)")
AGES, PAIR = "Driver s age years", "Driver s age years x select"
#: An age band's edge and relativity, a zone's relativity, a level's zone and its group, a cell and
#: an edge of two grids, and both base rates.
EDITS = {
    AGES: {"C7": 24, "B8": 24, "H8": 1.5, "J8": "=why"},
    "Summary 2": {"F6": 0.25},
    "Summary zones": {"B6": "Zone 1"},
    "select groups": {"B6": "a"},
    PAIR: {"E5": 0.75},
    "long x lat zones": {"D5": 46, "E4": 46},
    "Summary": {"B4": 200},
    "size Summary": {"B4": 3},
}


@pytest.fixture(scope="module")
def path(tariff, tmp_path_factory):
    tariff.to_excel(path := tmp_path_factory.mktemp("workbook") / "tariff.xlsx")
    return path


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A workbook that is quick to edit and read."""
    ages = pd.DataFrame({"up_to": [25, 60, 99], "relativity": [3, 2, 5]})
    areas = pd.DataFrame({"level": [*"abc"], "zone": [*"YYZ"], "relativity": [2, 2, 3]})
    tables = {"Age": ages, "Fuel": {"": 2, "<r>x</r>": 3, "a\rb": 4}, "Area": areas}
    cg.Tariff.from_tables(1, tables).to_excel(path := tmp_path_factory.mktemp("small") / "a.xlsx")
    return path


def put(cell, value):
    cell.value = None if pd.isna(value) else value
    if isinstance(value, str):
        cell.data_type = "s"


def edited(path, edits):
    book = openpyxl.load_workbook(path)
    for name, cells in edits.items():
        for address, value in cells.items():
            put(book[name][address], value)
    return book


def read(book, tmp_path):
    book.save(tmp_path / "edited.xlsx")
    return cg.Tariff.from_excel(tmp_path / "edited.xlsx")


def test_an_unedited_workbook_gives_the_tariff_back(tariff, path):
    again = cg.Tariff.from_excel(path)
    assert_frame_equal(again.to_frame(), tariff.to_frame(), check_exact=True)
    assert again.changes.empty
    assert repr(again) == repr(tariff)
    assert again.fidelity_["share_kept"] == 0.98


def test_each_table_has_a_sheet_and_a_chart_and_text_stays_text(tariff, path):
    book = openpyxl.load_workbook(path)
    assert sum(len(sheet._charts) for sheet in book) == len(tariff.rating_tables) + 1
    assert max(map(len, book.sheetnames)) == 31
    cells = [cell for sheet in book for row in sheet.rows for cell in row]
    assert {cell.data_type for cell in cells if cell.value in ("=1+1", "{=1}", "007")} == {"s"}


@pytest.mark.slow
def test_edits_come_back_as_changes(tariff, path, tmp_path):
    again = read(edited(path, EDITS), tmp_path)
    changes = again.changes.set_index(["table", "row"])
    assert changes.index.get_level_values("row").tolist() == [
        "",
        f"edge of {AGE}",
        "above 24, up to 70.5",
        "Zone 1",
        "South, now in Zone 1",
        "level A moved from Group 1 to a",
        "below 30 x Group 1",
        "edge of lat",
    ]
    was = tariff.tables[AGE]["relativity"][3]
    assert changes.iloc[2].tolist() == ["workbook", was, 1.5, "=why"]
    assert changes.iloc[1][["before", "after"]].tolist() == [25, 24]
    assert (again.base, again.other_parameters["size"].base) == (200, 3)
    assert again.tables[AGE]["exposure"].isna().tolist() == [0, 0, 1, 1, 0, 0]
    again.to_excel(tmp_path / "again.xlsx")
    assert_frame_equal(cg.Tariff.from_excel(tmp_path / "again.xlsx").changes, again.changes)


def test_rows_can_be_inserted_and_deleted(small, tmp_path):
    book = openpyxl.load_workbook(small)
    book["Age"].insert_rows(7)
    for address, value in {"C6": 40, "B7": 40, "C7": 60, "D7": 7}.items():
        book["Age"][address] = value
    book["Area zones"].delete_rows(5)
    book["Area zones"].insert_rows(5)
    book["Area zones"]["A5"], book["Area zones"]["B5"] = 12, "Z"
    again = read(book, tmp_path)
    assert again.tables["Age"]["relativity"].tolist() == [3, 2, 7, 5, 1]
    assert again.tables["Area"]["level"][:3].tolist() == ["12", "b", "c"]
    assert again.tables["Fuel"]["level"][:3].tolist() == ["", "<r>x</r>", "a\rb"]
    rows = ["edge of Age", "above 40, up to 60", "level a removed", "12, now in Z"]
    assert again.changes["row"].tolist() == rows


@pytest.mark.parametrize(
    ("sheet", "cells", "message"),
    [
        ("Age", {"B6": 30}, "B6: with cell C5, this makes a gap from 25 to 30"),
        ("Age", {"C6": 70}, "B7: with cell C6, this makes an overlap from 60 to 70"),
        ("Age", {"C5": 60, "B6": 60}, "B6: with cell C6, this makes an empty band"),
        ("Age", {"B5": 17}, "B5: there is a gap below 17"),
        ("Age", {"C5": None}, "C5: the edge is empty"),
        ("Age", {"D6": "1,5"}, "D6: the relativity must be a number, but is the text '1,5'"),
        ("Age", {"D6": True}, "D6: the relativity must be a number"),
        ("Age", {"D8": 0}, "D8: the relativity must be above 0"),
        ("Age", {"D4": "Mine"}, "A4: this row no longer has the heading 'Selected'"),
        ("Area zones", {"A6": "a"}, "A6: the level 'a' is also in A5"),
        ("Area zones", {"B5": "X"}, "B5: the sheet 'Area' has no zone 'X'"),
        ("Area zones", {"A9": "d", "B9": "Y"}, "A9: the table ends here, but must end with"),
        ("Area zones", {"A6": None, "B6": None}, "A5: the table ends here"),
        ("Summary", {"B4": -1}, "B4: the base rate must be above 0"),
    ],
)
def test_a_bad_cell_is_named(small, tmp_path, sheet, cells, message):
    with pytest.raises(ValueError, match=f"edited.xlsx: Sheet '{sheet}', cell {message}"):
        read(edited(small, {sheet: cells}), tmp_path)


def test_another_file_is_refused(small, tmp_path):
    book = openpyxl.load_workbook(small)
    book["Age"].title = "Years"
    with pytest.raises(ValueError, match="no sheet 'Age'"):
        read(book, tmp_path)
    with pytest.raises(ValueError, match=r"use Tariff\.from_tables"):
        read(openpyxl.Workbook(), tmp_path)
    (tmp_path / "cut.xlsx").write_bytes(small.read_bytes()[:999])
    with pytest.raises(ValueError, match="damaged"):
        cg.Tariff.from_excel(tmp_path / "cut.xlsx")


def with_a_calculator_for_each(book, policies):
    for number, policy in enumerate(policies.to_dict("records")):
        sheet = book.copy_worksheet(book["Calculator"])
        sheet.title = f"Policy {number}"
        for name, value in sheet.iter_rows(min_row=7, max_row=6 + len(policy), max_col=2):
            put(value, policy[name.value])
    return book


@pytest.fixture(scope="module")
def recalculated(path, tmp_path_factory):
    """Saves some workbooks with LibreOffice. openpyxl has left out the formulas' results."""

    def save(**books):
        folder = tmp_path_factory.mktemp("office")
        for name, book in books.items():
            book.save(folder / f"{name}.xlsx")
        options = [f"-env:UserInstallation={(path.parent / 'profile').as_uri()}", "--headless"]
        options += ["--convert-to", "xlsx", "--outdir", folder / "saved"]
        subprocess.run(["soffice", *options, *folder.glob("*.xlsx")], check=True, timeout=300)
        return [folder / "saved" / f"{name}.xlsx" for name in books]

    return save


def results(path):
    book = openpyxl.load_workbook(path, data_only=True)
    return [sheet["B4"].value for sheet in book if sheet.title.startswith("Policy")]


@pytest.mark.libreoffice
def test_the_formulas_give_the_premiums(tariff, path, policies, by_hand, recalculated):
    plain, changed, gap = recalculated(
        plain=with_a_calculator_for_each(edited(path, {}), policies),
        changed=with_a_calculator_for_each(edited(path, EDITS), policies),
        gap=with_a_calculator_for_each(edited(path, {AGES: {"C7": 24}}), policies[5:7]),
    )
    assert_allclose(results(plain), by_hand, rtol=1e-12)
    saved = cg.Tariff.from_excel(plain)
    assert saved.changes.empty
    assert_frame_equal(saved.to_frame(), tariff.to_frame(), check_exact=True)

    saved = cg.Tariff.from_excel(changed)
    assert len(saved.changes) == 8
    assert_allclose(results(changed), saved.predict(policies), rtol=1e-12)
    assert not np.allclose(saved.predict(policies) / 200, by_hand / tariff.base)
    assert results(gap) == ["#N/A", pytest.approx(by_hand[6])]

    # What a viewer shows without calculating is what the formulas give.
    written, calculated = (openpyxl.load_workbook(own, data_only=True) for own in (path, plain))
    for sheet in written:
        for cell in (cell for row in sheet.rows for cell in row if cell.value is not None):
            found = calculated[sheet.title][cell.coordinate].value
            # LibreOffice writes an exponent with three digits.
            found = found.replace("E-035", "E-35") if isinstance(found, str) else found
            assert found == pytest.approx(cell.value), (sheet.title, cell.coordinate)


@pytest.mark.libreoffice
def test_a_fitted_tariff_and_thousands_of_levels(fitted, X, tmp_path, recalculated):
    codes = {f"{number:05}": 1 + number / 1000 for number in range(3000)}
    banded, wide = fitted.tariff(X=X), cg.Tariff.from_tables(1, {"Code": codes})
    tariff = replace(banded, rating_tables=[*banded.rating_tables, *wide.rating_tables])
    policies = X[:20].assign(Code=[*codes][::-150])[tariff.inputs]
    tariff.to_excel(tmp_path / "fitted.xlsx")
    book = with_a_calculator_for_each(edited(tmp_path / "fitted.xlsx", {}), policies)
    (saved,) = recalculated(fitted=book)
    assert_allclose(results(saved), tariff.predict(policies), rtol=1e-12)
    assert_frame_equal(cg.Tariff.from_excel(saved).to_frame(), tariff.to_frame(), check_exact=True)


def test_an_edit_to_the_indicated_relativity_is_not_lost_silently(tmp_path):
    areas = pd.DataFrame({"level": [*"ab"], "indicated": [2, 3], "relativity": [2, 3]})
    cg.Tariff.from_tables(1, {"Area": areas}).to_excel(path := tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="'Area', cell B6: an edit to Indicated changes no price"):
        assert read(edited(path, {"Area": {"B6": 4}}), tmp_path).changes.empty
