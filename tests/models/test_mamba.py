import jax
import jax.numpy as jnp
import numpy as np
import pytest

from emergence_jax.models.columns import SHORT_ROW
from emergence_jax.models.mamba import Mamba
from emergence_jax.models.network import Network
from emergence_jax.models.predictor import Predictor
from emergence_jax.tasks.composition.task import CompositionTask
from emergence_jax.training import member as pure
from emergence_jax.training.optimizer import AdamW
from emergence_jax.training.schedule import Train

pytestmark = pytest.mark.device

NETWORK = Network(Mamba(layers=2, width=8, state_size=3, convolution=3), 11, 9)
TOKENS = np.random.default_rng(0).integers(11, size=(3, 9))


@pytest.fixture(scope="module")
def params():
    """Far from the initial weights, under which the state adds little."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: pure.initial_params(NETWORK, jax.random.key(0)))
    return jax.tree.map(lambda leaf: rng.normal(0, 0.6, leaf.shape).astype(np.float32), shapes)


def plain_logits(params, row):
    """Algorithm 2 of Gu and Dao for one row, one position at a time."""

    def norm(x, weights):
        return x / np.sqrt(np.mean(x**2) + 1e-5) * weights["scale"]

    def silu(x):
        return x / (1 + np.exp(-x))

    stream, n = params["embedding"][row].astype(float), NETWORK.architecture.state_size
    for p in (params[f"block_{i}"] for i in range(NETWORK.architecture.layers)):
        a = -np.exp(p["log_rates"]).reshape(n, -1)
        state, inputs = np.zeros_like(a), []
        for t in range(len(row)):
            h = norm(stream[t], p["norm"])
            inputs.insert(0, h @ p["up"]["kernel"])
            u = silu(p["taps_bias"] + sum(w * x for w, x in zip(p["taps"], inputs, strict=False)))
            b, c, low_rank = np.split(u @ p["select"]["kernel"], [n, 2 * n])
            delta = np.log1p(np.exp(low_rank @ p["to_delta"]["kernel"] + p["delta_bias"]))
            state = np.exp(delta * a) * state + np.outer(b, delta * u)
            y = (c @ state + p["skip"] * u) * silu(h @ p["gate"]["kernel"])
            stream[t] += y @ p["down"]["kernel"]
    return np.stack([params["embedding"] @ norm(x, params["final_norm"]) for x in stream])


def logits(params, tokens, last=None, segments=None):
    return jax.jit(lambda p: Predictor(NETWORK, p)(tokens, last=last, segments=segments))(params)


@pytest.mark.parametrize(("length", "last"), [(SHORT_ROW, 3), (9, 9)])
def test_short_rows_and_the_scan_equal_a_numpy_loop(params, length, last):
    tokens = np.random.default_rng(2).integers(11, size=(16, length))  # More rows than tokens.
    expected = [plain_logits(params, row)[-last:] for row in tokens]
    np.testing.assert_allclose(logits(params, tokens, last), expected, atol=2e-4)


def test_packed_examples_do_not_see_each_other(params):
    cuts = [[4], [1, 2, 7], []]
    segments = np.stack([np.searchsorted(own, np.arange(9), side="right") for own in cuts])
    expected = [
        np.concatenate([plain_logits(params, part) for part in np.split(row, own)])
        for row, own in zip(TOKENS, cuts, strict=True)
    ]
    np.testing.assert_allclose(logits(params, TOKENS, segments=segments), expected, atol=2e-4)


def test_decoding_step_by_step_equals_the_full_pass(params):
    @jax.jit
    def both(params):
        model = Predictor(NETWORK, params)

        def feed(cache, at):
            x, cache = model.apply("step", *at, cache)
            return cache, model.apply("unembed", x)

        start = model.apply("start", *TOKENS.shape)
        return jax.lax.scan(feed, start, (TOKENS.T, jnp.arange(9)))[1].swapaxes(0, 1), model(TOKENS)

    np.testing.assert_allclose(*both(params), atol=2e-4)


def test_weight_decay_spares_the_state_matrix(params):
    assert params["block_0"]["log_rates"].ndim == 1  # The optimizer decays matrices only.


@pytest.mark.slow
def test_learns_two_hop():
    task = CompositionTask(n=8, p_seen=1.0, train_size=440, test_size=64)
    optimizer = AdamW(1e-2, weight_decay=0.5, beta2=0.98, warmup_steps=50, cooldown=0.3)
    train = Train(steps=3000, batch_size=64, precision="float32")
    member, data = pure.Member(task, Mamba(width=24, state_size=4), optimizer, train), task.build(0)

    @jax.jit
    def trained(data):
        def update(state, number):
            return pure.step(member, state, data, number)

        state, _ = jax.lax.scan(update, pure.init(member), jnp.arange(train.steps))
        return pure.evaluate(member, state, data)

    scores = trained(data)
    assert scores["id_items"] == 64
    assert scores["id_accuracy"] >= 0.8  # On inputs that it has never seen. Chance is 1/8.


@pytest.mark.parametrize("taps", [1, 4])
@pytest.mark.slow
def test_trains_and_decodes_in_bfloat16_with_dropout_and_remat(taps):
    network = Network(Mamba(1, 8, dropout=0.1, convolution=taps), 11, 9, jnp.bfloat16, remat=True)

    def everything(key):
        def loss(params):
            inputs, rngs = (TOKENS, 2, None, TOKENS // 6), {"dropout": key}
            return network.apply({"params": params}, *inputs, method="features", rngs=rngs)[0].sum()

        params = pure.initial_params(network, key)
        decoded = Predictor(network, params).generate(jnp.array(TOKENS), jnp.ones(3, int), key)
        return jax.grad(loss)(params), decoded

    gradients, decoded = jax.eval_shape(everything, jax.random.key(0))
    assert {leaf.dtype for leaf in jax.tree.leaves(gradients)} == {np.dtype("float32")}
    assert decoded.shape == TOKENS.shape
