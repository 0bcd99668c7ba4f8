"""Out again: `load_model` and `emergence export`."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import tiny
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors.numpy import load_file

from emergence_jax import Batch, Task, UsageError, load_model, load_weights
from emergence_jax.cli import main
from emergence_jax.models.mamba import Mamba
from emergence_jax.models.network import Network
from emergence_jax.models.predictor import Predictor
from emergence_jax.models.transformer import Transformer
from emergence_jax.runner.export import write_model
from emergence_jax.training.example_sets import example_sets
from emergence_jax.training.member import initial_params

STORED = Path(__file__).parents[1] / "store"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tiny.trained(tmp_path_factory.mktemp("run"), "train.keep_steps=(100,)")


@pytest.fixture
def transformers(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


def export(run, member, out, *more):
    return main(["export", str(run), "--member", member, "--out", str(out), *more])


def logits_of(transformers, folder, tokens):
    import torch

    model, notes = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(notes.values())  # No weight is missing, unused or of another shape.
    with torch.no_grad():
        return model(torch.tensor(tokens)).logits.numpy()


def random_model(architecture):
    """Large weights, gains and biases, so that every one of them moves the logits."""
    network, rng = Network(architecture, 7, 6), np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: initial_params(network, jax.random.key(0)))
    params = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), shapes)
    return Predictor(network, params)


@pytest.mark.parametrize("step", [100, 200])
def test_the_loaded_model_scores_on_the_exported_sets_what_the_run_recorded(run, step, tmp_path):
    member = run.members["member"][1]
    assert export(run.path, member, tmp_path, "--step", str(step)) == 0
    model = load_model(run, member, step)
    for name, metric in (("train", "train"), ("test_id", "id"), ("test_ood", "ood")):
        rows = pd.read_csv(tmp_path / f"{name}.csv").to_numpy()
        right = model(rows[:, :-1], last=1)[:, 0].argmax(-1) == rows[:, -1]
        assert right.mean() == pytest.approx(run.curves(f"{metric}_accuracy")[member][step])
    saved = load_file(tmp_path / "weights.safetensors")
    np.testing.assert_equal(unflatten_dict(saved, sep="/"), load_weights(run.path, member, step))


def test_transformers_loads_an_exported_member_and_gives_our_logits(run, transformers, tmp_path):
    member = run.members["member"][0]
    assert export(run.path, member, tmp_path) == 0
    tokens = pd.read_csv(tmp_path / "train.csv").to_numpy()[:, :-1]
    ours = load_model(run.path, member)(tokens)
    np.testing.assert_allclose(logits_of(transformers, tmp_path, tokens), ours, atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{}, {"bias": False, "gelu": "exact", "tied_embeddings": False, "mlp_ratio": 3}]
)
def test_every_gpt2_shaped_transformer_has_our_logits_and_tokens(settings, transformers, tmp_path):
    model = random_model(Transformer(width=8, heads=2, dropout=0.1, **settings))
    write_model(tmp_path, model, ["<end>", "New York", "New", "is", "007", "7", "=é"])
    tokens = transformers.AutoTokenizer.from_pretrained(tmp_path).encode("New New York 7 007 is =é")
    assert tokens == [2, 1, 5, 4, 3, 6]
    ours = jax.jit(model.__call__)(np.array([tokens]))
    np.testing.assert_allclose(logits_of(transformers, tmp_path, [tokens]), ours, atol=1e-5)


def test_the_tokenizers_whole_output_gives_our_logits(transformers, tmp_path):
    model = random_model(Transformer(width=8, heads=2))
    write_model(tmp_path, model, list("abcdefg"))
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path)("d b e", return_tensors="pt")
    logits = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)(**inputs).logits
    np.testing.assert_allclose(logits.detach(), model(np.array([[3, 1, 4]])), atol=1e-5)
    # Transformers 5 has these by default, so only this line speaks for 4 where 5 is installed.
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    assert config.get("model_input_names") == ["input_ids", "attention_mask"]


@pytest.fixture(scope="module")
def loaded(run):
    return load_model(run, run.members["member"][0])


def generate(model, prompts, lengths=(1,), **options):
    return model.generate(np.array(prompts), np.array(lengths), jax.random.key(0), **options)


def test_a_loaded_float32_model_multiplies_at_the_highest_precision(loaded):
    row = np.array([[3, 1, 4]])
    for call in (loaded, lambda x: loaded.apply("residuals", x), lambda _: generate(loaded, row)):
        program = jax.jit(lambda x, call=call: call(x)).lower(row).as_text()
        products = re.findall(r"stablehlo\.dot_general.*", program)
        assert products and all("HIGHEST" in product for product in products)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(np.array([[3, 1, 4, 1]])), "at most 3 tokens"),
        (lambda model: jax.jit(model.__call__)(np.array([[3, 1, 4, 1]])), "at most 3 tokens"),
        (lambda model: model(np.array([[3, 1, model.network.vocab_size]])), "the token"),
        (lambda model: model(np.array([[3, -1, 4]])), "the token -1"),
        (lambda model: model(np.array([[3, 2**32, 4]])), "the token 4294967296"),
        (lambda model: model(np.array([3, 1, 4])), "rows of integer tokens"),
        (lambda model: model(np.array([[3, 1]]), positions=np.array([[2, 3]])), "the position 3"),
        (lambda model: model.apply("residuals", np.array([[999]])), "the token 999"),
        (lambda model: generate(model, [[3, 0, 0, 0, 0]]), "at most 4 tokens"),
        (lambda model: generate(model, [[3, -1, 0]], [2]), "the token -1"),
        (lambda model: generate(model, [[3, 0, 0]], [0]), "the prompt length 0"),
        (lambda model: generate(model, [[3, 0, 0]], end=999), "the token 999"),
    ],
)
def test_a_loaded_model_refuses_what_it_cannot_read(loaded, call, message):
    with pytest.raises(UsageError, match=message):
        call(loaded)


def test_a_loaded_model_can_be_traced_and_then_marks_a_bad_row(loaded):
    plain, rows = Predictor(loaded.network, loaded.params), np.array([[3, 1, 4], [3, -1, 4]])
    expected = jax.jit(plain.__call__)(rows[:1])[0]
    for traced in (loaded.__call__, jax.vmap(lambda row: loaded(row[None])[0])):
        good, bad = jax.jit(traced)(rows)
        np.testing.assert_allclose(good, expected, atol=1e-5)
        assert np.isnan(bad).all()

    def gradient(model):
        return jax.jit(jax.grad(lambda p: replace(model, params=p)(rows[:1]).sum()))(model.params)

    np.testing.assert_allclose(*(gradient(m)["embedding"] for m in (loaded, plain)), atol=1e-4)
    prompts, lengths = np.pad(rows, ((0, 0), (0, 1)), constant_values=-1), np.array([3, 3])
    written = jax.jit(loaded.generate)(prompts, lengths, jax.random.key(0))
    assert written.tolist() == [[3, 1, 4, expected[-1].argmax()], [-1] * 4]
    assert generate(loaded, prompts[:1], [3]).tolist() == written[:1].tolist()


def test_a_loaded_model_without_a_position_table_reads_any_length(tmp_path):
    run = tiny.trained(tmp_path, "model.positions=rotary train.steps=2 seeds=0")
    model, row = load_model(run, run.members["member"][0]), np.arange(12)[None] % 5
    call = jax.jit(model.__call__)
    np.testing.assert_allclose(call(row)[:, :3], call(row[:, :3]), atol=1e-5)
    with pytest.raises(UsageError, match="the token -2"):
        model(row - 2)


@pytest.mark.parametrize("architecture", [Mamba(width=8), Transformer(positions="none")])
def test_other_models_are_not_passed_off_as_gpt2(architecture, tmp_path):
    model = random_model(architecture)
    write_model(tmp_path, model, list("abcdefg"))
    assert {path.name for path in tmp_path.iterdir()} == {"weights.safetensors", "tokens.json"}
    assert load_file(tmp_path / "weights.safetensors").keys() == set(
        flatten_dict(model.params, sep="/")
    )


def test_a_released_language_run_gives_the_pairs_of_its_graph(tmp_path):
    run = STORED / "format_1_language"
    assert export(run, pd.read_csv(run / "members.csv")["member"][0], tmp_path) == 0
    seen, unseen, invalid = (
        set(pd.read_csv(tmp_path / f"{name}.csv").itertuples(index=False))
        for name in ("train", "test_unseen", "test_invalid")
    )
    assert seen and unseen and invalid and not (seen & unseen or (seen | unseen) & invalid)
    tokens = json.loads((tmp_path / "tokens.json").read_text())
    assert {word for pair in seen | unseen | invalid for word in pair} < set(tokens)


@dataclass(frozen=True)
class Differences(Task):
    vocab_size, max_length, evaluate = 10, 2, None

    def build(self, seed):
        sets = {"train": [[5, 2], [9, 1], [4, 4]], "test_large": [[9, 8]]}
        data = {f"{name}_a": np.array(pairs)[:, 0] for name, pairs in sets.items()}
        data |= {f"{name}_b": np.array(pairs)[:, 1] for name, pairs in sets.items()}
        return data | {"train_count": np.int32(3), "table": np.arange(10)}

    def batch(self, data, key, size):
        rows = jax.random.randint(key, (size,), 0, len(data["train_a"]))
        a, b = data["train_a"][rows], data["train_b"][rows]
        return Batch(jax.numpy.stack([a, b], 1), data["table"][a - b][:, None])


def test_a_users_sets_are_read_through_its_batch():
    sets = {name: pd.DataFrame(columns) for name, columns in example_sets(Differences(), 0).items()}
    assert {name: rows.to_csv(index=False).split() for name, rows in sets.items()} == {
        "train": ["x1,x2,answer", "5,2,3", "9,1,8", "4,4,0"],
        "test_large": ["x1,x2,answer", "9,8,1"],
    }


def test_a_refusal_names_its_cause_and_writes_nothing(run, tmp_path, capsys):
    member, before = run.members["member"][0], tiny.contents(run.path)
    for arguments, message in (
        ((member, run.path), "is in use"),
        ((member, run.path / "config.json"), "is in use"),
        (("nobody", tmp_path / "out"), "no saved member 'nobody'"),
        ((member, tmp_path / "out", "--step", "7"), "only at 100, 200"),
    ):
        assert export(run.path, *arguments) == 2
        assert message in capsys.readouterr().err
    assert tiny.contents(run.path) == before and not any(tmp_path.iterdir())
    with pytest.raises(UsageError, match="no saved member"):
        load_model(run, "nobody")
