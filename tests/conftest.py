import pytest


@pytest.fixture
def shared(monkeypatch):
    """Fail a test whose job is handed over to scikit-learn's loop."""
    monkeypatch.setattr("pqsvm.model_selection.handover.HANDED_OVER", ())
