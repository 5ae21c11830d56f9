"""Genotypes as counts of one allele, and making that the allele which a model counted."""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deepshrink.io import limits
from deepshrink.io.table import Draft

OTHER = "other allele"  # the annotation, where a format names both
_ALLELE = re.compile(r"[ACGT]+|[12B]")
_UNSEEN = ("0", ".")  # PLINK's names for the allele that no sample has
_STRANDS = str.maketrans("ACGT", "TGCA")


class Calls(NamedTuple):
    """A marker's calls, and what they mean."""

    alleles: Sequence[str]  # the reference first
    texts: Sequence[str]  # one for each sample
    held: Mapping[str, Sequence[str]]  # the alleles in each distinct text; none if it is missing


def counted(
    samples: list[str],
    markers: np.ndarray,
    calls: Iterable[Calls],
    expected: frozenset[str],
    *,
    is_forward: bool,
) -> Draft:
    """A dosage from 0 to 2 of each allele but a marker's first, or of those that a model counted.

    `markers` has a row of id, chromosome and position for each. `is_forward` says that the format
    is always on the forward strand.
    """
    ids = [":".join(where) if name in ("", ".") else name for name, *where in markers.tolist()]
    wanted, repeats = _by_marker(expected), Counter(ids)
    values, features, others, places = array("f"), list[str](), list[str](), list[int]()
    width, several = len(markers), 0
    limits.check_shape((len(samples), width), item_bytes=4)
    for place, (marker, (listed, texts, held)) in enumerate(zip(ids, calls, strict=True)):
        chosen = listed[1:] or ["."]
        if repeats[marker] == 1:  # else each row tells only of its own alternatives
            # Where all have one allele, they have no copy of any other.
            sole = listed[0] if len(listed) == 1 else None
            chosen = [
                allele
                for allele in wanted.get(marker, ())
                if allele in listed or (sole and (is_forward or _differ(sole, allele)))
            ] or ([sole] if sole else chosen)
        if len(chosen) > 1:
            width, several = width + len(chosen) - 1, several + 1
            limits.check_shape((len(samples), width), item_bytes=4)
        for allele in chosen:
            dosages = {
                text: 2 * found.count(allele) / len(found) if found else math.nan
                for text, found in held.items()
            }
            values.fromlist(list(map(dosages.__getitem__, texts)))
            features.append(f"{marker}_{allele}")
            others.append(",".join(other for other in listed if other != allele))
            places.append(place)
    _, chromosomes, positions = markers[places].T
    draft = Draft(
        compact(np.frombuffer(values, np.float32).reshape(width, -1).T),
        samples,
        features,
        {},
        {"chromosome": chromosomes, "position": positions, OTHER: np.array(others, object)},
    )
    if several:
        draft.notes.append(f"{several:,} markers have several alternatives; each is a feature.")
    return draft


def compact(genotypes: np.ndarray) -> np.ndarray:
    """As int8, unless a call is missing or fractional."""
    with np.errstate(invalid="ignore"):
        calls = genotypes.astype(np.int8)
    return calls if np.array_equal(calls, genotypes) else genotypes


def count_as_expected(draft: Draft, expected: frozenset[str]) -> None:
    """PLINK counts the allele that is rarer in each file, so a new file may count the other."""
    wanted = _by_marker(expected.difference(draft.features) if expected else ())
    others, turned = draft.annotations.get(OTHER), []
    for place, name in enumerate(draft.features if wanted else ()):
        marker, _, allele = name.rpartition("_")
        if name in expected or not wanted.get(marker):
            continue
        goal, other = wanted[marker][-1], None if others is None else others[place]
        if other == goal or (other in (None, *_UNSEEN) and _differ(allele, goal)):
            turned.append(place)
            if others is not None:
                others[place] = allele
        elif not (allele in _UNSEEN and other and _differ(other, goal)):  # else 0 is its count too
            continue
        draft.features[place] = f"{marker}_{wanted[marker].pop()}"
    if turned:
        draft.values[:, turned] = 2 - draft.values[:, turned]
        draft.notes.append(
            f"For {len(turned):,} markers the file counts the other allele than the model, so "
            "each count was taken from 2."
        )


def _by_marker(features: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in sorted(features):
        marker, _, allele = name.rpartition("_")
        found[marker].append(allele)
    return found


def _differ(one: str, two: str) -> bool:
    """Whether these are surely two alleles: A beside T may be one, read from either strand."""
    are_alleles = _ALLELE.fullmatch(one) and _ALLELE.fullmatch(two)
    return bool(are_alleles) and one.translate(_STRANDS) != two
