"""Sphinx's settings. The source folder is the repository, so links are those of a git host."""

import inspect
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer
from sphinx.util import logging

import cgbm_lgb as cg

project = "cgbm-lgb"
release = cg.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/api/*.rst", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
nb_execution_mode = "off"

# Absolute, since autosummary would look for it in the source folder.
templates_path = [str(Path(__file__).with_name("site"))]
autosummary_ignore_module_all = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
# As text, since a type such as "column or float" names nothing that could be linked.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["site/static"]
html_css_files = ["tables.css"]
html_copy_source = html_show_copyright = False

#: Their methods are described once, and not again for each subclass.
BASES = (cg.CGBMRegressor, cg.distributions.Family, cg.distributions.PredictedDistribution)


def kinds_in(name: str) -> dict[str, str]:
    """Each public name of a module, with the kind of entry that it gets in the reference."""
    module, kinds = import_module(name), {}
    for label in module.__all__:
        own = getattr(module, label)
        if inspect.ismodule(own):
            continue
        if module is not cg and label in cg.__all__ and getattr(cg, label) is own:
            kinds[label] = "alias"
        elif not inspect.isclass(own):
            kinds[label] = "function" if inspect.isfunction(own) else "data"
        elif own in cg.distributions.FAMILIES.values():
            kinds[label] = "family"
        else:
            kinds[label] = "subclass" if issubclass(own, BASES) and own not in BASES else "class"
    # Constants come last.
    return dict(sorted(kinds.items(), key=lambda item: item[1] == "data"))


def comment_on(name: str, label: str) -> str:
    """The ``#:`` comment of a constant. autodoc does not follow an import to find it."""
    for module in [own for own in sys.modules if own.startswith(name)]:
        if lines := ModuleAnalyzer.for_module(module).find_attr_docs().get(("", label)):
            return " ".join(lines)
    logging.getLogger(__name__).warning(f"{name}.{label} has no #: comment")
    return ""


autosummary_context = {"kinds_in": kinds_in, "comment_on": comment_on}
# Functions cannot be cached, which only costs a second build its shortcut.
suppress_warnings = ["config.cache"]


def add_contents(_: Sphinx, page: str, source: list[str]) -> None:
    """The sidebar repeats the README's manual: a group for each heading, a page for each row."""
    if page != root_doc:
        return
    for group in source[0].partition("\n## Manual\n")[2].split("\n### ")[1:]:
        links = re.findall(r"^\| \[(.+?)]\((.+?)\)", group, re.MULTILINE)
        entries = "".join(f"{title} <{target}>\n" for title, target in links)
        options = f":hidden:\n:caption: {group.splitlines()[0]}\n"
        source[0] += f"\n```{{toctree}}\n{options}\n{entries}```\n"


def skip_metadata_routing(*arguments: Any) -> bool | None:
    """scikit-learn adds these methods to every estimator, with links into its own manual."""
    return True if re.fullmatch(r"set_\w+_request|get_metadata_routing", arguments[2]) else None


def show_public_base(*arguments: Any) -> None:
    """A private class may stand between a subclass and the one that describes its methods."""
    own, bases = arguments[2], arguments[4]
    bases[:] = [base for base in BASES if issubclass(own, base)] or bases


def check_docstring(_: Sphinx, kind: str, name: str, *arguments: Any) -> None:
    if kind != "attribute" and not any(arguments[-1]):
        logging.getLogger(__name__).warning(f"{name} has no docstring")


def check_reference(app: Sphinx, *_: Any) -> None:
    """Warn of each public name that the reference lacks, in the package or any of its modules."""
    entries = app.env.domains.python_domain.objects
    modules = [cg]
    for module in modules:
        for label in module.__all__:
            if inspect.ismodule(own := getattr(module, label)):
                modules.append(own)
            if (name := f"{module.__name__}.{label}") not in entries:
                logging.getLogger(__name__).warning(f"{name} is not in the API reference")


def add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None and app.builder.name == "html":
        shutil.copyfile(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-bases", show_public_base)
    app.connect("autodoc-skip-member", skip_metadata_routing)
    app.connect("autodoc-process-docstring", check_docstring)
    app.connect("env-check-consistency", check_reference)
    app.connect("build-finished", add_index)
