"""PLINK genotypes: additive text (.raw), or binary (.bed, beside its .bim and .fam)."""

import re

import numpy as np

from deepshrink.errors import InputError
from deepshrink.io import alleles, limits
from deepshrink.io.cells import parse_all, texts_of
from deepshrink.io.formats.delimited import Lines
from deepshrink.io.grid import parse_grid
from deepshrink.io.measurements import measured
from deepshrink.io.source import Request, Source, require
from deepshrink.io.table import Draft

_BED = b"\x6c\x1b\x01"
_RAW = re.compile(rb'#?FID"?([\t,; ])[ "]*IID\W+PAT\W+MAT\W+SEX\W+PHENO', re.IGNORECASE)
_PEDIGREE = ("FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE")
_NO_CALL = -127  # as bed-reader marks it


def recognises(source: Source) -> bool:
    is_companion = (
        source.path.suffix in (".bim", ".fam") and source.path.with_suffix(".bed").is_file()
    )
    return is_companion or source.data.startswith(_BED) or bool(_RAW.match(source.start))


def read(source: Source, request: Request) -> Draft:
    draft = _read_raw(source, request) if _RAW.match(source.start) else _read_bed(source)
    draft.notes.insert(0, "Read as PLINK: each feature counts the allele that ends its name.")
    alleles.count_as_expected(draft, request.expected)
    ids, phenotype = draft.metadata.pop("IID"), draft.metadata["PHENOTYPE"]
    if len(set(ids)) < len(ids):
        ids = draft.metadata["FID"] + "_" + ids
        draft.notes.append("Some IID is in several families, so the ids are FID_IID.")
    draft.samples = list(ids)
    # In PLINK's codes 1 is a control, 2 is a case, and then 0 is missing too.
    numbers = parse_all(phenotype)[0]
    absent = [-9, 0] if {2} <= set(numbers[~np.isnan(numbers)]) <= {-9, 0, 1, 2} else [-9]
    draft.metadata["PHENOTYPE"] = np.where(np.isin(numbers, absent), "", phenotype)
    return draft


def _read_raw(source: Source, request: Request) -> Draft:
    rows = Lines(source.take_lines(), _RAW.findall(source.start)[0].decode())
    first, *body = rows.filled()
    grid = parse_grid(rows, rows.texts(first), body, request, np.float32)
    return Draft(
        alleles.compact(measured(grid, slice(len(_PEDIGREE), None))),
        None,
        grid.header[len(_PEDIGREE) :],
        {name: texts_of(grid.names(place)) for place, name in enumerate(_PEDIGREE)},
        notes=grid.notes,
    )


def _read_bed(source: Source) -> Draft:
    for suffix in (".bim", ".fam"):
        if not (companion := source.path.with_suffix(suffix)).is_file():
            raise InputError(f"A .bed file needs {companion.name} beside it. Put it there.")
    path = source.path if source.data.startswith(_BED) else source.path.with_suffix(".bed")
    source.data = b""
    with require("bed_reader", "plink").open_bed(path, num_threads=1) as bed:
        limits.check_shape(bed.shape, item_bytes=1)
        genotypes = bed.read(dtype="int8")
        if genotypes.size and genotypes.min() == _NO_CALL:
            limits.check_shape(bed.shape, item_bytes=4)
            del genotypes
            genotypes = bed.read(dtype="float32")
        pedigree = bed.fid, bed.iid, bed.father, bed.mother, bed.sex, bed.pheno
        return Draft(
            genotypes,
            None,
            [
                f"{snp}_{allele}"
                for snp, allele in zip(bed.sid.tolist(), bed.allele_1.tolist(), strict=True)
            ],
            dict(zip(_PEDIGREE, map(texts_of, pedigree), strict=True)),
            {
                "chromosome": texts_of(bed.chromosome),
                "position": texts_of(bed.bp_position),
                alleles.OTHER: texts_of(bed.allele_2),
            },
        )
