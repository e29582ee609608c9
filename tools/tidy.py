"""Runs clang-tidy in parallel, and skips the files that it has already found clean.

A clean result is remembered under ~/.cache/opreg by a digest of what decided it: the file, the
project headers that it includes, its flags, the configuration and clang-tidy's version. The path
of the checkout is not part of it, so all checkouts share the results.

Nearly all of clang-tidy's time goes into the standard headers, so files with the same flags are
joined into one and checked together. That is only a short cut: a file that it complains about is
checked again by itself, and that verdict counts.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opreg" / "clang-tidy"
# The build's flags are for g++, which has warnings that clang does not.
TIDY = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
# Whatever a directive might include, under any condition or through a macro.
INCLUDE = re.compile(r'^\s*#\s*(?:include\s*|define\s+\w+\s+)["<]([\w./-]+)[">]', re.MULTILINE)
# These rely on clang-format, which does not indent the contents of a namespace.
PRIVATE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED = re.compile(
    r"^(?:(?:struct|class|enum|using)(?: class)? (\w+) |\w[\w:<>,&* ]*? (\w+)(?:[(\[]| =))",
    re.MULTILINE,
)
ENUMERATORS = re.compile(r"^enum (?!class)[^{]*\{(.*?)\}", re.MULTILINE | re.DOTALL)
MOST_JOINED = 20


@functools.cache
def contents(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@functools.cache
def tool_version() -> str:
    # The later lines describe the machine.
    return subprocess.check_output([TIDY[0], "--version"], text=True).strip().splitlines()[0]


@dataclass(frozen=True)
class Unit:
    """A source file, and the flags that compile it."""

    source: Path
    flags: tuple[str, ...]

    @staticmethod
    def of(entry: dict[str, str]) -> Unit:
        words = shlex.split(entry["command"])
        return Unit(Path(entry["file"]), tuple(words[1 : words.index("-o")]))

    @functools.cached_property
    def files(self) -> set[Path]:
        """The source and the project's files that it includes, directly or not."""
        folders = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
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

    @functools.cached_property
    def configs(self) -> list[Path]:
        files = [folder / ".clang-tidy" for folder in self.source.parents]
        return [file for file in files if file.is_relative_to(ROOT) and file.is_file()]

    @functools.cached_property
    def stamp(self) -> Path:
        """The file whose existence says that this unit is clean."""
        parts = [tool_version(), *TIDY, *self.flags]
        for file in sorted(self.files.union(self.configs)):
            parts += [str(file), contents(file)]
        text = "\0".join(parts).replace(str(ROOT), "")
        return CACHE / hashlib.sha256(text.encode()).hexdigest()

    def can_join(self) -> bool:
        has_macros = re.search(r"^#(?!include|pragma)", contents(self.source), re.MULTILINE)
        return self.source.suffix == ".cc" and not has_macros and len(self.configs) == 1


def choose_units(build: Path, files: list[Path]) -> list[Unit]:
    """The units of the sources among `files`, and enough others to include all the headers."""
    entries = json.loads(contents(build / "compile_commands.json"))
    units = {unit.source: unit for unit in map(Unit.of, entries)}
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


def make_batches(units: list[Unit]) -> list[list[Unit]]:
    """Groups neighbours with the same flags. The largest batches come first."""
    groups: defaultdict[object, list[Unit]] = defaultdict(list)
    for unit in sorted(units, key=lambda unit: unit.source):
        groups[unit.flags if unit.can_join() else unit].append(unit)
    batches = [
        group[start : start + MOST_JOINED]
        for group in groups.values()
        for start in range(0, len(group), MOST_JOINED)
    ]
    return sorted(batches, key=len, reverse=True)


def declared_names(text: str) -> set[str]:
    """Most of those at namespace scope. One that is missed costs only time."""
    enumerators = re.findall(r"\bk[A-Z]\w*", " ".join(ENUMERATORS.findall(text)))
    return {type_name or name for type_name, name in DECLARED.findall(text)}.union(enumerators)


def join(batch: list[Unit]) -> list[tuple[Unit, str]]:
    """The lines of all sources, with a number after each private name that would clash."""
    everything = set().union(*(unit.files for unit in batch))
    lines = []
    for number, unit in enumerate(batch):
        text = contents(unit.source)
        private = declared_names("\n".join(PRIVATE.findall(text)))
        foreign = declared_names("".join(map(contents, everything - unit.files)))
        for name in private & foreign:
            text = re.sub(rf"(?<![.\w])(?<!->)(?<!::){name}\b", f"{name}_{number}", text)
        lines += [(unit, line) for line in text.splitlines()]
    return lines


def run_tidy(source: Path, flags: tuple[str, ...]) -> str | None:
    """What clang-tidy says, if it finds fault."""
    command = [*TIDY, str(source), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode != 0 else None


def find_suspects(batch: list[Unit]) -> list[Unit]:
    """Checks the units together. None is a suspect if all are clean."""
    lines = join(batch)
    with tempfile.NamedTemporaryFile("w", suffix=".cc", dir=ROOT / "build") as joined:
        joined.writelines(f"{line}\n" for _, line in lines)
        joined.flush()
        faults = run_tidy(Path(joined.name), batch[0].flags)
    if faults is None:
        return []
    blamed = set()
    for file, line in re.findall(r"^(.+?):(\d+):\d+: error: ", faults, re.MULTILINE):
        if file == joined.name:
            blamed.add(lines[int(line) - 1][0])
        else:
            blamed.update([unit for unit in batch if Path(file) in unit.files][:1])
    return [unit for unit in batch if unit in blamed or not blamed]


def check(batch: list[Unit]) -> bool:
    if len(batch) == 1:
        faults = run_tidy(batch[0].source, batch[0].flags)
        if faults is not None:
            print(faults, end="", flush=True)
            return False
    elif suspects := find_suspects(batch):
        verdicts = [check([unit]) for unit in suspects]
        others = [unit for unit in batch if unit not in suspects]
        return (not others or check(others)) and all(verdicts)
    for unit in batch:
        unit.stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("files", type=Path, nargs="+", help="sources and headers")
    args = parser.parse_args()

    units = choose_units(args.build, [file.resolve() for file in args.files])
    stale = [unit for unit in units if not unit.stamp.exists()]
    print(f"clang-tidy: {len(stale)} to check, {len(units) - len(stale)} known clean", flush=True)

    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(check, make_batches(stale)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
