"""The plain name of each figure and setting, and how its value is written."""

from collections.abc import Mapping
from math import floor, isfinite, isnan, log10

from pqsvm.metrics import Estimate

FIGURES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "auc": "AUC",
    "cost": "mean cost",
    "brier": "Brier score",
    "calibration_slope": "calibration slope",
    "observed_expected": "observed / expected",
    "f1_macro": "mean F1 score",
    "matthews_corrcoef": "Matthews correlation",
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
}
_SHARES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "ppv", "npv")
_IN_OWN_UNITS = ("cost", "rmse", "mae")
_ROUNDING, _MOST_PLACES = 1e-9, 6

SETTINGS = {
    "kernel": "Shape of the model (kernel)",
    "scale": "Scaling of the numbers",
    "C": "Closeness of the fit (C)",
    "gamma": "Sharpness of its bends (gamma)",
    "degree": "Highest power (degree)",
    "coef0": "Constant in the kernel (coef0)",
    "epsilon": "Errors too small to count (epsilon)",
    "nu": "Share of rows near the boundary (nu)",
    "p": "Measure of distance (p)",
    "q": "The other side's measure of distance (q)",
    "class_norms": "Each class's measure of distance",
    "norms": "Measures of distance",
    "class_weight": "Weight of each class",
    "loss": "How errors are counted (loss)",
    "multiclass": "How the classes are told apart",
    "n_landmarks": "Rows that stand in for the rest (landmarks)",
}
_VALUES = {
    "kernel": {
        "linear": "straight (linear)",
        "rbf": "curved (rbf)",
        "poly": "polynomial curve (poly)",
        "sigmoid": "S-shaped (sigmoid)",
        "laplacian": "curved, with corners (laplacian)",
    },
    "scale": {"standard": "to mean 0 and deviation 1", "minmax": "to the range 0 to 1"},
    "class_weight": {
        "balanced": "every class counts the same",
        "none": "every row counts the same",
    },
    "loss": {
        "hinge": "by their size (hinge)",
        "squared_hinge": "by their squared size (squared_hinge)",
        "epsilon_insensitive": "by their size",
        "squared_epsilon_insensitive": "by their squared size",
        "zero_one": "by their number (zero_one)",
    },
    "multiclass": {
        "ovo": "by pairs",
        "ovr": "one vs rest",
        "ordinal": "in order",
        "binary_complete": "by every two-way split",
        "ternary_complete": "by every split of every subset",
        "dense_random": "by random splits",
        "sparse_random": "by random splits of subsets",
    },
}


def title(name: str) -> str:
    """Return a figure's name for the start of a line."""
    return FIGURES[name][0].upper() + FIGURES[name][1:]


def number(value: float, digits: int = 3) -> str:
    """Write a number of any size with about this many digits."""
    if not isfinite(value) or not 1e-4 <= abs(value) < 1e9:
        return "–" if isnan(value) else f"{value + 0.0:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - floor(log10(abs(value))))}f}"


def figure_text(name: str, value: float) -> str:
    """Write a share as "96.7%", and any other figure as a number."""
    if isnan(value) or name in _IN_OWN_UNITS or abs(value) >= 100:
        return number(value)
    if 0.999 < value < 1 - _ROUNDING:
        # Rounding up would call a model flawless that is not.
        places = min(_MOST_PLACES, -floor(log10(2 * (1 - value))))
        value = min(value, 1 - 10.0**-places)
        return f"{value:.{places - 2}%}" if name in _SHARES else f"{value:.{places}f}"
    return f"{value:z.1%}" if name in _SHARES else f"{value:z.3f}"


def pvalue_text(pvalue: float) -> str:
    """Write a p-value as journals do, and so never as 0."""
    return "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}"


def with_interval(name: str, estimate: Estimate, lead: str = "") -> str:
    """Write an estimate as "96.7% (92.4–98.6)", with `lead` before the limits."""
    value, low, high = (figure_text(name, part) for part in estimate[:3])
    if isnan(estimate.low + estimate.high):
        return value
    if lead or estimate.low < 0:
        return f"{value} ({lead}{low} to {high})"
    return f"{value} ({low.rstrip('%')}–{high.rstrip('%')})"


def count_text(count: float) -> str:
    """Write a count, which has a fraction if it is a mean over repeats."""
    return f"{count:,.1f}".removesuffix(".0")


def setting_text(value: object) -> str:
    """Write a setting's value as it is typed on the command line."""
    if isinstance(value, dict):
        return ",".join(f"{name}={setting_text(entry)}" for name, entry in value.items())
    if isinstance(value, list):
        return ", ".join(map(setting_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)


def setting_words(name: str, value: object) -> str:
    """Write a setting's value in plain words."""
    text = setting_text(value)
    return _VALUES.get(name, {}).get(text, text)


def machine_words(settings: Mapping[str, object]) -> str:
    """Name a machine by what tells it from the others in a comparison."""
    kernel = str(settings["kernel"])
    shape = f"degree {settings['degree']}" if kernel == "poly" else kernel
    words = [f"SVM {'curved' if kernel == 'rbf' else shape}"]
    for name, value in settings.items():
        if name not in ("kernel", "degree"):
            words.append(f"{name}=" * (name in ("p", "q")) + setting_words(name, value))
    return ", ".join(words)
