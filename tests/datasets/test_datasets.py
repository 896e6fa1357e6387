import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.utils import Bunch

import cgbm_lgb as cg
from cgbm_lgb.__main__ import main
from cgbm_lgb.datasets import FEATURES


@pytest.fixture
def raw(monkeypatch):
    """Tables in the layout of the two raw files."""
    monkeypatch.delenv("CGBM_LGB_DATA", raising=False)
    policies = cg.datasets.simulate_motor(40).policies[["IDpol", "ClaimNb", "Exposure", *FEATURES]]
    policies.loc[0, "Exposure"] = 1.7
    claims = pd.DataFrame({"IDpol": [2, 2, 999] + [3] * 6, "ClaimAmount": np.arange(1.0, 10)})
    return {"freMTPL2freq": policies[::-1], "freMTPL2sev": claims}


@pytest.fixture
def folder(tmp_path, raw):
    for name, table in raw.items():
        table.to_parquet(tmp_path / f"{name}.parquet", index=False)
    return tmp_path


def test_cleaning(folder):
    clean = cg.datasets.load_fremtpl2(folder)
    assert clean["IDpol"].tolist() == [1, 2, *range(4, 41)]
    assert clean["ClaimNb"].tolist() == [0, 2] + [0] * 37
    assert clean["ClaimTotal"].tolist() == [0, 3] + [0] * 37
    assert clean.loc[0, "Exposure"] == 1
    assert (clean["LearnTest"] == "L").sum() == 35
    assert cg.datasets.load_fremtpl2(folder, clean=False)["Exposure"].max() == 1.7


def test_csv_files_in_a_folder_named_by_the_environment(monkeypatch, folder, raw):
    (other := folder / "csv").mkdir()
    for name, table in raw.items():
        table.to_csv(other / f"{name}.csv", index=False)
    monkeypatch.setenv("CGBM_LGB_DATA", str(other))
    pd.testing.assert_frame_equal(cg.datasets.load_fremtpl2(), cg.datasets.load_fremtpl2(folder))


def test_tables_shaped_as_openml_sends_them(monkeypatch, folder, raw):
    policies = raw["freMTPL2freq"].astype({"IDpol": float, "ClaimNb": float})
    policies["VehGas"] = "'" + policies["VehGas"].astype(object) + "'"
    sent = {41214: policies, 41215: raw["freMTPL2sev"]}
    monkeypatch.setattr(
        "sklearn.datasets.fetch_openml", lambda data_id, **_: Bunch(frame=sent[data_id])
    )
    pd.testing.assert_frame_equal(cg.datasets.load_fremtpl2(), cg.datasets.load_fremtpl2(folder))


def test_a_folder_without_the_data(capsys, tmp_path):
    with pytest.raises(SystemExit):
        main([str(tmp_path)])
    assert "no freMTPL2freq.parquet or freMTPL2freq.csv" in capsys.readouterr().err


def test_the_simulated_claims_follow_the_stated_truth():
    policies, counts, amounts = cg.datasets.simulate_motor(100_000, random_state=3)
    law = stats.nbinom(policies["Exposure"] * counts["size"], counts["size"] / counts.sum(axis=1))
    for k in range(3):
        expected = law.pmf(k).sum()
        assert abs((policies["ClaimNb"] == k).sum() - expected) < 4 * np.sqrt(expected)
    claims = policies.join(amounts).query("ClaimNb > 0")
    shape, scale = claims["ClaimNb"] / claims["dispersion"], claims["mean"] * claims["dispersion"]
    uniform = stats.gamma.cdf(claims["ClaimTotal"], shape, scale=scale)
    assert stats.kstest(uniform, "uniform").pvalue > 0.01


def test_the_demonstration_without_the_extra(capsys, monkeypatch, tmp_path):
    small = cg.datasets.simulate_motor(300)
    monkeypatch.setattr(cg.datasets, "simulate_motor", lambda: small)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    main(["--report", str(tmp_path / "report.html")])
    assert 'pip install ".[plots]"' in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_the_demonstration(capsys, monkeypatch, tmp_path):
    smaller = cg.datasets.simulate_motor(30_000)
    monkeypatch.setattr(cg.datasets, "simulate_motor", lambda: smaller)
    monkeypatch.chdir(tmp_path)
    main([])
    lines = capsys.readouterr().out.splitlines()
    (page,) = tmp_path.iterdir()
    assert lines[-1].endswith(str(page))
    assert "model is better" in page.read_text(encoding="utf-8")
    rows = [line.split() for line in lines if line.startswith(("intercept", "mean-only", "cyclic"))]
    assert len(rows) == 6
    for intercept, mean_only, cyclic in (rows[:3], rows[3:]):
        assert float(intercept[-1]) > float(mean_only[-1]) > float(cyclic[-1])
        assert int(mean_only[2]) == 0 < int(cyclic[2])
