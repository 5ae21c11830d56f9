"""HapMap genotypes, as TASSEL and GAPIT write them: the copies of each marker's second allele."""

import math
import re
from itertools import dropwhile

import numpy as np

from deepshrink.errors import InputError
from deepshrink.io import alleles, limits
from deepshrink.io.formats.delimited import Lines
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft

_HEADER = re.compile(rb'(?im)^"?rs[#.]?[ "]*([\t,; ])[ "]*alleles[ "]*\1[ "]*chrom')
_FIXED = 11  # columns before the samples
_IUPAC = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "0": "+-"}


def recognises(source: Source) -> bool:
    return bool(_HEADER.search(source.start))


def read(source: Source, request: Request) -> Draft:
    rows = Lines(source.take_lines(), _HEADER.findall(source.start)[0].decode())
    first, *body = dropwhile(
        lambda row: not _HEADER.match(rows.records[row][:99].encode()), rows.filled()
    )
    samples = rows.texts(first)[_FIXED:]
    if not samples or not body:
        raise InputError("It holds no genotypes. Give a HapMap file with samples and markers.")
    shape = len(samples), len(body)
    limits.check_shape(shape, item_bytes=4)
    markers, listed, chromosomes, positions = np.array([rows.cells(r, 4) for r in body], object).T
    pairs = [text.split("/")[:2] if "/" in text else ["", text] for text in listed]

    def calls(row: int) -> list[str]:
        found = rows.texts(row)[_FIXED:]
        if len(found) != len(samples):
            raise InputError(
                f"There are {len(found):,} calls in {rows.place(row)}, for {len(samples):,} "
                "samples. Is the file cut short? Mend or delete that row."
            )
        return found

    def count(place: int, call: str) -> float:
        call = call.upper()
        bases = _IUPAC.get(call, call * 2) if len(call) == 1 else call.replace("/", "")
        is_called = len(bases) == 2 and set(bases) <= set(listed[place].upper()) - {"N"}
        return bases.count(pairs[place][1].upper()) if is_called else math.nan

    others = np.array([one for one, _ in pairs], dtype=object)
    draft = Draft(
        alleles.counted(map(calls, body), shape, count),
        samples,
        [f"{marker}_{two}" for marker, (_, two) in zip(markers, pairs, strict=True)],
        {},
        {"chromosome": chromosomes, "position": positions, alleles.OTHER: others},
        notes=["Read as HapMap: each feature counts the allele that ends its name."],
    )
    if np.isnan(draft.values).all():
        raise InputError("No call has the letters of its column 'alleles'. Export it again.")
    alleles.count_as_expected(draft, request.expected)
    return draft
