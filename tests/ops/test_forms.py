import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from emergence_jax.errors import UsageError
from emergence_jax.models.norm import LayerNorm
from emergence_jax.ops import forms
from emergence_jax.ops.attention import attend, attend_to_few
from emergence_jax.ops.decoding import attend_to_cache, empty_cache
from emergence_jax.ops.embedding import rows_of
from emergence_jax.ops.folded import argmax
from emergence_jax.ops.forms import Hardware, tuned_for
from emergence_jax.ops.layers import gelu, narrowing_product, stream_dtype
from emergence_jax.ops.loss import cross_entropy
from emergence_jax.ops.multisets import same_multiset
from emergence_jax.ops.newton_schulz import as_factor, orthogonalise
from emergence_jax.ops.norm import layer_norm

pytestmark = pytest.mark.device

SEGMENTS = np.array([[0, 0, 0, 1, 2, 2, 2], [5, 5, 5, 5, 5, 3, 3], [1, 1, 1, 1, 1, 1, 1]])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def integers(below, *shape):
    return np.random.default_rng(shape).integers(below, size=shape)


def drop(weights):
    return weights * 2 * (normal(*weights.shape) > 0)


def attending(last, segments, dropout):
    return (
        lambda q, k, v: attend(q, k, v, 2, segments, dropout),
        normal(3, last, 8),
        *normal(2, 3, 7, 8),
    )


def attending_to_few(count, dropout):
    def call(q, k, v):
        return attend_to_few(q, list(k), list(v), 2, dropout)

    return call, normal(5, 8), *normal(2, count, 5, 8)


def decode(q, k, v):
    def step(cache, at):
        return attend_to_cache(*at, cache)[::-1]

    cache = empty_cache(3, 2, len(q), 4, q.dtype)
    return jax.lax.scan(step, cache, (q, k, v, jnp.arange(len(q))))[1]


def looking_up(rows):
    return lambda table: rows_of(table, integers(rows, 9, 40), table.dtype), normal(rows, 6)


def scoring(tokens, vocab):
    targets, weights = integers(vocab, tokens), abs(normal(tokens)) / tokens
    return lambda *both: cross_entropy(*both, targets, weights), normal(tokens, 8), normal(vocab, 8)


def choosing(vocab):
    x = normal(vocab, vocab) / 9 - 9 + np.eye(vocab)
    return lambda x: jnp.take_along_axis(jax.lax.stop_gradient(x), argmax(x)[:, None], 1), x


# For each operation: calls of it, each with the arguments to differentiate by.
CASES = {
    attend: [attending(7, SEGMENTS, None), attending(3, SEGMENTS, drop), attending(3, None, None)],
    attend_to_few: [attending_to_few(n, dropout) for n in (1, 4) for dropout in (None, drop)],
    attend_to_cache: [(decode, *normal(3, 45, 3, 2, 4))],
    empty_cache: [(decode, *normal(3, 5, 3, 2, 4))],
    rows_of: [looking_up(7), looking_up(300)],
    argmax: [choosing(11), choosing(303)],
    gelu: [(lambda x, a=a: gelu(x, a), np.linspace(-12, 12, 241)) for a in (True, False)],
    narrowing_product: [(jax.vmap(narrowing_product), normal(2, 9, 16), normal(2, 16, 4))],
    layer_norm: [
        (layer_norm, 3 * normal(2, 3, 12) + 2, *normal(2, 12)),
        (lambda x, scale: layer_norm(x, scale, None), normal(1030, 12), normal(12)),
    ],
    as_factor: [(as_factor, normal(3, 5))],
    orthogonalise: [
        (lambda x, n=steps: orthogonalise(jax.lax.stop_gradient(x), n), normal(2, 4, columns))
        for columns, steps in [(6, 2), (16, 2), (16, 7)]
    ],
    stream_dtype: [(lambda x: x.astype(stream_dtype(x.dtype)), normal(5))],
    cross_entropy: [scoring(30, 11), scoring(1101, 1003)],
    same_multiset: [(lambda x: x * same_multiset(*jnp.array(integers(2, 2, 50, 4))), normal(50))],
}


def everything(function, arguments):
    """The value, alone and under differentiation, and the gradients."""

    def traced(*arguments):
        value, back = jax.vjp(function, *arguments)
        return (
            function(*arguments),
            value,
            back(jnp.asarray(normal(7, *value.shape)[0], value.dtype)),
        )

    with jax.default_matmul_precision("highest"):
        return [np.float32(x) for x in jax.tree.leaves(jax.jit(traced)(*arguments))]


def assert_close(ours, theirs, tolerance=2e-5):
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, atol=tolerance * max(abs(expected).max(), 1e-3))


@pytest.mark.parametrize(
    ("operation", "kind"),
    [(op, kind) for op in forms.OPERATIONS for kind in op.forms if kind is not Hardware.ANY],
    ids=lambda value: getattr(value, "name", None),
)
def test_every_form_is_its_reference(operation, kind):
    for function, *arguments in CASES[operation]:
        rounded = [jnp.asarray(x, jnp.bfloat16) for x in arguments]
        exact = [x.astype(jnp.float32) for x in rounded]
        with tuned_for(Hardware.ANY):
            expected = everything(function, exact)
        with tuned_for(kind):
            assert_close(everything(function, exact), expected)
            if kind is not Hardware.CPU:
                assert_close(everything(function, rounded), expected, tolerance=0.03)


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
        (all_at_once, *CASES[empty_cache][0]),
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
            assert_close(everything(ours, arguments), everything(theirs, arguments))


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
