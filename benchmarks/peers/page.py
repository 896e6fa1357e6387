"""Markdown tables, and their marked places in docs/peers.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/peers.md"


def table(rows):
    """A table from a dict for each row. A row may lack a column."""
    header = list(dict.fromkeys(column for row in rows for column in row))
    lines = [header, ["---"] * len(header), *([row.get(c, "") for c in header] for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def rewrite(part, text):
    start, end = f"<!-- {part} -->", f"<!-- /{part} -->"
    old = PAGE.read_text(encoding="utf-8")
    new, found = re.subn(f"{start}.*{end}", lambda _: f"{start}\n{text}\n{end}", old, flags=re.S)
    if not found:
        raise LookupError(f"{PAGE} has no place between {start} and {end}")
    PAGE.write_text(new, encoding="utf-8")
