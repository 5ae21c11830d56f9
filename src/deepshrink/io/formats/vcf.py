"""Variant call format, as text: the copies of each site's first alternative allele."""

import math
import re
from functools import lru_cache

import numpy as np

from deepshrink.errors import InputError
from deepshrink.io import alleles, limits
from deepshrink.io.cells import texts_of
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft

_FIXED = 9  # columns before the samples
_DIPLOID = re.compile(r"(\.|[\d.][/|][\d.])(:|$)")


def recognises(source: Source) -> bool:
    return source.start.startswith(b"##fileformat=VCF")


def read(source: Source, request: Request) -> Draft:
    header, *lines = (line for line in source.take_lines() if line and line[:2] != "##")
    samples = header.rstrip().split("\t")[_FIXED:]
    if not samples or not lines:
        raise InputError("It holds no genotypes. Give a VCF file with samples and sites.")
    shape = len(samples), len(lines)
    limits.check_shape(shape, item_bytes=4)
    sites = np.array([line.split("\t", _FIXED)[:_FIXED] for line in lines], dtype=object)
    chromosomes, positions, ids, references, alternatives = sites.T[:5]
    ids = np.where(ids == ".", chromosomes + ":" + positions, ids)
    firsts = [alternative.partition(",")[0] for alternative in alternatives]

    def calls(line: str) -> list[str]:
        *fixed, rest = line.split("\t", _FIXED)
        found = (re.sub(r":[^\t]*", "", rest) if ":" in rest else rest).rstrip().split("\t")
        if fixed[-1].partition(":")[0] != "GT" or len(found) != len(samples):
            raise InputError(
                f"The site {':'.join(fixed[:2])[:80]!r} lacks a genotype (GT) for each of the "
                f"{len(samples):,} samples. Is the file cut short? Export it again."
            )
        return found

    draft = Draft(
        alleles.counted(map(calls, lines), shape, lambda _, call: _copies(call)),
        samples,
        [f"{name}_{allele}" for name, allele in zip(ids, firsts, strict=True)],
        {},
        {"chromosome": chromosomes, "position": positions, alleles.OTHER: texts_of(references)},
        notes=["Read as VCF: each feature counts the alternative allele that ends its name."],
    )
    if several := sum("," in alternative for alternative in alternatives):
        draft.notes.append(f"{several:,} sites have more alternatives; the first is counted.")
    # Only in a diploid with two alleles is the other's count 2 less this one's.
    if expected := request.expected:
        plain = [
            "," not in alternative and bool(_DIPLOID.match(line.split("\t", _FIXED + 1)[_FIXED]))
            for alternative, line in zip(alternatives, lines, strict=True)
        ]
        draft.annotations[alleles.OTHER][~np.array(plain)] = ""
        alleles.count_as_expected(draft, expected)
    return draft


@lru_cache(1024)
def _copies(call: str) -> float:
    found = re.split(r"[/|]", call.lstrip("/|"))
    return math.nan if "." in found else [int(allele) for allele in found].count(1)
