"""Files as researchers saved them, against answers that were worked out independently."""

import json

import numpy as np
import pandas as pd
import pytest

from deepshrink import InputError, read_table
from deepshrink.io.outcome import read_outcome
from deepshrink.io.overview import overview


def entries(shared, kind):
    expected = json.loads((shared / "formats" / "expected.json").read_text(encoding="utf-8"))
    found = [(shared / "formats" / name, e) for name, e in expected.items() if e["kind"] == kind]
    assert found
    return found


def test_each_table_is_read_with_no_argument(shared):
    for path, expected in entries(shared, "table"):
        table = read_table(path)
        values = table.features.to_numpy(float)
        assert values.shape == (expected["n_samples"], expected["n_features"]), path
        assert table.features.index[0] == (expected["first_sample"] or "1"), path
        assert table.features.columns[0] == expected["first_feature"], path
        assert np.nansum(values) == pytest.approx(expected["sum"], rel=1e-6), path
        assert np.nansum(values[0]) == pytest.approx(expected["first_sample_sum"], rel=1e-6), path
        assert np.isnan(values).sum() == expected["n_missing"], path
        assert f"{expected['n_missing']:,} missing" in overview(table), path


def test_each_metadata_file_is_joined(shared, saved):
    for path, expected in entries(shared, "metadata"):
        if expected["table"]:
            values = path.with_name(expected["table"])
        else:
            ids = [line.split("\t")[0] for line in path.read_text().splitlines()[1:]]
            values = saved("sample,x\n" + "".join(f"{name},1\n" for name in ids))
        table = read_table(values, path, target=expected["outcome"])
        column = table.column(expected["outcome"])
        assert len(column) == expected.get("n_matched", expected["n_samples"]), path
        for key, lacking in (("only_in_table", "metadata"), ("only_in_metadata", "table")):
            said = f"Left out {expected.get(key)} of the samples, which the {lacking} lacks"
            assert any(said in note for note in table.notes) == bool(expected.get(key)), path
        if "outcome_counts" in expected:
            assert column.value_counts().to_dict() == expected["outcome_counts"], path
            assert read_outcome(column).classes, path
        else:
            outcome = read_outcome(column, "regression")
            assert outcome.y.sum() == pytest.approx(expected["outcome_sum"]), path
            assert (~outcome.known).sum() == expected["outcome_missing"], path


def test_the_refusals_give_their_reasons(shared):
    reasons = {"geo": "supplementary", "made": "'1-2', '1.2'", "taxonomy": r"FeatureData\[Taxonomy"}
    for path, expected in entries(shared, "refuse"):
        paths = [path.with_name(expected["table"]), path] if "table" in expected else [path]
        with pytest.raises(InputError, match=reasons[path.name.split("_")[0]]):
            read_table(*paths)


@pytest.mark.parametrize(
    ("name", "options", "count", "total"),
    [
        ("metaphlan_merged.txt", {"rank": "genus"}, 13, 600.00001),
        ("humann_stratified.tsv", {"rank": "species"}, 8, 922),
        ("humann_stratified.tsv", {"columns": ["UNMAPPED"]}, 3, 848),
        ("mothur_many_labels.shared.gz", {"rank": "0.03"}, 87, 677),
        ("biom_v2_hdf5.biom", {"rank": "phylum"}, 4, 27),
    ],
)
def test_another_level_and_a_model_fitted_on_it(shared, name, options, count, total):
    features = read_table(shared / "formats" / name, **options).features
    assert features.shape[1] == count
    assert features.to_numpy(float).sum() == pytest.approx(total)
    if "rank" in options:
        again = read_table(shared / "formats" / name, expected_features=features.columns)
        pd.testing.assert_frame_equal(again.features, features)


def test_the_real_data_sets_agree_with_pandas(shared):
    for entry in json.loads((shared / "data" / "index.json").read_text()):
        if entry["n"] * entry["p"] > 750_000:
            continue
        path = shared / "data" / f"{entry['name']}.csv.gz"
        table = read_table(path, target="target")
        frame = pd.read_csv(path, low_memory=False)
        frame = frame.drop(columns=["sample", "target", "group"], errors="ignore")
        assert list(table.features) == list(frame), path
        ours, theirs = (each.select_dtypes("number").to_numpy() for each in (table.features, frame))
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, err_msg=str(path))
        assert read_outcome(table.column("target")).task == entry["task"], path
