"""The report's size, and its time beside that of the cheapest study: python benchmarks/report.py"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from common import seconds, show
from deepshrink import run_study
from deepshrink.report.page import render_page

SHAPES = [(160, 2000), (100, 100_000), (20_000, 50)]


def measure(n_samples: int, n_features: int) -> dict[str, float]:
    random = np.random.default_rng(0)
    X = random.normal(size=(n_samples, n_features)).astype(np.float32)
    y = X[:, :5].sum(axis=1) + random.normal(size=n_samples) > 0
    started = time.perf_counter()
    study = run_study(X, y, models=["linear"], n_repeats=1, n_jobs=1, progress=False)
    study_seconds = time.perf_counter() - started
    return {
        "samples": n_samples,
        "features": n_features,
        "study s": study_seconds,
        "report s": seconds(render_page, study, runs=1),
        "MB": len(render_page(study).encode()) / 1e6,
    }


if __name__ == "__main__":
    with threadpool_limits(1):
        show("The report", [measure(*shape) for shape in SHAPES])
