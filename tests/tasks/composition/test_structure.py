import pytest

from emergence_jax.errors import UsageError
from emergence_jax.tasks.composition.structure import parse


def test_a_users_text_reads_like_the_named_structure():
    assert parse(" b=f1( x1,x2 )\r\n\r\nt = f2(b, x2, x3); ") == parse("Non-Tree")


def test_true_equivalence_in_non_tree_needs_the_bridge_and_x2():
    for name, expected in (("2-hop", ["b"]), ("non-tree", ["x2", "b"])):
        structure = parse(name)
        assert [structure.names[c] for c in structure.interface((0, 1))] == expected
    assert parse("3-hop").index_sets() == [(0, 1), (0, 1, 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4-hop", "neither one of"),
        ("", "neither one of"),
        ("t = __import__('os').getcwd()", "neither one of"),
        ("t = f(x1, x3)", "without a gap"),
        ("t = f(b, x1, x2)", "uses b before"),
        ("b = f(x1, x2); b = g(b, x1)", "already has a value"),
        ("b = f(x1, x2); t = g(x1, x2)", "never uses b"),
        ("b = f(x1, x2); t = f(b, x2, x3)", "different numbers of arguments"),
    ],
)
def test_a_bad_structure_is_named(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse(text)
