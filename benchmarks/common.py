"""What the benchmarks share: the real tables, the clock, and the way results are printed."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from arena import arena

SHARED = Path(os.environ.get("DEEPSHRINK_SHARED", Path(__file__).parents[2] / "shared"))
PEERS = json.loads((arena.HERE / "peers.json").read_text())


def load_table(name: str, *, log: bool = False) -> arena.Table:
    """A real table; with `log`, counts become log relative abundances, as in the arena."""
    index = SHARED / "data" / "index.json"
    if not index.exists():
        raise SystemExit(f"Skipped: no real data at {SHARED}. Set DEEPSHRINK_SHARED.")
    entry = next(entry for entry in json.loads(index.read_text()) if entry["name"] == name)
    table = arena.load(index.parent, entry)
    if log and table.kind in arena.COMPOSITIONAL:
        table.X = pd.DataFrame(arena.log_relative(table.X), columns=table.X.columns)
    return table


def seconds(work: Callable[..., Any], *arguments: Any, runs: int = 3) -> float:
    """The shortest wall time of `work(*arguments)`. With several runs, compiling is left out."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def show(title: str, rows: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format)
    print(f"\n{title}\n{table}", flush=True)


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
