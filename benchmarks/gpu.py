"""A GPU against all of the machine's cores: the time of a whole fit, and its score on new rows.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --device torch --rows 300 --features 1000    # a trial without a GPU

The times include the checks, the transfer of the table and the tuning. They leave out the first
fit, in which torch starts and numba compiles.
"""

import argparse

import numpy as np
from joblib import cpu_count
from sklearn.metrics import roc_auc_score

from common import seconds, show
from deepshrink import BRANNClassifier, InputError, PenalizedNetClassifier
from deepshrink.devices import check_device

MODELS = {"net": PenalizedNetClassifier, "brann": BRANNClassifier}
N_NEW_ROWS = 2_000


def simulate(n_rows, n_features):
    """Fifty features carry the class, through a sum and one product, with noise."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_features), dtype=np.float32)
    score = X[:, :50].sum(axis=1) / 7 + X[:, 0] * X[:, 1] / 2
    return X, score + random.normal(size=n_rows) / 2 > 0


def measure(name, device, X, y, n_seeds):
    seen, new = slice(-N_NEW_ROWS), slice(-N_NEW_ROWS, None)
    MODELS[name](device=device).fit(X[:200, :500], y[:200])
    times, scores = [], []
    for seed in range(n_seeds):
        model = MODELS[name](device=device, random_state=seed)
        times.append(seconds(model.fit, X[seen], y[seen], runs=1))
        scores.append(roc_auc_score(y[new], model.predict_proba(X[new])[:, 1]))
    row = {"model": name, "device": device, "fit, s": np.median(times)}
    return row | {"AUC": np.mean(scores), "AUC's range": np.ptp(scores)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=5_000)
    parser.add_argument("--features", type=int, default=20_000)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["net"])
    parser.add_argument("--seeds", type=int, default=5, help="fits on each side")
    options = parser.parse_args()
    try:
        check_device(options.device)
    except InputError as error:
        parser.error(str(error))

    import torch

    X, y = simulate(options.rows + N_NEW_ROWS, options.features)
    rows = []
    for name in options.models:
        pair = [measure(name, device, X, y, options.seeds) for device in ("cpu", options.device)]
        rows += [row | {"times faster": pair[0]["fit, s"] / row["fit, s"]} for row in pair]
    gpu = torch.cuda.get_device_name(options.device) if "cuda" in options.device else "no GPU"
    machine = f"{cpu_count()} cores, {gpu}, torch {torch.__version__}"
    show(f"{options.rows:,} by {options.features:,} ({machine})", rows)


if __name__ == "__main__":
    main()
