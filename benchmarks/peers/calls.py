"""A call of each public function, for ``width`` to time, and the baseline of each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm as lgb
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

import cgbm_lgb as cg

from .adapters import Settings, lightgbm_params
from .ours import DEPTH
from .worker import THREADS

ROUNDS = 10  # Of a timed fit: few, so that handling the input shows.
FOLDS = 2
GRID = [25, 45, 65]
AMOUNTS = [2_500, 10_000]
PARAMS = lightgbm_params(Settings(DEPTH, ROUNDS, THREADS))


@dataclass
class Scene:
    """Policies in one kind of table, and models that were fitted on that kind."""

    X: Any
    policies: pd.DataFrame  # The same in pandas, with the claims.
    age: str | int  # A feature, as X names it.
    model: cg.CGBMRegressor
    pair: cg.FrequencySeverity
    folder: Path

    def __post_init__(self):
        self.features = self.policies.drop(columns=["Exposure", "ClaimNb", "ClaimTotal"])
        self.y, self.w = (self.policies[name].to_numpy(float) for name in ("ClaimNb", "Exposure"))
        self.both = self.policies[["ClaimNb", "ClaimTotal"]].to_numpy(float)
        self.tariff, self.encoded = 0.1 * self.w, self.model.lightgbm_frame(self.X)
        self.boosters = [booster for own in self.model.boosters_.values() for booster in own]
        self.model.save(self.folder / "saved")

    def fresh(self, **settings):
        return clone(self.model).set_params(n_estimators=ROUNDS, **settings)

    def dataset(self):
        return lgb.Dataset(self.features, self.y / self.w, weight=self.w, free_raw_data=False)


BASELINES = {
    "predict": lambda s: [booster.predict(s.encoded) for booster in s.boosters],
    "fit": lambda s: lgb.train(PARAMS | {"objective": "poisson"}, s.dataset(), 2 * ROUNDS),
    "shap": lambda s: s.boosters[0].predict(s.encoded, pred_contrib=True),
}


@dataclass(frozen=True)
class Call:
    """``job(scene)`` is set against ``times`` calls of a baseline.

    With ``given``, the job takes what that makes of the scene, and the making is not timed.
    """

    job: Callable
    baseline: str = "predict"
    times: int = 1
    per_feature: bool = False  # So many times for each feature, and once more.
    takes: str = "table"  # Or "rows", if not from a table of the user's, or "nothing".
    given: Callable = lambda scene: scene


def method(owner, name, *arguments, **how):
    """A method of the scene's ``owner``, on X and these arguments."""
    return Call(lambda s: getattr(getattr(s, owner), name)(s.X, *arguments), **how)


def estimator_calls(owner):
    calls = {name: method(owner, name) for name in ("predict", "predict_params", "predict_dist")}
    calls |= {name: method(owner, name, baseline="shap") for name in ("contributions", "explain")}
    for name in ("ice", "partial_dependence"):
        calls[name] = Call(
            lambda s, name=name: getattr(getattr(s, owner), name)(s.X, s.age, grid=GRID),
            times=len(GRID),
        )
    return calls | {
        "score": Call(lambda s: getattr(s, owner).score(s.X, s.y if owner == "model" else s.both)),
        "importance": Call(lambda s: getattr(s, owner).importance(), takes="nothing"),
        "hold": Call(lambda s: getattr(s, owner).hold({s.age: 45}), takes="nothing"),
        "save": Call(lambda s: getattr(s, owner).save(s.folder / owner), takes="nothing"),
    }


def additive(s):
    return s.fresh(max_depth=1).fit(s.X, s.y)


def first_smooth_feature(model):
    term = next(iter(model.fit_summary_["degrees_of_freedom"]["mean"])).removesuffix(" by value")
    return int(term) if term.isdigit() else term


MODEL = estimator_calls("model") | {
    "fit": Call(lambda s: s.fresh().fit(s.X, s.y), "fit"),
    "lightgbm_frame": method("model", "lightgbm_frame"),
    "lightgbm_recipe": Call(lambda s: s.model.lightgbm_recipe(), takes="nothing"),
    "to_lightgbm": Call(lambda s: s.model.to_lightgbm(), takes="nothing"),
    "tariff": Call(lambda model: model.tariff(), takes="nothing", given=additive),
    "relativities": Call(
        lambda model: model.relativities(first_smooth_feature(model)),
        takes="nothing",
        given=lambda s: s.fresh(smooth=True).fit(s.X, s.y),
    ),
}
PAIR = estimator_calls("pair") | {
    "fit": Call(
        lambda s: (
            clone(s.pair)
            .set_params(frequency__n_estimators=ROUNDS, severity__n_estimators=ROUNDS)
            .fit(s.X, s.both)
        ),
        "fit",
    ),
    "deductible_credits": method("pair", "deductible_credits", AMOUNTS),
    "increased_limit_factors": method("pair", "increased_limit_factors", AMOUNTS),
    "portfolio": Call(lambda s: s.pair.portfolio(s.X).summary([0.995])),
}

DISTRIBUTION = dict.fromkeys(["mean", "var", "std"], ())
DISTRIBUTION |= dict.fromkeys(["logpdf", "cdf", "sf", "limited_mean", "crps", "sample"], (1,))
DISTRIBUTION |= dict.fromkeys(["ppf", "interval", "tvar"], (0.99,))
DISTRIBUTION |= {"layer": (1, 2), "premium": ("standard_deviation", 0.1)}


def distribution_calls(owner):
    # Each call gets a new distribution, so that none answers from what it has kept.
    return {
        name: Call(
            lambda predicted, name=name: getattr(predicted, name)(*DISTRIBUTION[name]),
            takes="rows",
            given=lambda s: getattr(s, owner).predict_dist(s.X),
        )
        for name in DISTRIBUTION
    }


def on_claims(function):
    return lambda s: function(s.model, s.X, s.y)


checks = cg.diagnostics
DIAGNOSTICS = {name: Call(on_claims(getattr(checks, name))) for name in checks.__all__} | {
    "actual_vs_expected": Call(lambda s: checks.actual_vs_expected(s.model, s.X, s.y, by=s.age)),
    "compare_models": Call(
        lambda s: checks.compare_models({"a": s.model, "b": s.tariff}, s.X, s.y)
    ),
    "common_shock": Call(
        lambda s: checks.common_shock(s.pair, s.X, s.both, year=s.age)  # Any periods will do.
    ),
    "drift": Call(lambda s: checks.drift(s.model, s.X, s.y, s.X, s.y), times=2),
    "fairness": Call(lambda s: checks.fairness(s.model, s.X, s.y, protected=s.age)),
    "two_way": Call(
        lambda s: checks.two_way(s.model, s.X, (s.age, s.model.model_.schema.labels[0]))
    ),
    "double_lift": Call(lambda s: checks.double_lift(s.model, s.X, s.y, s.tariff)),
    "premium_change": Call(lambda s: checks.premium_change(s.model, s.X, s.tariff)),
    "loss_changes": Call(
        checks.loss_changes,
        takes="nothing",
        given=lambda s: s.fresh(early_stopping_rounds=5).fit(s.X, s.y),
    ),
}


#: What each plot draws.
DRAWN = DIAGNOSTICS | {
    name: MODEL[name] for name in ("partial_dependence", "relativities", "tariff")
}


def plot(name):
    check = DRAWN[name]

    def arguments(found):
        return (found, next(iter(found.tables))) if name == "tariff" else (found,)

    return Call(
        lambda found: getattr(cg.plots, name)(*arguments(found), ax=Figure().subplots()),
        takes="nothing",  # Its table is a summary, whatever the rows.
        given=lambda s: check.job(check.given(s)),
    )


def compare_families(s):
    settings = {k: v for k, v in s.fresh().get_params().items() if k not in ("distribution", "cv")}
    return cg.compare_families(["poisson", "negative_binomial"], s.X, s.y, cv=FOLDS, **settings)


COUNTS = PARAMS | {"distribution": "negative_binomial", "weight_is": "exposure"}
FUNCTIONS = {
    "compare_families": Call(compare_families, "fit", FOLDS),
    "cross_val_params": Call(lambda s: cg.cross_val_params(s.fresh(), s.X, s.y, cv=FOLDS), "fit"),
    "tuning.tune": Call(
        lambda s: cg.tuning.tune(s.fresh(early_stopping_rounds=5, cv=0.2), s.X, s.y, n_trials=2),
        "fit",
        3,
    ),
    "train": Call(lambda s: cg.train(COUNTS, s.dataset(), ROUNDS), "fit", takes="rows"),
    "cv": Call(lambda s: cg.cv(COUNTS, s.dataset(), ROUNDS, nfold=FOLDS), "fit", takes="rows"),
    "load": Call(lambda s: cg.load(s.folder / "saved"), takes="nothing"),
    "report": Call(
        lambda s: cg.report(s.model, s.X, s.y, s.folder / "report.html"), times=len(DIAGNOSTICS)
    ),
    "pricing.drivers": Call(
        lambda s: cg.pricing.drivers(s.pair, s.X, n_draws=1), times=2, per_feature=True
    ),
    "pricing.recalibrate": Call(lambda s: cg.pricing.recalibrate(s.pair, s.X, s.both)),
    "datasets.simulate_motor": Call(lambda s: cg.datasets.simulate_motor(len(s.y)), takes="rows"),
}

GROUPS = {
    "model.": MODEL,
    "counts.": distribution_calls("model"),
    "pair.": PAIR,
    "totals.": distribution_calls("pair"),
    "diagnostics.": DIAGNOSTICS,
    "plots.": {name: plot(name) for name in cg.plots.__all__},
    "scorers.": {
        name: Call(on_claims(getattr(cg.scorers, name)))
        for name in ("log_likelihood", "neg_crps", "neg_deviance")
    },
    "": FUNCTIONS,
}
CALLS = {prefix + name: call for prefix, calls in GROUPS.items() for name, call in calls.items()}
