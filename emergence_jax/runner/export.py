"""One member's data and weights as files that other tools read: what `emergence export` runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict

from emergence_jax.errors import UsageError
from emergence_jax.files.atomic import atomic, write_json
from emergence_jax.files.tables import write_csv
from emergence_jax.models.gpt2 import gpt2_config, gpt2_weights, is_gpt2
from emergence_jax.models.predictor import Predictor
from emergence_jax.runner.saved import check_data, members_of
from emergence_jax.store.folder import Folder
from emergence_jax.sweep.checkpoints import load_weights
from emergence_jax.training.example_sets import example_sets


def export(
    run: Path, member_id: str, out: Path, step: int | None = None, config: str | None = None
) -> str:
    """Writes a member's sets, tokens and weights into a new folder, and gives the closing text."""
    out = out.expanduser()
    # A run's folder has a config.json too, and an earlier export's files would mix with these.
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is in use. Give a new or empty folder as --out.")
    params = load_weights(run, member_id, step)
    members = members_of(Folder.open(run), config)
    if member_id not in members:
        raise UsageError(f"Member {member_id} was superseded. Choose another from members.csv.")
    member = members[member_id].member
    check_data(Folder.open(run), member)
    sets = example_sets(member.task, member.data_seed)

    written = {}
    for name, columns in sets.items():
        rows = list(zip(*columns.values(), strict=True))
        write_csv(out / f"{name}.csv", list(columns), rows)
        written[f"{name}.csv"] = f"{len(rows):,} rows of {', '.join(columns)}"
    written |= write_model(out, Predictor(member.network, params), member.task.token_names)
    lines = [f"{out / name}: {what}" for name, what in written.items()]
    if not sets:
        lines.append("The task names no fixed set of examples, so there is no train.csv.")
    return "\n".join(lines)


def write_model(out: Path, model: Predictor, token_names: Sequence[str]) -> dict[str, str]:
    """Writes the weights and the tokens, and says what each of the main files holds."""
    write_json(out / "tokens.json", list(token_names))
    _write_weights(out / "weights.safetensors", flatten_dict(model.params, sep="/"))
    written = {
        "tokens.json": f"the text of {len(token_names):,} tokens, in the model's order",
        "weights.safetensors": "the Flax parameters, by path",
    }
    if is_gpt2(model.network, model.params):
        write_json(out / "config.json", gpt2_config(model.network))
        _write_weights(out / "model.safetensors", gpt2_weights(model.network, model.params))
        _write_tokenizer(out, token_names)
        written["model.safetensors"] = "GPT-2 for Hugging Face, with its config and tokenizer"
    return written


def _write_weights(path: Path, weights: Mapping[str, Any]) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in weights.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, metadata={"format": "pt"}))


def _write_tokenizer(out: Path, token_names: Sequence[str]) -> None:
    """It splits text at spaces, except inside a token such as `New York`."""
    options = dict.fromkeys(("lstrip", "rstrip", "normalized", "special"), False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": token, "content": name, "single_word": True, **options}
            for token, name in enumerate(token_names)
            if len(name.split()) > 1
        ],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {
            "type": "WordLevel",
            "vocab": {name: token for token, name in enumerate(token_names)},
            "unk_token": "<unk>",  # It is no token, so an unknown word is an error.
        },
    }
    write_json(out / "tokenizer.json", tokenizer)
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        # Transformers 4 would also give `token_type_ids`, whose embeddings GPT-2 adds to the input.
        "model_input_names": ["input_ids", "attention_mask"],
    }
    write_json(out / "tokenizer_config.json", config)
