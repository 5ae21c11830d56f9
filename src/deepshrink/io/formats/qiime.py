"""QIIME 2 artifacts: a zip that holds a BIOM table or a taxonomy, beside its provenance."""

import re

from deepshrink.errors import InputError
from deepshrink.io.formats import biom, delimited
from deepshrink.io.grid import Grid
from deepshrink.io.source import Request, Source
from deepshrink.io.table import Draft


def _manifests(source: Source) -> list[str]:
    return [name for name in source.members if re.fullmatch(r"[^/]+/metadata\.yaml", name)]


def recognises(source: Source) -> bool:
    return bool(_manifests(source))


def read(source: Source, request: Request) -> Draft | Grid:
    manifest = _manifests(source)[0]
    stated = re.search(r"^type: *(.*)", source.member(manifest).decode(), re.MULTILINE)
    kind = stated[1].strip() if stated else "unknown"
    table, taxonomy = (
        manifest.replace("metadata.yaml", f"data/{name}")
        for name in ("feature-table.biom", "taxonomy.tsv")
    )
    if request.describes == "features" and taxonomy in source.members:
        source.enter(taxonomy)
        return delimited.read(source, request)
    if table not in source.members:
        beside = ", and this one as --taxonomy" if taxonomy in source.members else ""
        raise InputError(
            f"It is a QIIME 2 artifact of the type {kind}, not a feature table. "
            f"Give an artifact of the type FeatureTable, often called table.qza{beside}."
        )
    source.enter(table)
    draft = biom.read(source, request)
    draft.notes.insert(0, f"Opened a QIIME 2 artifact of the type {kind}.")
    return draft
