import doctest
import pkgutil
from importlib import import_module

import pytest

import cgbm_lgb as cg


def docstrings_with_examples():
    finder = doctest.DocTestFinder()
    names = [module.name for module in pkgutil.walk_packages(cg.__path__, "cgbm_lgb.")]
    for name in ["cgbm_lgb", *names]:
        # Empty globals, so that an example shows every import that a reader needs.
        yield from (test for test in finder.find(import_module(name), globs={}) if test.examples)


EXAMPLES = list(docstrings_with_examples())


def test_the_examples_are_found():
    names = {test.name.rpartition(".")[2] for test in EXAMPLES}
    assert {"Gamma", "Compound", "gini", "simulate_motor"} <= names


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda test: test.name)
def test_an_example_prints_what_it_shows(monkeypatch, tmp_path, example):
    monkeypatch.chdir(tmp_path)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(example, out=report.append).failed, "".join(report)
