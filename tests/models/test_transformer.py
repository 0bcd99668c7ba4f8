import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from emergence_jax.models.columns import SHORT_ROW
from emergence_jax.models.network import Network
from emergence_jax.models.predictor import Predictor
from emergence_jax.models.transformer import Transformer
from emergence_jax.ops.forms import Hardware, tuned_for

pytestmark = pytest.mark.device

GPT2 = Transformer(width=12, heads=3)
NANO = Transformer(width=8, heads=2, bias=False, gelu="exact", tied_embeddings=False)
ROTARY = Transformer(width=12, heads=2, positions="rotary")


@pytest.fixture(autouse=True)
def exact_products():
    with jax.default_matmul_precision("highest"):
        yield


def random_model(settings, vocab=11, length=8):
    """Every weight is large and random, so that no bias or gain can be dropped unnoticed."""
    network, rng = Network(settings, vocab, length), np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, jax.random.key(0), jnp.zeros((1, 1), int))["params"]
    return Predictor(
        network, jax.tree.map(lambda s: rng.normal(0, 0.5, s.shape).astype("f4"), shapes)
    )


def numpy_logits(settings, params, tokens):
    """One row, one head and one position at a time."""

    def norm(x, p):
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * p["scale"] + p.get("bias", 0)

    def dense(x, p):
        return x @ p["kernel"] + p.get("bias", 0)

    def gelu(x):
        if settings.gelu == "exact":
            return x * special.ndtr(x)
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))

    def turned(x):
        """Each pair of features is a complex number, and its position turns it."""
        if settings.positions != "rotary":
            return x
        real, imaginary = np.split(x, 2, axis=1)
        angles = np.outer(np.arange(len(x)), 10_000.0 ** (-np.arange(0, size, 2) / size))
        z = (real + 1j * imaginary) * np.exp(1j * angles)
        return np.hstack([z.real, z.imag])

    x = params["embedding"][tokens].astype(float)
    if settings.positions == "auto":
        x += params["position"][: len(tokens)]
    size = settings.width // settings.heads
    for layer in range(settings.layers):
        p = params[f"block_{layer}"]
        q, k, v = (dense(norm(x, p["attention_norm"]), p[n]) for n in ("query", "key", "value"))
        mixed = np.zeros_like(x)
        for head in range(settings.heads):
            own = slice(head * size, (head + 1) * size)
            queries, keys = turned(q[:, own]), turned(k[:, own])
            for t in range(len(tokens)):
                weights = special.softmax(keys[: t + 1] @ queries[t] / np.sqrt(size))
                mixed[t, own] = weights @ v[: t + 1, own]
        x = x + dense(mixed, p["out"])
        x = x + dense(gelu(dense(norm(x, p["mlp_norm"]), p["up"])), p["down"])
    return norm(x, params["final_norm"]) @ params.get("unembedding", params["embedding"]).T


@pytest.mark.parametrize(
    ("settings", "vocab", "length", "last"),
    [
        (GPT2, 11, 3, 1),
        (NANO, 11, SHORT_ROW, 2),
        (GPT2, 4, 3, None),  # Fewer tokens than rows, so one state for each token.
        (GPT2, 300, 7, 2),
        (NANO, 11, 7, None),
        (ROTARY, 4, 3, 2),
        (ROTARY, 11, 7, 2),
        (Transformer(width=8, heads=2, positions="none"), 11, 7, None),
    ],
)
def test_equals_an_independent_numpy_pass(settings, vocab, length, last):
    model = random_model(settings, vocab)
    tokens = np.random.default_rng(1).integers(vocab, size=(5, length))
    expected = np.stack([numpy_logits(settings, model.params, row) for row in tokens])
    logits = jax.jit(lambda t: model(t, last=last))(tokens)
    np.testing.assert_allclose(logits, expected[:, -(last or length) :], atol=2e-4)


def test_states_by_token_have_the_gradients_of_states_by_row():
    model, rng = random_model(GPT2, vocab=5), np.random.default_rng(4)
    tokens, cotangent = rng.integers(5, size=(16, 3)), rng.normal(size=(16, 5))

    def short(params):
        return (Predictor(model.network, params)(tokens, last=1)[:, 0] * cotangent).sum()

    def plain(params):
        x = params["embedding"][tokens] + params["position"][:3]
        return (Predictor(model.network, params).apply("finish", x, 0)[:, -1] * cotangent).sum()

    gradients = (jax.jit(jax.grad(f))(model.params) for f in (short, plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4), *gradients)


@pytest.mark.parametrize("length", [3, 7])
def test_no_token_sees_the_future(length):
    model = jax.jit(random_model(GPT2).__call__)
    tokens = np.random.default_rng(2).integers(11, size=(4, length))
    before = np.asarray(model(tokens))
    for t in range(length):
        changed = tokens.copy()
        changed[:, t] = (changed[:, t] + 1) % 11
        after = np.asarray(model(changed))
        np.testing.assert_array_equal(after[:, :t], before[:, :t])
        assert (after[:, t:] != before[:, t:]).any(-1).all()


@pytest.mark.parametrize("settings", [NANO, ROTARY])
def test_packed_examples_do_not_see_each_other(settings):
    model, tokens = random_model(settings), np.array([[3, 1, 4, 1, 5, 9, 2]])
    positions, segments = np.array([[0, 1, 2, 0, 1, 2, 3]]), np.array([[0, 0, 0, 1, 1, 1, 1]])
    packed = jax.jit(lambda t: model(t, positions=positions, segments=segments))(tokens)[0]
    apart = [numpy_logits(settings, model.params, row) for row in np.split(tokens[0], [3])]
    np.testing.assert_allclose(packed, np.concatenate(apart), atol=2e-4)


def test_cached_decoding_equals_uncached():
    model, end = random_model(NANO), 4
    prompts, lengths = np.random.default_rng(3).integers(11, size=(24, 8)), np.arange(24) % 4 + 1
    decoded = jax.jit(lambda p: model.generate(p, lengths, jax.random.key(0), end=end))(prompts)
    for prompt, length, row in zip(prompts, lengths, np.asarray(decoded), strict=True):
        tokens = list(prompt[:length])
        while len(tokens) < 8:
            ended = end in tokens[length:]
            tokens.append(end if ended else numpy_logits(NANO, model.params, tokens)[-1].argmax())
        assert list(row) == tokens


def test_a_limit_on_new_tokens_only_cuts_a_row_short():
    model, end, key = random_model(NANO), 4, jax.random.key(0)
    prompts = np.random.default_rng(4).integers(11, size=(20, 8))
    lengths, at_most = np.arange(20) % 4 + 1, np.arange(20) % 5
    decode = jax.jit(lambda limit: model.generate(prompts, lengths, key, end=end, at_most=limit))
    allowed = np.arange(8) < (lengths + at_most)[:, None]
    np.testing.assert_array_equal(decode(at_most), np.where(allowed, decode(None), end))


@pytest.mark.parametrize("kind", [Hardware.CPU, Hardware.ACCELERATOR])
def test_members_side_by_side_decode_as_alone_and_read_one_prefix(kind):
    model, key = random_model(NANO, length=44), jax.random.key(0)
    prompts = np.random.default_rng(6).integers(11, size=(2, 3, 44))
    lengths, at_most = np.array([[1, 2, 3], [20, 17, 30]]), np.array([[2, 0, 5], [24, 9, 3]])

    def decode(prompts, lengths, at_most):
        return model.generate(prompts, lengths, key, temperature=3.0, end=4, at_most=at_most)

    with tuned_for(kind):
        together = jax.jit(jax.vmap(decode)).trace(prompts, lengths, at_most)
        alone = list(map(jax.jit(decode), prompts, lengths, at_most))
    np.testing.assert_array_equal(together.lower().compile()(prompts, lengths, at_most), alone)
    # With a position for each member, `vmap` would turn the choice of a prefix into reading all.
    assert " cond[" in str(together.jaxpr)


@pytest.mark.parametrize("settings", [NANO, ROTARY])
def test_a_long_cache_gives_the_full_pass_at_every_position(settings):
    model = random_model(settings, length=44)
    tokens = np.random.default_rng(5).integers(11, size=(2, 44))

    def feed(cache, at):
        x, cache = model.apply("step", *at, cache)
        return cache, model.apply("unembed", x)

    _, logits = jax.lax.scan(feed, model.apply("start", 2, 44), (tokens.T, jnp.arange(44)))
    expected = [numpy_logits(settings, model.params, row) for row in tokens]
    np.testing.assert_allclose(logits.swapaxes(0, 1), expected, atol=2e-4)


def test_rows_with_the_same_token_get_their_own_dropout():
    model = random_model(Transformer(layers=1, width=8, heads=2, dropout=0.5))
    inputs, rngs = (np.ones((16, 1), int), 1, None, None), {"dropout": jax.random.key(0)}
    features = jax.jit(lambda: model.apply("features", *inputs, rngs=rngs)[0])()
    assert len(np.unique(features[:, 0], axis=0)) > 8


def test_dropout_acts_in_training_only():
    model = random_model(Transformer(layers=1, width=8, heads=2, dropout=0.5))
    tokens = np.array([[1, 2, 3]])

    @jax.jit
    def features(seed):
        rngs = {"dropout": jax.random.key(seed)}
        return model.apply("features", tokens, 1, None, None, rngs=rngs)[0]

    assert not np.allclose(features(0), features(1))
    expected = numpy_logits(model.network.architecture, model.params, tokens[0])
    np.testing.assert_allclose(jax.jit(model.__call__)(tokens)[0], expected, atol=2e-4)
