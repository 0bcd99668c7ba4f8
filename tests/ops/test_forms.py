import importlib
import pkgutil

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from emergence_jax import ops
from emergence_jax.doctor.operations import distance, error, results, tolerances
from emergence_jax.doctor.samples import (
    SAMPLES,
    SEGMENTS,
    attending,
    attending_to_few,
    integers,
    looking_up,
    normal,
)
from emergence_jax.errors import UsageError
from emergence_jax.models.norm import LayerNorm
from emergence_jax.ops import forms
from emergence_jax.ops.attention import attend
from emergence_jax.ops.decoding import empty_cache
from emergence_jax.ops.forms import Hardware, tuned_for
from emergence_jax.ops.loss import cross_entropy
from emergence_jax.ops.newton_schulz import as_factor, orthogonalise

pytestmark = pytest.mark.device


def test_every_operation_has_a_sample_that_calls_it(monkeypatch):
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)
    assert [op.name for op in forms.OPERATIONS if not SAMPLES.get(op)] == []
    called, call = set(), forms.Operation.__call__
    monkeypatch.setattr(
        forms.Operation, "__call__", lambda op, *args: called.add(op) or call(op, *args)
    )
    for operation, samples in SAMPLES.items():
        for function, *arguments in samples:
            called.clear()
            jax.eval_shape(lambda *given, f=function: f(*given), *arguments)
            assert operation in called, operation.name


@pytest.mark.parametrize(
    ("operation", "kind"),
    [(op, kind) for op in forms.OPERATIONS for kind in op.forms if kind is not Hardware.ANY],
    ids=lambda value: getattr(value, "name", None),
)
def test_every_form_is_its_reference(operation, kind):
    with tuned_for(kind):
        for precision in ["float32"] + ["bfloat16"] * (kind is not Hardware.CPU):
            assert error(operation, precision) <= tolerances(operation)[precision]


def test_the_references_are_those_of_flax_and_optax():
    visible = (SEGMENTS[:, :, None] == SEGMENTS[:, None]) & np.tri(7, dtype=bool)
    norm, targets = {"params": {"scale": normal(12), "bias": normal(1, 12)[0]}}, integers(11, 30)

    def attention(q, k, v):
        heads = (x.reshape(3, -1, 2, 4) for x in (q, k, v))
        return nn.dot_product_attention(*heads, mask=visible[:, None, -3:]).reshape(q.shape)

    def from_the_last(q, k, v):
        return attend(q[:, None], k.swapaxes(0, 1), v.swapaxes(0, 1), 2, None, None)[:, 0]

    def all_at_once(*qkv):
        mixed = attend(*(x.swapaxes(0, 1).reshape(3, -1, 8) for x in qkv), 2, None, None)
        return mixed.reshape(3, -1, 2, 4).swapaxes(0, 1)

    twins = [
        (attention, *attending(3, SEGMENTS, None)),
        (from_the_last, *attending_to_few(3, None)),
        (all_at_once, *SAMPLES[empty_cache][0]),
        (nn.LayerNorm(1e-5).apply, LayerNorm(True).apply, norm, normal(7, 12) + 2),
        (
            lambda f, t: optax.softmax_cross_entropy_with_integer_labels(f @ t.T, targets).sum(),
            lambda f, t: cross_entropy(f, t, targets, jnp.ones(30)),
            normal(30, 8),
            normal(11, 8),
        ),
    ]
    with tuned_for(Hardware.ANY):
        for theirs, ours, *arguments in twins:
            assert distance(results(ours, arguments), results(theirs, arguments)) <= 2e-5


def test_an_accelerator_orthogonalises_in_bfloat16_unless_the_run_is_in_float32():
    matrices = 1e-4 * normal(3, 12, 48)
    with tuned_for(Hardware.ANY), jax.default_matmul_precision("highest"):
        exact = orthogonalise(matrices, 5)
    with tuned_for(Hardware.ACCELERATOR):
        rounded = jax.jit(lambda x: orthogonalise(as_factor(x), 5))(matrices)
        with jax.default_matmul_precision("highest"):
            assert as_factor(matrices).dtype == jnp.float32
    assert rounded.dtype == jnp.bfloat16
    assert np.linalg.norm(np.float32(rounded) - exact) < 0.1 * np.linalg.norm(exact)


def test_the_choice_reaches_inside_jit_and_only_a_gpu_may_scatter(monkeypatch):
    look_up, table = looking_up(300)
    gradient = jax.jit(jax.grad(lambda table: look_up(table).sum()))
    for kind, scatters in [(Hardware.GPU, True), (Hardware.ACCELERATOR, False)]:
        with tuned_for(kind):
            assert ("scatter" in str(gradient.trace(table).jaxpr)) == scatters
    monkeypatch.setenv(forms.VARIABLE, "gpu")
    assert forms.hardware() is Hardware.GPU
    monkeypatch.setenv(forms.VARIABLE, "H100")
    with pytest.raises(UsageError, match="one of any, cpu"):
        forms.hardware()
