"""Genotype files: which allele is counted, what is missing, and phenotypes beside them."""

from pathlib import Path

import numpy as np
import pytest

from deepshrink import InputError, read_table

VCF, HAPMAP = (
    (Path(__file__).parent / "files" / f"made_calls.{suffix}").read_text()
    for suffix in ("vcf", "hmp.txt")
)
RAW = """FID IID PAT MAT SEX PHENOTYPE rs1_A rs2_T rs3_0
L1 L1 0 0 0 -9.0 0 1 0
L2 L2 0 0 0 0 1 NA 0
L3 L3 0 0 0 1.5 2 0 0
"""


def assert_counts(table, **counts):
    assert list(table.features.index) == ["L1", "L2", "L3"]
    np.testing.assert_equal(table.features.to_dict("list"), counts)


def test_vcf_counts_the_first_alternative(saved):
    table = read_table(saved(VCF))
    assert_counts(table, rs1_A=[0, 1, 2], **{"1:20_T": [1, np.nan, 0]}, rs3_C=[1, 0, np.nan])
    assert table.annotations["position"].tolist() == [10, 20, 30]


@pytest.mark.parametrize("text", [HAPMAP, "Lines of 2024\n\n" + HAPMAP.replace("AG", "a/g")])
def test_hapmap_counts_the_second_allele_in_any_spelling(saved, text):
    table = read_table(saved(text))
    assert_counts(table, rs1_A=[0, 1, 2], rs2_T=[1, np.nan, 0], rs3_A=[2, np.nan, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VCF[:-3], "'Y:30' lacks a genotype"),
        (VCF.replace("GT:DP", "DS"), "'1:10' lacks a genotype"),
        (VCF[: VCF.index("1\t10")], "no genotypes"),
        (HAPMAP[:-4], "2 calls in line 4"),
        (HAPMAP[: HAPMAP.index("rs1")], "no genotypes"),
        (HAPMAP[: HAPMAP.index("GG")] + "0\t1\t2", "No call has the letters"),
    ],
)
def test_a_broken_genotype_file_names_its_fault(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text))


@pytest.mark.parametrize("text", [VCF, HAPMAP, RAW])
def test_the_allele_that_a_model_counted_is_counted_again(saved, text):
    assert read_table(saved(text), expected_features=["rs1_G"]).column("rs1_G").tolist() == [
        2,
        1,
        0,
    ]
    # A third allele, or for all that a .raw file shows the same one on the other strand.
    assert "rs1_T" not in read_table(saved(text), expected_features=["rs1_T"]).features


def test_counts_are_not_turned_where_they_need_not_sum_to_two(saved):
    wanted = ["1:20_C", "rs3_A"]
    assert set(wanted).isdisjoint(read_table(saved(VCF), expected_features=wanted).features)
    assert "rs3_A" not in read_table(saved(RAW), expected_features=wanted).features


@pytest.mark.parametrize("suffix", [".bed", ".bim", ".fam"])
def test_any_file_of_a_binary_set_stands_for_it(tmp_path, suffix):
    from bed_reader import to_bed

    described = {"iid": ["L1", "L2", "L3"], "sid": ["rs1"], "allele_1": ["A"], "allele_2": ["T"]}
    to_bed(tmp_path / "lines.bed", np.array([[0], [1], [2]], np.int8), properties=described)
    table = read_table(tmp_path / f"lines{suffix}", expected_features=["rs1_T"])
    assert_counts(table, rs1_T=[2, 1, 0])


def test_minus_nine_is_missing_however_it_is_spelt(saved):
    assert read_table(saved(RAW), target="phenotype").column("phenotype").dropna().to_dict() == {
        "L2": "0",
        "L3": "1.5",
    }
    phenotypes = saved("FID IID y\nL1 L1 2.5\nL2 L2 -9.000\nL3 L3 0.5\n")
    table = read_table(saved(RAW), phenotypes, target="y")
    assert table.column("y").isna().tolist() == [False, True, False]


def test_a_phenotype_file_needs_no_header(saved):
    table = read_table(saved(RAW), saved("F L3 2.5 1\nF L2 -9 2\nF L1 0.5 2\n"), target="pheno1")
    assert table.column("PHENO1").dropna().to_dict() == {"L1": "0.5", "L3": "2.5"}


def test_several_records_of_a_line_ask_for_one(saved):
    rows = "".join(f"L{line},{site},{line}.5\n" for site in "AB" for line in (1, 2, 3))
    with pytest.raises(InputError, match=r"different rows for the sample 'L1'.*the mean"):
        read_table(saved(RAW), saved("line,site,y\n" + rows), target="y")
