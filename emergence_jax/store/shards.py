"""Metrics in long form: `member`, `step`, `metric`, `value`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Float

from emergence_jax.files.atomic import atomic
from emergence_jax.store.folder import damaged

_NAME = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    [("member", _NAME), ("step", pa.int64()), ("metric", _NAME), ("value", pa.float64())]
)


def evaluation_rows(
    members: Sequence[str], step: int, metrics: Mapping[str, Float[np.ndarray, " members"]]
) -> pa.Table:
    member, metric = np.indices((len(members), len(metrics)), np.int32).reshape(2, -1)
    columns = [
        pa.DictionaryArray.from_arrays(member, list(members)),
        np.full(len(member), step),
        pa.DictionaryArray.from_arrays(metric, list(metrics)),
        np.stack(list(metrics.values()), axis=1).astype(np.float64).ravel(),
    ]
    return pa.table(columns, schema=SCHEMA)


def write_shard(path: Path, parts: Iterable[pa.Table]) -> None:
    with atomic(path) as scratch:
        pq.write_table(_join(parts), scratch)


def read_shards(paths: Iterable[Path]) -> pd.DataFrame:
    def read(path: Path) -> pa.Table:
        try:
            return pq.ParquetFile(path).read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise damaged(path, error) from None

    frame = _join(map(read, paths)).to_pandas()
    for name in ("member", "metric"):  # Sorted, so that no order depends on when a run was saved.
        frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    key = ["member", "step", "metric"]
    return frame.drop_duplicates(key).sort_values(key, ignore_index=True)


def by_step(rows: pd.DataFrame) -> pd.DataFrame:
    """One member's rows as a table with a row for each step and a column for each metric."""
    return rows.astype({"metric": str}).pivot(index="step", columns="metric", values="value")


def _join(parts: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([SCHEMA.empty_table(), *parts]).unify_dictionaries().combine_chunks()
