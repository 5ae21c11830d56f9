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


@pytest.mark.parametrize("text", [VCF, VCF.replace("\nY", "\n   \nY")])
def test_vcf_counts_each_alternative(saved, text):
    table = read_table(saved(text))
    several = {"1:20_T": [1, np.nan, 0], "1:20_G": [1, np.nan, 2]}
    assert_counts(table, rs1_A=[0, 1, 2], **several, rs3_C=[2, 0, np.nan])
    assert table.annotations["position"].tolist() == [10, 20, 20, 30]


def test_any_ploidy_is_on_the_diploid_scale(saved):
    table = read_table(saved(VCF.replace("0|1", "0/0/0/1").replace("1/1", "1/1/1/1")))
    assert table.column("rs1_A").tolist() == [0, 0.5, 2]
    notes = " ".join(table.notes)
    assert "ploidy 1" in notes
    assert "ploidy 4" in notes


@pytest.mark.parametrize("alternative", [".", "<NON_REF>"])
def test_a_site_without_alternatives_has_no_copy_of_any(saved, alternative):
    header = VCF[: VCF.index("1\t10")]
    site = f"1\t10\trs1\tG\t{alternative}\t.\t.\t.\tGT\t0/0\t./.\t0\n"
    assert_counts(read_table(saved(header + site)), rs1_G=[2, np.nan, 2])
    table = read_table(saved(header + site), expected_features=["rs1_A", "rs1_C"])
    assert_counts(table, rs1_A=[0, np.nan, 0], rs1_C=[0, np.nan, 0])
    # A deletion at the same place, whose alternative is spelt as that reference.
    deletion = "1\t10\trs1\tGA\tG\t.\t.\t.\tGT\t0/1\t0/0\t0/0\n"
    table = read_table(saved(header + site + deletion), expected_features=["rs1_G"])
    assert table.column("rs1_G").tolist() == [1, 0, 0]


def hapmap_with(change):
    rows = (line.split("\t") for line in HAPMAP.splitlines())
    return "\n".join("\t".join(change(row, row[0] == "rs#")) for row in rows)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda row, _: row[:9] + row[11:], ""),
        (lambda row, _: row[:4] + row[11:], ""),
        (lambda row, top: ["no" if top else "7", *row], "not samples: 'no'"),
        (lambda row, top: [*row[:4], "REF" if top else "A", *row[4:]], "not samples: 'REF'"),
        (lambda row, top: [*row[:10], "QC" if top else "NA", *row[11:]], "not samples: 'QC'"),
        (lambda row, top: [*row, "Remarks" if top else "checked"], "not samples: 'Remarks'"),
        (lambda row, _: [cell.replace("NN", "oops") for cell in row], "as missing: 'oops'"),
    ],
)
def test_hapmap_finds_its_samples(saved, change, note):
    table = read_table(saved(hapmap_with(change)))
    assert_counts(table, rs1_A=[0, 1, 2], rs2_T=[1, np.nan, 0], rs3_A=[2, np.nan, 2])
    assert table.annotations["position"].tolist() == [10, 20, 30]
    assert note in " ".join(table.notes)


@pytest.mark.parametrize("listed", ["NA", "", "A/C"])
def test_hapmap_takes_the_alleles_from_the_calls(saved, listed):
    text = hapmap_with(lambda row, top: row if top else [row[0], listed, *row[2:]])
    table = read_table(saved(text))
    np.testing.assert_equal(
        table.features[["rs1_G", "rs2_T"]].T.values, [[2, 1, 0], [1, np.nan, 0]]
    )
    assert "taken from the calls: 'rs1', 'rs2'" in " ".join(table.notes)


def test_a_marker_without_an_id_is_named_by_its_place(saved):
    assert read_table(saved(HAPMAP.replace("rs1", ""))).column("1:10_A").tolist() == [0, 1, 2]


def test_hapmap_with_one_allele_or_three(saved):
    text = HAPMAP.replace("G/A", "G/A/C").replace("AG", "AC")
    table = read_table(saved(text), expected_features=["rs1_G", "rs3_C"])
    assert_counts(table, rs1_G=[2, 0, 0], rs2_T=[1, np.nan, 0], rs3_C=[0, np.nan, 0])
    assert "rs3_T" not in read_table(saved(text), expected_features=["rs3_T"]).features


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
        (HAPMAP[: HAPMAP.index("GG")] + "0\t1\t2", "no calls such as AG"),
        (VCF + "The end", "'The end' lacks a genotype"),
        (VCF.replace("0|1", "0|2"), r"'1:10' has the call '0\|2'"),
        (VCF.replace("0|1", "-1"), "'1:10' has the call '-1'"),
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


def test_the_reference_is_counted_wherever_the_file_names_it(saved):
    wanted = ["1:20_C", "rs3_A"]
    table = read_table(saved(VCF), expected_features=wanted)
    assert_counts(table, rs1_A=[0, 1, 2], **{"1:20_C": [0, np.nan, 0]}, rs3_A=[0, 2, np.nan])
    assert "rs3_A" not in read_table(saved(RAW), expected_features=wanted).features


@pytest.mark.parametrize("suffix", [".bed", ".bim", ".fam"])
def test_any_file_of_a_binary_set_stands_for_it(tmp_path, suffix):
    from bed_reader import to_bed

    described = {"iid": ["L1", "L2", "L3"], "sid": ["rs1"], "allele_1": ["A"], "allele_2": ["T"]}
    to_bed(tmp_path / "lines.bed", np.array([[0], [1], [2]], np.int8), properties=described)
    table = read_table(tmp_path / f"lines{suffix}", expected_features=["rs1_T"])
    assert_counts(table, rs1_T=[2, 1, 0])


def test_a_binary_marker_with_one_allele_has_no_copy_of_another(tmp_path):
    from bed_reader import to_bed

    described = {"iid": ["L1", "L2", "L3"], "sid": ["a", "b", "c"]}
    described |= {"allele_1": ["0", "G", "0"], "allele_2": ["G", "0", "G"]}
    to_bed(tmp_path / "lines.bed", np.array([[0, 2, 0]] * 3, np.int8), properties=described)
    table = read_table(tmp_path / "lines.bed", expected_features=["a_T", "b_T", "c_G"])
    assert_counts(table, a_T=[0] * 3, b_T=[0] * 3, c_G=[2] * 3)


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
