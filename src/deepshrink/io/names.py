"""The names of rows and columns: finding one, keeping them distinct, and what they suggest."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from deepshrink.errors import InputError, listing, suggest
from deepshrink.io.csv_output import unguard

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
_PUNCTUATION = re.compile(r"[\W_]+")

# These are matched against the whole of `bare(name)`.
SAMPLE_ID = re.compile(r"(sample|specimen)s?(id|name|code|no|number|identifier)?|iid|geoaccession")
PLAIN_ID = re.compile(r"ids?|identifier|rownames?")
SUBJECT_ID = re.compile(
    r"(host)?(subject|patient|participant|individual|donor|animal|mouse|proband)"
    r"(id|no|nr|number|code|name)?|(record|case|study|run|u?subj)id|mrn"
)
COUNTER = re.compile(r"|idx|index|row|rowid|no|nr|n|x|unnamed\d+")
CLINICAL = re.compile(r"age|sex|gender|bmi|height|weight|diagnosis|status")
DESIGN = re.compile(
    r"target|outcome|label|class|group|batch|plate|sampletype|(run|injection)order|fid|numotus|"
    r"remarks?|comments?|notes?"
)
FEATURE_ID = re.compile(
    r"(otu|asv|gene|probe|probeset|feature|transcript|protein|metabolite|compound|snp|marker|"
    r"clade|pathway|ensembl|ensemblgene|entrezgene|mirna|cpg|variable)s?(id|name|symbol|family)?|"
    r"taxon|taxa|taxonomy|idref|entrez(id)?|(hugo|hgnc)?symbol"
)
RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species", "strain")
ANNOTATION = re.compile(
    r"chr|chrom|chromosome|start|end|stop|strand|(gene|effective)?length|width|pos|position|"
    r"description|(ncbi|clade)?tax(onomy)?id|(consensus)?lineage|confidence|domain|"
    r"basemean|log2?f(old)?c(hange)?|[pq]val(ue)?|padj|fdr|(row)?mz|rt|(row)?retentiontime(min)?|mass|"
    + "|".join([FEATURE_ID.pattern, *RANKS])
)
SUMMARY = re.compile(r"(grand|sub)?totals?|summe?|gesamt|mean|average|median|sd|stdev")

# These are searched for in the names along an axis.
_SAMPLE_LIKE = re.compile(
    r"^(s|p|pt|id|gsm|[sed]r[rsx]|samn)[-_. ]?\d|^(tcga|gtex)[-.]|\.(bam|cel|fastq|fq|mzx?ml)\b|"
    r"sample|patient|subject|donor|mouse|^(case|control|ctrl|tumou?r|normal|treated|wt|ko)(\b|\d|_)"
    r"|rep\d|_profile$|_abundance",
    re.IGNORECASE,
)
_FEATURE_LIKE = re.compile(
    r"^(z?otu|asv|gene|feat|probe|snp|taxon|taxa|uniref|ilmn|metabolite|protein|marker)|"
    r"^(ens[a-z]*|rs|cg|hmdb|pf|[nx][mr]_|var_?)\d|^k\d{5}|^(?-i:[fgvx]|V)_?\d+$|[dkpcofgs]__|_at$|mir-|pwy|"
    r"^[acgtn]{30,}$|^[0-9a-f]{32}$|\d ?(nm|ppm)$",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """Text as it was meant: no surrounding spaces or control codes, and one form of each accent."""
    if not (text.isascii() and text.isprintable()):
        text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())
    text = text.strip()
    return unguard(text) if text.startswith("'") else text


def tidy_all(texts: Sequence[str] | np.ndarray) -> list[str]:
    """Most columns of names need nothing, which one look at all of them shows."""
    joined = "".join(texts)
    is_tidy = joined.isascii() and joined.isprintable() and " " not in joined and "'" not in joined
    return list(texts if is_tidy else map(tidy, texts))


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split())


def bare(text: str) -> str:
    """Only the letters and digits, in lower case."""
    return _PUNCTUATION.sub("", text).casefold()


def find(name: str, names: Sequence[str]) -> int | None:
    """Where `name` is, spelt exactly or else in the only way that comes close."""
    if name in names:
        return names.index(name)
    letters = bare(tidy(name))
    close = [place for place, other in enumerate(names) if bare(other) == letters]
    same = [place for place in close if folded(names[place]) == folded(name)]
    # Only spaces and joiners may differ: CD4+ is not CD4-.
    words = re.split(r"(?<=\w)[-_. ](?=\w)|^#", folded(name))
    alike = re.compile("#?" + "[-_. ]?".join(map(re.escape, "".join(words))))
    places = same or [place for place in close if alike.fullmatch(folded(names[place]))]
    if len(places) > 1:
        spellings = listing(names[place] for place in places)
        raise InputError(f"The column {name!r} could be any of {spellings}. Spell it exactly.")
    return places[0] if places else None


def unknown_column(name: str, names: Sequence[str], otherwise: str = "") -> InputError:
    """`otherwise` is advice for where no name comes close."""
    parts = [part.strip() for part in name.split(",")]
    if len(parts) > 1 and set(map(folded, parts)) <= set(map(folded, names)):
        return InputError(f"There is no column {name!r}. Put spaces between names, not commas.")
    near = suggest(name, names)
    advice = f" {otherwise}" if otherwise and not near.startswith("Did") else ""
    return InputError(f"There is no column {name!r}.{advice} {near}")


def distinct(names: Sequence[str], notes: list[str]) -> list[str]:
    """The names, with a blank one called after its place and a repeat numbered .1, .2, ..."""
    named = [name or f"unnamed {place + 1}" for place, name in enumerate(names)]
    taken = set(named)
    if len(taken) == len(named):
        return named
    last: dict[str, int] = {}
    for place, name in enumerate(list(named)):
        if name in last:
            while named[place] in taken:
                last[name] += 1
                named[place] = f"{name}.{last[name]}"
            taken.add(named[place])
        last.setdefault(name, 0)
    repeated = listing(name for name, count in last.items() if count)
    notes.append(f"Kept every copy of the repeated names {repeated}, numbered .1, .2, ...")
    return named


def sample_likeness(names: Sequence[str]) -> float:
    """From 1, where all the names look like those of samples, to -1, like those of features."""
    some = names[:: len(names) // 200 + 1]
    votes = [
        bool(_SAMPLE_LIKE.search(name)) - bool(_FEATURE_LIKE.search(name[:200])) for name in some
    ]
    return sum(votes) / max(len(votes), 1)


def seriality(names: Sequence[str]) -> float:
    """The share of names that differ from some other only in their digits, as codes do."""
    stems = Counter(re.sub(r"\d+", "0", name) for name in names[:2000]).most_common(4)
    return sum(count for _, count in stems if count > 1) / max(len(names[:2000]), 1)
