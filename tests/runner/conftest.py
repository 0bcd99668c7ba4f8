import shutil

import pytest
import tiny

from emergence_jax.report import publish


@pytest.fixture(scope="session")
def whole(tmp_path_factory):
    """A run that nothing has disturbed."""
    return tiny.trained(tmp_path_factory.mktemp("whole"), tiny.THREE)


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole.path, tmp_path / "copy")


@pytest.fixture
def no_figures(monkeypatch):
    """The figures take longer than a tiny sweep. The tables and warnings stay."""
    monkeypatch.setattr(publish, "html", lambda *_: "")


@pytest.fixture
def calls(monkeypatch):
    """For each compiled call: the step, the members still training, and the packs."""
    seen = []
    tiny.watch(monkeypatch, lambda step, *sized: seen.append((step, *map(len, sized))))
    return seen
