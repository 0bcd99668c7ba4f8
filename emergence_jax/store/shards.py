"""Metrics in long form: `member`, `step`, `metric`, `value`."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from jaxtyping import Float

from emergence_jax.files.atomic import atomic
from emergence_jax.store.records import DamagedFile

# The Parquet metadata of a shard holds this mark, and then a checksum of the file's other bytes.
_MARK, _DIGITS = b"crc32 of this file: ", 8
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
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, SCHEMA) as writer:
        writer.write_table(_join(parts))
        writer.add_key_value_metadata({"checksum": _MARK + bytes(_DIGITS)})
    before, _, after = _split(sink.getvalue().to_pybytes())
    with atomic(path) as scratch:
        scratch.write_bytes(before + _checksum(before, after) + after)


def read_shard(path: Path) -> pa.Table:
    data = path.read_bytes()  # Not by Arrow, whose errors do not tell a bad disk from a bad file.
    try:
        if _MARK in data:  # Release 0.1.0 wrote no checksum.
            before, stored, after = _split(data)
            if stored != _checksum(before, after):
                raise ValueError("it fails its checksum")
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        return table.replace_schema_metadata().cast(SCHEMA)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        mend = "Restore it, or `emergence resume` trains its members again."
        raise DamagedFile(path, error, mend) from None


def read_shards(paths: Iterable[Path]) -> pd.DataFrame:
    frame = _join(map(read_shard, paths)).to_pandas()
    counts_redraws = frame["metric"] == "redraws"
    if not frame["value"][counts_redraws].any():  # It is stored for every task, and few set it.
        frame = frame[~counts_redraws].copy()
        frame["metric"] = frame["metric"].cat.remove_unused_categories()
    for name in ("member", "metric"):  # Sorted, so that no order depends on when a run was saved.
        frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    key = ["member", "step", "metric"]
    return frame.drop_duplicates(key).sort_values(key, ignore_index=True)


def last_steps(path: Path) -> dict[str, int]:
    """Each member's last step in a table of metrics. One that is missing or damaged has none."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return {}
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(["member", "step"], use_threads=False)
        return table.to_pandas().groupby("member", observed=True)["step"].max().to_dict()
    except (pa.ArrowException, OSError, ValueError, KeyError):
        return {}


def _join(parts: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([SCHEMA.empty_table(), *parts]).unify_dictionaries().combine_chunks()


def _split(data: bytes) -> tuple[bytes, bytes, bytes]:
    """A file's bytes before its checksum, the checksum, and those after it."""
    start = data.rindex(_MARK) + len(_MARK)
    return data[:start], data[start : start + _DIGITS], data[start + _DIGITS :]


def _checksum(before: bytes, after: bytes) -> bytes:
    return b"%08x" % zlib.crc32(after, zlib.crc32(before))
