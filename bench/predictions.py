"""Compares tunemul predict with llama-bench, and prints the tables of docs/predict.md.

Each round makes a profile and then runs the model, with the plug-in and without. A figure is
the median over the rounds, and an error is the median of each round's own.

Example:
    predictions.py --llama llama.cpp/build/bin --models /tmp/models
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import IO, Any

MODEL_WRITER = Path(__file__).with_name("random_model.py")
PROMPT, GENERATED, DEPTHS = 512, 64, (0, 4096)
SPEEDS = ("prompt_tps", "generation_tps")
ENGINES = {"plugin": "Plug-in", "stock": "llama.cpp"}


@dataclass(frozen=True)
class Case:
    model: str  # of random_model.py
    file_type: str
    cache_type: str = "f16"


CASES = [
    Case("narrow", "Q8_0"),
    Case("medium", "Q5_K_M"),
    Case("wide", "Q4_0"),
    Case("ungrouped", "F16", cache_type="q8_0"),
    Case("routed", "Q4_K_M"),
    Case("window", "Q6_K"),
]

# For a case, an engine, a depth and a key: what was predicted and measured in each round.
Results = dict[tuple[Case, str, int, str], list[tuple[float, float]]]


@dataclass(frozen=True)
class Setup:
    tunemul: Path
    llama: Path
    ggml: Path
    models: Path
    threads: int

    def file(self, case: Case) -> Path:
        return self.models / f"{case.model}-{case.file_type}.gguf"

    def flags(self, case: Case) -> list[str]:
        """Those that llama-bench and predict share."""
        return ["-t", str(self.threads), "-ctk", case.cache_type, "-ctv", case.cache_type]

    def bench(self, case: Case, engine: str, *flags: str) -> list[str]:
        command = [str(self.tunemul), "run", "--"] if engine == "plugin" else []
        command += [str(self.llama / "llama-bench"), "-m", str(self.file(case)), *self.flags(case)]
        return [*command, "-fa", "1", "-r", "1", "-o", "jsonl", *flags]

    def profile(self, case: Case, path: Path) -> None:
        """What predict measures without --profile, in fewer passes. It serves both depths."""
        command = [str(self.tunemul), "profile", str(self.file(case)), "--ggml", str(self.ggml)]
        command += ["--probe", "cpu,memory,devices", "--type", case.cache_type, "--passes", "5"]
        run_quietly([*command, "-t", str(self.threads), "--save", str(path)])

    def profile_without_model(self, path: Path) -> None:
        command = [str(self.tunemul), "profile", "--ggml", str(self.ggml), "-t", str(self.threads)]
        run_quietly([*command, "--probe", "cpu,memory,devices", "--save", str(path)])

    def predict(self, case: Case, engine: str, depth: int, profile: Path) -> dict[str, Any]:
        command = [str(self.tunemul), "predict", str(self.file(case)), "--profile", str(profile)]
        command += ["-p", str(PROMPT), "-n", str(GENERATED), "-d", str(depth), *self.flags(case)]
        document = json.loads(run_quietly([*command, "-o", "json"]))
        return dict(document if engine == "plugin" else document["without_plugin"])


def run_quietly(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def make_model(setup: Setup, case: Case) -> None:
    if setup.file(case).exists():
        return
    setup.models.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=setup.models) as folder:
        source, made = Path(folder, "f16.gguf"), Path(folder, "made.gguf")
        # In a process of its own, since our children would inherit its peak memory.
        run_quietly([sys.executable, str(MODEL_WRITER), case.model, str(source)])
        run_quietly([str(setup.llama / "llama-quantize"), str(source), str(made), case.file_type])
        made.rename(setup.file(case))


def peak_memory(setup: Setup, case: Case, engine: str, depth: int) -> float:
    """The context is filled by one long prompt, since with -d llama-bench copies the cache."""
    command = setup.bench(case, engine, "-p", str(depth + PROMPT), "-n", "0", "--no-warmup")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        log = process.stderr.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or (engine == "plugin" and "(100.0% of their arithmetic" not in log):
        raise SystemExit(f"{' '.join(command)} failed, or the plug-in left weights out:\n{log}")
    return usage.ru_maxrss * 1024.0


class PausedBench:
    """One llama-bench for all rounds, so that it fills the deep context only once.

    Between rounds it is stopped, in the untimed warm-up of the next round's first test."""

    def __init__(self, command: list[str], rounds: int) -> None:
        depths = ",".join(map(str, DEPTHS * rounds))
        self.command = [*command, "-p", str(PROMPT), "-n", str(GENERATED), "-d", depths]
        self.process: subprocess.Popen[bytes] | None = None

    def resume(self) -> IO[bytes]:
        if self.process:
            self.process.send_signal(signal.SIGCONT)
        else:
            self.process = subprocess.Popen(
                self.command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        assert self.process.stdout
        return self.process.stdout

    def run_round(self) -> dict[tuple[int, str], float]:
        output = self.resume()
        lines = [output.readline() for _ in range(len(DEPTHS) * len(SPEEDS))]
        assert self.process
        self.process.send_signal(signal.SIGSTOP)
        if not all(lines):
            raise SystemExit(f"this failed: {' '.join(self.command)}")
        tests = map(json.loads, lines)
        return {(test["n_depth"], SPEEDS[test["n_gen"] > 0]): test["avg_ts"] for test in tests}

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()


def measure(setup: Setup, case: Case, rounds: int, results: Results, general: Results) -> None:
    """`general` gets the predictions of one profile, made midway and without the model."""
    peaks = {(e, depth): peak_memory(setup, case, e, depth) for e in ENGINES for depth in DEPTHS}
    with contextlib.ExitStack() as stack:
        benches = {engine: PausedBench(setup.bench(case, engine), rounds) for engine in ENGINES}
        for bench in benches.values():
            stack.callback(bench.close)
        for number in range(1, rounds + 1):
            print(f"{case.model}, round {number} of {rounds}", file=sys.stderr)
            profile = setup.models / f"{case.model}-{number}.json"
            if number == (rounds + 1) // 2:
                setup.profile_without_model(setup.models / "general.json")
            setup.profile(case, profile)
            for engine in list(ENGINES)[:: 1 if number % 2 else -1]:
                measured = benches[engine].run_round()
                for depth in DEPTHS:
                    measured[depth, "memory_bytes"] = peaks[engine, depth]
                    predicted = setup.predict(case, engine, depth, profile)
                    for key in (*SPEEDS, "memory_bytes"):
                        pair = predicted[key], measured[depth, key]
                        results[case, engine, depth, key].append(pair)
    for engine, depth in peaks:
        predicted = setup.predict(case, engine, depth, setup.models / "general.json")
        for key in SPEEDS:
            row = case, engine, depth, key
            general[row] = [(predicted[key], actual) for _, actual in results[row]]


def error(pairs: list[tuple[float, float]]) -> float:
    return median(predicted / measured - 1 for predicted, measured in pairs)


def cell(pairs: list[tuple[float, float]], unit: float) -> str:
    predicted, measured = (median(values) / unit for values in zip(*pairs, strict=True))
    digits = 0 if measured >= 100 else 1
    return f"{predicted:.{digits}f} / {measured:.{digits}f} ({error(pairs):+.0%})"


def table_lines(
    setup: Setup, cases: list[Case], results: Results, general: Results
) -> Iterator[str]:
    units = {**dict.fromkeys(SPEEDS, 1), "memory_bytes": 1 << 20}
    yield f"| Error, median (worst) | {' | '.join(ENGINES.values())} |\n|---|---|---|"
    single = {(*row, i): [pair] for row, pairs in results.items() for i, pair in enumerate(pairs)}
    summaries: list[tuple[str, dict[Any, list[tuple[float, float]]], tuple[str, ...]]] = [
        ("Speed, over the cells below", results, SPEEDS),
        ("Speed, over single rounds", single, SPEEDS),
        ("Speed, from a profile without the model", general, SPEEDS),
        ("Peak memory", results, ("memory_bytes",)),
    ]
    for title, table, keys in summaries:
        cells = []
        for engine in ENGINES:
            errors = [abs(error(v)) for k, v in table.items() if k[1] == engine and k[3] in keys]
            cells.append(f"{median(errors):.1%} ({max(errors):.1%})")
        yield f"| {title} | {' | '.join(cells)} |"
    for engine, title in ENGINES.items():
        yield f"\n| {title} | Depth | pp{PROMPT}, tokens/s | tg{GENERATED}, tokens/s | Peak MiB |"
        yield "|---|---|---|---|---|"
        for case in cases:
            name = f"{case.model}, {case.file_type}, {setup.file(case).stat().st_size >> 20} MiB"
            for depth in DEPTHS:
                cells = [cell(results[case, engine, depth, key], units[key]) for key in units]
                yield f"| {name if depth == DEPTHS[0] else ''} | {depth} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama-bench")
    parser.add_argument("--ggml", type=Path, help="that of its ggml, if it is another")
    parser.add_argument("--models", type=Path, required=True, help="missing ones are made here")
    parser.add_argument("--tunemul", type=Path, default=Path("build/bin/tunemul"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7, help="with 0, only make the models")
    arguments = parser.parse_args()
    ggml = arguments.ggml or arguments.llama
    setup = Setup(arguments.tunemul, arguments.llama, ggml, arguments.models, arguments.threads)

    for case in CASES:
        make_model(setup, case)
    if arguments.rounds > 0:
        os.environ["TUNEMUL_LOG"] = "info"
        results: Results = defaultdict(list)
        general: Results = {}
        for case in CASES:
            measure(setup, case, arguments.rounds, results, general)
        print("\n".join(table_lines(setup, CASES, results, general)))


if __name__ == "__main__":
    main()
