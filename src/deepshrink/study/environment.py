"""What must be alike for two runs, or two machines, to give the same results."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = ("deepshrink", "numpy", "scipy", "scikit-learn", "pandas", "numba")


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


@cache
def source_digest() -> str:
    """Two checkouts share a version number. Read once, as a running process keeps its code."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def environment() -> dict[str, str]:
    """What a cluster's workers must have as the client has. Python's patch level may differ."""
    found = versions()
    return found | {
        "python": found["python"].rpartition(".")[0],
        "deepshrink": f"{found['deepshrink']} (source {source_digest()})",
    }
