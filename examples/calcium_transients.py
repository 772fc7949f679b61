"""Find the peaks of simulated calcium signals, and call a signal abnormal if any peak is.

python examples/calcium_transients.py [FILE.csv] writes the table of peaks and evaluates it.
"""

import sys

import numpy as np
import pandas as pd
from scipy.signal import find_peaks, peak_widths, savgol_filter

from pqsvm.cli import main as pqsvm_command

RATE = 25  # samples a second
TIME = np.arange(0, 15, 1 / RATE)


def simulate(random: np.random.Generator, diseased: bool) -> tuple[np.ndarray, ...]:
    """Return a signal, the times of its beats, and which of them are low and slow to decay."""
    beats = np.arange(0.7, 13.5, random.uniform(1.4, 2.0))
    abnormal = diseased & (random.random(len(beats)) < 0.3)
    abnormal[random.integers(len(beats))] = diseased
    signal = random.normal(0, 0.03, len(TIME))
    for beat, weak in zip(beats, abnormal, strict=True):
        height, decay = random.normal((0.65, 0.45) if weak else (1.0, 0.3), (0.09, 0.04))
        since = np.maximum(TIME - beat, 0)
        signal += 2 * height * (1 - np.exp(-since / 0.08)) * np.exp(-since / decay)
    return signal, beats, abnormal


def measure_peaks(signal: np.ndarray) -> pd.DataFrame:
    """Return a row for each peak."""
    smooth = savgol_filter(signal, 7, 2)
    peaks, found = find_peaks(smooth, prominence=0.25)
    _, _, left, right = peak_widths(smooth, peaks, rel_height=0.7)
    rise, fall = (peaks - left) / RATE, (right - peaks) / RATE
    return pd.DataFrame({"height": found["prominences"], "rise": rise, "fall": fall}, TIME[peaks])


def main(path: str = "peaks.csv") -> None:
    random = np.random.default_rng(0)
    tables = []
    for number in range(60):
        diseased = number % 2 == 1
        signal, beats, abnormal = simulate(random, diseased)
        peaks = measure_peaks(signal)
        nearest_beat = np.abs(peaks.index.to_numpy()[:, None] - beats).argmin(axis=1)
        peaks["peak"] = np.where(abnormal[nearest_beat], "abnormal", "normal")
        tables.append(peaks.assign(signal=number, diagnosis="abnormal" if diseased else "normal"))
    pd.concat(tables).to_csv(path, index=False)

    by_signal = "--group signal --group-rule any --group-truth diagnosis --positive abnormal"
    pqsvm_command(["evaluate", path, "--target", "peak", *by_signal.split()])


if __name__ == "__main__":
    main(*sys.argv[1:])
