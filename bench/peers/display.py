"""Markdown on the standard output, and progress on the standard error."""

from __future__ import annotations

import sys
from collections.abc import Sequence


def say(activity: str) -> None:
    print(f"==> {activity}", file=sys.stderr, flush=True)


def rounded(number: float) -> str:
    """To about three digits."""
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def print_table(caption: str, rows: Sequence[Sequence[str]]) -> None:
    """The first row is the head. All columns but the first are flush right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    print(f"\n{caption}\n")
    for name, *cells in (rows[0], rule, *rows[1:]):
        print("|", " | ".join([name.ljust(first), *map(str.rjust, cells, widths)]), "|", flush=True)
