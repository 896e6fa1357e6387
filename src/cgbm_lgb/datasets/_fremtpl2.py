"""freMTPL2: French motor liability policies and their claims.

The data come from the R package CASdatasets, by Christophe Dutang and Arthur Charpentier, and
are published on OpenML.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from cgbm_lgb._utils.arrays import Mask

#: The nine rating factors, which the simulated portfolio has too.
FEATURES = [
    "Area",
    "VehPower",
    "VehAge",
    "DrivAge",
    "BonusMalus",
    "VehBrand",
    "VehGas",
    "Density",
    "Region",
]
FOLDER_VARIABLE = "CGBM_LGB_DATA"

_OPENML_IDS = {"freMTPL2freq": 41214, "freMTPL2sev": 41215}
_COLUMNS = {
    "freMTPL2freq": ["IDpol", "ClaimNb", "Exposure", *FEATURES],
    "freMTPL2sev": ["IDpol", "ClaimAmount"],
    "freMTPL2clean": ["IDpol", "Exposure", *FEATURES, "ClaimTotal", "ClaimNb", "LearnTest"],
}
_LEVELS = {"Area", "VehBrand", "VehGas", "Region", "LearnTest"}
_REALS = {"Exposure", "ClaimAmount", "ClaimTotal"}

Folder = str | os.PathLike[str] | None


def load_fremtpl2(folder: Folder = None, *, clean: bool = True) -> pd.DataFrame:
    """Load the policies of freMTPL2, a French motor third-party liability portfolio.

    Parameters
    ----------
    folder : path, optional
        Holds ``freMTPL2freq`` and ``freMTPL2sev``, or a ready ``freMTPL2clean``, as Parquet or CSV.
        By default it is the environment variable ``CGBM_LGB_DATA``. Without either, the data are
        downloaded from OpenML into scikit-learn's cache.
    clean : bool, default True
        Prepare the data as Wüthrich and Merz (2023) do: count only claims that have an amount, add
        their sum as ``ClaimTotal``, drop policies with more than 5 claims, and cap ``Exposure`` at
        1. ``LearnTest`` is ``"L"`` or ``"T"``, by that book's split.

    Returns
    -------
    DataFrame
        A row for each policy: ``IDpol``, ``Exposure``, ``ClaimNb`` and the ``FEATURES``. With
        ``clean``, also ``ClaimTotal`` and ``LearnTest``.

    References
    ----------
    Wüthrich and Merz (2023). Statistical Foundations of Actuarial Learning and its Applications.
    Springer. Section 13.1.
    """
    if not clean:
        return _table("freMTPL2freq", folder)
    if _file("freMTPL2clean", folder):
        return _table("freMTPL2clean", folder)
    policies = _table("freMTPL2freq", folder).sort_values("IDpol")
    amounts = load_fremtpl2_claims(folder).groupby("IDpol")["ClaimAmount"]
    policies["ClaimNb"] = policies["IDpol"].map(amounts.size()).fillna(0)
    policies["ClaimTotal"] = policies["IDpol"].map(amounts.sum()).fillna(0.0)
    policies["Exposure"] = policies["Exposure"].clip(upper=1)
    policies = policies[policies["ClaimNb"] <= 5].reset_index(drop=True)
    policies["LearnTest"] = np.where(_learning_rows(len(policies)), "L", "T")
    return _typed(policies[_COLUMNS["freMTPL2clean"]])


def load_fremtpl2_claims(folder: Folder = None) -> pd.DataFrame:
    """Load the single claims of freMTPL2.

    Parameters
    ----------
    folder : path, optional
        Holds ``freMTPL2sev``. The default is as in ``load_fremtpl2``.

    Returns
    -------
    DataFrame
        A row for each claim: ``IDpol`` and ``ClaimAmount``.
    """
    return _table("freMTPL2sev", folder)


def _folder(folder: Folder) -> Path | None:
    named = os.environ.get(FOLDER_VARIABLE) if folder is None else folder
    return Path(named).expanduser() if named else None


def _file(name: str, folder: Folder) -> Path | None:
    if (place := _folder(folder)) is None:
        return None
    paths = (place / f"{name}.parquet", place / f"{name}.csv")
    return next((path for path in paths if path.is_file()), None)


def _table(name: str, folder: Folder) -> pd.DataFrame:
    if path := _file(name, folder):
        table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    elif place := _folder(folder):
        raise FileNotFoundError(f"There is no {name}.parquet or {name}.csv in the folder {place}.")
    else:
        try:
            from sklearn.datasets import fetch_openml  # A slow import, which few need.

            table = fetch_openml(data_id=_OPENML_IDS[name], as_frame=True).frame
        except OSError as error:
            raise OSError(
                f"Cannot download {name} from OpenML ({error}). To use a copy of your own, name "
                f"its folder by argument or in the environment variable {FOLDER_VARIABLE}."
            ) from error
    if missing := [column for column in _COLUMNS[name] if column not in table]:
        raise ValueError(f"{path or name} lacks the columns {missing}: it has {list(table)}.")
    return _typed(table[_COLUMNS[name]])


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """The same types from every source. OpenML has ids as floats, and quotes within VehGas."""
    columns = {}
    for name, values in table.items():
        if name in _LEVELS:
            unquoted = values.astype("category").cat.rename_categories(lambda v: v.strip("'"))
            columns[name] = unquoted.cat.set_categories(sorted(unquoted.cat.categories), False)
        else:
            columns[name] = pd.to_numeric(values).astype("float64" if name in _REALS else "int64")
    return pd.DataFrame(columns)


def _learning_rows(n: int) -> Mask:
    """The rows that R 3.5 draws with ``set.seed(500); sample(1:n, round(0.9 * n))``."""
    # R fills its Mersenne Twister from a linear congruential generator, after a warm-up.
    state, words = 500, []
    for _ in range(51 + 624):
        state = (69069 * state + 1) % 2**32
        words.append(state)
    twister = np.random.MT19937()
    key = np.array(words[51:], dtype=np.uint32)
    twister.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 624}}
    sizes = np.arange(n, n - round(0.9 * n), -1)
    picks = (sizes * (twister.random_raw(len(sizes)) * 2.0**-32)).astype(int)
    pool = list(range(n))
    for pick in picks.tolist():
        pool[pick] = pool[-1]
        pool.pop()
    return ~np.isin(np.arange(n), pool)
