"""One level of a table whose features are nested, and sums at a taxonomic rank."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from deepshrink.errors import InputError, listing, suggest
from deepshrink.io.names import RANKS, bare
from deepshrink.io.source import Request
from deepshrink.io.table import Draft

_BY_LETTER = dict(zip("kpcofgst", RANKS, strict=True)) | {"d": "kingdom"}
_BUCKETS = {"UNMAPPED", "UNINTEGRATED", "UNGROUPED", "UNCLASSIFIED", "UNKNOWN"}
# HTSeq and STAR append their tallies of the reads that they did not count.
_TALLIES = {
    *("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
    *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
}


def one_rank(draft: Draft, request: Request) -> Draft:
    """The table at one level. Levels are never mixed, as each repeats the counts of the next."""
    rank = request.rank and request.rank.lower()
    if levels := _levels(draft.features):
        draft = _choose_level(draft, levels, rank, request.expected)
    elif rank and draft.rank is None:
        draft = _summed(draft, _lineages(draft), rank)
    elif request.expected and request.expected.isdisjoint(draft.features):
        # The model may have been fitted on sums.
        lineages = _lineages(draft)
        for rank in RANKS:
            if not request.expected.isdisjoint(_cut(lineages, rank)):
                return _summed(draft, lineages, rank)
        if all(";" in name for name in request.expected) and max(map(len, lineages), default=2) < 2:
            raise InputError(
                "The model's features are taxa, and the table's have no taxonomy. Give one as "
                "--taxonomy."
            )
    if tallies := _TALLIES.intersection(draft.features) - request.expected:
        draft.notes.append(f"Skipped {listing(sorted(tallies))}, which count unassigned reads.")
        draft = draft.keep_features([p for p, f in enumerate(draft.features) if f not in tallies])
    if buckets := sorted(_BUCKETS.intersection(draft.features)):
        draft.notes.append(
            f"The unassigned reads in {listing(buckets)} are kept as a feature; "
            "--exclude COLUMN leaves one out."
        )
    return draft


def _levels(features: list[str]) -> list[str | None]:
    """Each feature's level, or None where it belongs with any. Empty if they are not nested."""
    for separator in "|;":
        parents = [name.rpartition(separator)[0].strip() for name in features if separator in name]
        listed = set(features) if parents else set()
        if parents and sum(map(listed.__contains__, parents)) >= 0.8 * len(parents):
            break
    else:
        return []
    if any(map(_rank_of, parents)):  # MetaPhlAn
        return [_rank_of(name.rpartition(separator)[2]) for name in features]
    depths = [name.count(separator) for name in features]
    if max(depths) > 1:  # lineages without prefixes
        return [RANKS[min(depth, len(RANKS) - 1)] for depth in depths]
    if separator == ";":  # protein groups, such as P1;P2 beside P1
        return []
    return ["species" if depth else "community" for depth in depths]  # HUMAnN


def _rank_of(taxon: str) -> str | None:
    taxon = taxon.strip()
    return _BY_LETTER.get(taxon[0]) if taxon[1:3] == "__" else None


def _choose_level(
    draft: Draft, levels: list[str | None], rank: str | None, expected: frozenset[str]
) -> Draft:
    present = [level for level in ("community", *RANKS) if level in levels]
    fitted = [level for name, level in zip(draft.features, levels, strict=True) if name in expected]
    preferred = [*filter(None, fitted), "community", "species", present[-1]]
    rank = rank or next(level for level in preferred if level in present)
    if rank not in present:
        raise InputError(f"--rank {rank!r} is not one of its levels. {suggest(rank, present)}")
    kept = [place for place, level in enumerate(levels) if level in (rank, None)]
    draft.notes.append(
        f"The features are nested, so the {len(kept):,} at the {rank} level were read and "
        f"{len(levels) - len(kept):,} left out; --rank chooses from {listing(present, 9)}."
    )
    return draft.keep_features(kept)


def _lineages(draft: Draft) -> list[list[str]]:
    """Each feature's taxa from the kingdom down, by its annotations or else by its name."""
    by_key = {
        bare(name).replace("domain", "kingdom"): cells for name, cells in draft.annotations.items()
    }
    if "kingdom" in by_key or "phylum" in by_key:
        columns = [by_key.get(rank, [""] * len(draft.features)) for rank in RANKS]
        return [[taxon.strip() for taxon in taxa] for taxa in zip(*columns, strict=True)]
    named = (cells for key, cells in by_key.items() if re.fullmatch("taxon(omy)?|.*lineage", key))
    texts = next(named, draft.features)
    return [[re.sub(r"\(\d+\)$", "", t.strip()) for t in re.split("[;|]", text)] for text in texts]


def _cut(lineages: list[list[str]], rank: str) -> list[str]:
    depth = RANKS.index(rank) + 1
    padded = ((lineage + [""] * depth)[:depth] for lineage in lineages)
    return [";".join(taxon or "__" for taxon in lineage) for lineage in padded]


def _summed(draft: Draft, lineages: list[list[str]], rank: str) -> Draft:
    depth = max(map(len, lineages), default=0)
    if depth < 2 or draft.labels:
        cause = "its features have no taxonomy. Give one as --taxonomy"
        cause = "it has columns of text. Leave it out" if depth > 1 else cause
        raise InputError(f"--rank {rank} cannot be used, as {cause}.")
    if rank not in RANKS[:depth]:
        raise InputError(f"--rank {rank!r} is not in its taxonomy. {suggest(rank, RANKS[:depth])}")
    codes, taxa = pd.factorize(np.array(_cut(lineages, rank), dtype=object))
    members = sparse.csr_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes)))
    draft.notes.append(f"Summed {len(codes):,} features into {len(taxa):,} at the {rank} level.")
    return replace(draft, values=draft.values @ members, features=list(taxa), annotations={})
