import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from emergence_jax.models.attention import attend, attend_to_few
from emergence_jax.models.layers import LayerNorm, exact_gelu, narrowing_product, tanh_gelu

pytestmark = pytest.mark.device


def normal(*shape):
    return jnp.asarray(np.random.default_rng(shape).normal(size=shape), jnp.float32)


def assert_twins(fast, plain, *arguments):
    """The same value, alone and under differentiation, and the same gradients."""
    with jax.default_matmul_precision("highest"):
        cotangent = normal(*jax.eval_shape(plain, *arguments).shape)[::-1]

        def everything(function):
            value, back = jax.vjp(function, *arguments)
            return jax.tree.leaves((function(*arguments), value, back(cotangent)))

        ours, theirs = (jax.jit(everything, static_argnums=0)(f) for f in (fast, plain))
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(7, 12), (2, 3, 12)])
def test_layer_norm_is_that_of_flax(bias, shape):
    params = {"scale": normal(12)} | ({"bias": normal(1, 12)[0] + 1} if bias else {})
    plain = nn.LayerNorm(epsilon=1e-5, use_bias=bias)
    assert_twins(LayerNorm(bias).apply, plain.apply, {"params": params}, 3 * normal(*shape) + 2)


@pytest.mark.parametrize(("gelu", "approximate"), [(tanh_gelu, True), (exact_gelu, False)])
def test_gelu_is_that_of_flax(gelu, approximate):
    assert_twins(gelu, lambda x: nn.gelu(x, approximate), jnp.linspace(-12, 12, 241))


def test_a_narrowing_product_is_a_product_for_each_member():
    members = normal(2, 9, 16), normal(2, 16, 4)
    assert_twins(jax.vmap(narrowing_product), jnp.matmul, *members)


@pytest.mark.parametrize("last", [7, 3])
def test_a_token_attends_to_the_past_of_its_own_segment(last):
    segments = np.array([[0, 0, 0, 1, 2, 2, 2], [5, 5, 5, 5, 5, 3, 3], [1, 1, 1, 1, 1, 1, 1]])
    visible = (segments[:, :, None] == segments[:, None]) & np.tri(7, dtype=bool)

    def plain(q, k, v):
        heads = (x.reshape(3, -1, 2, 4) for x in (q, k, v))
        return nn.dot_product_attention(*heads, mask=visible[:, None, -last:]).reshape(q.shape)

    def fast(q, k, v):
        return attend(q, k, v, 2, segments, dropout=lambda weights: weights)

    k, v = normal(2, 3, 7, 8)
    assert_twins(fast, plain, normal(3, last, 8), k, v)


@pytest.mark.parametrize("positions", [1, 2, 4])
@pytest.mark.parametrize("drops", [False, True])
def test_attending_to_a_few_is_attending_from_the_last_position(positions, drops):
    kept = 2.0 * (normal(positions, 5, 2) > 0) if drops else jnp.ones((positions, 5, 2))

    def plain(q, k, v):
        k, v = k.swapaxes(0, 1), v.swapaxes(0, 1)
        by_head = kept.transpose(1, 2, 0)[:, :, None]
        return attend(q[:, None], k, v, 2, None, lambda weights: weights * by_head)[:, 0]

    def fast(q, k, v):
        dropout = (lambda weights: weights * kept) if drops else None
        return attend_to_few(q, list(k), list(v), 2, dropout)

    k, v = normal(2, positions, 5, 8)
    assert_twins(fast, plain, normal(5, 8), k, v)
