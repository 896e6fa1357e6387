"""The choices of the steps initialise, select and boost, as plain values for ``fit_summary_``."""

from typing import Any

from cgbm_lgb._fit.results import Boosted, CVResult, InitialValues, Member, TrainingData

#: The settings of the trees whose defaults depend on the member or on the data.
_TREE_SETTINGS = ("max_depth", "num_leaves", "extra_trees", "learning_rate", "lambda_l2")


def of_fit(
    data: TrainingData, initial: InitialValues, selected: CVResult, boosted: Boosted
) -> dict[str, Any]:
    labels = data.schema.labels
    constants = {k: v for k, v in vars(initial.family).items() if isinstance(v, float | int | str)}
    has_start = data.init_model.terms or data.unshrunk
    return {
        "family_constants": constants,
        "best_constants": None if has_start else dict(boosted.best_constants),
        "refitted": data.needs_refit,
        "averaged_folds": 1 if data.needs_refit else len(data.folds),
        "degrees_of_freedom": {
            name: {term: round(table.degrees_of_freedom, 2) for term, table in tables.items()}
            for name, tables in boosted.tables.items()
        },
        "interactions": initial.pairs and [[labels[k] for k in pair] for pair in initial.pairs],
        "members": {
            member.name: {
                name: _of_member(data, member, name, weights[number])
                for name, weights in selected.weights.items()
                if name in member.tree_settings
            }
            for number, member in enumerate(selected.members)
        },
    }


def _of_member(data: TrainingData, member: Member, name: str, weight: float) -> dict[str, Any]:
    settings, config = member.tree_settings[name], member.config.parameters[name]
    found: dict[str, Any] = {"weight": round(weight, 3), "rounds": member.rounds[name]}
    found |= {key: settings[key] for key in _TREE_SETTINGS if key in settings}
    if size := settings.get("sample_size"):
        found["sample_size"] = size
    if config.left_to_credibility:
        found["never_split_on"] = [data.schema.labels[k] for k in config.left_to_credibility]
    return found
