import shlex
from pathlib import Path

import pytest

from emergence_jax.cli import COMMANDS, _parser, _split_overrides, main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(capsys):
    def arguments(*command):
        with pytest.raises(SystemExit, match="0"):
            main([*command, "--help"])
        program, *words = shlex.split(capsys.readouterr().out.partition("example:")[2])
        assert program == "emergence"
        return words

    return arguments


@pytest.mark.parametrize("command", COMMANDS)
def test_help_ends_in_an_example_that_parses(example, command):
    assert _parser().parse_args(_split_overrides(example(command))[0]).command == command


@pytest.mark.parametrize(("command", "page"), [("coverage", "coverage.md"), ("fit", "fits.md")])
def test_the_manual_shows_what_the_example_prints(example, capsys, monkeypatch, command, page):
    monkeypatch.chdir(ROOT)
    words = example(command)
    assert main(words) == 0
    manual = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert shlex.join(words) in manual
    assert f"```\n{capsys.readouterr().out}```" in manual
