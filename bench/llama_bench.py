"""Runs llama-bench commands in turn, and prints each one's median speed and the first's over it.

Example:
    llama_bench.py --flags '-m model.gguf -t 2' 'tunemul run -- llama-bench' llama-bench
"""

import argparse
import json
import os
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Callable
from statistics import median

PEAK_MEMORY = "peak MiB"


def run(command: list[str]) -> dict[str, float]:
    """Tokens a second for each of the command's tests, and its peak resident memory."""
    command = [*command, "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"this failed: {shlex.join(command)}")
    figures = {}
    for test in json.loads(output):
        prompt, depth = test["n_prompt"], test.get("n_depth", 0)
        if "@pp" in test.get("test", ""):  # ik_llama.cpp's -gp, which it has in place of -d
            prompt, depth = 0, prompt
        name = f"pp{prompt}" if prompt else f"tg{test['n_gen']}"
        figures[f"{name} at {depth}" if depth else name] = test["avg_ts"]
    return {**figures, PEAK_MEMORY: usage.ru_maxrss / 1024}


def commands_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--flags", default="", help="added to every command")
    parser.add_argument("commands", nargs="+")
    return parser


def interleave(
    commands: list[str], flags: str, rounds: int, measure: Callable[[list[str]], dict[str, float]]
) -> None:
    """Prints each command's median, and the median of the first's figure over it in each round."""
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for round_number in range(rounds):
        for command in commands[:: -1 if round_number % 2 else 1]:
            for name, value in measure(shlex.split(f"{command} {flags}")).items():
                results[name][command].append(value)
    for name, by_command in results.items():
        print(name)
        first = by_command[commands[0]]
        for command, values in by_command.items():
            ratio = median(a / b for a, b in zip(first, values, strict=True))
            print(f"  {median(values):8.1f}  {ratio:5.2f}x  {command}", flush=True)


if __name__ == "__main__":
    given = commands_parser(__doc__).parse_args()
    interleave(given.commands, given.flags, given.rounds, run)
