"""Measures llama-bench on one core up to all of them, with tunemul and without, in turn.

Example:
    scaling.py llama.cpp/build/bin/llama-bench model.gguf
"""

import argparse
import os
from statistics import median

from llama_bench import run

TESTS = ("pp512", "tg32")


def thread_counts(most: int) -> list[int]:
    return sorted({most, *(1 << power for power in range(most.bit_length()))})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bench", help="llama-bench")
    parser.add_argument("model")
    parser.add_argument("--tunemul", default="tunemul", help="the command, if not on the PATH")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="at most")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()

    print("| Threads |" + "".join(f" {test}, stock | With tunemul | Ratio |" for test in TESTS))
    print("|---" * (1 + 3 * len(TESTS)) + "|")
    for threads in thread_counts(given.threads):
        stock = [
            given.bench,
            "-m",
            given.model,
            "-t",
            str(threads),
            "-n",
            "32",
            "-r",
            "1",
            "-fa",
            "1",
        ]
        rounds = [
            (run(stock), run([given.tunemul, "run", "--", *stock])) for _ in range(given.rounds)
        ]
        cells = [str(threads)]
        for test in TESTS:
            cells += [f"{median(pair[side][test] for pair in rounds):.1f}" for side in (0, 1)]
            cells.append(f"{median(ours[test] / theirs[test] for theirs, ours in rounds):.2f}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
