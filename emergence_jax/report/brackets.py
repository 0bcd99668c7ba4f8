"""Tables of searches for N_req: a row for each chain, with its bracket from `low` to `high`."""

import numpy as np
import pandas as pd

from emergence_jax.store.folder import Labels
from emergence_jax.theory.power_law import PowerLaw, fit_power_law

POOL_LIMIT = 0.5  # Above this share of the eligible pool, the pool bends the power law.


def bracketed(rows: pd.DataFrame) -> pd.DataFrame:
    numbers = dict.fromkeys(["low", "high", "n_req", "id_items"], float)
    return rows.dropna(subset="n_req").astype(numbers)


def reached(rows: pd.DataFrame) -> pd.DataFrame:
    """A size that never reached the target is never fitted."""
    return bracketed(rows[rows["state"] == "reached"])


def fit(rows: pd.DataFrame) -> PowerLaw | None:
    if rows["n"].nunique() < 2:
        return None
    return fit_power_law(rows["n"], rows["low"], rows["high"], seeds=rows["seed"])


def over_seeds(rows: pd.DataFrame) -> Labels:
    """The models' searches at one size, as one row with its flags."""
    done = reached(rows)
    share = geometric_mean(done["n_req"] / done["pool"])
    flags = {
        "not reached": (rows["state"] == "not reached").any(),
        "model-limited": rows["model_limited"].eq(True).any(),
        "over half the pool": share > POOL_LIMIT,
        "diverged": rows["diverged"].any(),
    }
    return {
        "N_req": geometric_mean(done["n_req"]),
        "lowest": done["low"].min(),
        "highest": done["high"].max(),
        "widest bracket": (done["high"] / done["low"] - 1).max(),
        "seeds": f"{len(done)} of {len(rows)}",
        "of pool": share,
        "test items": done["id_items"].min(),
        "flags": ", ".join(flag for flag, holds in flags.items() if holds),
    }


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values.astype(float)).mean()))
