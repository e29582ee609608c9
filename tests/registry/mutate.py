"""Weakens each acquire and release of the registry in turn, and expects a stress test to fail.

The copy that it builds reads the number of the ordering to weaken from the environment, so one
build under ThreadSanitizer serves all of them. Run it from anywhere, with two idle cores.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build" / "mutants"
COPIED = ["CMakeLists.txt", "cmake", "examples", "include", "src", "tests"]
MUTATED = ["include/opreg/op.h", "src/base/immortal.h", "src/registry/*"]
WEAKER = {"acquire": ["relaxed"], "release": ["relaxed"], "acq_rel": ["acquire", "release"]}
ORDERING = re.compile(rf"std::memory_order_({'|'.join(WEAKER)})")
SWITCH = """#include <cstdlib>
inline const int kMutant = std::atoi(std::getenv("OPREG_MUTANT"));
"""


def mutate(path: Path, mutants: list[str]) -> str:
    """The text of a file with each ordering behind a switch. Adds their names to `mutants`."""
    text = path.read_text(encoding="utf-8")

    def switch(found: re.Match[str]) -> str:
        line = text.count("\n", 0, found.start()) + 1
        expression = found[0]
        for weaker in WEAKER[found[1]]:
            mutants.append(f"{path.relative_to(ROOT)}:{line} {found[1]} to {weaker}")
            expression = f"(kMutant == {len(mutants)} ? std::memory_order_{weaker} : {expression})"
        return expression

    return ORDERING.sub(switch, text)


def build() -> list[str]:
    source = WORK / "source"
    shutil.rmtree(source, ignore_errors=True)
    source.mkdir(parents=True)
    for name in COPIED:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy2
        copy(ROOT / name, source / name)
    mutants: list[str] = []
    for path in sorted(path for pattern in MUTATED for path in ROOT.glob(pattern)):
        (source / path.relative_to(ROOT)).write_text(mutate(path, mutants), encoding="utf-8")
    (source / "switch.h").write_text(SWITCH, encoding="utf-8")
    options = [
        "-DOPREG_REGISTRY_ONLY=ON",
        "-DOPREG_BUILD_TESTS=ON",
        "-DOPREG_SANITIZE=thread",
        f"-DCMAKE_CXX_FLAGS=-include '{source}/switch.h'",
    ]
    for command in (
        ["-G", "Ninja", "-S", source, "-B", WORK, *options],
        ["--build", WORK, "--target", "registry_stress_test"],
    ):
        subprocess.run(["cmake", *command], check=True, stdout=sys.stderr)
    return mutants


def failing_test(mutant: int) -> str | None:
    settings = {"OPREG_MUTANT": str(mutant), "TSAN_OPTIONS": "halt_on_error=1"}
    result = subprocess.run(
        [WORK / "tests" / "registry_stress_test", "--gtest_fail_fast"],
        env={"OPREG_STRESS_SECONDS": "20" if mutant else "2", **os.environ, **settings},
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode == 0:
        return None
    started = re.findall(r"\[ RUN +\] (\S+)", result.stdout)
    if not started:
        sys.exit(f"the tests did not start:\n{result.stderr}")
    return str(started[-1])


def main() -> None:
    mutants = build()
    if test := failing_test(0):
        sys.exit(f"{test} fails although nothing is weakened")
    survivors = 0
    for number, name in enumerate(mutants, start=1):
        test = failing_test(number)
        survivors += test is None
        print(f"{name:56} {test or 'SURVIVED'}", flush=True)
    print(f"{len(mutants) - survivors} of {len(mutants)} were caught")
    sys.exit(1 if survivors else 0)


if __name__ == "__main__":
    main()
