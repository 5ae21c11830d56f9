"""Variant call format, as text: the dosage of each alternative allele."""

import re
from collections import Counter
from functools import lru_cache

import numpy as np

from deepshrink.errors import InputError
from deepshrink.io import alleles
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft

_FIXED = 9  # columns before the samples
_ANY_OTHER = ("<*>", "<NON_REF>")  # placeholders in a gVCF


def recognises(source: Source) -> bool:
    return source.start.startswith(b"##fileformat=VCF")


def read(source: Source, request: Request) -> Draft:
    lines = [line for line in source.take_lines() if line.strip() and line[:2] != "##"]
    samples = lines.pop(0).rstrip().split("\t")[_FIXED:] if lines else []
    if not samples or not lines:
        raise InputError("It holds no genotypes. Give a VCF file with samples and sites.")
    ploidies = Counter[int]()

    def calls(line: str) -> alleles.Calls:
        *fixed, rest = line.split("\t", _FIXED)
        texts = (re.sub(r":[^\t]*", "", rest) if ":" in rest else rest).rstrip().split("\t")
        site = repr(":".join(fixed[:2] or [rest])[:80])
        if len(fixed) < _FIXED or fixed[-1].partition(":")[0] != "GT" or len(texts) != len(samples):
            raise InputError(
                f"The site {site} lacks a genotype (GT) for each of the "
                f"{len(samples):,} samples. Is the file cut short? Export it again."
            )
        listed = [fixed[3]] if fixed[4] == "." else [fixed[3], *fixed[4].split(",")]
        held = {}
        for text in dict.fromkeys(texts):
            try:
                held[text] = [listed[number] for number in _numbers(text)]
            except (ValueError, IndexError):
                raise InputError(
                    f"The site {site} has the call {text[:80]!r}, which does not fit its REF and "
                    "ALT. Mend it, or write ./. for a missing call."
                ) from None
        ploidies.update(set(map(len, held.values())) - {0, 2})
        return alleles.Calls([name for name in listed if name not in _ANY_OTHER], texts, held)

    markers = np.array(list(map(_marker, lines)), object)
    draft = alleles.counted(samples, markers, map(calls, lines), request.expected, is_forward=True)
    draft.notes.insert(0, "Read as VCF: each feature counts the allele that ends its name.")
    for ploidy, sites in sorted(ploidies.items()):
        draft.notes.append(
            f"{sites:,} sites have calls of ploidy {ploidy}. These are put on the diploid scale "
            f"of 0 to 2, where each copy counts {2 / ploidy:.2g}."
        )
    return draft


def _marker(line: str) -> tuple[str, str, str]:
    chromosome, position, name, *_ = *line.split("\t", 3), "", ""  # `calls` refuses a short line
    return name, chromosome, position


@lru_cache(1024)
def _numbers(call: str) -> tuple[int, ...]:
    found = re.split(r"[/|]", call.lstrip("/|"))
    if "-" in call:  # would count from the end
        raise ValueError(call)
    return () if "." in found else tuple(map(int, found))
