"""Matching a table's sample ids to those of its metadata, after tools have altered them."""

import re
from collections.abc import Callable, Sequence

from deepshrink.errors import InputError, listing
from deepshrink.io.names import folded

_SUFFIXES = re.compile(
    r"([._-](bam|sam|cram|cel|fastq|fq|gz|txt|tsv|raw|mzx?ml|sorted|sort|dedup|markdup|trimmed|"
    r"filtered|filt|f_filt|merged|aligned\.sortedbycoord\.out|aligned\.out|counts?|profile|"
    r"metaphlan\d?|bugs_list|kneaddata|abundance|coverage|rpks|cpm|relab|genefamilies|"
    r"s\d+_l\d{3}|l\d{3}|r[12]_001))+$|(?<=[a-z\d])aligned\.(sortedbycoord\.)?out\.bam$",
    re.IGNORECASE,
)


def _r_name(name: str) -> str:
    """R's `make.names`."""
    return re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{name}")


def _stem(name: str) -> str:
    return _SUFFIXES.sub("", re.split(r"[/\\]", name)[-1][-200:])


def _whole_number(name: str) -> str:
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", name) if len(name) < 30 else name


def _repairs(ids: Sequence[str], known: Sequence[str]) -> dict[str, Callable[[str], str]]:
    """For each way in which ids get altered, what an id and its altered form share."""
    endings = (
        (ids[0][mark.start() :] for mark in re.finditer("[._-]", ids[0][:200])) if ids[1:] else ()
    )
    ending = next((end for end in endings if all(name.endswith(end) for name in ids)), "")
    repairs: dict[str, Callable[[str], str]] = {
        "letter case": folded,
        "R's changes to names": _r_name,
        "folders and suffixes": _stem,
        f"the ending {ending!r}": lambda name: re.split(r"[/\\]", name.removesuffix(ending))[-1],
        "suffixes and R's changes to names": lambda name: _r_name(_stem(name)),
    }
    # Where some id kept its leading zeros in both files, 010 and 10 are two samples.
    if not any(_whole_number(name) != name for name in set(ids) & set(known)):
        repairs["leading zeros"] = _whole_number
    return repairs


def match(ids: Sequence[str], known: Sequence[str], notes: list[str]) -> dict[str, str]:
    """For each id that has one, the known id that it stands for. Repairs must be one to one."""
    matches, clashes = _match(ids, known, notes)
    if clashes:
        raise InputError(clashes[0])
    return matches


def count_matches(ids: Sequence[str], known: Sequence[str]) -> int:
    exact = set(known).intersection(ids) - {""}
    if len(exact) > min(len(ids), len(known)) / 2:
        return len(exact)
    if len(ids) > 20 * len(known):  # these are features, and repairing them all would be slow
        return len(exact) or len(_match(ids[:2000], known, [])[0])
    matches, clashes = _match(ids, known, [])
    return len(matches) + len(clashes)


def _match(
    ids: Sequence[str], known: Sequence[str], notes: list[str]
) -> tuple[dict[str, str], list[str]]:
    matches = {name: name for name in set(ids) & set(known) if name}
    clashes: list[str] = []
    for cause, key in _repairs(ids, known).items() if len(matches) < len(ids) else ():
        ours = _by_key(ids, set(matches), key)
        theirs = _by_key(known, set(matches.values()), key) if ours else {}
        repaired = {}
        for shared in filter(theirs.__contains__, ours):
            if len(ours[shared]) == len(theirs[shared]) == 1:
                repaired[ours[shared][0]] = theirs[shared][0]
            else:
                clashes.append(
                    f"Apart from {cause}, {listing(ours[shared])} in the table and "
                    f"{listing(theirs[shared])} in the metadata are the same id, so they cannot "
                    "be matched one to one. Spell the ids alike in both files."
                )
        if repaired:
            ours_first, theirs_first = next(iter(repaired.items()))
            notes.append(
                f"Matched {len(repaired):,} of the ids one to one apart from {cause}, "
                f"such as {ours_first!r} to {theirs_first!r}."
            )
        matches |= repaired
    return matches, clashes


def _by_key(ids: Sequence[str], used: set[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(ids):
        if name and name not in used:
            groups.setdefault(key(name), []).append(name)
    return groups
