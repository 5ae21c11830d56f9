"""How each classifier's fit grows with ten times the features, and with ten times the rows.

python benchmarks/growth.py [MODEL ...]
"""

import sys
from functools import partial
from itertools import pairwise

import pandas as pd

import deepshrink
from common import markdown
from deepshrink.catalog import FAMILIES
from isolated import run_cells
from matrix import ESTIMATOR_PEERS, simulate

LADDERS = {
    "features, at 300 rows": {p: (300, p) for p in (1_000, 10_000, 100_000)},
    "rows, at 50 features": {n: (n, 50) for n in (200, 2_000, 20_000)},
}


def fit(family, data):
    model = getattr(deepshrink, FAMILIES[family].classifier)()
    model.fit(data.X[:40, :20], data.label[:40])  # loads the kernels
    yield "fit", partial(model.fit, data.X, data.label)


def main(families):
    cells = {partial(fit, family): family for family in families}
    for title, ladder in LADDERS.items():
        runs = {
            size: run_cells(dict.fromkeys(cells, 300), simulate(*shape, None), n_jobs=2)
            for size, shape in ladder.items()
        }
        rows = []
        for cell, family in cells.items():
            row = {title: f"`{family}`"}
            for small, large in pairwise(ladder):
                before, after = runs[small][cell]["fit"], runs[large][cell]["fit"]
                time, memory = (after[key] / before[key] for key in ("warm", "MB"))
                row[f"{small:,} to {large:,}: time, memory"] = f"× {time:.1f}, × {memory:.1f}"
            rows.append(row | {f"at {large:,}": f"{after['warm']:.1f} s, {after['MB']:.0f} MB"})
        print(markdown(pd.DataFrame(rows)), end="\n\n")


if __name__ == "__main__":
    main(sys.argv[1:] or list(ESTIMATOR_PEERS))
