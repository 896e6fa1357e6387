import html
import os
import re
import shutil

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import cgbm_lgb as cg

NAME, LEVELS = "<b>$x$</b>", ["<script>alert(1)</script>", "=1+1", "$\\oops$", "東京", "a&b"]


def words(path):
    """What a reader sees, with one space between the cells."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", path.read_text(encoding="utf-8"))).split())


@pytest.fixture(scope="module")
def odd(quick, tmp_path_factory):
    """A report on rows with odd names, in one segment of which the claims have doubled."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({NAME: rng.choice(LEVELS, 3000), "Exposure": rng.uniform(0, 1, 3000)})
    y = rng.poisson(X["Exposure"] * (1 + (X[NAME] == "東京")))
    model = quick(per_parameter={"size": {"n_estimators": 0}}).fit(X, y)
    y = y * (1 + (X[NAME] == "=1+1"))
    path = tmp_path_factory.mktemp("report") / "odd.html"
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        before = dict(matplotlib.rcParams), pyplot.get_fignums()
        assert cg.report(model, X, y, path, X["Exposure"], title="<i>") == path
        assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == before
    return path, model, X, y


def test_the_page_states_the_findings_and_the_scores(odd):
    path, model, X, y = odd
    text, ratio = (
        words(path),
        y[X[NAME] == "=1+1"].sum() / model.predict(X)[X[NAME] == "=1+1"].sum(),
    )
    assert f"Claims are {ratio - 1:.0%} above prediction for {NAME} = =1+1" in text
    assert f"Log-likelihood {model.score(X, y):.6g} n/a" in text
    assert f"Deviance {-cg.scorers.neg_deviance(model, X, y):.6g}" in text
    assert "Parameter: size No feature moves this parameter." in text


def test_names_stay_text_and_nothing_is_loaded(odd):
    source = odd[0].read_text(encoding="utf-8")
    assert not re.search("<script|<i>|<b>[$]|https?:|src=", source)
    labels = {html.unescape(label) for label in re.findall(r"<text [^>]*>([^<]*)", source)}
    assert {NAME, *LEVELS[1:]} <= labels


def test_a_failed_write_leaves_the_earlier_page(monkeypatch, tmp_path, tables_only):
    def full_disk(_):
        raise OSError("No space left on device")

    (path := tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        cg.report(cg.distributions.Poisson().distribution(mean=[1, 2]), None, [0, 3], path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_sampled_page_does_not_depend_on_the_order_of_the_rows(quick, tmp_path):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"DrivAge": rng.integers(18, 90, 101_000), "Exposure": 1.0})
    amounts = np.random.default_rng(0).gamma(2, 1000 / X["DrivAge"])
    model, rival = (quick(n_estimators=n, distribution="gamma").fit(X, amounts) for n in (12, 3))
    pages = [
        words(cg.report(model, X[::step], amounts[::step], tmp_path / "report.html", rival))
        for step in (1, -1)
    ]
    assert pages[0] == pages[1]
    assert "CRPS, on 25,000 rows" in pages[0]
    assert "Rootogram, on 100,000 rows" in pages[0]


def test_a_frequency_times_a_severity(quick, tmp_path, tables_only):
    policies = cg.datasets.simulate_motor(2000).policies
    X, y = policies[["DrivAge", "Exposure"]], policies[["ClaimNb", "ClaimTotal"]]
    model = cg.FrequencySeverity(quick(), quick("gamma", exposure=None), cap=5000).fit(X, y)
    model.set_params(cap=9000)
    text = words(cg.report(model, X, y, tmp_path / "report.html"))
    total = f"{y['ClaimTotal'].sum():,.0f}"
    assert f"Actual total {total} Expected total {total}" in text
    assert f"cap 5000 large loss load {model.large_loss_load_:.4g}" in text
    assert all(f"Parameter: {name} " in text for name in model.n_trees_)


def test_amounts_with_zeros_are_capped_given_a_claim(monkeypatch, tmp_path, tables_only):
    shown = []
    monkeypatch.setattr(cg.plots, "limited_means", lambda table, ax: shown.append(table) or ax)
    dist = cg.distributions.ZeroAdjustedGamma().distribution(
        claim_rate=0.2, severity=3, dispersion=1, exposure=np.linspace(0.1, 1, 900)
    )
    y = dist.sample(1, 0)[0]
    cg.report(dist, None, y, tmp_path / "report.html")
    limits = shown[0].index.to_numpy()
    assert_allclose(shown[0]["expected"], 3 * (1 - np.exp(-limits / 3)))
    assert_allclose(shown[0]["actual"], np.minimum(y[y > 0], limits[:, None]).mean(axis=1))


class Exponential(cg.distributions.Family):
    links = {"scale": cg.distributions.LOG}
    support = cg.distributions.POSITIVE

    def logpdf(self, y, scale):
        return -y / scale - np.log(scale)


HEAVY = {"per_parameter": {"shape": {"fixed": 1.5}}}


@pytest.mark.parametrize(
    ("family", "arguments", "shape", "expected"),
    [
        (
            "bivariate_normal",
            {"n_estimators": 0},
            (60, 2),
            "not checked. This diagnostic is for one",
        ),
        ("generalized_pareto", HEAVY, 60, "The predicted mean is not finite in 60 rows"),
        ("lognormal", {"truncation": 1.0, "censoring": 3.0}, 60, "losses as observed"),
        ("poisson", {}, 60, "y holds fractions"),
        ("normal", {"n_estimators": 0}, 10, "No tree was grown"),
        (Exponential(), {}, 60, "has only a density"),
    ],
)
@pytest.mark.filterwarnings("ignore:The fitted .* no finite mean")
def test_a_page_says_what_does_not_apply(quick, tmp_path, family, arguments, shape, expected):
    rng = np.random.default_rng(0)
    y = 1 + rng.exponential(size=shape)
    X = rng.normal(size=(len(y), 1))
    model = quick(family, exposure=None, **arguments).fit(X, y)
    assert expected in words(cg.report(model, X, y, tmp_path / "report.html"))


def test_an_unseen_level_among_many_is_warned_of_once(quick, tmp_path, tables_only):
    X = pd.DataFrame({"code": [f"P{i % 90}" for i in range(9000)], "Exposure": 1.0})
    y = np.arange(9000) % 90 // 30
    model = quick("poisson").fit(X, y)
    X.loc[0, "code"] = "new"
    with pytest.warns(UserWarning, match="not seen in training") as caught:
        path = cg.report(model, X, y, tmp_path / "report.html")
    assert len(caught) == 1
    assert "code 91 levels" in words(path)


@pytest.mark.browser
def test_the_page_in_a_browser(odd):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "This test needs Chromium on PATH."
    # Labels that leave their figure, and the smallest text as it comes out, in pixels.
    measure = """() => {
        const labels = [...document.querySelectorAll("svg text")];
        const box = element => element.getBoundingClientRect();
        const spills = labels.filter(label => {
            const [own, figure] = [box(label), box(label.closest("figure"))];
            return own.left < figure.left - 4 || own.right > figure.right + 4
                || own.bottom > figure.bottom + 4;
        }).map(label => label.textContent);
        const sizes = labels.map(label =>
            parseFloat(getComputedStyle(label).fontSize) * label.ownerSVGElement.getScreenCTM().a);
        return [spills, Math.min(...sizes), document.body.scrollWidth];
    }"""
    requests, complaints = [], []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda complaint: complaints.append(complaint))
        tab.goto(odd[0].as_uri())
        assert tab.locator("h1").inner_text() == "<i>"
        assert tab.locator("figure svg").count() > 15
        # A laptop, and the printable width of A4.
        for media, width, least in (("screen", 1280, 8), ("print", 688, 5.5)):
            tab.emulate_media(media=media)
            tab.set_viewport_size({"width": width, "height": 800})
            spills, smallest, needed = tab.evaluate(measure)
            assert not spills
            assert smallest >= least
            assert needed <= width
        assert 3 <= len(re.findall(rb"/Type /Page\b", tab.pdf(format="A4"))) <= 8
    assert requests == [odd[0].as_uri()]
    assert not complaints


def test_a_model_with_smooth_terms_is_scored_against_constants(quick, X, y, tmp_path):
    X = X[["BonusMalus", "Exposure"]]
    model, constants = quick(smooth=True).fit(X, y), quick(n_estimators=0, balance=False).fit(X, y)
    text = words(cg.report(model, X, y, tmp_path / "report.html"))
    assert f"Log-likelihood {model.score(X, y):.6g} {constants.score(X, y):.6g} " in text
