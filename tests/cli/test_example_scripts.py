import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_calcium_signals_are_judged_by_their_peaks(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        example("calcium_transients.py")["main"](str(tmp_path / "peaks.csv"))
    signals = re.search(r"60 groups \(rule: any\).*\nAccuracy +([\d.]+)%", capsys.readouterr().out)
    assert float(signals[1]) > 80


def test_balanced_weights_beat_plain_tuning_on_a_rare_class(capsys):
    script = example("second_norm.py")
    script["RARE_CLASSES"][:] = [("glass", 3)]
    script["main"]("1")
    plain, *_, balanced = map(float, re.findall(r"\d+\.\d", capsys.readouterr().out))
    assert balanced > plain + 10
