"""What a researcher asks of the command line: true figures, decisions, and the columns' parts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, load_digits

import pqsvm

QUICK = "--kernel linear --C 1"
CLINIC = f"clinic.csv -t ill {QUICK}"


def patients(n, seed=0):
    """About one in seven is ill. Age matters most, then smoking, and nothing else."""
    random = np.random.default_rng(seed)
    age, smoker = random.normal(55, 12, n).round(), random.random(n) < 0.4
    risk = (age - 55) / 10 + 1.5 * smoker - 3.2
    return pd.DataFrame(
        {
            "weight": random.normal(75, 12, n).round(1),
            "age": age,
            "smoker": np.where(smoker, "yes", "no"),
            "ward": random.choice(["north", "south", "west"], n),
            "ill": np.where(random.logistic(size=n) < risk, "yes", "no"),
        }
    )


@pytest.fixture
def clinic(run):
    frame = patients(600)
    frame.to_csv("clinic.csv", index=False)
    return frame


def test_the_defaults_find_a_rare_class_and_say_when_nothing_is_found(run, clinic):
    result = run("evaluate clinic.csv -t ill --json")
    assert result["sensitivity"] > 0.6 and result["balanced_accuracy"] > 0.65
    assert result["warnings"] == []
    blind = (
        "evaluate clinic.csv -t ill --kernel linear --C 0.01 --class-weight none --score accuracy"
    )
    assert run(f"{blind} --json")["sensitivity"] == 0
    for command in (blind, f"evaluate {CLINIC} --ignore age,smoker"):
        assert "no better than a constant guess" in run(f"{command} --report r.html").stdout
        assert Path("r.html").read_text("utf-8").count("no better than a constant guess") == 2


def test_every_figure_follows_from_the_written_predictions(run, clinic):
    result = run("evaluate clinic.csv -t ill --C 0.1,10 --probability --predictions p.csv --json")
    rows = pd.read_csv("p.csv")
    assert rows["line"].tolist() == list(range(2, 602)) and rows["true"].equals(clinic["ill"])
    ill, called = rows["true"] == "yes", rows["prediction"] == "yes"
    areas = [metrics.roc_auc_score(ill[own.index], own["score"]) for _, own in rows.groupby("fold")]
    expected = {
        "auc": np.mean(areas),
        "ppv": ill[called].mean(),
        "npv": 1 - ill[~called].mean(),
        "balanced_accuracy": metrics.balanced_accuracy_score(ill, called),
        "brier": metrics.brier_score_loss(ill, rows["probability"]),
    }
    for name, value in expected.items():
        low, high = result[f"{name}_interval"]
        assert result[name] == pytest.approx(value) and low < value < high
    assert result["calibration_slope"] == pytest.approx(1, abs=0.3)


def test_a_threshold_is_saved_and_validate_agrees_with_predict(run, clinic):
    run(f"fit {CLINIC} --sensitivity 0.9 -o m")
    new = patients(4000, seed=1)
    new.to_csv("new.csv", index=False)
    result, output = run("validate m new.csv --json"), run("predict m new.csv --scores --json")
    assert result["sensitivity"] == pytest.approx(0.9, abs=0.06) and result["warnings"] == []
    assert (
        result["confusion_matrix"]
        == metrics.confusion_matrix(new["ill"], output["prediction"]).tolist()
    )
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(new["ill"], output["score_yes"]))
    assert (np.array(output["score_yes"]) > 0).tolist() == [
        p == "yes" for p in output["prediction"]
    ]
    assert pqsvm.load("m").predict(new).tolist() == output["prediction"]
    assert run("validate m new.csv --permutations 49 --json")["p_value"] == 1 / 50
    assert "must not be reported" in run("validate m clinic.csv").stdout
    assert "set for a sensitivity of 90%" in result["method"]


def test_training_rows_among_the_test_rows_are_pointed_out(run, clinic):
    run(f"fit {CLINIC} -o m")
    clinic[::-1].to_csv("sorted.csv", index=False)
    assert "must not be reported" in run("validate m sorted.csv --json")["summary"]
    pd.concat([patients(100, seed=1), clinic[:40]]).to_csv("both.csv", index=False)
    result = run(f"evaluate {CLINIC} --test both.csv --json")
    assert result["warnings"][0].startswith("4") and "had not seen" not in result["summary"]
    # With these few categories, every new row has twins that are other people.
    patients(300, seed=1).to_csv("new.csv", index=False)
    for options in ("", "--ignore weight", "--ignore weight,age"):
        result = run(f"evaluate {CLINIC} --test new.csv {options} --json")
        assert "learnt from" not in "".join(result["warnings"])


def test_validation_shows_what_changed_in_a_new_cohort(run, clinic):
    run(f"fit {CLINIC} --probability --sensitivity 0.9 -o m")
    new = patients(3000, seed=1)
    ill = new["ill"] == "yes"
    new[ill | (new.index % 4 == 0)].to_csv("sicker.csv", index=False)
    result = run("validate m sicker.csv --predictions p.csv --json")
    rows = pd.read_csv("p.csv")
    ratio = (rows["true"] == "yes").sum() / rows["probability"].sum()
    assert result["observed_expected"] == pytest.approx(ratio)
    assert result["observed_expected_interval"][0] > 1.3 and result["warnings"] == []
    run("validate m sicker.csv --positive no --predictions other.csv")
    assert_allclose(pd.read_csv("other.csv")["probability"], 1 - rows["probability"])

    new.assign(age=new["age"] - 10).to_csv("younger.csv", index=False)
    assert "set for a sensitivity of 90%, but" in run("validate m younger.csv").stdout

    new[~ill].to_csv("well.csv", index=False)
    result = run("validate m well.csv --json")
    assert result["balanced_accuracy"] is None and result["specificity"] == result["accuracy"]
    assert result["warnings"][0].startswith("No test row has the class 'yes'")


def test_a_mistyped_label_is_pointed_out_with_a_way_out(run, clinic):
    clinic.loc[0, "ill"] = "yse"
    clinic.to_csv("clinic.csv", index=False)
    assert "too few rows to learn 'yse'" in run(f"evaluate {CLINIC} --json")["warnings"][-1]
    result = run(f"evaluate {CLINIC} --missing yse --json")
    assert (result["classes"], result["warnings"]) == (["no", "yes"], [])


def test_costs_move_the_decision_and_are_reported(run, clinic):
    dear, cheap = (run(f"evaluate {CLINIC} --costs {c} --json") for c in ("yes=20", "yes:no=2"))
    assert dear["sensitivity"] > 0.85 and cheap["specificity"] > 0.85
    (_, false_alarms), (misses, _) = dear["confusion_matrix"]
    assert dear["cost"] == pytest.approx((false_alarms + 20 * misses) / 600)
    tuned = run("compare clinic.csv -t ill --costs yes=20 --kernel linear --baselines lda --json")
    assert tuned["cost"] == min(method["cost"] for method in tuned["methods"]) < 0.8


@pytest.mark.parametrize("settings", [QUICK, "--kernel rbf --C 1 --gamma 0.1", f"{QUICK} --cv 3x2"])
def test_importance_ranks_the_original_columns(run, clinic, settings):
    found = run(f"evaluate clinic.csv -t ill {settings} --importance --json")["importance"]
    assert [entry["column"] for entry in found[:2]] == ["age", "smoker"] and len(found) == 4
    assert found[0]["importance_interval"][0] > 0.05 > abs(found[3]["importance"])


def test_the_weights_in_own_units_give_back_the_scores(run, clinic):
    clinic.loc[:20, "smoker"] = None
    clinic.to_csv("clinic.csv", index=False)
    fitted = run(f"fit {CLINIC} --specificity 80% -o m --json")
    shown = run("show m --json")
    assert shown["weights"] == fitted["weights"]
    assert [entry["column"] for entry in shown["weights"]].count("smoker") == 1
    scores = shown["constant"]
    for entry in shown["weights"]:
        cells = clinic[entry["column"]]
        scores = scores + entry["weight"] * (cells == entry["value"] if "value" in entry else cells)
        scores = scores + entry.get("if_missing", 0) * cells.isna()
    assert_allclose(scores, pqsvm.load("m").decision_function(clinic), atol=1e-9)
    assert "smoker = yes, not no" in run("show m").stdout


def test_a_sparse_model_says_how_often_the_folds_use_each_column(run, clinic):
    weights = run("evaluate clinic.csv -t ill --kernel linear --p inf --C 0.005 --json")["weights"]
    selected = {entry["column"]: entry["selected"] for entry in weights}
    assert (selected["age"], selected["ward"]) == (1, 0)


def test_predict_tells_of_unusual_rows_and_the_file_gives_away_no_extreme(run, clinic):
    assert "training row" not in run(f"fit {CLINIC} -o m").stderr
    assert pqsvm.load("m").ranges[:, 0].tolist() == [10, 150]
    rows = ["70,60,no,west", "70,720,no,west", "0.07,60,no,west", "70,60,no,moon", ",,,west"]
    Path("new.csv").write_text("\n".join(["weight,age,smoker,ward", *rows]))
    notices = run("predict m new.csv").stderr
    assert "'age' is far outside the training range, in 1 row (line 3)" in notices
    marks = run("predict m new.csv --warnings --json")["warning"]
    causes = ["'age' is far", "'weight' is far", "'ward' has a category", "most values are missing"]
    assert marks[0] == "" and all(map(str.startswith, marks[1:], causes))
    patients(50, seed=1).assign(age=720).to_csv("months.csv", index=False)
    run("validate m months.csv --report r.html")
    assert "far outside the training range" in Path("r.html").read_text("utf-8").split("<table>")[0]
    patients(2000, seed=1).to_csv("usual.csv", index=False)
    assert "Warning" not in run("predict m usual.csv").stderr


def test_a_negative_code_in_a_column_of_counts_is_unusual(run, clinic):
    clinic.assign(visits=np.arange(600) ** 2 % 31).to_csv("clinic.csv", index=False)
    run(f"fit {CLINIC} -o m")
    clinic[:3].assign(visits=[0, -9, 33]).to_csv("new.csv", index=False)
    marks = run("predict m new.csv --warnings --json")["warning"]
    assert list(map(bool, marks)) == [False, True, False]


def test_a_kernel_model_says_how_many_rows_its_file_holds(run):
    notices = run("fit birds.csv -t kind --kernel rbf --C 1 --gamma 0.2 -o m").stderr
    assert f"holds {len(pqsvm.load('m').estimator.support_)} training rows" in notices


def test_figures_come_as_vector_files_and_pngs(run, clinic):
    run(f"evaluate {CLINIC} --probability --importance --figures plots --report plots/r.html")
    for name in ("confusion", "roc", "calibration", "importance", "weights"):
        assert Path(f"plots/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert b"<svg" in Path(f"plots/{name}.svg").read_bytes()


def test_compare_counts_each_row_once_and_gives_neighbours_one_row(run, clinic):
    command = f"compare {CLINIC} --scale standard --json --baselines"
    result = run(f"{command} knn,logistic,forest --cv 2x2")
    assert np.sum(result["confusion_matrix"]) == 600
    assert len(result["methods"]) == 4 and all(m["auc"] > 0.65 for m in result["methods"])
    scores = [method["balanced_accuracy"] for method in result["methods"]]
    assert scores == sorted(scores, reverse=True)
    assert ("No other method" in result["summary"]) != any(
        method["significant"] for method in result["methods"]
    )
    assert len(run(f"{command} knn --full --cv 2")["methods"]) == 1 + 11


def subjects(noise):
    """Forty subjects of six like rows each, with labels that no feature can tell."""
    random, subject = np.random.default_rng(0), np.repeat(np.arange(40), 6)
    features = random.normal(size=(40, 6))[subject] + random.normal(0, noise, (240, 6))
    frame = pd.DataFrame(features, columns=list("abcdef"))
    return frame.assign(patient=[f"P{number}" for number in subject], ill=subject % 2)


def test_probabilities_are_calibrated_on_whole_subjects(run):
    subjects(0.1).to_csv("visits.csv", index=False)
    result = run("evaluate visits.csv -t ill --kernel rbf --C 10 --gamma 0.1 --probability --json")
    # A constant has 0.25, and calibrating on folds that part the subjects gives 0.48.
    assert result["brier"] < 0.33


def test_the_written_predictions_show_which_rows_were_kept_together(run):
    subjects(0.01).drop(columns="patient").to_csv("visits.csv", index=False)
    run(f"evaluate visits.csv -t ill {QUICK} --predictions p.csv")
    folds = pd.read_csv("p.csv").groupby("group")["fold"]
    assert folds.size().tolist() == [6] * 40 and folds.nunique().max() == 1


def test_doubtful_subjects_get_both_estimates(run):
    subjects(0.1).to_csv("visits.csv", index=False)
    options = "visits.csv -t ill --kernel rbf --C 10 --gamma 0.3 --ignore patient"
    result = run(f"evaluate {options} --json")
    assert result["accuracy"] > 0.95 and result["if_grouped"]["accuracy"] < 0.7
    assert "Second estimate" in run(f"compare {options} --baselines none --cv 3").stdout


def test_regression_from_fit_to_validation(run):
    settings = "--kernel rbf --C 10 --gamma 0.1 --epsilon 0.1"
    result = run(
        f"fit concrete {settings} --importance -o m --predictions p.csv --figures f --json"
    )
    rows = pd.read_csv("p.csv")
    assert result["r2"] == pytest.approx(metrics.r2_score(rows["true"], rows["prediction"]))
    assert result["r2"] > 0.8 and result["rmse_interval"][0] < result["rmse"] < 8
    assert {entry["column"] for entry in result["importance"][:2]} == {"cement", "age (days)"}
    assert Path("f/predicted.svg").exists() and Path("f/residuals.png").exists()
    predicted = run("predict m concrete --json")["prediction"]
    error = metrics.mean_absolute_error(rows["true"], predicted)
    assert run("validate m concrete --json")["mae"] == pytest.approx(error) and error < 5
    assert "R²" in run("show m").stdout


def test_a_linear_regression_gives_the_true_slopes_and_is_compared(run):
    frame = patients(200).drop(columns="ill")
    noise = np.random.default_rng(5).normal(0, 1, 200)
    frame["pressure"] = 100 + 0.5 * frame["age"] + 8 * (frame["smoker"] == "yes") + noise
    frame.to_csv("t.csv", index=False)
    weights = run(f"evaluate t.csv -t pressure {QUICK} --json")["weights"]
    slopes = {entry["column"]: entry["weight"] for entry in weights}
    assert [slopes["age"], slopes["smoker"]] == pytest.approx([0.5, 8], rel=0.07)
    result = run(f"compare t.csv -t pressure {QUICK} --scale standard --cv 3 --score mae --json")
    names = [method["method"] for method in result["methods"]]
    assert set(names[:2]) == {"SVM linear", "Ridge regression"}
    assert set(names[2:]) == {"Nearest neighbours", "Random forest"}


def test_a_libsvm_file_that_hides_its_first_index_is_asked_for_it(run):
    X, y = load_digits(n_class=3, return_X_y=True)
    pqsvm.save(pqsvm.SVC(kernel="linear").fit(X, y), "m")
    dump_svmlight_file(X, y, "digits.svm")
    assert "--index-base 0" in run("predict m digits.svm", status=1).stderr
    assert run("validate m digits.svm --index-base 0 --json")["accuracy"] == 1
    dump_svmlight_file(X, y, "digits.svm", zero_based=False)
    assert run("predict m digits.svm --json")["prediction"] == list(map(str, y))


@pytest.mark.parametrize("name", ["LinearSVC", "NuSVC", "SVR", "LinearSVR", "OneClassSVM"])
def test_any_estimator_saved_from_python_is_shown_and_applied(run, name):
    X, labels = pqsvm.datasets.load_iris(return_X_y=True, as_frame=True)
    y = X.pop("petal_width") if name.endswith("SVR") else labels
    model = getattr(pqsvm, name)().fit(X, y)
    pqsvm.save(model, "m")
    assert ("Weights" in run("show m --report r.html").stdout) == name.startswith("Linear")
    predicted = np.array(run("predict m iris --json")["prediction"], model.predict(X).dtype)
    assert predicted.tolist() == pytest.approx(model.predict(X).tolist())


@pytest.mark.parametrize("name", ["table", "libsvm-table", "linearsvc", "code", "precomputed"])
def test_a_released_model_file_is_shown(run, name):
    Path("m").write_bytes(
        (Path(__file__).parents[1] / f"storage/format1/{name}.pqsvm").read_bytes()
    )
    assert "Classes" in run("show m").stdout and len(run("show m --json")["classes"]) >= 2
