"""Tables as people type and save them: the clean file's result, or a message with the mend."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from deepshrink import InputError, read_table
from deepshrink.io.outcome import read_outcome

CLEAN = "sample,status,a,b\nS1,case,1.5,1200\nS2,control,-2.25,7\nS3,case,3,12345\n"
HEADER, BODY = CLEAN.split("\n", 1)


def said(table, words):
    return any(words in note for note in table.notes)


@pytest.mark.parametrize("target", ["status", None])
@pytest.mark.parametrize(
    "text",
    [
        "Plasma, second batch\n\n" + CLEAN,
        "Exported:,2024-01-31\nBy:,Ann\n\n" + CLEAN,
        ",,Genes,Genes\n" + CLEAN,
        "Info,Info,Genes,Genes\n" + CLEAN,
        "# a comment, with, three, commas\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        f"{HEADER}\n,,mg/l,cells\n{BODY}",
        CLEAN + "Total,,2.25,13552\n",
        CLEAN + ",,,\n,,,\n",
        CLEAN + "n.d. = not detected\n",
        CLEAN.replace("\nS2", f"\n\n  \n{HEADER}\nS2"),
        CLEAN.replace("\n", ",\n"),
        f"{HEADER}\n" + BODY.replace("\n", ",\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", "\t").replace("-", "\u2212"),
        CLEAN.replace("-2.25", "(2.25)").replace("1200", '"1,200"').replace("12345", "1.2345E+04"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace(",", ";").replace(".", ",").replace("12345", "12\xa0345"),
        CLEAN.replace("1.5", "1.5 cm").replace("2.25", "2.25 cm").replace(",3,", ",3 cm,"),
        "".join(f"{row},{line}\n" for row, line in zip(["", 0, 1, 2], CLEAN.split(), strict=True)),
    ],
)
def test_a_variant_gives_the_clean_result(saved, text, target):
    table = read_table(saved(text), target=target)
    assert table.features.to_dict("index") == {
        "S1": {"a": 1.5, "b": 1200},
        "S2": {"a": -2.25, "b": 7},
        "S3": {"a": 3, "b": 12345},
    }
    assert read_outcome(table.column("status")).y.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "holds nothing"),
        (HEADER, {}, "needs a header, and rows"),
        (CLEAN, {"target": "stauts"}, "Did you mean 'status'"),
        (CLEAN, {"id": "smaple"}, "Did you mean 'sample'"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN, {"samples_in": "both"}, "--samples-in"),
        (CLEAN, {"rank": "genus"}, "no taxonomy"),
        (CLEAN[:-8], {}, "line 4.*cut short"),
        (CLEAN.replace("-2.25", "-2,25"), {}, "5 cells in line 3"),
        (CLEAN.replace("S2", '"S2'), {}, "line 3 is never closed"),
        (CLEAN.replace(",a,", ",status,"), {"target": "status"}, "Several columns"),
        ('sample,a\nS1,"1,200"\nS2,7\n', {}, "'1,200' of 'a'.*--decimal"),
        ("sample;a\nS1;1.200\nS2;7\n", {}, "'1.200' of 'a'.*--decimal"),
        (",ant,bee\ncat,1,2\ndog,3,5\n", {}, "--samples-in rows or --samples-in columns"),
        ("sample,status\nS1,case\nS2,control\n", {"target": "status"}, "give it as --metadata"),
        (b"\x1f\x8b\x08\x00cut", {}, "damaged or cut short"),
    ],
)
def test_a_mistake_names_its_cause(saved, text, options, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text), **options)


def test_a_missing_file_or_a_folder(saved, tmp_path):
    saved(CLEAN, "counts.csv")
    with pytest.raises(InputError, match=r"no file.*Did you mean 'counts\.csv'"):
        read_table(tmp_path / "count.csv")
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path)


def test_options_settle_what_is_ambiguous(saved):
    path = saved("sample;a\nS1;1.200\nS2;7\n")
    assert [read_table(path, decimal=mark).features["a"].iloc[0] for mark in ".,"] == [1.2, 1200]
    path = saved(",ant,bee\ncat,1,2\ndog,3,5\n")
    assert list(read_table(path, samples_in="columns").features.index) == ["ant", "bee"]
    path = saved(CLEAN.replace(",a,", ",рост,").encode("cp1251"))
    assert "рост" in read_table(path, encoding="cp1251").features


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        (",A1,A2,A3\nTP53,1,2,3\nEGFR,4,5,7\n", ["A1", "A2", "A3"]),
        (",TP53,EGFR\nA1,1,2\nA2,4,5\nA3,1,1\n", ["A1", "A2", "A3"]),
        ("taxa,snp1,snp2\nL1,0,2\nL2,1,1\n", ["L1", "L2"]),
        ("id,ant,bee\nOTU_1,1,2\nOTU_2,4,5\n", ["ant", "bee"]),
        (",ant,bee\ncat,0.25,0.5\ndog,0.75,0.5\n", ["ant", "bee"]),
        (",ant,bee\ndiet,fat,lean\ncat,1,2\ndog,3,5\n", ["ant", "bee"]),
        ("No.,Metabolite,m/z,ant,bee\n1,Ala,90.1,1,2\n2,Gly,76.2,3,5\n", ["ant", "bee"]),
        (",age,ant\nAnn,61,2\nBob,47,5\n", ["Ann", "Bob"]),
        (",0,1\n0,5,2\n1,4,5\n2,4,4\n", ["0", "1", "2"]),
        ("Protein,Fat\n1.5,2\n2.5,3\n3.5,1\n", ["1", "2", "3"]),
        ("0.5,1.5,0.25\n2.5,1,3\n", ["1", "2"]),
    ],
)
def test_orientation_from_the_layout_alone(saved, text, samples):
    table = read_table(saved(text))
    assert list(table.features.index) == samples
    assert said(table, "The samples are in")


def test_ids_and_wanted_columns_keep_their_text(saved, made):
    ids = read_table(made / "made_ids_numeric.csv").features.index
    assert list(ids[:3]) + list(ids[-4:]) == [
        *("001", "010", "10", "10317.000010", "10317.00001", "1E5", "NA")
    ]
    path = saved("cage,y,a\n010,1,5\n10,0,6\n10,1,7\n")
    table = read_table(path, target="y", columns=["Cage "])
    assert table.column("cage").tolist() == ["010", "10", "10"]
    assert (list(table.features), list(table.features.index)) == (["a"], ["1", "2", "3"])


def test_numbered_tubes_are_not_a_feature(saved):
    rows = "".join(f"{100 + 3 * row},{row % 2},0.5\n" for row in range(12))
    assert list(read_table(saved("tube_no,y,a\n" + rows), target="y").features) == ["a"]


def test_a_rare_thousands_point_in_a_large_table_is_not_guessed(saved):
    frame = pd.DataFrame(np.full((60, 1000), "7")).add_prefix("gene")
    frame.iloc[41, 500] = "1.200"
    with pytest.raises(InputError, match="--decimal"):
        read_table(saved(frame.to_csv(index=False, sep=";")))


def test_a_name_is_not_taken_for_one_with_another_sign(saved):
    with pytest.raises(InputError, match="no column 'CD4-'"):
        read_table(saved("sample,CD4+,b\nS1,1,2\nS2,3,4\n"), target="CD4-")


def test_one_new_sample_keeps_its_text_features(saved):
    table = read_table(saved("smoker,label,age\nyes,3,61\n"), expected_features=["smoker", "label"])
    assert table.features.to_dict("records") == [{"smoker": "yes", "label": 3, "age": 61}]
    table = read_table(saved("name,new\nant,1\nbee,2\n"), expected_features=["bee", "ant"])
    assert table.features.to_dict("index") == {"new": {"ant": 1, "bee": 2}}


def test_text_columns_are_features_once_the_outcome_is_named(made):
    table = read_table(made / "made_clinical_semicolon.csv", target="diagnose")
    assert list(table.features) == ["Größe (cm)", "CRP µg/l", "Raucher"]
    assert table.features["Raucher"].isna().tolist() == [False] * 4 + [True]
    assert said(table, "'<0,5' in 'CRP µg/l'")
    assert list(table.without(["raucher"]).metadata) == ["Diagnose", "Raucher"]


def test_covariates_get_their_types(saved):
    path = saved("sample;batch;age;y;a\nS1;B;61,5;1;2,5\nS2;b;NA;0;3\nS3;C;47;0;4\n")
    table = read_table(path, target="y", columns=["age"]).including(["batch", "age"])
    assert table.features["batch"].tolist() == ["B", "B", "C"]
    np.testing.assert_array_equal(table.features["age"], [61.5, np.nan, 47])


def test_repeated_names_are_all_kept(made):
    table = read_table(made / "made_duplicate_names.csv")
    assert list(table.features) == ["TP53", "1-Mar", "2-Sep", "1-Mar.1", "NA"]
    assert said(table, "repeated names '1-Mar'")


def test_geo_characteristics_go_by_key(made):
    metadata = read_table(made / "made_geo_series_matrix.txt").metadata
    assert metadata["sex"].tolist() == ["M", "F", "F", "M"]
    np.testing.assert_array_equal(metadata["age"], [54, np.nan, 61, 47])


def test_levels_are_never_mixed(saved):
    path = saved("clade_name\tA\tB\nk__B\t9\t9\nk__B|p__F\t4\t6\nk__B|p__G\t5\t3\nUNKNOWN\t1\t1\n")
    assert list(read_table(path).features) == ["k__B|p__F", "k__B|p__G", "UNKNOWN"]
    assert list(read_table(path, rank="Kingdom").features) == ["k__B", "UNKNOWN"]
    with pytest.raises(InputError, match="not one of its levels"):
        read_table(path, rank="genus")


@pytest.mark.parametrize("slip", ["ca. 5", "inf", "<0.1"])
def test_a_slip_deep_in_a_large_table_is_reported(saved, slip):
    frame = pd.DataFrame(np.arange(60_000.0).reshape(60, -1)).add_prefix("gene").astype(object)
    frame.iloc[41, 500] = slip
    table = read_table(saved(frame.to_csv(index=False)))
    assert np.argwhere(table.features.isna().to_numpy()).tolist() == [[41, 500]]
    assert said(table, f"{slip!r} in 'gene500'")


def test_a_long_and_a_short_row_do_not_cancel(saved):
    lines = pd.DataFrame(np.ones((60, 1000))).add_prefix("gene").to_csv(index=False).splitlines()
    lines[7], lines[8] = lines[7] + ",1", lines[8].removesuffix(",1.0")
    with pytest.raises(InputError, match="line 8"):
        read_table(saved("\n".join(lines)))


def test_the_choice_of_a_sheet(tmp_path, made):
    assert said(read_table(made / "made_title_row.xlsx"), "'Table S2', and not 'Read me'")
    path = tmp_path / "book.xlsx"
    values = pd.DataFrame({"sample": ["S1", "S2"], "a": [1, 2]})
    with pd.ExcelWriter(path) as book:
        values.to_excel(book, sheet_name="Values", index=False)
        values.rename(columns={"a": "y"})[::-1].to_excel(book, sheet_name="Samples", index=False)
    with pytest.raises(InputError, match=r"'Values', 'Samples'.*--sheet"):
        read_table(path)
    assert read_table(path, path, target="y", sheet=1).column("y").tolist() == ["1", "2"]


def test_a_missing_library_names_its_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"deepshrink\[parquet\]"):
        read_table(saved(b"PAR1\x15"))


def test_reading_loads_neither_scikit_learn_nor_numba():
    modules = "deepshrink.io.read, deepshrink.io.overview, deepshrink.io.times"
    check = f"import sys, {modules}; sys.exit(bool({{'sklearn', 'numba'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_dates_and_record_numbers_are_not_features(saved):
    rows = [
        f"{9001 - 7 * i},2023-01-0{1 + i % 4},{1 + i % 3}/2/23,{i % 2},{i}.5" for i in range(12)
    ]
    table = read_table(saved("\n".join(["MRN,admitted,seen,y,a", *rows])), target="y")
    assert (list(table.features), table.features.index[0]) == (["a"], "9001")


def test_doubtful_labels_and_values_past_a_limit_are_pointed_out(saved):
    text = "id,y,sex,crp\nA,1,M,<0.5\nB,0,Male,<0.5\nC,1,F,2.5\nD,0,F,4\n"
    table = read_table(saved(text), target="y")
    assert said(table, "(2 in all): '<0.5' in 'crp'.")
    assert said(table, "half the lower limit")
    assert said(table, "'M' and 'Male' are two labels")
    with pytest.raises(InputError, match="spaces between names"):
        table.column("sex,crp")


def test_a_read_counter_s_own_tallies_are_not_genes(saved):
    table = read_table(saved("gene\tS1\tS2\nTP53\t1\t2\n__no_feature\t90\t80\nN_unmapped\t7\t8\n"))
    assert list(table.features) == ["TP53"]


@pytest.mark.parametrize("odd", ["S7", " S7 ", "7", "'=7"])
def test_one_odd_name_among_many_codes(saved, odd):
    ids = [f"S{row}" for row in range(3000)]
    frame = pd.DataFrame(np.ones((3000, 20)), [*ids[:7], odd, *ids[8:]]).add_prefix("gene")
    table = read_table(saved(frame.to_csv(index_label="sample")))
    assert list(table.features.index) == [*ids[:7], odd.strip(" '"), *ids[8:]]
