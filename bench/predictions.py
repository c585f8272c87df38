"""Compares tunemul predict with llama-bench, with the plug-in and without.

A round profiles the machine for a model, as predict does, and then runs that model. A cell is
predicted / measured, both medians over the rounds, with the median of the rounds' own errors. The
folder keeps every round, so that more can be added, and with --rounds 0 judged again.

Example:
    predictions.py --llama llama.cpp/build/bin --folder /tmp/rounds models/*.gguf
"""

import argparse
import json
import subprocess
from pathlib import Path
from statistics import median

from llama_bench import run

PROMPT, GENERATED = 512, 32
TESTS = {"prompt_tps": f"pp{PROMPT}", "generation_tps": f"tg{GENERATED}"}
ENGINES = ("plug-in", "llama.cpp")


def output_of(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def request(given: argparse.Namespace) -> list[str]:
    """The flags that llama-bench and predict share."""
    lengths = ["-p", PROMPT, "-n", GENERATED, "-d", given.depth, "-t", given.threads]
    return [*map(str, lengths), "-fa", "1"]


def rounds_of(given: argparse.Namespace, model: Path) -> list[Path]:
    return sorted(given.folder.glob(f"{model.stem}.{given.depth}.*.json"))


def add_round(given: argparse.Namespace, model: Path) -> None:
    number = len(rounds_of(given, model))
    probes = ["--probe", "cpu,memory,devices", "--backend", "cpu", "--type", "f16"]
    probes += ["--passes", given.passes, "-t", given.threads, "--ggml", given.llama]
    record = json.loads(output_of(given.tunemul, "profile", model, *probes, "-o", "json"))
    if record["nodes"][0].get("busy_percent"):
        return
    for engine in ENGINES[:: -1 if number % 2 else 1]:
        command = [given.tunemul, "run", "--"] if engine == "plug-in" else []
        command += [str(given.llama / "llama-bench"), "-m", str(model), "-r", "1"]
        speeds = run([*command, *request(given)])
        record[engine] = {name.split()[0]: speed for name, speed in speeds.items()}
    (given.folder / f"{model.stem}.{given.depth}.{number}.json").write_text(json.dumps(record))


def cells_of(given: argparse.Namespace, model: Path) -> list[tuple[float, float, float]]:
    """Predicted, measured and the error, for each engine and test."""
    pairs: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for path in rounds_of(given, model):
        flags = ["--profile", path, *request(given), "-o", "json"]
        ours = json.loads(output_of(given.tunemul, "predict", model, *flags))
        measured = json.loads(path.read_text())
        for engine, predicted in zip(ENGINES, (ours, ours["without_plugin"]), strict=True):
            for key, test in TESTS.items():
                pairs.setdefault((engine, key), []).append((predicted[key], measured[engine][test]))
    return [
        (median(a for a, _ in each), median(b for _, b in each), median(a / b - 1 for a, b in each))
        for each in pairs.values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama-bench")
    parser.add_argument("--folder", type=Path, required=True, help="for the rounds")
    parser.add_argument("--tunemul", default="build/bin/tunemul")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--depth", type=int, default=0)
    parser.add_argument("--passes", type=int, default=3, help="of each profile")
    parser.add_argument("--rounds", type=int, default=5, help="to add")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for _ in range(given.rounds):
        for model in given.models:
            add_round(given, model)

    titles = [f"{engine}, {test}" for engine in ENGINES for test in TESTS.values()]
    print(f"| Model | {' | '.join(titles)} |\n|{'---|' * (len(titles) + 1)}")
    errors = []
    for model in given.models:
        cells = cells_of(given, model)
        errors += [abs(error) for _, _, error in cells]
        texts = (f"{ours:.0f} / {real:.0f} ({error:+.0%})" for ours, real, error in cells)
        print(f"| {model.stem} | {' | '.join(texts)} |")
    print(f"\nMedian error {median(errors):.1%}, worst {max(errors):.1%}")


if __name__ == "__main__":
    main()
