"""Input past the limits is refused at once, and damaged input never crashes."""

import gzip
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from deepshrink import InputError, read_table
from deepshrink.io.formats import hdf5

CAPPED = """
import resource, sys
import biom, h5py, pyarrow.parquet
from deepshrink import InputError, read_table
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 500 * 2**20,) * 2)
for path in sys.argv[1:]:
    try:
        read_table(path)
    except InputError as error:
        print(error)
"""


def huge_files():
    import h5py
    import openpyxl

    yield gzip.compress(b"0," * 2**23) * 4000  # 64 GiB
    yield gzip.compress(b"a,b\n" + b"1\n" * 6_000_000, 1)
    yield b"a," * 6_000_000 + b"\n1,2\n"
    yield ",".join(f"g{j}" for j in range(100_000)).encode() + b"\n1,2" * 20_000
    yield json.dumps({"matrix_element_type": "int", "shape": [10**9, 10**9]}).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", b"0" * (2**27 + 1))
    yield packed.getvalue()

    book, packed = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(packed)
    yield packed.getvalue()

    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.writestr("xl/sharedStrings.xml", f"<si><t>{'x' * 30_000}</t></si>")
        archive.writestr("xl/worksheets/sheet1.xml", '<c t="s"><v>0</v></c>' * 100_000)
    yield packed.getvalue()

    with h5py.File(packed := io.BytesIO(), "w") as file:
        file.create_dataset("X", (10**6, 10**6), "f4", chunks=(100, 100))
    yield packed.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory as Linux does")
def test_input_past_the_limits_is_refused_under_a_memory_cap(saved):
    paths = [saved(content) for content in huge_files()]
    with (paths[0].with_name("holes.csv")).open("wb") as file:
        file.truncate(5 * 2**30)
    paths.append(Path(file.name))
    command = [sys.executable, "-c", CAPPED, *paths]
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ["the limit of" in line for line in messages.splitlines()] == [True] * len(paths), (
        messages
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_on_which_the_hdf5_library_hangs_is_refused(saved, monkeypatch, pack):
    import h5py

    with h5py.File(content := io.BytesIO(), "w") as file:
        file["X"], file["var"] = [[1.0]], 0
        file.create_group("obs").attrs["_index"] = "name"
    data = content.getvalue()
    entries = data.index(b"GCOL") + 16  # of the heap of texts; one of no length never ends
    monkeypatch.setattr(hdf5, "PATIENCE", 1.0)
    with pytest.raises(InputError, match="damaged"):
        read_table(saved(pack(data[:entries] + bytes(16) + data[entries + 16 :])))


def test_mutated_tables_give_a_table_or_a_message():
    script = Path(__file__).parents[2] / "benchmarks" / "read_mutations.py"
    run = subprocess.run([sys.executable, script, "200"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
