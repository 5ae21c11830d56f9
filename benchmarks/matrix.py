"""Time and memory of every feature on six shapes, each beside a peer. Needs Linux.

    pip install ".[all]" lightgbm scikit-learn-intelex scikit-bio openpyxl
    python benchmarks/matrix.py > docs/matrix.md
    python benchmarks/matrix.py --rows 'GMDH|CLR' --shapes 'sparse|100,000' --ours

A cell is a generator of named steps. It runs on one thread in a process of its own.
"""

import argparse
import os
import re
import sys
import tempfile
import zipfile
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import ElasticNetCV, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import deepshrink
from common import markdown
from deepshrink.catalog import FAMILIES
from isolated import apart, python, run_cells

UNCOMPILED, SPARSE, CLASSES = (
    "50 × 20, uncompiled",
    "2,000 × 50,000 sparse",
    "500 × 2,000, 10 classes",
)
SHAPES = {
    UNCOMPILED: (50, 20),
    "50 × 20": (50, 20),
    "200 × 5,000": (200, 5_000),
    "500 × 100,000": (500, 100_000),
    SPARSE: (2_000, 50_000),
    "50,000 × 50": (50_000, 50),
    CLASSES: (500, 2_000),
}
PEER_SECONDS = 10  # a peer is stopped after this, or after our own time if that is longer
HEADER = """# The benchmark matrix

Written by `benchmarks/matrix.py`; [Benchmarks](benchmarks.md) gives the peers and the method.
A cell holds ours over the peer's **warm time**, cold time and peak memory, then our warm time.
After `<`, the peer was stopped before it finished.
At †, it had no model, and the MLP stands in."""


@dataclass
class Data:
    X: Any
    counts: Any
    number: np.ndarray
    label: np.ndarray
    folder: Path
    n_fitted: int | None = None  # rows


def simulate(n_rows, n_features, folder, *, is_sparse=False, n_classes=2):
    """Ten features carry the outcome, with an interaction and noise. Sparse is 2% filled."""
    rng = np.random.default_rng(0)
    X = head = rng.standard_normal((n_rows, 10 if is_sparse else n_features), dtype=np.float32)
    counts = np.exp(
        X + rng.normal(0, 1.5, X.shape[1]).astype(np.float32) + (np.arange(X.shape[1]) < 10)
    ).astype(np.int32)
    if is_sparse:
        rest = sparse.random_array((n_rows, n_features - 10), density=0.02, rng=rng, format="csr")
        counts = sparse.hstack([counts, (20 * rest).ceil()], "csr", dtype=np.int32)
        X = counts.astype(np.float32).log1p()
    noise = rng.standard_normal((n_rows, n_classes))
    scores = head[:, :10] @ rng.standard_normal((10, n_classes)) + noise
    scores[:, 0] += head[:, 0] * head[:, 1]
    return Data(X, counts, scores[:, 0], scores.argmax(axis=1), folder)


# Estimators and their peers


def library(module, stem, classifying, *arguments, **options):
    name = stem + ("Classifier" if classifying else "Regressor")
    return getattr(import_module(module), name)(*arguments, **options)


def scaled(model):
    return make_pipeline(StandardScaler(with_mean=False), model)


def forest(classifying, n_trees=500):
    share = "sqrt" if classifying else 1 / 3
    options = {"max_features": share, "n_jobs": 1}
    return library("sklearnex.ensemble", "RandomForest", classifying, n_trees, **options)


def lightgbm(classifying, **options):
    return library("lightgbm", "LGBM", classifying, n_jobs=1, verbose=-1, **options)


def mlp(classifying):
    return scaled(
        library("sklearn.neural_network", "MLP", classifying, hidden_layer_sizes=(32, 16, 8))
    )


def sparse_linear(classifying):
    """As the arena's peer of that name."""
    if not classifying:
        return scaled(ElasticNetCV(l1_ratio=0.5, alphas=30, eps=3e-3, tol=1e-3))
    options = {"l1_ratios": [1], "solver": "liblinear", "tol": 1e-3, "scoring": "neg_log_loss"}
    return scaled(
        OneVsRestClassifier(LogisticRegressionCV(Cs=np.geomspace(0.01, 30, 8), **options))
    )


def averaged(*members):
    def build(classifying):
        named = [(str(k), member(classifying)) for k, member in enumerate(members)]
        soft = {"voting": "soft"} if classifying else {}
        return library("sklearn.ensemble", "Voting", classifying, named, **soft)

    return build


def cart(classifying):
    tree = library("sklearn.tree", "DecisionTree", classifying, min_samples_leaf=5)
    return GridSearchCV(tree, {"max_depth": [10]})


three_peers = averaged(sparse_linear, forest, lightgbm)
ESTIMATOR_PEERS = {
    "auto": three_peers,
    "net": mlp,
    "brann": mlp,
    "deep-forest": partial(forest, n_trees=1200),
    "pruned-forest": forest,
    "gmdh": sparse_linear,
    "gmdh-ensemble": averaged(sparse_linear, forest, mlp),
    "dnef": partial(lightgbm, n_estimators=60, max_depth=6, num_leaves=64),
    "guide": cart,
    "linear": sparse_linear,
}


@cache
def estimator(source, classifying):
    """`source` is the name of our class, or a function that builds the peer."""

    def steps(data):
        ours = isinstance(source, str)
        save, load = (deepshrink.save, deepshrink.load) if ours else (joblib.dump, joblib.load)
        model = getattr(deepshrink, source)() if ours else source(classifying)
        path = data.folder / f"{os.getpid()}.model"
        predict = model.predict_proba if classifying else model.predict
        y, first = data.label if classifying else data.number, data.X[:1]
        yield "fit", partial(model.fit, data.X[: data.n_fitted], y[: data.n_fitted])
        yield "predict one row", lambda: predict(first)
        yield "predict all rows", lambda: predict(data.X)
        yield "save", lambda: save(model, path)
        yield "load", lambda: load(path)

    return steps


def step(name, work):
    return lambda data: [(name, partial(work, data))]


def transformer(name, peer):
    ours = step("transform", lambda data: getattr(deepshrink, name)().fit_transform(data.counts))
    return ours, step("transform", lambda data: peer(data.counts))


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def composition():
    return import_module("skbio.stats.composition")


def study(data):
    options = {"models": ["linear"], "n_folds": 3, "n_repeats": 1, "n_jobs": 1, "progress": False}
    done = []
    yield "study", lambda: done.append(deepshrink.run_study(data.X, data.label, **options))
    yield "report", lambda: done[0]._repr_html_()


def validate(build, X, y):
    cross_val_predict(build(True), X, y, cv=3, method="predict_proba")
    build(True).fit(X, y)


def peer_study(data):
    yield "report", lambda: import_module("plotly.express").scatter(data.number).to_html()
    yield "study", partial(validate, sparse_linear, data.X, data.label)


# Files, readers and commands


def write_files(data, stem):
    import bed_reader
    import biom
    import h5py

    def path(suffix):
        return data.folder / f"{stem}.{suffix}"

    def lines(names, values, separator):
        return [
            f"{n}{separator}{separator.join(map(str, v.tolist()))}\n"
            for n, v in zip(names, values, strict=True)
        ]

    n, p = data.counts.shape
    ids, features = [f"S{i}" for i in range(n)], [f"F{j}" for j in range(p)]
    pd.DataFrame({"sample": ids, "y": data.label}).to_csv(path("meta"), index=False)
    with h5py.File(path("biom"), "w") as file:
        biom.Table(sparse.csr_matrix(data.counts.T), features, ids).to_hdf5(
            file, "matrix", compress=False
        )
    with zipfile.ZipFile(path("qza"), "w") as archive:
        archive.writestr("0/metadata.yaml", "type: FeatureTable[Frequency]")
        archive.write(path("biom"), "0/data/feature-table.biom")
    if sparse.issparse(data.counts):
        return
    with h5py.File(path("h5ad"), "w") as file:
        file["X"], file["obs/_index"], file["var/_index"] = data.X, ids, features
        for axis in ("obs", "var"):
            file[axis].attrs.update({"_index": "_index", "column-order": []})
    bed_reader.to_bed(path("bed"), (data.counts % 3).astype(np.int8), {"iid": ids, "sid": features})
    table = pd.DataFrame(data.counts, pd.Index(ids, name="sample"), features)
    table.to_parquet(path("parquet"))
    if table.size <= 1e6 and p < 16_384:  # larger workbooks take minutes to write
        table.to_excel(path("xlsx"))
    rows, columns = lines(ids, data.counts, ","), lines(features, data.counts.T, "\t")
    across, down = ",".join(features) + "\n", "\t".join(ids) + "\n"
    texts = {
        "csv": [f"sample,{across}", *rows],
        "tsv": [f"feature\t{down}", *columns],
        "gct": [f"#1.3\n{p}\t{n}\t0\t0\nid\t{down}", *columns],
        "geo": [
            f"!Series_title\tx\n!series_matrix_table_begin\nID_REF\t{down}",
            *columns,
            "!series_matrix_table_end\n",
        ],
        "shared": [
            f"label,Group,numOtus,{across}",
            *(f"0.03,{r.replace(',', f',{p},', 1)}" for r in rows),
        ],
    }
    for suffix, text in texts.items():
        path(suffix).write_text("".join(text))


def bare_csv(path, **options):
    """pandas is several times faster with the `low_memory` that suits the file's width."""
    with path.open() as file:
        return pd.read_csv(path, low_memory="\n" in file.read(5_000)[100:], **options)


def bare_biom(path):
    return import_module("biom").load_table(str(path))


READER_PEERS = {
    "csv": bare_csv,
    "tsv": partial(bare_csv, sep="\t"),
    "gct": partial(bare_csv, sep="\t", skiprows=2),
    "geo": partial(bare_csv, sep="\t", comment="!"),
    "shared": bare_csv,
    "xlsx": partial(pd.read_excel, engine="calamine"),
    "parquet": pd.read_parquet,
    "biom": bare_biom,
    "qza": lambda path: bare_biom(
        zipfile.ZipFile(path).extract("0/data/feature-table.biom", path.with_name(str(os.getpid())))
    ),
    "h5ad": lambda path: [
        import_module("h5py").File(path)[part][()] for part in ("X", "obs/_index", "var/_index")
    ],
    "bed": lambda path: (
        import_module("bed_reader").open_bed(path, num_threads=1).read(dtype="int8")
    ),
}


def reader(read, suffix):
    def steps(data):
        if (path := data.folder / f"table.{suffix}").exists():
            yield "read", partial(read, path)

    return steps


def commands(data):
    suffix = "biom" if sparse.issparse(data.counts) else "csv"
    table = f"table.{suffix} --metadata table.meta --target y"
    lines = {
        "inspect": f"inspect {table}",
        "describe": f"describe {table}",
        "fit": f"fit {table} --folds 3 --repeats 1 --jobs 1 --out run --overwrite",
        "predict, one sample": f"predict run/model.deepshrink one.{suffix}",
        "predict, all samples": f"predict run/model.deepshrink table.{suffix}",
    }
    if data.X.shape[0] == 50:
        lines = {"demo": "demo", "simulate": "simulate"} | lines
    for name, line in lines.items():
        yield f"`{name}`", partial(python, "-m", "deepshrink", *line.split(), folder=data.folder)


def peer_commands(data):
    read = "import pandas as pd; X = pd.read_csv('table.csv', index_col=0, low_memory=False)"
    if sparse.issparse(data.counts):
        read = "import pandas as pd, biom; X = biom.load_table('table.biom').to_dataframe(True).T"
    y = "; y = pd.read_csv('table.meta').y.to_numpy()"
    imports = "import sklearn.ensemble, pandas"
    scripts = {
        "simulate": imports,
        "inspect": read,
        "describe": read
        + y
        + "; g = X.groupby(y); g.mean(), g.std(), g.median(), g.min(), g.max()",
        "predict, one sample": imports,
        "predict, all samples": f"{imports}; {read}",
    }
    validate = "; import matrix; matrix.validate(matrix.three_peers, X.to_numpy(float), y)"
    if len(data.label) == 50:
        demo = "import pandas; X = pandas.read_csv('demo/simulated.csv'); y = X.pop('outcome')"
        scripts["demo"] = demo + "; X = X.select_dtypes('number')" + validate
    scripts["fit"] = read + y + validate
    for name, script in scripts.items():
        yield f"`{name}`", partial(python, "-c", script, folder=data.folder)


def rows_for(shape):
    """By name: our cell and the peer's."""
    rows = {"command": (commands, peer_commands)}
    for family, peer in ESTIMATOR_PEERS.items():
        for name, classifying in (
            (FAMILIES[family].classifier, True),
            (FAMILIES[family].regressor, False),
        ):
            if name and (classifying or shape not in (UNCOMPILED, CLASSES)):
                rows[name] = estimator(name, classifying), estimator(peer, classifying)
    rows["`run_study`"] = study, peer_study
    if shape in (UNCOMPILED, CLASSES):
        return rows
    transformers = {
        "CLR": lambda X: composition().clr(composition().multi_replace(dense(X))),
        "ZeroReplacer": lambda X: composition().multi_replace(dense(X)),
        "PrevalenceFilter": lambda X: X[:, (X > 0).sum(axis=0) >= 3],
        "LagWindow": lambda X: pd.DataFrame(dense(X)).shift(1),
    }
    rows |= {name: transformer(name, peer) for name, peer in transformers.items()}
    for suffix, peer in READER_PEERS.items():
        rows[f".{suffix}"] = (
            reader(lambda path: deepshrink.read_table(path), suffix),
            reader(peer, suffix),
        )
    return rows


# Running


def run_shape(shape, options, folder):
    n_classes = 10 if shape == CLASSES else 2
    data = simulate(*SHAPES[shape], folder, is_sparse=shape == SPARSE, n_classes=n_classes)
    rows = {name: row for name, row in rows_for(shape).items() if re.search(options.rows, name)}
    if any(name == "command" or name.startswith(".") for name in rows):
        one = replace(data, X=data.X[:1], counts=data.counts[:1], label=data.label[:1])
        apart(lambda: (write_files(data, "table"), write_files(one, "one"))).join()
    run = partial(run_cells, n_jobs=options.jobs, uncompiled=shape == UNCOMPILED)
    ours = run({cell: options.limit for cell, _ in rows.values()}, data)
    limits = {}
    for cell, peer in () if options.ours else rows.values():
        longest = max((step["warm"] for step in ours[cell].values()), default=0)
        limits[peer] = max(limits.get(peer, PEER_SECONDS), min(longest, options.peer_limit))
    peers = run(limits, data)
    # A peer that was stopped still needs a model to predict with. A smaller one flatters it.
    stopped = {peer: PEER_SECONDS for peer in peers if "stopped" in peers[peer].get("fit", {})}
    few = replace(data, n_fitted=max(20 * n_classes, len(data.label) // 20))
    for peer, steps in run(stopped, few).items():
        peers[peer] = steps | peers[peer]
    for classifying in (True, False):
        baseline = peers.get(estimator(mlp, classifying), {})
        marked = {name: figures | {"baseline": True} for name, figures in baseline.items()}
        for build in ESTIMATOR_PEERS.values():
            if (peer := estimator(build, classifying)) in peers:
                peers[peer] = marked | peers[peer]
    return [
        {
            "step": step,
            "row": name,
            "shape": shape,
            "ours": mine,
            "peer": peers.get(peer, {}).get(step),
        }
        for name, (cell, peer) in rows.items()
        for step, mine in ours[cell].items()
    ]


def cell_text(ours, peer):
    time = f"{'over ' * ('stopped' in ours)}{ours['warm']:.2g} s".replace("e+02", "e2")
    if not peer or "stopped" in ours:
        return f"({time}, {ours['MB']:.0f} MB)"
    if "stopped" in peer:
        return f"**<{ours['warm'] / peer['warm']:.2f}** ({time}, {ours['MB']:.0f} MB)"
    warm, cold, memory = (ours[key] / peer[key] for key in ("warm", "cold", "MB"))
    return f"**{warm:.2f}** {cold:.2f} {memory:.1f}{' †' * ('baseline' in peer)} ({time})"


def show(cells):
    print(HEADER)
    table = pd.DataFrame(cells)
    table["text"] = list(map(cell_text, table.ours, table.peer))
    whole = table.row.isin(["command", "`run_study`"])
    table["section"] = table.step.where(~whole, table.row)
    table["name"] = table.row.where(~whole, table.step)
    for section, part in table.groupby("section", sort=False):
        grid = part.pivot_table("text", "name", "shape", "first", "", sort=False)
        print(f"\n## {section[0].upper()}{section[1:]}\n\n{markdown(grid.reset_index(names=''))}")
    timed = table[[bool(peer) and "stopped" not in peer for peer in table.peer]]
    lost = [ours["warm"] - peer["warm"] for ours, peer in zip(timed.ours, timed.peer, strict=True)]
    gaps = timed.assign(seconds=np.round(lost, 2)).query("seconds > 0.1 and shape != @UNCOMPILED")
    gaps = gaps.sort_values("seconds", ascending=False)[["row", "step", "shape", "seconds"]]
    print(f"\n## Cells that lose more than 0.1 s\n\n{markdown(gaps)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", default="", help="a regular expression")
    parser.add_argument("--shapes", default="", help="a regular expression")
    parser.add_argument("--ours", action="store_true", help="leave the peers out")
    parser.add_argument("--jobs", type=int, default=2, help="cells at a time, a core each")
    parser.add_argument("--limit", type=float, default=300, help="seconds for a step of ours")
    parser.add_argument("--peer-limit", type=float, default=120, help="and at most for a peer's")
    options, cells = parser.parse_args(), []
    for shape in filter(partial(re.search, options.shapes), SHAPES):
        with tempfile.TemporaryDirectory() as folder:
            cells += run_shape(shape, options, Path(folder))
        print(f"Measured {shape}.", file=sys.stderr)
    show(cells)


if __name__ == "__main__":
    main()
