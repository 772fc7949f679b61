import pytest

from pqsvm.report.wording import figure_text, pvalue_text


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("auc", 1.0, "1.000"),
        ("auc", 0.99972, "0.9997"),
        ("auc", 0.9992, "0.999"),
        ("accuracy", 0.99996, "99.996%"),
        ("r2", 1 - 1e-8, "0.999999"),
    ],
)
def test_only_a_flawless_figure_is_written_as_one(name, value, text):
    assert figure_text(name, value) == text


def test_a_p_value_is_never_written_as_zero():
    assert [pvalue_text(p) for p in (2e-5, 0.0312)] == ["<0.001", "0.031"]
