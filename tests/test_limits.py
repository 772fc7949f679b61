"""Input past the real limits, and a locked-down install, each in a process of its own."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import pqsvm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

CAPPED = """
import json, resource, sys
import numpy as np, pqsvm, pqsvm.cli.applying, pqsvm.cli.training, python_calamine
from pqsvm import SVC
from pqsvm.cli import main
from pqsvm.model_selection import GridSearchCV
pages = int(open("/proc/self/statm").read().split()[0])
for limit, most in ((resource.RLIMIT_AS, pages * 4096 + 3 * 2**29), (resource.RLIMIT_CPU, 60)):
    resource.setrlimit(limit, (most, most))
X, y = np.arange(60_000.0)[:, None], np.arange(60_000)
for case in json.loads(sys.argv[1]):
    try:
        eval(case) if "(" in case else main(case.split())
    except ValueError as error:
        print(error, file=sys.stderr)
    except SystemExit:
        pass
    print("=====", file=sys.stderr)
"""
MANY = ",".join(map(str, range(1, 102)))
REFUSALS = {
    "fit rows.csv -t y -o m": "rows in rows.csv: the limit is 5,000,000",
    "fit columns.csv -t y -o m": "columns in columns.csv: the limit is 100,000",
    "fit columns.svm -o m": "columns in columns.svm: the limit is 20,000,000",
    "fit words.csv -t word -o m": "the limit is 1,000",
    "fit words.csv -t y --categorical word -o m": "the limit is 2,000",
    "fit packed.csv.gz -t y -o m": "once unpacked: the limit is 1,073,741,824",
    "fit packed.xlsx -t y -o m": "once unpacked: the limit is 1,073,741,824",
    "show packed.pqsvm": "unpacks to more than the limit",
    f"fit iris -o m --kernel rbf --C {MANY} --gamma {MANY}": "the limit is 10,000",
    "evaluate iris --cv 5x5000": "folds: the limit is 20,000",
    "SVC().fit(X, y % 1001)": "the limit is 1,000 classes",
    "SVC(multiclass='binary_complete').fit(X, y % 40)": "the limit is 4,095",
    "SVC(multiclass='ovr').fit(X, y // 2)": "30,000 classes, and the limit is 10,000",
    "SVC(multiclass='ovr').fit(np.vstack([X] * 9), np.tile(y % 2000, 9))": "1,073,741,824",
    "SVC(n_landmarks=20_001).fit(X, y % 2)": "20,000",
    "SVC(p=3).fit(X, y % 2)": "more than cache_size",
    "GridSearchCV(SVC(), dict(C=y[1:], gamma=y[1:])).fit(X, y % 2)": "the limit is 1,000,000",
}


def write_oversized(folder):
    (folder / "rows.csv").write_text("x,y\n" + "1,a\n2,b\n" * 2_500_001)
    names = ",".join(f"x{j}" for j in range(100_000))
    (folder / "columns.csv").write_text(f"{names},y\n" + ("1," * 100_000 + "a\n") * 3)
    (folder / "columns.svm").write_text("1 1:1\n-1 2000000000:1\n")
    rows = (f"{i % 97},w{i % 2001},{'ab'[i % 2]}\n" for i in range(20_000))
    (folder / "words.csv").write_text("x,word,y\n" + "".join(rows))
    (folder / "packed.csv.gz").write_bytes(gzip.compress(b"1,a\n" * 2**22, 1) * 200)
    for name in ("packed.xlsx", "packed.pqsvm"):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("entry", "0")
            archive.infolist()[0].file_size = 2**32


def test_input_past_each_limit_is_refused_under_a_cap_on_memory(tmp_path):
    write_oversized(tmp_path)
    command = [sys.executable, "-c", CAPPED, json.dumps(list(REFUSALS))]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    messages = dict(zip(REFUSALS, result.stderr.split("====="), strict=False))
    assert not {case: said for case, said in messages.items() if REFUSALS[case] not in said}


def test_it_runs_with_nowhere_to_write(tmp_path):
    # Permissions do not stop the superuser, so a file stands where each cache folder would go.
    package = tmp_path / "pqsvm"
    shutil.copytree(
        Path(pqsvm.__file__).parent,
        package,
        ignore=shutil.ignore_patterns("__pyc*", "machine_code"),
    )
    for source in package.rglob("__init__.py"):
        (source.parent / "__pycache__").touch()
    (package / "machine_code").touch()
    blocked = str(package / "__pycache__")
    variables = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": blocked}
    program = (
        "import pqsvm; model = pqsvm.SVC().fit([[0.0], [1.0]], [3, 7]); "
        "print(pqsvm.__file__, model.predict([[0.1], [0.9]]))"
    )
    before = sorted(tmp_path.rglob("*"))
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | variables, text=True
    )
    assert output.strip() == f"{package / '__init__.py'} [3 7]"
    assert sorted(tmp_path.rglob("*")) == before
