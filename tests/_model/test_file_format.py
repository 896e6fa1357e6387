import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import KFold

import cgbm_lgb as cg
from cgbm_lgb._model import file_format

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(tmp_path, fitted):
    fitted.save(tmp_path / "model.cgbm")
    return tmp_path / "model.cgbm"


def reseal(path, change):
    """Alter a file's content, and make its checksum fit."""
    document = json.loads(path.read_bytes().partition(b"\n")[2])
    change(document)
    path.write_bytes(file_format.sealed(json.dumps(document).encode()))


def mean_terms(document):
    return document["parameters"]["mean"]["terms"]


def test_a_model_comes_back_whole(tmp_path, X, y):
    X = X.rename(columns={"Area": 'zone "é" 区'}).assign(o=0.1, band=pd.cut(X["DrivAge"], 4))
    model = cg.CGBMRegressor(
        "negative_binomial",
        exposure="Exposure",
        offset={"size": "o"},
        cv=2,
        learning_rate=0.3,
        min_child_samples=np.int64(30),
        per_parameter={"mean": {"monotone_constraints": {"BonusMalus": 1}}},
    ).fit(X, y)
    model.save(tmp_path / "m")
    loaded = cg.load(tmp_path / "m")
    assert loaded.predict_params(X).equals(model.predict_params(X))
    assert loaded.history_.equals(model.history_)
    assert loaded.get_params() == model.get_params()
    assert loaded._repr_html_() == model._repr_html_()
    assert loaded.boosters_["mean"][0].dump_model() == model.boosters_["mean"][0].dump_model()
    loaded.fit(X, y).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()


def test_column_positions_and_a_model_without_trees(tmp_path, quick, X, y):
    array = X[["DrivAge", "Exposure"]].to_numpy()
    model = quick(exposure=1, n_estimators=0, monotone_constraints={0: -1}).fit(array, y)
    model.save(tmp_path / "m")
    assert_array_equal(cg.load(tmp_path / "m").predict(array), model.predict(array))
    assert cg.load(tmp_path / "m").get_params() == model.get_params()


def test_a_series_of_constraints_keeps_its_labels(tmp_path, quick, X, y):
    quick(monotone_constraints=pd.Series({"BonusMalus": 1})).fit(X, y).save(tmp_path / "m")
    assert cg.load(tmp_path / "m").monotone_constraints == {"BonusMalus": 1}


def test_a_splitter_is_stored_as_its_description(tmp_path, X, y):
    cg.CGBMRegressor("poisson", cv=KFold(2)).fit(X, y).save(tmp_path / "m")
    loaded = cg.load(tmp_path / "m")
    assert loaded.cv.startswith("KFold(n_splits=2")
    with pytest.raises(TypeError, match="set cv again"):
        loaded.fit(X, y)


def test_a_checkpoint_folder_is_stored_as_its_path(tmp_path, quick, X, y):
    quick(n_estimators=2, checkpoint=tmp_path / "work").fit(X, y).save(tmp_path / "m")
    assert cg.load(tmp_path / "m").checkpoint == str(tmp_path / "work")


def test_a_wrong_distribution_is_not_put_down_to_the_file(path):
    family = cg.distributions.NegativeBinomial
    with pytest.raises(TypeError, match="a Family instance"):
        cg.load(path, family)
    with pytest.raises(TypeError, match=r"holds a CGBMRegressor\. Give one family"):
        cg.load(path, (family(), family()))


@pytest.mark.parametrize("saved", sorted(FIXTURES.glob("*.cgbm")), ids=lambda path: path.stem)
def test_models_from_every_format_version_still_open(saved):
    table = pd.read_csv(saved.with_suffix(".csv"))
    model = cg.load(saved)
    assert_allclose(model.predict(table), table["predict"], rtol=1e-12)
    for name, values in model.predict_params(table).items():
        assert_allclose(values, table[f"predict {name}"], rtol=1e-12)
    for part in [model.frequency_, model.severity_] if hasattr(model, "severity_") else [model]:
        for name, boosters in part.boosters_.items():
            averaged = part.model_.terms.boosted[name].trees
            assert boosters[-1].num_trees() >= len(averaged) >= part.n_trees_[name] > 0
            if saved.stem.startswith("format-1"):
                assert boosters[-1].num_trees() == part.n_trees_[name]
        assert part.history_["validation"].sum() < 0


def test_a_saved_result_of_train_keeps_its_record_and_reads_weights_as_exposures():
    model = cg.load(FIXTURES / "format-1-trained.cgbm")
    assert model.best_iteration == model.num_trees() - model.n_trees_["dispersion"] == 5
    assert model.best_score == {"valid_0": {"nll": pytest.approx(8.470654907734483)}}
    table = pd.read_csv(FIXTURES / "format-1-trained.csv")
    mean, dispersion = table["predict mean"], table["predict dispersion"]
    with pytest.warns(UserWarning, match="trained with an init_score"):
        score = model.score(table, mean, np.full(len(table), 3))
    totals = stats.gamma(3 / dispersion, scale=mean * dispersion)
    assert score == pytest.approx(totals.logpdf(3 * mean).mean())


def test_a_saved_frequency_times_severity_keeps_its_load_and_its_balance():
    model = cg.load(FIXTURES / "format-1-frequency-severity.cgbm")
    figures = [model.cap, model.large_loss_load_, model.balance_factor_, model.balance_ratio_]
    assert figures == pytest.approx([8000, 0.02031092303612181, 1.0036613583068659, 1])


def test_the_current_format_has_a_fixture():
    assert (FIXTURES / f"format-{file_format.FORMAT}.cgbm").exists()


def test_the_fixture_of_format_2_has_every_kind_of_table_and_averaged_trees():
    model = cg.load(FIXTURES / "format-2.cgbm")
    tables = model.fit_summary_["degrees_of_freedom"]["mean"]
    assert {"Age", "Make", "Trim in Make", "Long and Lat"} <= set(tables)
    assert len(model.model_.terms.boosted["mean"].trees) > 2 * model.n_trees_["mean"]


def test_a_failed_save_leaves_the_earlier_file(monkeypatch, path, quick, X, y):
    def disk_full(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        quick(n_estimators=2).fit(X, y).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_windows_line_ends_change_nothing(path, fitted, X):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert_array_equal(cg.load(path).predict(X), fitted.predict(X))


def test_saving_again_keeps_a_file_private(path, fitted):
    path.chmod(0o600)
    mode = path.stat().st_mode
    fitted.save(path)
    assert path.stat().st_mode == mode


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a cgbm-lgb model"),
        (lambda data: data[:40], "first line"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b" ", "too long"),
        (lambda data: data.replace(b"Diesel", b"Petrol"), "checksum"),
        (lambda data: data.replace(b"format=", b"format=9"), "upgrade cgbm-lgb"),
        (lambda data: data.replace(b"bytes=", b"bytes=99999999"), "at most 1,073,741,824"),
    ],
)
def test_a_damaged_file(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        cg.load(path)


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("left_child", [0] * 7),
        ("right_child", [99] * 7),
        ("split_feature", [9] * 7),
        ("split_feature", [-1] * 7),
        ("decision_type", [1] * 7),
        ("threshold", [float("nan")] * 7),
        ("leaf_value", [0.0]),
        ("leaf_value", [float("inf")] * 8),
        ("leaf_count", [2**70] * 8),
        ("cat_boundaries", [0, 10**6]),
        ("split_gain", None),
    ],
)
def test_an_unsafe_tree_is_refused_though_the_checksum_fits(path, field, values):
    reseal(path, lambda document: mean_terms(document)[-1]["trees"][0].update({field: values}))
    with pytest.raises(ValueError, match="does not hold a valid model"):
        cg.load(path)


@pytest.mark.parametrize(
    ("features", "field", "change"),
    [
        ([0], "features", lambda _: [99]),
        ([0], "features", lambda _: [-1]),
        ([0], "features", lambda _: [1]),
        ([0], "edges", lambda _: [None]),
        ([0], "edges", lambda edges: [edges[0][::-1]]),
        ([0], "edges", lambda edges: [[float("nan"), *edges[0][1:]]]),
        ([0], "edges", lambda edges: [edges[0][1:]]),
        ([0], "values", lambda values: [float("inf"), *values[1:]]),
        ([0], "gain", lambda _: float("nan")),
        ([0], "kind", lambda _: "boosted"),
        ([1], "values", lambda values: values[1:]),
        ([1], "counts", lambda counts: [0, *counts[1:]]),
        ([1], "counts", lambda counts: [2**40, *counts[1:]]),
        ([1, 2], "features", lambda _: [1]),
        ([3, 4], "features", lambda _: [3, 3]),
    ],
)
def test_an_unsafe_table_is_refused_though_the_checksum_fits(tmp_path, features, field, change):
    def alter(document):
        (table,) = (own for own in mean_terms(document) if own.get("features") == features)
        table[field] = change(table[field])

    path = shutil.copy(FIXTURES / "format-2.cgbm", tmp_path / "model")
    reseal(path, alter)
    with pytest.raises(ValueError, match="does not hold a valid model"):
        cg.load(path)


@pytest.mark.parametrize(
    "change",
    [lambda ends: ends[:-1], lambda ends: [*ends, 10**6], lambda ends: [-1, *ends]],
)
def test_rounds_that_do_not_match_the_trees_are_refused(path, change):
    def alter(document):
        boosted = mean_terms(document)[-1]
        boosted["round_ends"] = change(boosted["round_ends"])

    reseal(path, alter)
    with pytest.raises(ValueError, match="the trees of each round"):
        cg.load(path)


@pytest.mark.parametrize(
    ("position", "change", "message"),
    [
        (0, {"levels": ["A"] * 6}, "two levels have the same name"),
        (0, {"held": 6}, "'Area' is held at none of its levels"),
        (1, {"label": "Area"}, "two features have the same name"),
        (1, {"levels": ["A"]}, "the number 'VehPower' has levels"),
    ],
)
def test_features_that_would_be_misread(path, position, change, message):
    reseal(path, lambda document: document["schema"]["features"][position].update(change))
    with pytest.raises(ValueError, match=message):
        cg.load(path)


def test_a_file_cannot_name_code(path):
    reseal(path, lambda document: document["family"].update(name="os.system"))
    with pytest.raises(ValueError, match=r"no distribution 'os\.system'"):
        cg.load(path)


def test_a_file_cannot_set_other_attributes(path):
    reseal(path, lambda document: document["arguments"].update(predict=0))
    with pytest.raises(ValueError, match=r"unknown arguments \['predict'\]"):
        cg.load(path)


def test_a_frequency_times_severity_is_no_starting_model(quick, X, y):
    with pytest.raises(ValueError, match="holds a FrequencySeverity"):
        quick().fit(X, y, init_model=FIXTURES / "format-1-frequency-severity.cgbm")
