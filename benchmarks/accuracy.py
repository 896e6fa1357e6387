"""How far the test loss with default settings is above the true model's, on 80,000 rows.

python benchmarks/accuracy.py
"""

from problems import PROBLEMS, draw

import cgbm_lgb as cg

TRAIN, TEST = 80_000, 20_000
SEEDS = range(1)


def excess_loss(problem, seed):
    X, y, truth = draw(problem, TRAIN + TEST, seed)
    model = cg.CGBMRegressor(problem.__name__, verbose=False).fit(X[:TRAIN], y[:TRAIN])
    return truth.logpdf(y)[TRAIN:].mean() - model.score(X[TRAIN:], y[TRAIN:])


if __name__ == "__main__":
    print("| family |", " | ".join(f"seed {seed}" for seed in SEEDS), "|")
    print("|---" * (1 + len(SEEDS)) + "|")
    for problem in PROBLEMS:
        losses = " | ".join(f"{excess_loss(problem, seed):.4f}" for seed in SEEDS)
        print(f"| `{problem.__name__}` | {losses} |", flush=True)
