"""Which of a study's tasks are done: their results, their checkpoints, and the bar."""

import sys
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from deepshrink.study.checkpoints import Checkpoints
from deepshrink.study.plan import Plan


class Ledger:
    """Takes each result as it comes, from any thread. `bar` is the context that draws it."""

    def __init__(self, plan: Plan, checkpoints: Checkpoints | None) -> None:
        names, console = list(plan.tasks), Console(stderr=True)
        self.checkpoints = checkpoints
        self.results = checkpoints.finished(names) if checkpoints else {}
        self.waiting = [name for name in names if name not in self.results]
        if self.results and plan.settings.progress:
            tell(f"Resuming: {len(self.results)} of {len(names)} tasks were done.")
        shown = plan.settings.progress and (console.is_terminal or console.is_jupyter)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        # A thread that redrew the bar would rule out forking.
        self.bar = Progress(
            *columns, console=console, transient=True, disable=not shown, auto_refresh=False
        )
        self.line = self.bar.add_task("Fitting", total=len(names), completed=len(self.results))

    def keep(self, name: str, result: Any) -> None:
        self.results[name] = self.checkpoints.keep(name, result) if self.checkpoints else result
        self.bar.update(self.line, advance=1, refresh=True)


def tell(line: str) -> None:
    print(line, file=sys.stderr)
