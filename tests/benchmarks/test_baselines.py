"""The PyTorch baselines are the product's model: on its weights they have its loss."""

import importlib.util
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from emergence_jax.models.predictor import Predictor
from emergence_jax.models.transformer import Transformer
from emergence_jax.tasks.composition.task import CompositionTask
from emergence_jax.tasks.language.graph import GraphSettings
from emergence_jax.tasks.language.task import LanguageTask
from emergence_jax.training import member as pure
from emergence_jax.training.member import Member
from emergence_jax.training.optimizer import AdamW, Muon
from emergence_jax.training.packing import unpack
from emergence_jax.training.schedule import Train
from emergence_jax.training.task import Batch

GRAPH = GraphSettings(entities=8, properties=8, verbs=4, classes=2, density=1.0)
CASES = {
    "two_hop": (CompositionTask(n=6, train_size=40), Transformer(width=16, heads=2)),
    "language": (
        LanguageTask(mix=(0.2, 0.4, 0.4), length_limit=12, graph=GRAPH),
        Transformer(width=16, heads=2, bias=False, gelu="exact"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_baselines_have_the_products_loss(case, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    product, models, baselines = (
        importlib.import_module(f"benchmarks.{name}")
        for name in ("product", "torch_models", "baselines")
    )
    member = Member(*CASES[case], AdamW(), Train(batch_size=12, precision="float32"))
    snapshot = product.batches(member, 1) | product.settings(member)
    # Large random weights, gains and biases, so that every one of them moves the loss.
    rng = np.random.default_rng(0)
    flat = {p: rng.normal(0, 0.5, shape).astype(np.float32) for p, shape in member.layout.items()}
    snapshot |= {f"weight/{path}": value for path, value in flat.items()}

    @jax.jit
    def product_loss(params, batch):
        packing = {name: batch.get(name) for name in ("positions", "segments")}
        targets = batch["targets"]
        logits = Predictor(member.network, params)(
            batch["tokens"], last=targets.shape[1], **packing
        )
        each = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
        return jax.numpy.average(each, weights=batch.get("weights"))

    batch = {name: snapshot[name][0] for name in Batch._fields if name in snapshot}
    expected = pytest.approx(float(product_loss(unflatten_dict(flat, sep="/"), batch)), rel=1e-5)

    settings, weights = models.settings_of(snapshot), models.weights_of(snapshot)
    rows = {name: stacked[0] for name, stacked in models.batches_of(snapshot).items()}
    for attention in ("fused", "products", "sums"):
        lean = models.Lean.like(settings, attention=attention)
        assert lean.loss(weights, rows).item() == expected
    if case == "two_hop":
        assert models.Lean.like(settings, by_token=True).loss(weights, rows).item() == expected
    if case == "language":
        weights["position"] = torch.nn.functional.pad(weights["position"], (0, 0, 0, 128))
        padded = baselines.padded(baselines.unpacked(rows))
        assert padded["tokens"].shape == (12, 128)
        assert models.Lean.like(settings).loss(weights, padded).item() == expected
    elif importlib.util.find_spec("transformers"):
        assert models.gpt2(settings, weights, 10, torch.float32)[1](rows).item() == expected


@pytest.mark.parametrize("members", [None, 2])
def test_the_baselines_muon_makes_the_products_weights_and_running_mean(members, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    product, models, torch_muon = (
        importlib.import_module(f"benchmarks.{name}")
        for name in ("product", "torch_models", "torch_muon")
    )
    model, steps = Transformer(width=8, heads=2, layers=1, bias=False, init_std=None), 25
    muon = Muon(0.02, weight_decay=0.4, beta2=0.98, warmup_steps=5, schedule="inverse_sqrt")
    member = Member(CASES["two_hop"][0], model, muon, Train(batch_size=32, average="auto"))

    def in_torch(packed):
        flat = flatten_dict(unpack(packed, member.layout), sep="/")
        return models.weights_of({f"weight/{path}": np.array(x) for path, x in flat.items()})

    def baseline(packed):
        weights = {
            p: torch.stack([w] * members) if members else w for p, w in in_torch(packed).items()
        }
        return torch_muon.Muon(settings, weights, bool(members), torch.float32, compile=False)

    snapshot = product.batches(member, steps) | product.settings(member)
    settings, batches = models.settings_of(snapshot), models.batches_of(snapshot)
    state, data = jax.jit(lambda: pure.init(member))(), pure.build(member)
    step = jax.jit(lambda state, data, number: pure.step(member, state, data, number)[0])
    theirs, loss = baseline(state.weights), models.Lean.like(settings, attention="sums").loss
    loss = torch.func.vmap(loss, (0, None)) if members else loss
    for number in range(steps):
        state = step(state, data, number)
        theirs(loss(theirs.weights, {name: rows[number] for name, rows in batches.items()}))
    np.testing.assert_allclose(theirs.flat, baseline(state.weights).flat, atol=2e-4)
    np.testing.assert_allclose(theirs.average, baseline(state.average).flat, atol=2e-4)
    assert (theirs.flat - theirs.average).abs().max() > 2e-3
