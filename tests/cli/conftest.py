import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pqsvm.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in a folder that holds birds.csv: two kinds, told apart by their length."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    kind = np.arange(60) % 3 == 0
    birds = {
        "id": [f"{number:03}" for number in range(60)],
        "length": random.normal(10 + 8 * kind).round(1),
        "mass": np.where(np.arange(60) == 4, np.nan, random.normal(900, 50, 60).round()),
        "island": random.choice(["Biscoe", "Dream"], 60),
        "kind": np.where(kind, "Émeu", "kiwi"),
    }
    pd.DataFrame(birds).to_csv("birds.csv", index=False)

    def invoke(command, status=0):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return json.loads(result.stdout) if "--json" in command and not status else result

    return invoke
