"""HapMap genotypes, as TASSEL and GAPIT write them: the copies of each allele after the first."""

import re
from functools import lru_cache
from itertools import dropwhile

import numpy as np

from deepshrink.errors import InputError, listing
from deepshrink.io import alleles
from deepshrink.io.formats.delimited import Lines
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft

_HEADER = re.compile(
    rb'(?im)^(?:[^\r\n]{0,80}?[\t,; ])??"?rs[#.]?[ "]*([\t,; ])[ "]*alleles[ "]*\1[ "]*chrom'
)
_FIXED = re.compile(
    r"rs|alleles|chrom(osome)?|pos(ition)?|strand|assembly|cent(er|re)|"
    r"(prot|assay|panel)(lsid)?|qccode"
)
_USUAL = 11  # columns before the samples
_IUPAC = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "0": "+-"}
_MISSING = re.compile(r"[-.?/0X]*|.?/?N|N/?.")


def recognises(source: Source) -> bool:
    return b"alleles" in source.start.lower() and bool(_HEADER.search(source.start))


def read(source: Source, request: Request) -> Draft:
    rows = Lines(source.take_lines(), _HEADER.findall(source.start)[0].decode())
    first, *body = dropwhile(
        lambda row: not _HEADER.match(rows.records[row][:199].encode()), rows.filled()
    )
    header = rows.texts(first)
    keys = [re.sub(r"[\W_]", "", name.lower()) for name in header[: 2 * _USUAL]]
    fixed = [place for place, key in enumerate(keys) if _FIXED.fullmatch(key)]
    start, at = fixed[-1] + 1, keys.index("alleles")
    samples = header[start:]
    if not samples or not body:
        raise InputError("It holds no genotypes. Give a HapMap file with samples and markers.")
    markers = np.array(
        [(rows.cells(row, at + 3) + [""] * (at + 3))[: at + 3] for row in body], object
    )
    unread = np.zeros(len(samples), int)
    strangers, unlisted = dict[str, int](), list[str]()

    def calls(row: int) -> alleles.Calls:
        found = rows.texts(row)
        texts = found[start:]
        if len(texts) != len(samples):
            raise InputError(
                f"There are {len(texts):,} calls in {rows.place(row)}, for {len(samples):,} "
                "samples. Is the file cut short? Mend or delete that row."
            )
        listed = _listed(found[at])
        held = {text: _held(text, listed) for text in dict.fromkeys(texts)}
        for text, bases in held.items():
            if not bases and not _MISSING.fullmatch(text.strip().upper()):
                unread[np.array(texts, object) == text] += 1
                strangers.setdefault(text[:20], texts.index(text))
        if not (seen := set().union(*held.values())).issubset(listed):
            unlisted.append(found[at - 1])
            listed = (*(name for name in listed if name in seen), *sorted(seen.difference(listed)))
        return alleles.Calls(listed, texts, held)

    markers = markers[:, [at - 1, at + 1, at + 2]]
    draft = alleles.counted(samples, markers, map(calls, body), request.expected, is_forward=False)
    draft.notes.insert(0, "Read as HapMap: each feature counts the allele that ends its name.")
    if unlisted:
        draft.notes.append(
            f"For {len(unlisted):,} markers the calls have letters that the column 'alleles' "
            f"lacks, so the alleles were taken from the calls: {listing(unlisted, 3)}."
        )
    # A column without calls is a failed sample, unless it is unnamed or where a fixed one belongs.
    called = (~np.isnan(draft.values)).sum(axis=1)
    is_doubtful = [not name or place < _USUAL for place, name in enumerate(samples, start)]
    is_sample = (called >= unread) & ((called > 0) | ~np.array(is_doubtful))
    if not called[is_sample].any() or unread.sum() > called.sum():
        found = f", but cells such as {listing(strangers, 3)}" if strangers else ""
        raise InputError(f"It has few or no calls such as AG or R{found}. Export it with letters.")
    extra = [name for place, name in enumerate(header[:start]) if place not in fixed]
    if extra := extra + [samples[place] for place in np.flatnonzero(~is_sample)]:
        draft.notes.append(f"Left out columns that are not samples: {listing(extra, len(extra))}.")
    if count := unread[is_sample].sum():
        shown = listing(
            [text for text, place in strangers.items() if is_sample[place]] or strangers
        )
        draft.notes.append(f"Counted {count:,} cells that are not calls as missing: {shown}.")
    if not is_sample.all():
        draft = draft.keep_samples(np.flatnonzero(is_sample))
        draft.values = alleles.compact(draft.values)
    return draft


@lru_cache(1024)
def _listed(text: str) -> tuple[str, ...]:
    names = re.findall(r"[\w+-]+", text.upper()) if text not in ("-", "N/A") else []
    return tuple(dict.fromkeys(name for name in names if name not in ("N", "NA", "0")))


@lru_cache(4096)
def _held(call: str, listed: tuple[str, ...]) -> tuple[str, ...]:
    """The two alleles of a call, or none. Only a base need not be listed: - may mean missing."""
    call = call.strip().upper()
    call = _IUPAC.get(call, call * 2) if len(call) == 1 else call
    bases = tuple(call.split("/") if "/" in call else call)
    return bases if len(bases) == 2 and set(bases) <= {*"ACGT", *listed} else ()
