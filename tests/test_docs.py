import re
from pathlib import Path

import pytest

import cgbm_lgb as cg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def case(page):
    marks = {"README": [], "dask": [pytest.mark.slow_cluster]}.get(page.stem, [pytest.mark.slow])
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_the_examples_run(monkeypatch, tmp_path, page):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples(page)), {})


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_family_is_listed_with_its_parameters():
    rows = (ROOT / "docs/families.md").read_text(encoding="utf-8").splitlines()
    for name, family in cg.distributions.FAMILIES.items():
        (row,) = (row for row in rows if row.startswith(f"| `{name}` |"))
        assert all(f"`{parameter}`" in row for parameter in family().parameters), name
