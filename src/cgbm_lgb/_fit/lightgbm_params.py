"""Every LightGBM setting: its aliases, and either the values it takes or why it is refused.

LightGBM ignores a name that it does not know and has no public list of names, so this one is
ours. A test holds it against the installed LightGBM.
"""

import difflib
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from cgbm_lgb._utils.checks import FLAG, NON_NEGATIVE, NUMBER, POSITIVE, Rule, one_of, real, whole
from cgbm_lgb._utils.messages import suggestion

_SHARE = real("above 0 and at most 1", lambda v: 0 < v <= 1)
_SEED = whole(-(2**31))
_LIST = Rule("a list", lambda v: isinstance(v, list))
_BY_FEATURE = Rule("a dict by feature, or a list with a value for each", is_list_like)

# Each key is a main name followed by its aliases.
_FOR_TREES = {
    "bagging_fraction subsample sub_row bagging": _SHARE,
    "bagging_freq subsample_freq": whole(0),
    "bagging_seed bagging_fraction_seed": _SEED,
    "boosting boosting_type boost": Rule(
        "'gbdt' or 'goss' ('dart' and 'rf' reweight earlier trees, on which the trees of the "
        "other parameters already rest)",
        one_of("gbdt", "gbrt", "goss").accepts,
    ),
    "cat_l2": NON_NEGATIVE,
    "cat_smooth": NON_NEGATIVE,
    "cegb_penalty_feature_coupled": _BY_FEATURE,
    "cegb_penalty_feature_lazy": _BY_FEATURE,
    "cegb_penalty_split": NON_NEGATIVE,
    "cegb_tradeoff": NON_NEGATIVE,
    "data_sample_strategy": one_of("bagging", "goss"),
    "deterministic": FLAG,
    "device_type device": one_of("cpu"),
    "extra_seed": _SEED,
    "extra_trees extra_tree": FLAG,
    "feature_contri feature_contrib feature_penalty fc fp": _BY_FEATURE,
    "feature_fraction colsample_bytree sub_feature": _SHARE,
    "feature_fraction_bynode colsample_bynode sub_feature_bynode": _SHARE,
    "feature_fraction_seed": _SEED,
    "force_col_wise": FLAG,
    "force_row_wise": FLAG,
    "histogram_pool_size hist_pool_size": NUMBER,
    "interaction_constraints": Rule(
        "a list of lists of features", lambda v: _LIST.accepts(v) and all(map(_LIST.accepts, v))
    ),
    "lambda_l1 reg_alpha l1_regularization": NON_NEGATIVE,
    "lambda_l2 reg_lambda lambda l2_regularization": NON_NEGATIVE,
    "learning_rate eta shrinkage_rate": POSITIVE,
    "max_cat_threshold": whole(1),
    "max_cat_to_onehot": whole(1),
    "max_delta_step max_leaf_output max_tree_output": NUMBER,
    "max_depth": whole(-1),
    "min_data_in_leaf min_child_samples min_samples_leaf min_data min_data_per_leaf": whole(0),
    "min_data_per_group": whole(1),
    "min_gain_to_split min_split_gain": NON_NEGATIVE,
    "min_sum_hessian_in_leaf min_child_weight min_hessian min_sum_hessian "
    "min_sum_hessian_per_leaf": NON_NEGATIVE,
    "monotone_constraints monotone_constraint monotonic_cst mc": _BY_FEATURE,
    "monotone_constraints_method monotone_constraining_method mc_method": Rule(
        "'basic' or 'intermediate' (under 'advanced', LightGBM grows curves that go against the "
        "constraint, and can crash Python)",
        one_of("basic", "intermediate").accepts,
    ),
    "monotone_penalty monotone_splits_penalty mc_penalty ms_penalty": NON_NEGATIVE,
    "num_grad_quant_bins": whole(2, 127),
    "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes": whole(2, 131_072),
    "other_rate": _SHARE,
    "path_smooth": NON_NEGATIVE,
    "quant_train_renew_leaf": FLAG,
    "stochastic_rounding": FLAG,
    "top_rate": _SHARE,
    "use_quantized_grad": FLAG,
}
_FOR_BINS = {
    "bin_construct_sample_cnt subsample_for_bin": whole(1),
    "data_random_seed data_seed": _SEED,
    "enable_bundle is_enable_bundle bundle": Rule(
        "False (on bundled features, LightGBM's training scores differ from its predictions)",
        lambda v: FLAG.accepts(v) and not v,
    ),
    "feature_pre_filter": Rule(
        "False (parameters share their bins, so no feature may be filtered out)",
        lambda v: FLAG.accepts(v) and not v,
    ),
    "is_enable_sparse is_sparse enable_sparse sparse": FLAG,
    "max_bin max_bins": whole(2),
    "max_bin_by_feature": _BY_FEATURE,
    "min_data_in_bin": whole(1),
    "use_missing": FLAG,
    "zero_as_missing": FLAG,
}
# These two groups are acted on by this package, under the first name, and not by LightGBM.
_FOR_A_PARAMETER = {
    "features": _LIST,
    "fixed": NUMBER,
    "smooth": FLAG,
    "n_estimators num_iterations num_iteration num_boost_round num_round num_rounds nrounds "
    "num_tree num_trees n_iter max_iter": whole(0),
    "early_stopping_rounds early_stopping_round early_stopping n_iter_no_change": Rule(
        "a whole number from 1 up, or None to grow all n_estimators trees",
        lambda v: v is None or whole(1).accepts(v),
    ),
}
_FOR_THE_FIT = {
    "categorical_feature categorical_features categorical_column cat_feature cat_column": _LIST,
    "importance_type": one_of("split", "gain"),
    "n_jobs num_threads num_thread nthread nthreads": whole(-1024, 1024),
    "random_state random_seed seed": Rule(
        "a whole number from 0 up, or a NumPy random generator",
        lambda v: (
            isinstance(v, np.random.RandomState | np.random.Generator) or whole(0, 2**64).accepts(v)
        ),
    ),
    "split_on_sample": FLAG,
    "verbose verbosity": Rule("True, False or a whole number", lambda v: isinstance(v, Integral)),
}

_REFUSED = {
    "the loss is the family's negative log-likelihood, so choose it with distribution=, or "
    "use cgbm_lgb.train for LightGBM's objectives and metrics": """
        objective objective_type app application loss metric metrics metric_types alpha fair_c
        poisson_max_delta_step tweedie_variance_power reg_sqrt boost_from_average objective_seed
        first_metric_only metric_freq output_freq is_provide_training_metric training_metric
        is_training_metric train_metric""",
    "it is for a Dataset. Here, name a column with exposure= or with weight=": "weight_is",
    "each parameter stops at the minimum of its validation loss": "early_stopping_min_delta",
    "leaves are constants here": "linear_tree linear_trees linear_lambda",
    "it belongs to 'dart', which does not fit a cycle": """
        drop_rate rate_drop max_drop skip_drop xgboost_dart_mode uniform_drop drop_seed""",
    "it is for several classes, for ranking, or for scores that are no probabilities": """
        num_class num_classes is_unbalance unbalance unbalanced_sets scale_pos_weight sigmoid
        pos_bagging_fraction pos_sub_row pos_subsample pos_bagging neg_bagging_fraction neg_sub_row
        neg_subsample neg_bagging bagging_by_query label_gain lambdarank_truncation_level
        lambdarank_norm lambdarank_position_bias_regularization eval_at ndcg_eval_at ndcg_at
        map_eval_at map_at multi_error_top_k auc_mu_weights class_weight""",
    "it is for several machines or a GPU": """
        tree_learner tree tree_type tree_learner_type top_k topk num_machines num_machine machines
        workers nodes local_listen_port local_port port time_out machine_list_filename mlist
        machine_list machine_list_file pre_partition is_pre_partition gpu_platform_id
        gpu_device_id gpu_device_id_list gpu_use_dp num_gpu""",
    "its file would refer to LightGBM's own numbering of features and levels": """
        forcedsplits_filename forced_splits_filename forced_splits_file forced_splits fs
        forcedbins_filename""",
    "it is for LightGBM's own files, predictions or command line": """
        config config_file task task_type data train train_data train_data_file data_filename valid
        test valid_data valid_data_file test_data test_data_file valid_filenames input_model
        model_input model_in output_model model_output model_out snapshot_freq save_period header
        has_header two_round two_round_loading use_two_round_loading label_column label
        weight_column group_column group group_id query_column query query_id ignore_column
        ignore_feature blacklist save_binary is_save_binary is_save_binary_file
        precise_float_parser parser_config_file refit_decay_rate saved_feature_importance_type
        start_iteration_predict num_iteration_predict predict_raw_score
        is_predict_raw_score predict_rawscore raw_score predict_leaf_index is_predict_leaf_index
        leaf_index predict_contrib is_predict_contrib contrib predict_disable_shape_check
        pred_early_stop pred_early_stop_freq pred_early_stop_margin output_result predict_result
        prediction_result predict_name prediction_name pred_name name_pred convert_model
        convert_model_language convert_model_file""",
}

#: The value at which a refused setting asks for nothing, where that is not False.
_OFF: dict[str, Any] = {
    **dict.fromkeys(["num_class", "num_machines", "scale_pos_weight", "sigmoid"], 1),
    "boost_from_average": True,
    "task": "train",
    "tree_learner": "serial",
}
#: The aliases of LightGBM's scikit-learn estimators and of its train().
_USUAL_ALIASES = """
    boosting_type colsample_bytree min_child_samples min_child_weight min_split_gain num_boost_round
    num_iterations num_threads reg_alpha reg_lambda seed subsample subsample_for_bin subsample_freq
    verbosity""".split()  # noqa: SIM905
_AUTOMATIC = {"categorical_feature", "early_stopping_rounds", "smooth"}
_ALL = _FOR_TREES | _FOR_BINS | _FOR_A_PARAMETER | _FOR_THE_FIT
MAIN_NAMES = {alias: names.split()[0] for names in _ALL for alias in names.split()}
RULES = {names.split()[0]: rule for names, rule in _ALL.items()}
REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}
BINNING = {names.split()[0] for names in _FOR_BINS}
WHOLE_FIT = {names.split()[0] for names in _FOR_THE_FIT}
#: Never passed on to LightGBM. enable_bundle can only repeat our default.
OURS = WHOLE_FIT | {names.split()[0] for names in _FOR_A_PARAMETER} | {"enable_bundle"}

#: The settings that still mean the same if splits come from a sample of the rows. Others count rows
#: or gains, draw rows, or shape the leaves in ways that only LightGBM knows.
FOR_SAMPLES = OURS | set(
    """deterministic extra_seed extra_trees feature_contri feature_fraction feature_fraction_bynode
    feature_fraction_seed force_col_wise force_row_wise interaction_constraints lambda_l2
    learning_rate max_cat_threshold max_cat_to_onehot max_delta_step max_depth monotone_constraints
    num_leaves""".split()  # noqa: SIM905
)

#: Settings with a value for each feature: the rule for one value, and the value that does nothing.
PER_FEATURE: dict[str, tuple[Rule, float | None]] = {
    "cegb_penalty_feature_coupled": (NON_NEGATIVE, 0.0),
    "cegb_penalty_feature_lazy": (NON_NEGATIVE, 0.0),
    "feature_contri": (NON_NEGATIVE, 1.0),
    "max_bin_by_feature": (whole(2), None),
    "monotone_constraints": (whole(-1, 1), 0),
}


def main_name(name: str, also_valid: tuple[str, ...] = ()) -> str:
    """The main name of a setting. ``also_valid`` are further names that a misspelling may mean."""
    if name in REASONS:
        raise ValueError(f"The setting {name!r} cannot be used: {REASONS[name]}.")
    parameter, nested, setting = name.partition("__")
    if nested:
        raise ValueError(
            f"{name!r} is for set_params and searches. "
            f"Here write per_parameter={{{parameter!r}: {{{setting!r}: ...}}}}."
        )
    if name not in MAIN_NAMES:
        raise ValueError(f"There is no setting {name!r}. {_meant(name, also_valid)}")
    return MAIN_NAMES[name]


def _meant(name: str, also_valid: tuple[str, ...]) -> str:
    """A sentence with the nearest setting, under a name that people know it by."""
    usual = [*also_valid, *RULES, *_USUAL_ALIASES]
    nearest = difflib.get_close_matches(name.lower(), [*usual, *MAIN_NAMES], n=1)
    if not nearest:
        return suggestion(name, usual)
    return f"Did you mean {nearest[0] if nearest[0] in usual else MAIN_NAMES[nearest[0]]!r}?"


def _settled(value: Any) -> Any:
    """Any collection as a dict or a list. A Series keeps its labels."""
    if not is_list_like(value):
        return value
    if isinstance(value, Iterator):
        raise TypeError("A setting cannot be a generator, which one fit would use up. Give a list.")
    return dict(value.items()) if hasattr(value, "items") else [_settled(item) for item in value]


def without_aliases(given: Mapping[str, Any], main_names: Mapping[str, str]) -> dict[str, Any]:
    """The same values under their main names, or an error if two names for one disagree."""
    resolved: dict[str, Any] = {}
    spelt: dict[str, str] = {}
    for name, value in given.items():
        main = main_names.get(name, name)
        if main in resolved and not np.array_equal(resolved[main], value):
            raise ValueError(
                f"{spelt[main]}={resolved[main]!r} and {name}={value!r} disagree, and are names "
                "for the same setting. Give one of them."
            )
        resolved[main], spelt[main] = value, name
    return resolved


def resolve(given: Mapping[str, Any], also_valid: tuple[str, ...] = ()) -> dict[str, Any]:
    """Checked settings under their main names. None means "not given", except for patience."""
    checked: dict[str, Any] = {}
    for name, value in given.items():
        if name in REASONS and (value is None or np.array_equal(value, _OFF.get(name, False))):
            continue
        main = main_name(name, also_valid)
        automatic = isinstance(value, str) and value == "auto" and main in _AUTOMATIC
        if automatic or (value is None and name != "early_stopping_rounds"):
            continue
        value = _settled(value)
        RULES[main].check(name, value)
        checked[name] = bool(value) if RULES[main] is FLAG else value  # LightGBM refuses 0 and 1.
    return without_aliases(checked, MAIN_NAMES)
