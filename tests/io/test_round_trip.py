"""Random tables, written in each layout by other code, and read back."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse

from deepshrink import read_table
from deepshrink.io.csv_output import csv_text

seeds = st.integers(0, 2**32 - 1)
with_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
few = settings(with_files, max_examples=6)

IDS = ["S{}", "{:03}", "10317.{:05}0", "P {} é", "{}E5", "a,b;{}"]
NAMES = ["gene{}", "k__A;p__B{}", 'x "{}", y', "{}00.5", "Größe {}", "=x{}"]


def random_table(seed, counts=False, large=False):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(3, 12, 2) + large * rng.permutation([30, 700])
    if counts:
        values = rng.poisson(0.8, (n, p)).astype(float)
    else:
        values = (rng.normal(size=(n, p)) * 10.0 ** rng.integers(0, 5, p)).round(4)
        values[1:][rng.random((n - 1, p)) < 0.05] = np.nan
    ids, names = rng.choice(IDS), rng.choice(NAMES)
    return pd.DataFrame(
        values, [ids.format(i + 1) for i in range(n)], [names.format(j + 1) for j in range(p)]
    )


def labels(frame):
    return [("case", "control")[row % 2] for row in range(len(frame))]


def assert_same(table, frame):
    assert list(table.features.index) == list(frame.index)
    assert list(table.features.columns) == list(frame.columns)
    np.testing.assert_allclose(table.features.to_numpy(float), frame.to_numpy(), rtol=1e-13)


def rows_of(frame, turned, spell):
    rows = [["sample", "status", *frame.columns]]
    for name, label, values in zip(frame.index, labels(frame), frame.to_numpy(), strict=True):
        rows.append([name, label, *map(spell, values.tolist())])
    return list(map(list, zip(*rows, strict=True))) if turned else rows


@settings(with_files, max_examples=80)
@given(
    seed=seeds,
    large=st.sampled_from([False] * 4 + [True]),
    turned=st.booleans(),
    separator=st.sampled_from(",;\t| "),
    mark=st.sampled_from(".,"),
    missing=st.sampled_from(["NA", "nan", "n.d.", "#N/A"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    pack=st.sampled_from([bytes, bytes, gzip.compress, bz2.compress, lzma.compress]),
    above=st.sampled_from([[], [["Results"], []], [["# made by a pipeline, v2"]]]),
    below=st.sampled_from([[], [[], ["* measured twice"]]]),
    short_header=st.booleans(),
)
def test_delimited_text(
    saved, seed, large, turned, separator, mark, missing, quoting, end, encoding, pack, above,
    below, short_header,
):  # fmt: skip
    frame = random_table(seed, large=large)
    rows = rows_of(frame, turned, lambda x: str(x).replace(".", mark).replace("nan", missing))
    rows[0] = rows[0][short_header:]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows(above + rows + below)
    table = read_table(saved(pack(text.getvalue().encode(encoding))), target="Status")
    assert_same(table, frame)
    assert table.column("status").tolist() == labels(frame)


@settings(with_files, max_examples=15)
@given(seed=seeds, turned=st.booleans(), offset=st.integers(0, 2))
def test_excel(tmp_path, seed, turned, offset):
    frame = random_table(seed).rename(columns=lambda name: name.lstrip("="))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame([["About this study"]]).to_excel(book, sheet_name="Notes", header=False)
        pd.DataFrame(rows_of(frame, turned, float)).to_excel(
            book, sheet_name="Values", header=False, index=False, startrow=offset, startcol=offset
        )
    assert_same(read_table(tmp_path / "book.xlsx", target="status"), frame)


@with_files
@given(seed=seeds, turned=st.booleans())
def test_metadata_is_joined_by_id_in_any_order(saved, seed, turned):
    frame = random_table(seed).rename(columns=lambda name: f"f {name}")
    described = pd.DataFrame({"status": labels(frame), "who": frame.index})
    metadata = saved(described.sample(frac=1, random_state=seed).to_csv(index=False))
    table = read_table(saved((frame.T if turned else frame).to_csv()), metadata, target="status")
    assert_same(table, frame)
    assert table.column("status").tolist() == labels(frame)


@few
@given(seed=seeds)
def test_our_own_csv(saved, seed):
    frame = random_table(seed).rename(index="-x{}".format, columns="={}".format)
    assert_same(read_table(saved(csv_text(frame.reset_index(names="sample")))), frame)


@few
@given(seed=seeds, turned=st.booleans())
def test_parquet(tmp_path, seed, turned):
    frame = random_table(seed).rename_axis(index="sample", columns="gene")
    (frame.T if turned else frame).to_parquet(tmp_path / "table")
    assert_same(read_table(tmp_path / "table", expected_features=frame.columns), frame)


@pytest.mark.parametrize("layout", ["json", "hdf5", "qza", "text"])
@settings(with_files, max_examples=2)
@given(seed=seeds)
def test_biom(saved, seed, layout):
    import biom
    import h5py

    frame = random_table(seed, counts=True).rename(columns=lambda name: name.replace('"', ""))
    taxonomy = [{"taxonomy": ["k__A", f"p__{j % 2}"]} for j in range(frame.shape[1])]
    stored = biom.Table(frame.to_numpy().T, list(frame), list(frame.index), taxonomy)
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        stored.to_hdf5(file, "test", creation_date=datetime(2020, 1, 1))
    artifact = io.BytesIO()
    with zipfile.ZipFile(artifact, "w") as archive:
        archive.writestr("0a41/metadata.yaml", "type: FeatureTable[Frequency]\n")
        archive.writestr("0a41/data/feature-table.biom", content.getvalue())
    path = saved(
        {
            "json": stored.to_json("test"),
            "hdf5": content.getvalue(),
            "qza": artifact.getvalue(),
            "text": stored.to_tsv("taxonomy", "taxonomy", "; ".join),
        }[layout]
    )
    table = read_table(path)
    assert_same(table, frame)
    assert table.annotations["taxonomy"].iloc[1] == "k__A; p__1"
    assert layout == "text" or set(table.features.dtypes) == {pd.SparseDtype(int, 0)}
    odd = read_table(path, rank="phylum").features["k__A;p__1"]
    np.testing.assert_array_equal(odd, frame.iloc[:, 1::2].sum(axis=1))


@few
@given(seed=seeds, layout=st.sampled_from(["array", "csr_matrix", "csc_matrix"]))
def test_anndata(tmp_path, seed, layout):
    import h5py

    frame = random_table(seed, counts=True)
    with h5py.File(tmp_path / "cells.h5ad", "w") as file:
        if layout == "array":
            file["X"] = frame.to_numpy()
        else:
            matrix = getattr(sparse, layout)(frame.to_numpy())
            for part in ("data", "indices", "indptr"):
                file[f"X/{part}"] = getattr(matrix, part)
            file["X"].attrs.update({"encoding-type": layout, "shape": frame.shape})
        for axis, names, columns in (("obs", frame.index, ["status"]), ("var", frame.columns, [])):
            file[f"{axis}/_index"] = list(names)
            file[axis].attrs.update({"_index": "_index", "column-order": columns})
        file["obs/status/categories"] = ["case", "control"]
        file["obs/status/codes"] = [-1, *np.arange(1, len(frame)) % 2]
    table = read_table(tmp_path / "cells.h5ad", target="status")
    assert_same(table, frame)
    assert table.column("status").dropna().tolist() == labels(frame)[1:]


def tabbed(frame, **options):
    return frame.to_csv(sep="\t", lineterminator="\n", **options)


def as_gct(frame):
    turned = frame.T
    turned.insert(0, "chromosome", 7)
    turned = pd.concat([pd.DataFrame(54, ["age"], turned.columns), turned])
    return f"#1.3\n{frame.shape[1]}\t{len(frame)}\t1\t1\n" + tabbed(turned, index_label="id")


def as_geo(frame):
    table = tabbed(frame.T, index_label="ID_REF", na_rep="null")
    return f'!Series_title\t"5" disks"\n!series_matrix_table_begin\n{table}!series_matrix_table_end'


def as_mothur(frame):
    leading = pd.DataFrame({"label": 0.03, "Group": frame.index, "numOtus": frame.shape[1]})
    return tabbed(pd.concat([leading, frame.reset_index(drop=True)], axis=1), index=False)


def as_featurecounts(frame):
    places = {"Chr": "1;1", "Start": 5, "End": 90, "Strand": "+", "Length": 86}
    turned = pd.concat([pd.DataFrame(places, frame.columns), frame.T], axis=1)
    return '# Program:featureCounts; Command:"x"\n' + tabbed(turned, index_label="Geneid")


@pytest.mark.parametrize("write", [as_gct, as_geo, as_mothur, as_featurecounts])
@few
@given(seed=seeds, large=st.booleans())
def test_pipeline_text(saved, write, seed, large):
    frame = random_table(seed, large=large)
    assert_same(read_table(saved(write(frame))), frame)


@few
@given(seed=seeds, binary=st.booleans(), uncalled=st.booleans(), large=st.booleans())
def test_plink(tmp_path, seed, binary, uncalled, large):
    from bed_reader import to_bed

    values = random_table(seed, counts=True, large=large).to_numpy().clip(0, 2)
    values[0, 0] = np.nan if uncalled else 1
    ids, snps = [f"{i:03}" for i in range(len(values))], [f"rs{j}" for j in range(values.shape[1])]
    frame = pd.DataFrame(values, ids, [f"{snp}_T" for snp in snps])
    phenotype = ["-9", *("12"[i % 2] for i in range(1, len(ids)))]
    path = tmp_path / ("study.bed" if binary else "study.raw")
    if binary:
        described = {"iid": ids, "sid": snps, "allele_1": ["T"] * len(snps), "pheno": phenotype}
        to_bed(path, values, properties=described)
    else:
        pedigree = {"FID": 1, "IID": ids, "PAT": 0, "MAT": 0, "SEX": 1, "PHENOTYPE": phenotype}
        whole = pd.concat([pd.DataFrame(pedigree, ids), frame], axis=1)
        whole.to_csv(path, sep=" ", index=False, na_rep="NA", float_format="%d")
    table = read_table(path, target="phenotype")
    assert_same(table, frame)
    assert set(table.features.dtypes) == {np.dtype("float32" if uncalled else "int8")}
    assert table.column("PHENOTYPE").dropna().tolist() == phenotype[1:]


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_biom_with_fractions_has_zeros_in_its_gaps(saved, layout):
    content = {
        "matrix_element_type": "float",
        "matrix_type": layout,
        "shape": [2, 3],
        "rows": [{"id": "a", "metadata": None}, {"id": "b", "metadata": None}],
        "columns": [{"id": name, "metadata": {"site": name.lower()}} for name in "XYZ"],
        "data": [[0.5, 0, 0], [0, 0, 2]] if layout == "dense" else [[0, 0, 0.5], [1, 2, 2]],
    }
    table = read_table(saved(json.dumps(content)))
    assert_same(table, pd.DataFrame({"a": [0.5, 0, 0], "b": [0, 0, 2]}, list("XYZ")))
    assert table.column("site").tolist() == list("xyz")
