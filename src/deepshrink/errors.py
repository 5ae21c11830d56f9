"""The error for a user's mistake, and the phrases that its messages share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral


class InputError(ValueError):
    """A mistake that the user can mend. The message gives the cause and the mend.

    The command prints it and exits 2, with no traceback.

    Examples
    --------
    >>> from deepshrink import read_table
    >>> try:
    ...     read_table("no such file.csv")
    ... except InputError as error:
    ...     print("no such file.csv" in str(error))
    True
    """


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, and a count of the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggest(name: str, known: Collection[object]) -> str:
    """A sentence that offers the known names nearest to a mistyped one."""
    by_lower_case = {str(other).lower(): other for other in known}
    near = get_close_matches(name.lower(), by_lower_case, n=3)
    if near:
        return f"Did you mean {' or '.join(repr(str(by_lower_case[match])) for match in near)}?"
    return f"Choose from {listing(known, most=12)}."


def check_count(argument: str, value: object) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"{argument} must be a whole number, at least 1; got {value!r}.")


def check_choice(argument: str, value: object, allowed: Collection[object]) -> None:
    if not any(value == choice for choice in allowed):
        choices = ", ".join(map(repr, allowed))
        raise InputError(f"{argument} must be one of {choices}; got {value!r}.")
