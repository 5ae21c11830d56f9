"""Genotypes as counts of one allele, and making that the allele which a model counted."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from deepshrink.io.table import Draft

OTHER = "other allele"  # the annotation, where a format names both
_ALLELE = re.compile(r"[ACGT]+|[12B]")
_STRANDS = str.maketrans("ACGT", "TGCA")


def counted(
    markers: Iterable[Sequence[str]], shape: tuple[int, int], count: Callable[[int, str], float]
) -> np.ndarray:
    """Samples by markers. `count` reads each distinct call of a marker, given that one's place."""
    values = np.empty(shape, np.float32, order="F")
    for place, calls in enumerate(markers):
        counts = {call: count(place, call) for call in set(calls)}
        values[:, place] = list(map(counts.__getitem__, calls))
    return compact(values)


def compact(genotypes: np.ndarray) -> np.ndarray:
    """As int8, unless a call is missing or fractional."""
    with np.errstate(invalid="ignore"):
        calls = genotypes.astype(np.int8)
    return calls if np.array_equal(calls, genotypes) else genotypes


def count_as_expected(draft: Draft, expected: frozenset[str]) -> None:
    """PLINK counts the allele that is rarer in each file, so a new file may count the other."""
    absent = expected.difference(draft.features) if expected else ()
    wanted = dict(name.rpartition("_")[::2] for name in sorted(absent))
    others, turned = draft.annotations.get(OTHER), []
    for place, name in enumerate(draft.features if wanted else ()):
        marker, _, allele = name.rpartition("_")
        if name in expected or marker not in wanted:
            continue
        if others is None:  # then A beside T may be the same allele, read from the other strand
            are_alleles = _ALLELE.fullmatch(allele) and _ALLELE.fullmatch(wanted[marker])
            is_other = bool(are_alleles) and allele.translate(_STRANDS) != wanted[marker]
        elif is_other := others[place] == wanted[marker]:
            others[place] = allele
        if is_other:
            draft.features[place] = f"{marker}_{wanted.pop(marker)}"
            turned.append(place)
    if turned:
        draft.values[:, turned] = 2 - draft.values[:, turned]
        draft.notes.append(
            f"For {len(turned):,} markers the file counts the other allele than the model, so "
            "each count was taken from 2."
        )
