"""The five papers' tables, as Markdown.

python benchmarks/papers {behzadi,okut,farhadi,dag,yang} [PART ...] [--quick] [--write]
"""

import argparse
import re
import sys
import time
from importlib import import_module
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

BENCHMARKS = Path(__file__).resolve().parents[1]
PAGE = BENCHMARKS.parent / "docs" / "reproduction.md"
PAPERS = ("behzadi", "okut", "farhadi", "dag", "yang")


def scores_of(measure, quick: bool, record: Path | None) -> pd.DataFrame:
    if record and record.exists():
        return pd.read_csv(record)
    started = time.process_time()
    with threadpool_limits(1):
        scores = measure(quick).assign(cpu_seconds=time.process_time() - started)
    if record:
        record.parent.mkdir(parents=True, exist_ok=True)
        scores.to_csv(record, index=False)
    return scores


def with_block(page: str, name: str, text: str) -> str:
    """The page, with `text` between the comments `<!-- name -->` and `<!-- end -->`."""
    block = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    if not block.search(page):
        raise SystemExit(f"{PAGE} has no place for {name}.")
    return block.sub(lambda _: f"\n{text}\n\n", page, count=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paper", choices=PAPERS)
    parser.add_argument("parts", nargs="*", help="all by default")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="tiny, to check that it runs")
    size.add_argument("--write", action="store_true", help=f"also update docs/{PAGE.name}")
    parser.add_argument("--scores", type=Path, help="keep each split's scores here, and reuse them")
    options = parser.parse_args()
    parts = import_module(f"papers.{options.paper}").PARTS
    if set(options.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for part in options.parts or parts:
        name, (measure, show) = f"{options.paper} {part}", parts[part]
        file = name.replace(" ", "-") + ("-quick.csv" if options.quick else ".csv")
        scores = scores_of(measure, options.quick, options.scores and options.scores / file)
        timing = f"`python benchmarks/papers {name}` takes {scores['cpu_seconds'].iloc[0]:,.0f} s."
        text = "\n\n".join([timing, *show(scores)])
        print(text, end="\n\n", flush=True)
        if options.write:
            PAGE.write_text(with_block(PAGE.read_text("utf-8"), name, text), "utf-8")


if __name__ == "__main__":
    sys.path[0] = str(BENCHMARKS)
    main()
