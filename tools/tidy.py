"""Runs clang-tidy in parallel, and skips the files that it has already found clean.

A clean result is remembered under ~/.cache/opreg by a digest of what decided it: the file, the
project headers that it includes, its flags, the configuration and clang-tidy's version. The path
of the checkout is not part of it, so all checkouts share the results.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opreg" / "clang-tidy"
# The build's flags are for g++, which has warnings that clang does not.
TIDY = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
# Whatever a directive might include, under any condition or through a macro.
INCLUDE = re.compile(r'^\s*#\s*(?:include\s*|define\s+\w+\s+)["<]([\w./-]+)[">]', re.MULTILINE)


@functools.cache
def contents(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@dataclass(frozen=True)
class Unit:
    """A source file, and the command that compiles it."""

    source: Path
    command: str

    @functools.cached_property
    def files(self) -> set[Path]:
        """The source and the project's files that it includes, directly or not."""
        folders = [Path(folder) for folder in re.findall(r" -I(\S+)", self.command)]
        found = {self.source}
        pending = [self.source]
        while pending:
            file = pending.pop()
            for name in INCLUDE.findall(contents(file)):
                for folder in (file.parent, *folders):
                    header = Path(os.path.normpath(folder / name))
                    if header not in found and header.is_file():
                        found.add(header)
                        pending.append(header)
        return found

    def stamp(self, version: str) -> Path:
        """The file whose existence says that this unit is clean."""
        configs = [folder / ".clang-tidy" for folder in self.source.parents]
        configs = [file for file in configs if file.is_relative_to(ROOT) and file.is_file()]
        parts = [version, *TIDY, self.command]
        for file in sorted(self.files.union(configs)):
            parts += [str(file), contents(file)]
        text = "\0".join(parts).replace(str(ROOT), "")
        return CACHE / hashlib.sha256(text.encode()).hexdigest()


def choose_units(build: Path, files: list[Path]) -> list[Unit]:
    """The units of the sources among `files`, and enough others to include all the headers."""
    entries = json.loads(contents(build / "compile_commands.json"))
    units = {Path(entry["file"]): Unit(Path(entry["file"]), entry["command"]) for entry in entries}
    chosen = [units[file] for file in files if file in units]
    for file in files:
        if any(file in unit.files for unit in chosen):
            continue
        users = [unit for unit in units.values() if unit.source.is_file() and file in unit.files]
        if users:
            chosen.append(min(users, key=lambda unit: len(unit.files)))
        else:
            print(f"clang-tidy: skipping {os.path.relpath(file)}, which this build does not use")
    return chosen


def check(build: Path, unit: Unit, stamp: Path) -> bool:
    command = [*TIDY, "-p", str(build), str(unit.source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("files", type=Path, nargs="+", help="sources and headers")
    args = parser.parse_args()

    # The later lines describe the machine.
    version = subprocess.check_output([TIDY[0], "--version"], text=True).strip().splitlines()[0]
    units = choose_units(args.build, [file.resolve() for file in args.files])
    stamps = {unit: unit.stamp(version) for unit in units}
    stale = [unit for unit in units if not stamps[unit].exists()]
    print(f"clang-tidy: {len(stale)} to check, {len(units) - len(stale)} known clean", flush=True)

    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda unit: check(args.build, unit, stamps[unit]), stale))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
