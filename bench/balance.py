"""Models how evenly tunemul would share a model's work among more cores than this machine has.

It runs the model's real plans for 8 to 64 threads on one, with balance.c's copy of the plug-in. For
a prompt and for one token it prints the time of the longest worker over the mean, summed over the
phases, and the megabytes that the busiest core reads. llama-bench must have been built with OpenMP.
"""

import argparse
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

THREADS = (8, 16, 32, 64)
TESTS = {"pp512": ["-p", "512", "-n", "0"], "tg1": ["-p", "0", "-n", "1"]}


@dataclass
class Balance:
    threads: int
    longest_over_mean: float
    mean_bytes: float
    most_bytes: float


def model_balance(bench: Path, plugin: Path, model: Path, test: str) -> list[Balance]:
    """For each thread count, that of the last graph."""
    command = [bench, "-m", model, "-t", ",".join(map(str, THREADS)), "-r", "1", "-fa", "1"]
    settings = {"OMP_THREAD_LIMIT": "1", "GGML_BACKEND_PATH": str(plugin), "TUNEMUL_STORE": ""}
    log = subprocess.run(
        [*map(str, command), *TESTS[test]],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    rows = re.findall(r"^balance: (\d+) (\S+) (\d+) (\d+)$", log, re.MULTILINE)
    found = {int(row[0]): Balance(int(row[0]), *map(float, row[1:])) for row in rows}
    return [found[threads] for threads in THREADS]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="llama-bench")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--plugin", type=Path, default=Path("build/tests/libggml-balance.so"))
    given = parser.parse_args()
    print(" " * 30 + "".join(f"{threads:>11} threads" for threads in THREADS))
    for path in given.models:
        for name in TESTS:
            cells = [
                f"{each.longest_over_mean:.2f}, {each.most_bytes / 1e6:5.1f} MB"
                for each in model_balance(given.bench, given.plugin.resolve(), path, name)
            ]
            print(f"{path.stem:24}{name:6}" + "".join(f"{cell:>19}" for cell in cells))
