import pytest


@pytest.fixture
def with_figures():
    """A test that takes this gets whole reports."""


@pytest.fixture(autouse=True)
def quick_reports(request, monkeypatch):
    """Figures take longer than a planted search, and so does a fit after every round."""
    if "with_figures" not in request.fixturenames:
        monkeypatch.setattr("emergence_jax.report.law_figures.add", lambda *_: None)
        monkeypatch.setattr("emergence_jax.report.publish._draw", lambda *_: "")
        monkeypatch.setattr("emergence_jax.runner.job.provisional", lambda findings: "")
