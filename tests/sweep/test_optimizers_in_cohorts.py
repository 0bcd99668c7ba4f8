"""Every optimizer, with traced settings and flat weights, against optax on Flax's own tree."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import tiny

from emergence_jax import Optimizer, run_sweep, setting
from emergence_jax.config import source
from emergence_jax.runner import job
from emergence_jax.sweep import devices
from emergence_jax.sweep.packs import Pack, build_data
from emergence_jax.sweep.program import Shape, program_for
from emergence_jax.training import member as pure
from emergence_jax.training.optimizer import SGD, AdamW, Lion, Muon
from emergence_jax.training.packing import Packed, pack, unpack

pytestmark = pytest.mark.device

STEPS, RATE, DECAY = 20, 3e-3, 0.5


@dataclass(frozen=True)
class Lamb(Optimizer):
    """A user's own. It scales each array by its norm, so flat weights would change it."""

    weight_decay: float = setting(0.0, traced=True)

    def build(self, learning_rate):
        return optax.inject_hyperparams(optax.lamb)(learning_rate, weight_decay=self.weight_decay)


@dataclass(frozen=True)
class Polyak(Optimizer):
    """It reads the loss, and keeps a state in bfloat16."""

    def build(self, learning_rate):
        return optax.chain(
            optax.polyak_sgd(learning_rate), optax.trace(0.9, accumulator_dtype=jnp.bfloat16)
        )


def matrices(params):
    return jax.tree.map(lambda weight: weight.ndim > 1, params)


def muon(rate):
    def rules(params):
        return {
            name: jax.tree.map(lambda w, name=name: "block" in name and w.ndim == 2, part)
            for name, part in params.items()
        }

    adamw = optax.adamw(rate, weight_decay=DECAY, mask=matrices)
    own = optax.contrib.muon(rate, weight_decay=DECAY, consistent_rms=0.2)
    return optax.partition({True: own, False: adamw}, rules)


PLAIN = {
    AdamW: lambda rate: optax.adamw(rate, weight_decay=DECAY, mask=matrices),
    SGD: lambda rate: optax.chain(
        optax.sgd(-1.0, momentum=0.9),
        optax.add_decayed_weights(DECAY, matrices),
        optax.scale_by_learning_rate(rate),
    ),
    Lion: lambda rate: optax.lion(rate, weight_decay=DECAY, mask=matrices),
    Muon: muon,
    Lamb: lambda rate: optax.lamb(rate, weight_decay=DECAY),
}


def plainly(member, optimizer, params):
    data = member.task.build(member.data_seed)

    def loss(params, batch):
        logits = member.network.apply({"params": params}, batch.tokens, last=1)
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch.targets).mean()

    @jax.jit
    def step(params, state, data, number):
        gradients = jax.grad(loss)(params, pure.batch_at(member, data, number))
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, optax.tree.norm(gradients)

    state, norms = optimizer.init(params), []
    for number in range(STEPS):
        params, state, norm = step(params, state, data, number)
        norms.append(norm)
    return params, float(np.mean(norms))


@pytest.mark.parametrize("kind", PLAIN)
def test_a_member_of_a_cohort_equals_plain_optax(kind):
    template = replace(tiny.members()[0], train=replace(tiny.members()[0].train, steps=STEPS))
    members = [
        replace(template, optimizer=kind(learning_rate=rate, schedule="cosine", weight_decay=decay))
        for rate, decay in [(RATE, DECAY), (1e-2, 0.0), (1e-4, 0.1)]
    ]
    program, data = program_for(template := members[0]), build_data(members)
    shape, initial = Shape.of(data[0], 2 * jax.device_count()), program.initial(members)
    cohort = Pack.place(program, shape, members[: shape.width], data, initial)
    span = devices.put(np.array([0, STEPS], np.int32), program.everywhere)
    cohort.train(program.compile("train", shape).result(), span)
    seen = cohort.fetch(cohort.evaluate(program.compile("evaluate", shape).result()))

    schedule = optax.cosine_decay_schedule(RATE, STEPS)
    start = Packed(initial["weights_matrices"][0], initial["weights_vectors"][0])
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), PLAIN[kind](schedule))
    with jax.default_matmul_precision("highest"):
        params, gradient_norm = plainly(template, optimizer, unpack(start, template.layout))
    trained = cohort.fetch(cohort.states)
    for name, expected, before in zip(Packed._fields, pack(params), start, strict=True):
        error = jnp.abs(trained[f"weights_{name}"][0] - expected)
        assert error.mean() < 1e-3 * jnp.abs(expected - before).mean()
    assert seen["gradient_norm"][0] == pytest.approx(gradient_norm, rel=1e-3)
    assert seen["weight_norm"][0] == pytest.approx(float(optax.tree.norm(params)), rel=1e-4)
    assert seen["learning_rate"][0] == pytest.approx(float(schedule(STEPS - 1)), rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "sampling"),
    [(SGD, "full"), (Lion, "epochs"), (Muon, "epochs"), (Polyak, "replacement")],
)
def test_a_killed_run_resumes_bit_for_bit(kind, sampling, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def die():
        raise Killed

    config = source.extend("two_hop", "smoke")
    config.optimizer = {"kind": kind, "schedule": "cosine"}
    config.train.sampling = sampling
    monkeypatch.setattr(job, "publish", lambda path: "")
    whole = run_sweep(config, tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        tiny.once_at(patch, 140, die)  # Past the last save.
        run_sweep(config, tmp_path / "killed")
    tiny.assert_same_metrics(run_sweep(config, tmp_path / "killed"), whole)
