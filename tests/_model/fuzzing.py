"""Damages model files and uses what still loads. ``test_damaged_files`` runs it as a process.

    python tests/_model/fuzzing.py FOLDER COUNT

Each case is named on standard output before it runs, and its file stays in the folder, so that a
crash can be replayed. The last line counts the outcomes.
"""

import faulthandler
import json
import random
import re
import resource
import sys
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd

import cgbm_lgb as cg
from cgbm_lgb._model import file_format

SECONDS_A_CASE = 60
MORE_MEMORY = 2**29

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": np.where(rng.random(400) < 0.1, np.nan, rng.normal(size=400)),
        "zone": pd.Categorical(rng.choice([f"z{i}" for i in range(40)], 400)),
        "band": pd.cut(rng.random(400), 4, labels=[*"dcba"]),
        "years": rng.uniform(0.5, 1, 400),
    }
)
RISK = np.exp(X["age"].fillna(1) / 2 + X["zone"].cat.codes % 2 + X["band"].cat.codes / 3)
COUNTS, AMOUNTS = rng.poisson(RISK), rng.gamma(2, RISK)
WIDE = X.assign(
    make=pd.Categorical(rng.choice([*"abc"], 400)),
    trim=pd.Categorical(rng.choice([*"lmn"], 400)),
    east=rng.integers(4, size=400),
    north=rng.integers(4, size=400),
)
SMALL = {"min_data_per_group": 5, "cat_smooth": 1, "min_data_in_leaf": 5}
PARAMS = {"objective": "poisson", "num_leaves": 4, "verbosity": -1, **SMALL}


def estimator(family, **arguments):
    return cg.CGBMRegressor(family, n_estimators=2, early_stopping_rounds=None, **SMALL | arguments)


def booster(**params):
    return lgb.train(PARAMS | params, lgb.Dataset(X, COUNTS), 3)


def with_tables():
    """A default fit: a curve, levels, a factor within its parent, a surface and averaged trees."""
    structure = {"nested": {"trim": "make"}, "spatial": ("east", "north")}
    features = ["age", "make", "trim", "east", "north"]
    model = cg.CGBMRegressor("poisson", features=features, n_estimators=2, cv=2, **structure)
    same_side = (WIDE["make"].cat.codes + WIDE["trim"].cat.codes) % 2
    risk = np.exp(same_side + WIDE["make"].cat.codes + (WIDE["east"] - WIDE["north"]) ** 2 / 5)
    model.fit(WIDE, np.random.default_rng(1).poisson(risk * np.exp(X["age"].fillna(1) / 2)))
    tables = model.fit_summary_["degrees_of_freedom"]["mean"]
    assert {"age", "make", "trim in make", "east and north"} <= set(tables)
    return model


KINDS = {
    "tables": with_tables,
    "plain": lambda: estimator("normal", features=["age"]).fit(X, AMOUNTS),
    "categorical": lambda: estimator("negative_binomial", exposure="years").fit(X, COUNTS),
    "stumps": lambda: estimator("gamma", max_depth=1, offset="years").fit(
        X.assign(years=np.log(X["years"])), AMOUNTS
    ),
    "started": lambda: estimator("poisson").fit(X, COUNTS, init_model=booster()),
    "held": lambda: estimator("poisson", max_depth=1).fit(X, COUNTS).hold({"zone": "z1", "age": 0}),
    "trained": lambda: cg.train(PARAMS, lgb.Dataset(X, COUNTS), 2),
    "tweedie": lambda: estimator(cg.distributions.Tweedie(1.5)).fit(X, COUNTS * AMOUNTS),
    "spliced": lambda: estimator("spliced", max_depth=1).fit(X, AMOUNTS),
    "priced": lambda: cg.FrequencySeverity(estimator("poisson"), estimator("gamma")).fit(
        X, np.c_[COUNTS, COUNTS * AMOUNTS]
    ),
}
BOOSTERS = {"gbdt": {}, "forest": {"boosting": "rf", "subsample": 0.5, "bagging_freq": 1}}


def exported(model, rows, _):
    """LightGBM's parser must survive the export, and its scorer must agree with ours."""
    theirs = model.to_lightgbm().predict(model.lightgbm_frame(rows).to_numpy(), raw_score=True)
    fitted = model.model_
    matrix = fitted.schema.encode(fitted.frame(rows))
    (ours,) = fitted.link_scale(matrix, {}, [fitted.parameter(None)])
    # Huge leaves would round differently, since the intercept is added in another place.
    if all(abs(tree.leaf_value).max() < 1e3 for tree in fitted.terms.trees[fitted.parameter(None)]):
        np.testing.assert_allclose(theirs, ours, atol=1e-9)


def saved_again(model, rows, path):
    model.save(path)
    try:
        cg.load(path)
    except ValueError as error:
        raise AssertionError("what was saved does not load") from error


USES = [
    lambda model, rows, _: model.predict(rows),
    lambda model, rows, _: model.predict_dist(rows).var(),
    lambda model, rows, _: model.contributions(rows),
    lambda model, *_: model.importance(),
    lambda model, *_: [own.model_to_string() for fits in model.boosters_.values() for own in fits],
    lambda model, *_: model.tariff().to_frame(),
    lambda model, *_: model._repr_html_(),
    exported,
    saved_again,
]

NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    5,
    9,
    31,
    32,
    255,
    256,
    2**31 - 1,
    2**31,
    2**32,
    2**63,
    -(2**63),
    10**400,
]
NUMBERS += [
    0.5,
    -0.0,
    5e-324,
    1e-35,
    1e39,
    1e308,
    -1e308,
    float("inf"),
    -float("inf"),
    float("nan"),
]
OTHERS = [None, True, "", "0", "a b\n=\0", "\ud800", "x" * 10**5, [], {}, [[]], {"items": [[0, 0]]}]
DEEP = "deep nesting goes here"


def places(node):
    """Every container below a node, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def alter_document(data, choose):
    """One to three nodes changed, under a checksum that fits."""
    document = json.loads(data.partition(b"\n")[2])
    everywhere = list(places(document))
    # Most nodes are numbers in trees, so half of the cases are spent on the named ones.
    named = [place for place in everywhere if isinstance(place[0], dict)]
    for _ in range(choose.choice([1, 1, 1, 2, 3])):
        parent, key = choose.choice(choose.choice([everywhere, named]))
        other, other_key = choose.choice(everywhere)
        with suppress(LookupError):  # An earlier change has removed the place.
            old, change = parent[key], choose.randrange(10)
            if change == 0:
                del parent[key]
            elif change == 1 and isinstance(parent, list):
                parent.insert(key, old)
            elif change == 2 and len(json.dumps(old)) < 2000:
                parent[key] = (old if isinstance(old, list) else [old]) * choose.choice([2, 300])
            elif change == 3:
                parent[key] = choose.choice([str(old), [old], {"items": old}, DEEP])
            elif change == 4:
                parent[key] = json.loads(json.dumps(other[other_key]))
            else:
                parent[key] = choose.choice(OTHERS if change == 5 else NUMBERS)
    depth = choose.choice([40, 400, 100_000])
    body = json.dumps(document).replace(f'"{DEEP}"', "[" * depth + "]" * depth)
    return file_format.sealed(body.encode())


def alter_bytes(data, choose):
    start = choose.randrange(choose.choice([120, len(data), len(data)]))
    end = start + choose.choice([0, 1, 1, 1, 8, 200, len(data)])
    middle = [b"", choose.randbytes(1), b"%d" % choose.randrange(10), data[start:end] * 2]
    return data[:start] + choose.choice(middle) + data[end:]


def alter_sealed_bytes(data, choose):
    return file_format.sealed(alter_bytes(data.partition(b"\n")[2], choose))


def alter_word(data, choose):
    """A word of LightGBM's text replaced, and often without the sizes that would betray it."""
    if choose.random() < 0.8:
        data = re.sub(rb"tree_sizes=.*\n", b"", data)
    text, end = data.decode(), data.index(b"end of trees")
    words = [
        own
        for own in re.finditer(r"[^\s=:,\[\]]+", text)
        if not end < own.start() < len(text) - 400
    ]
    word, new = choose.choice(words), choose.choice([*NUMBERS, "", choose.choice(words)[0]])
    return f"{text[: word.start()]}{new}{text[word.end() :]}".encode()


def chain(splits, features, decision=10, words=()):
    """A tree in which every split hangs on the one before."""
    inner, outer = [1] * splits, [1] * (splits + 1)
    return {
        **dict.fromkeys(
            ["split_gain", "internal_value", "internal_weight", "internal_count"], inner
        ),
        **dict.fromkeys(["leaf_value", "leaf_weight", "leaf_count"], outer),
        "split_feature": [features[i % len(features)] for i in range(splits)],
        "threshold": list(range(splits)),
        "decision_type": [decision] * splits,
        "left_child": [~i for i in range(splits)],
        "right_child": [*range(1, splits), ~splits],
        "cat_boundaries": np.cumsum([0, *map(len, words)]).tolist(),
        "cat_threshold": [word for own in words for word in own],
    }


def out_of_proportion(data):
    """Files of a few megabytes at most, on which a careless reader spends gigabytes or hours."""

    def having(tree, features=(), tables=(), **entries):
        document = json.loads(data.partition(b"\n")[2]) | entries
        boosted = {"kind": "boosted", "trees": [tree], "round_ends": [1]}
        document["parameters"]["mean"]["terms"] = [*tables, boosted]
        constant = {"kind": "numeric", "levels": [], "had_missing": True, "held": 0, "span": None}
        document["schema"]["features"] += [{"label": name, **constant} for name in features]
        document["schema"]["columns"] += features
        return file_format.sealed(json.dumps(document).encode())

    wide = [0] * 99_999 + [1]
    yield data.replace(re.search(rb"bytes=\d+", data)[0], b"bytes=%d" % file_format.LARGEST)
    yield having(chain(20_000, [0]))
    yield having(chain(3000, range(4, 3000)), [f"x{i}" for i in range(3000)])
    yield having(chain(4000, [1], 9, [wide, *([i] for i in range(1, 4000))]))
    yield having(chain(20_000, [1], 9, [wide]) | {"threshold": [0] * 20_000})
    cells = {"values": [0] * 10_002, "counts": [1] * 10_002, "gain": 1, "degrees_of_freedom": 1}
    curve = {"kind": "table", "features": [0], "edges": [[*range(10_000)]], **cells}
    yield having(chain(1, [0]), tables=[curve])
    yield having(chain(1, [0]), tables=[curve | {"features": [0, 2], "edges": curve["edges"] * 2}])
    rounds = dict.fromkeys(["round", "train", "validation"], [0] * 20_000)
    yield having(chain(1, [0]), history=rounds | {"parameter": "x" * 10**5})


def cases(count, path):
    """Each case's name, its file's content, and the function that opens that file."""
    ours = {name: (make().save(path), path.read_bytes())[1] for name, make in KINDS.items()}
    theirs = {name: booster(**own).model_to_string().encode() for name, own in BOOSTERS.items()}
    for sound, changes, read, seeds in (
        (ours, [alter_bytes, alter_sealed_bytes, *[alter_document] * 8], cg.load, count),
        (theirs, [alter_bytes, alter_word, alter_word], started_from, count // 4),
    ):
        for name, data in sound.items():
            yield f"sound {name}", data, read
        for seed in range(seeds):
            choose = random.Random(seed)
            name, change = choose.choice(list(sound)), choose.choice(changes)
            yield f"{change.__name__} {name} {seed}", change(sound[name], choose), read
    for number, data in enumerate(out_of_proportion(ours["categorical"])):
        yield f"large {number}", data, cg.load


def started_from(path):
    return estimator("poisson").fit(X, COUNTS, init_model=path)


def attempt(read, path):
    try:
        model = read(path)
    except ValueError:
        return "refused"
    outcome = "loaded"
    for use in USES:
        # A frequency times a severity exports through its parts.
        subject = model if use in (*USES[:4], saved_again) else getattr(model, "severity_", model)
        # An IndexError is numba's bounds check. That, and running out of memory, end the run.
        try:
            use(subject, WIDE[:30], path.with_suffix(".again"))
        except (ArithmeticError, RecursionError, TypeError, ValueError):
            continue
        if use is USES[0]:
            outcome = "predicted"
    return outcome


def main(folder, count):
    warnings.simplefilter("ignore")
    path, outcomes = Path(folder) / "case", Counter()
    for number, (name, data, read) in enumerate(cases(int(count), path)):
        print(name, flush=True)
        faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
        path.write_bytes(data)
        outcome = attempt(read, path)
        outcomes[f"{'large' if name.startswith('large') else read.__name__} {outcome}"] += 1
        assert outcome == "predicted" or not name.startswith("sound")
        if number == 0:  # The libraries and the compiler have now taken their share.
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + MORE_MEMORY,) * 2)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
