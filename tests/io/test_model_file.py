import io
import json
import os
import pickle
import tracemalloc
import zipfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import KFold

from deepshrink import CLR, ElasticNetRegressor, InputError, Splitter, load, save
from deepshrink.io import model_file
from deepshrink.io.model_state import classes_like
from deepshrink.trees.forest import CHILD, SLOT, Forest

X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4))).add_prefix("f")
STUMP = Forest(
    nodes=np.array([[0, 1, 0], [0, 0, 0], [0, 0, np.float32(1).view(np.uint32)]], np.uint32),
    roots=np.array([0, 3]),
    columns=np.array([0]),
    fills=np.zeros(1, np.float32),
    categorical=np.zeros(1, bool),
    shares=np.zeros((0, 0), np.float32),
    n_classes=0,
    n_columns=4,
)


@pytest.fixture(scope="module")
def model():
    return ElasticNetRegressor(cv=Splitter(n_folds=3)).fit(X, X["f0"])


@pytest.fixture
def path(model, tmp_path):
    save(model, tmp_path / "mine.deepshrink")
    return tmp_path / "mine.deepshrink"


@pytest.fixture(scope="module")
def damage():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        return import_module("model_files")


@pytest.fixture
def rewrite(path, damage):
    """Edits the document, or replaces members, and by default computes the digest again."""

    def rewrite(edit=None, members=(), forge=True, compression=zipfile.ZIP_STORED):
        members = damage.unzipped(path.read_bytes()) | dict(members)
        if edit:
            edit(document := json.loads(members["model.json"]))
            members["model.json"] = json.dumps(document).encode()
        path.write_bytes(damage.zipped(damage.forged(members) if forge else members, compression))

    return rewrite


def state(document):
    return document["model"]["state"]


def assert_refused(path, reason):
    """By name, and before much is allocated."""
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{path.name}.*{reason}"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
    finally:
        tracemalloc.stop()


def test_a_file_holds_strict_json_and_plain_arrays_only(path, damage):
    save([np.inf, np.float32("nan"), np.array(["a", None]), np.arange(3)], path)
    members = damage.unzipped(path.read_bytes())
    assert list(members) == ["model.json", "0.npy", "sha256"]
    json.loads(members["model.json"], parse_constant=pytest.fail)
    assert np.load(io.BytesIO(members["0.npy"]), allow_pickle=False).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "value",
    [
        {1: (None, True), "a": [-np.inf, np.nan, 2**63, "\ud800é"], (1, 2): {}},
        [np.float32(0.1), np.float64("inf"), np.int8(-3), np.uint64(2**63 + 1)],
        np.array([["a", 1], [None, 2.5]], dtype=object),
        [np.array(["é", ""]), np.array([b"x"]), np.array(3.0), np.zeros((0, 2), np.float32)],
        np.array(["2020-01-01"], "datetime64[D]"),
    ],
    ids=["plain", "numbers", "objects", "arrays", "dates"],
)
def test_values_come_back_with_their_types(value, path):
    save(value, path)
    assert repr(load(path)) == repr(value)


def test_column_order_in_memory_is_kept_since_it_moves_last_digits(path):
    save([np.ones((3, 2)), np.ones((3, 2), order="F")], path)
    assert [array.flags.c_contiguous for array in load(path)] == [True, False]


def test_equal_arrays_are_stored_once_whether_or_not_they_are_one_object(path, tmp_path):
    rows = np.arange(10_000.0)
    save([rows, rows], path)
    save([rows, rows.copy()], tmp_path / "copies")
    assert path.read_bytes() == (tmp_path / "copies").read_bytes()
    assert path.stat().st_size < 1.1 * rows.nbytes


def test_a_refit_and_a_model_from_a_worker_give_the_same_bytes(model, path, tmp_path):
    for same in (
        ElasticNetRegressor(cv=model.cv).fit(X, X["f0"]),
        pickle.loads(pickle.dumps(model)),
    ):
        save(same, tmp_path / "same")
        assert (tmp_path / "same").read_bytes() == path.read_bytes()


def test_private_attributes_stay_out_but_the_output_type_is_kept(path, damage):
    with config_context(enable_metadata_routing=True):
        routed = ElasticNetRegressor().set_fit_request(groups=True)
    save([routed, CLR().set_output(transform="pandas").fit(X.abs())], path)
    assert b'"_' not in damage.unzipped(path.read_bytes())["model.json"]
    assert isinstance(load(path)[1].transform(X.abs()), pd.DataFrame)


@pytest.mark.parametrize("foreign", [KFold(), pd.Index(["a"]), np.random.RandomState(0), 1j])
def test_a_foreign_object_is_refused_by_name_and_the_old_file_survives(path, foreign):
    before = path.read_bytes()
    with pytest.raises(InputError, match=type(foreign).__name__):
        save(ElasticNetRegressor(cv=foreign), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "name", ["fractions.Fraction", "deepshrink.io.model_file.Path", "deepshrink.io.model_file.save"]
)
def test_a_file_cannot_ask_for_a_foreign_class_or_a_function(path, rewrite, name):
    rewrite(lambda document: document["model"].update({"class": name}))
    assert_refused(path, "asks for")


@pytest.mark.parametrize("name", ["predict", "__class__"])
def test_a_file_cannot_replace_a_method(path, rewrite, name):
    rewrite(lambda document: state(document).update({name: 1}))
    assert_refused(path, name)


def test_a_pickled_array_is_refused(path, rewrite, damage):
    rewrite(members={"0.npy": damage.npy_bytes(np.array([None]))})
    assert_refused(path, "neither numbers nor text")


def test_a_newer_format_asks_for_an_upgrade(path, rewrite):
    rewrite(lambda document: document.update(format=99, written_by="7.0"), forge=False)
    assert_refused(path, "format 99, from deepshrink 7.0.*Upgrade")


def test_an_argument_from_a_newer_release_asks_for_an_upgrade(path, rewrite):
    rewrite(lambda document: (state(document).update(novel=1), document.update(written_by="7.0")))
    assert_refused(path, "novel.*7.0.*upgrade")


def test_arguments_and_fields_added_since_take_their_defaults(path, rewrite):
    rewrite(lambda file: (state(file).pop("l1_ratio"), state(file)["cv"]["state"].pop("scheme")))
    assert load(path).get_params() == ElasticNetRegressor(cv=Splitter(n_folds=3)).get_params()


@pytest.mark.parametrize("module", ["deepshrink.gone.folds", "deepshrink.errors"])
def test_a_class_that_has_moved_is_found_by_its_name(model, path, rewrite, module):
    rewrite(lambda document: state(document)["cv"].update({"class": f"{module}.Splitter"}))
    assert load(path).cv == model.cv


def test_every_stored_class_could_be_found_after_a_move(damage):
    stored = set()

    def note(value):
        if "class" in value:
            stored.add((value["class"].rpartition(".")[2], frozenset(value["state"])))
        return value

    for path in Path(__file__).parents[1].glob("saved/*/*.deepshrink"):
        json.loads(damage.unzipped(path.read_bytes())["model.json"], object_hook=note)
    assert "Forest" in dict(stored)
    assert [name for name, keys in stored if len(classes_like(name, keys)) > 1] == []


def test_a_migration_runs_on_older_files_only(model, path, rewrite, monkeypatch):
    def renamed(name, old):
        if name != "Folds":
            return name, old
        return "Splitter", {"n_folds": old["k"]}

    older = {"class": "deepshrink.folds.Folds", "state": {"k": 3}}
    rewrite(lambda document: state(document).update(cv=older))
    monkeypatch.setattr(model_file, "MIGRATIONS", [*model_file.MIGRATIONS, renamed])
    assert load(path).cv == model.cv
    rewrite(lambda document: document.update(format=model_file.current_format()))
    assert_refused(path, "deepshrink.folds")


@pytest.mark.parametrize("kept", [0, 0.3, 0.999])
def test_a_truncated_file_is_refused(path, kept):
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert_refused(path, "damaged")


def test_an_edited_document_is_refused(path, rewrite):
    rewrite(lambda document: state(document).update(l1_ratio=0.123), forge=False)
    assert_refused(path, "changed after it was saved")


def test_swapped_arrays_are_refused(path, rewrite, damage):
    members = damage.unzipped(path.read_bytes())
    rewrite(members={"0.npy": members["1.npy"], "1.npy": members["0.npy"]}, forge=False)
    assert_refused(path, "changed after it was saved")


def test_zipping_again_with_no_change_is_harmless(model, path, rewrite):
    rewrite(forge=False, compression=zipfile.ZIP_DEFLATED)
    np.testing.assert_array_equal(load(path).predict(X), model.predict(X))


def test_what_is_not_a_file_is_refused(tmp_path):
    assert_refused(tmp_path / "absent", "Check the path")
    assert_refused(tmp_path, "not a file")
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        assert_refused(tmp_path / "pipe", "not a file")


@pytest.mark.parametrize(("column", "value"), [(CHILD, 2), (CHILD, 2**32 - 1), (SLOT, 1)])
def test_a_node_that_points_outside_its_tree_is_refused(path, column, value):
    nodes = STUMP.nodes.copy()
    nodes[0, column] = value
    save(replace(STUMP, nodes=nodes), path)
    assert_refused(path, "outside the tree")


def test_a_number_of_features_that_belies_their_names_is_refused(path, rewrite):
    rewrite(lambda document: state(document).update(n_features_in_=10**12))
    assert_refused(path, "number of features")


def test_the_other_byte_order_is_mended_before_a_kernel_sees_it(path):
    save(replace(STUMP, nodes=STUMP.nodes.astype(STUMP.nodes.dtype.newbyteorder())), path)
    forest = load(path)
    assert forest.nodes.dtype.isnative
    np.testing.assert_array_equal(forest.predict(X.to_numpy())[:, 0], X["f0"] > 0)


@pytest.mark.parametrize(
    ("descr", "shape"),
    [("<f8", (10**9,)), ("<f8", (10**12, 0)), ("<f8", (-1, 0)), ("<U0", (10**9,))],
)
def test_an_array_header_cannot_claim_more_than_the_file_holds(path, rewrite, descr, shape):
    header = io.BytesIO()
    claim = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, claim)
    rewrite(members={"0.npy": header.getvalue()})
    assert_refused(path, "damaged")


@pytest.mark.parametrize("honest", [True, False])
def test_a_zip_that_expands_hugely_is_refused(path, rewrite, honest):
    rewrite(members={"model.json": b" " * 12 * 2**20}, compression=zipfile.ZIP_DEFLATED)
    if not honest:
        sizes = (size.to_bytes(4, "little") for size in (12 * 2**20, 100))
        path.write_bytes(path.read_bytes().replace(*sizes))
    assert_refused(path, "expands past the limit" if honest else "CRC")


def test_a_packing_that_cannot_be_unpacked_piece_by_piece_is_refused(path, rewrite):
    rewrite(compression=zipfile.ZIP_BZIP2)
    assert_refused(path, "packed")


def test_endless_nesting_is_refused(path, rewrite):
    rewrite(members={"model.json": b"[" * 100_000})
    assert_refused(path, "recursion")


def test_one_large_forest_cannot_be_checked_without_end(path):
    roots = np.arange(5001)
    save([replace(STUMP, nodes=np.zeros((5000, 3), np.uint32), roots=roots)] * 200, path)
    assert_refused(path, "repeats its arrays")


def test_a_model_that_packs_very_well_still_opens(path):
    names = ["k__Bacteria" * 500] * 1000
    save(names, path)
    assert load(path) == names


def test_mutated_files_are_refused_or_right(damage, tmp_path):
    trials = damage.Trials(tmp_path)
    # Forged files are left to the benchmark, which caps memory and checks kernels' bounds.
    seeds = [seed for seed in range(600) if damage.WAYS[seed % len(damage.WAYS)] != "forged"]
    assert {trials.run(seed)[1] for seed in seeds} == {"refused", "same"}
