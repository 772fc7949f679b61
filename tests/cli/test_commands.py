import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pqsvm
from pqsvm.cli import training
from pqsvm.study import duration

QUICK = "--kernel linear --C 1"
BIRDS = f"birds.csv --target kind {QUICK}"


def read(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def test_fit_then_predict_gives_back_the_labels_as_typed(run):
    fitted = run("fit birds.csv --target KIND -o m --probability")
    assert "id (row id)" in fitted.stderr and "Accuracy" in fitted.stdout
    birds = read(Path("birds.csv").read_text("utf-8"))
    birds.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", sep=";", index=False)
    output = read(run("predict m new.csv --keep id --scores --probabilities").stdout)
    assert output["prediction"].tolist() == birds["kind"].tolist()
    assert output["ID"].tolist() == birds["id"].tolist()
    for column, threshold in (("score_Émeu", 0), ("probability_Émeu", 0.5)):
        assert ((output[column].astype(float) > threshold) == (birds["kind"] == "Émeu")).all()
    assert pqsvm.load("m").predict(pd.read_csv("birds.csv")).tolist() == birds["kind"].tolist()
    assert run("show m --json")["columns"] == ["length", "mass", "island"]


def test_evaluate_gives_fits_figures_which_agree_with_its_confusion_matrix(run):
    options = "thyroid --positive 3 --cv 3x2 --kernel linear --C 0.01,0.02 --json"
    result = run(f"evaluate {options}")
    counts = np.array(result["confusion_matrix"])
    assert counts.sum(axis=1) == pytest.approx([150, 35, 30])
    assert result["accuracy"] == pytest.approx(np.trace(counts) / 215)
    assert result["sensitivity"] == pytest.approx(counts[2, 2] / 30)
    assert result["specificity"] == pytest.approx(counts[:2, :2].sum() / 185)
    assert result["majority_rate"] == pytest.approx(150 / 215)
    assert run(f"fit {options} -o m")["confusion_matrix"] == result["confusion_matrix"]


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ("--kernel linear --p inf --q 3", {"p": np.inf, "q": 3}),
        ("--degree 2 --gamma 0.5", {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": 0.5}),
        (
            "--kernel linear --class-norms 2=1 --code ovr",
            {"class_norms": {1: 1}, "multiclass": "ovr"},
        ),
        ("--kernel linear --loss squared-hinge", {"loss": "squared_hinge"}),
        ("--kernel linear --class-weight 3=5", {"class_weight": {2: 5}}),
        ("--kernel rbf --landmarks 30 --score f1_macro", {"n_landmarks": 30}),
    ],
)
def test_settings_reach_the_saved_estimator(run, options, parameters):
    assert run(f"fit thyroid -o m --cv 2 --C 2 {options} --json")["accuracy"] > 0.85
    assert pqsvm.load("m").estimator.get_params().items() >= (parameters | {"C": 2}).items()


def test_class_order_sets_the_ordinal_code(run):
    run(f"fit thyroid -o m --cv 2 {QUICK} --code ordinal --class-order 3,1,2")
    assert pqsvm.load("m").classes_.tolist() == ["3", "1", "2"]


def test_a_test_file_is_judged_by_the_training_files_model(run):
    Path("test.csv").write_text("kind,length,mass,island\nkiwi,9,,Skye\nkiwi,19,900,\nmoa,9,900,\n")
    result = run(f"evaluate {BIRDS} --test test.csv --json")
    assert result["confusion_matrix"] == [[1, 1, 0], [0, 0, 0], [1, 0, 0]]


def test_compare_marks_worse_methods_and_goes_on_after_a_failure(run):
    blind = "--kernel linear --C 1e-6 --class-weight none"
    result = run(f"compare birds.csv -t kind {blind} --baselines lda,knn --json")
    methods = {(m["method"], m["scale"]): m for m in result["methods"]}
    assert result["accuracy"] == 1 and not methods["Nearest neighbours", "standard"]["significant"]
    assert methods["SVM linear", "minmax"]["significant"]
    assert methods["SVM linear", "minmax"]["sensitivity"] == 0
    shown = run(f"compare ecoli {QUICK} --cv 2 --scale none --baselines qda,tree").stdout
    assert all(words in shown for words in ("SVM linear, one vs rest", "Tree", "too few rows"))


def test_libsvm_files_train_and_predict(run):
    X, y = pqsvm.datasets.load_thyroid(return_X_y=True)
    dump_svmlight_file(X, y, "t.svm", zero_based=False)
    run("fit t.svm -o m --cv 2 --C 100")
    assert (read(run("predict m t.svm").stdout)["prediction"].astype(int) == y).mean() > 0.9


@pytest.mark.parametrize("as_frame", [True, False])
def test_predict_applies_a_pipeline_saved_from_python(run, as_frame):
    X, y = pqsvm.datasets.load_iris(return_X_y=True, as_frame=as_frame)
    model = make_pipeline(StandardScaler(), pqsvm.SVC()).fit(X, y)
    pqsvm.save(model, "m")
    assert run("predict m iris --ignore class --json")["prediction"] == model.predict(X).tolist()
    assert run("show m --json")["steps"] == ["StandardScaler", "SVC"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate birds.csv --target knd", "Did you mean 'kind'?"),
        ("evaluate birds.csv", "--target"),
        ("evaluate birds.csv --target length --probability", "--task classify"),
        ("evaluate birds.csv --target length --score accuracy", "r2, rmse, mae"),
        (f"evaluate {BIRDS} --epsilon 0.1", "is for regression"),
        (f"evaluate {BIRDS} --report report.pdf", "must end in .html"),
        (f"evaluate {BIRDS} --predictions birds.csv", "would overwrite"),
        (f"evaluate {BIRDS} --predictions scores.xlsx", "written as CSV"),
        (f"evaluate {BIRDS} --figures birds.csv", "takes a folder"),
        (f"evaluate {BIRDS} --sensitivity 90", "such as 0.9"),
        (f"evaluate {BIRDS} --sensitivity 0.9 --specificity 0.9", "not both"),
        ("evaluate iris --sensitivity 0.9", "needs two classes"),
        (f"evaluate {BIRDS} --costs 5", "LABEL=COST"),
        (f"evaluate {BIRDS} --costs kiwi:kiwi=2", "costs nothing"),
        ("evaluate nothing.csv --target kind", "nothing.csv: No such file"),
        (f"evaluate {BIRDS} --p 0.5", "--p takes a number from 1"),
        (f"evaluate {BIRDS} --cv 100", "100 folds of 60 rows"),
        (f"evaluate {BIRDS} --positive moa", "no class 'moa'"),
        (f"evaluate {BIRDS} --group-rule any", "needs --group"),
        (f"evaluate {BIRDS} --group island --test birds.csv", "share groups"),
        (f"evaluate {BIRDS} --report birds.csv", "would overwrite"),
        (f"fit {BIRDS} -o ./birds.csv", "would overwrite"),
        (f"fit {BIRDS} -o absent/m", "does not exist"),
        ("evaluate iris --kernel linear --C inf --scale none,minmax", "separ"),
        ("predict birds.csv birds.csv", "not a pqsvm model"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, command, message):
    before = Path("birds.csv").read_bytes()
    result = run(command, status=1)
    last = result.stderr.splitlines()[-1]
    assert last.startswith("Error: ") and message in last
    assert result.stdout == "" and Path("birds.csv").read_bytes() == before


def test_an_interrupted_fit_keeps_the_old_model(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("m").write_text("old")
    monkeypatch.setattr(training, "final_fit", interrupt)
    run(f"fit {BIRDS} -o m", status=130)
    assert Path("m").read_text() == "old"


def test_text_from_the_file_stays_text(run):
    text = Path("birds.csv").read_text("utf-8").replace("kiwi", "=1+1")
    Path("birds.csv").write_text(text.replace("Émeu", "[red]\x1b[2J"), "utf-8-sig")
    fitted = run(f"fit {BIRDS} -o m")
    assert "\x1b" not in fitted.stdout + fitted.stderr and r"[red]\x1b[2J" in fitted.stdout
    assert run("predict m birds.csv").stdout.splitlines()[2] == "'=1+1"


def test_fit_and_predict_need_no_extra_and_a_report_says_how_to_get_one(run, monkeypatch):
    for module in ("matplotlib", "jinja2", "python_calamine", "minisom"):
        monkeypatch.setitem(sys.modules, module, None)
    run(f"fit {BIRDS} -o m")
    assert len(run("predict m birds.csv").stdout.splitlines()) == 61
    assert 'pip install ".[plot]"' in run(f"evaluate {BIRDS} --report r.html", status=1).stderr


def test_a_large_kernel_fit_is_announced(run, monkeypatch):
    monkeypatch.setattr(duration, "LARGE", 10)
    command = "evaluate birds.csv -t kind --C 1 --gamma 1 --cv 2"
    assert "--landmarks" in run(command).stderr
    assert "--landmarks" not in run(f"{command} --kernel linear").stderr


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "pqsvm", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage" in result.stdout and "numpy" not in result.stderr


def test_reproduce_matches_an_independent_solver(run):
    run("reproduce --dataset iris --csv table.csv")
    table = pd.read_csv("table.csv").set_index(["p", "q"])
    assert table.columns.tolist() == ["dataset", "paper", "reproduced", "stderr"]
    rows = table.loc[[(2, np.inf), (2, 2), (np.inf, 2)], ["reproduced", "stderr"]]
    assert_allclose(rows, [[93.459, 0.241], [93.3205, 0.24], [93.2103, 0.263]], atol=0.05)
