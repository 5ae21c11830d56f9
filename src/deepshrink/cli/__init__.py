"""The `deepshrink` command. Commands import their libraries late, so that help is instant."""

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from io import TextIOWrapper

from cyclopts import App, CycloptsError, Parameter

from deepshrink import __version__
from deepshrink.cli.fit import fit
from deepshrink.cli.look import describe, inspect
from deepshrink.cli.options import tell
from deepshrink.cli.predict import predict
from deepshrink.cli.simulate import demo, simulate
from deepshrink.errors import InputError

app = App(
    name="deepshrink",
    help="Find, test and use the signal in a table of few samples and very many features.",
    version=__version__,
    default_parameter=Parameter(negative=()),
)
_COMMANDS: list[Callable[..., None]] = [demo, fit, predict, inspect, describe, simulate]
for position, command in enumerate(_COMMANDS):
    app.command(command, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit takes half a second
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):  # on Windows, a redirected one lacks most letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        command(*bound.args, **bound.kwargs)
    except (InputError, CycloptsError) as error:
        tell(f"Error: {error}")
        return 2
    except KeyboardInterrupt:
        tell("Stopped.")
        return 130
    except BrokenPipeError:  # as after `| head`
        sys.stdout = None
    return 0
