"""The command line. It needs no package, so ./dev can check it before installing any."""

from __future__ import annotations

import argparse
import re

from ..peers.options import positive


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is no regular expression: {error}") from None


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench sweep",
        description="Times every family of operators beside MXNet on one thread, and lists the "
        "worst cases. It fails if one misses its target, or gives another output than MXNet.",
    )
    add = parser.add_argument
    add("pattern", nargs="?", type=pattern, default="", help="to find in FAMILY/CASE (all)")
    add(
        "--scale",
        action="append",
        type=positive,
        metavar="N",
        help="times a deployed layer's work; may be repeated (1 and 10)",
    )
    add("--worst", type=positive, default=20, metavar="N", help="how many cases to list (20)")
    return parser.parse_args()


if __name__ == "__main__":
    parse()
