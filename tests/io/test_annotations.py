import io
import zipfile

import pytest

from deepshrink import InputError, read_table

COUNTS = "#OTU ID\tS1\tS2\na1\t1\t2\nb2\t10\t20\nc3\t100\t200\nd4\t5\t0\n"
TAXONOMY = (
    "Feature ID\tTaxon\tConfidence\n#q2:types\tcategorical\tnumeric\n"
    "c3\tk__B; p__F\t0.9\nz9\tk__B; p__X\t1\na1\tk__B; p__F\t0.8\nb2\tk__B; p__G\t0.7\n"
)


def artifact():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("0a41/metadata.yaml", "type: FeatureData[Taxonomy]\n")
        archive.writestr("0a41/data/taxonomy.tsv", TAXONOMY)
    return content.getvalue()


@pytest.mark.parametrize("content", [TAXONOMY, artifact()], ids=["text", "qza"])
def test_a_taxonomy_is_joined_by_name_and_can_be_summed_over(saved, content):
    counts, taxonomy = saved(COUNTS), saved(content)
    taxa = read_table(counts, annotations=taxonomy).annotations["Taxon"]
    assert taxa.dropna().to_dict() == {"a1": "k__B; p__F", "b2": "k__B; p__G", "c3": "k__B; p__F"}
    sums = read_table(counts, annotations=taxonomy, rank="phylum").features
    assert sums.loc["S1"].to_dict() == {"k__B;p__F": 101, "k__B;p__G": 10, "__;__": 5}
    assert read_table(counts, annotations=taxonomy, expected_features=sums).features.equals(sums)
    with pytest.raises(InputError, match="--taxonomy"):
        read_table(counts, expected_features=sums)


def test_any_leading_column_may_name_the_features(saved):
    symbols = read_table(saved(COUNTS), annotations=saved("symbol,gene\nTP53,b2\nEGFR,a1\n"))
    assert symbols.annotations["symbol"].dropna().to_dict() == {"a1": "EGFR", "b2": "TP53"}


def test_a_file_in_the_wrong_place_is_told_where_to_go(saved, made):
    counts, series = saved(COUNTS), made / "made_geo_series_matrix.txt"
    mothur = saved("label\tGroup\tnumOtus\tOtu1\n0.03\tS1\t1\t5\n0.03\tS2\t1\t7\n")
    for arguments, options, message in [
        ([saved(artifact())], {}, "this one as --taxonomy"),
        ([counts, saved(TAXONOMY)], {}, "--taxonomy"),
        ([counts], {"rank": "genus"}, "Give one as --taxonomy"),
        ([counts], {"annotations": saved("id,symbol\nq,TP53\n")}, "none of the table's features"),
        ([counts], {"annotations": series}, "a row for each feature"),
        ([counts], {"target": "status"}, "give that as --metadata"),
        ([saved("id,y,age\nS1,a,5\nS2,b,6\n"), mothur], {"target": "y"}, "Give it as the table"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(*arguments, **options)
