"""Prints the kernels' tables of docs/benchmarks.md, from runs of `tunemul bench`.

Example:
    kernel_table.py --ggml ggml/build/src --ik ik_llama.cpp/build/ggml/src
"""

import argparse
import json
import subprocess
from collections.abc import Iterable
from statistics import median
from typing import Any

QUANTIZED = """
    iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s q2_K q3_K q4_0 q4_1 q4_K iq4_nl iq4_xs mxfp4
    q5_0 q5_1 q5_K q6_K q8_0 q1_0 tq1_0 tq2_0 q2_0 nvfp4
"""
NOT_IN_IK = ["q1_0", "tq1_0", "tq2_0", "q2_0", "nvfp4", "f8_e4m3"]
FLOATS = ["f16", "bf16", "f32", "f8_e4m3"]
SMALL_BATCHES = [2, 3, 4, 6, 8, 9, 12, 16]
# Real matrices, with the batches that they meet; the last fills no tile.
SHAPES = {
    "256x2048": [1, 16, 512],
    "768x2048": [1, 16, 512],
    "4096x14336": [1, 16, 128],
    "128256x4096": [1, 4],
    "1003x2816": [1, 7, 61],
}
NEGLIGIBLE_ERROR = 1e-5

Result = dict[str, Any]


def joined(items: Iterable[object]) -> str:
    return ",".join(map(str, items))


def print_table(heading: list[str], rows: Iterable[list[str]]) -> None:
    print(f"| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


class Tables:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.types: list[str] = arguments.types.split(",")

    def bench(self, types: list[str], batches: list[int], *flags: str) -> list[Result]:
        command = [self.arguments.tunemul, "bench", "-o", "json", "--type", joined(types)]
        command += ["--batch", joined(batches), "--passes", str(self.arguments.rounds), *flags]
        results: list[Result] = json.loads(subprocess.check_output(command))["results"]
        return results

    def type_row(self, name: str) -> list[str]:
        batches = [1, *SMALL_BATCHES, 512]
        peers = [self.arguments.ggml, *([] if name in NOT_IN_IK else [self.arguments.ik])]
        runs = [self.bench([name], batches, "--vs", peer) for peer in peers]
        row = [name]
        for run in runs:
            speedups = [result["speedup"] for result in run]
            row += [f"{value:.2f}" for value in (speedups[0], min(speedups[1:-1]), speedups[-1])]
        row += [""] * 3 * (2 - len(runs))
        by_batch = dict(zip(batches, runs[0], strict=True))
        row += [f"{4 * by_batch[1]['gflops'] / by_batch[4]['gflops']:.1f}"]
        errors = [
            result[key] / result[f"peer_{key}"]
            for result in runs[0]
            for key in ("rel_error", "outlier_rel_error")
            if result[key] > NEGLIGIBLE_ERROR
        ]
        return [
            *row,
            f"{median(run[0]['bandwidth_percent'] for run in runs):.0f}%",
            f"{median(run[-1]['gflops'] for run in runs):.0f}",
            f"{median(run[-1]['ceiling_percent'] for run in runs):.0f}%",
            f"{max(errors):.2f}" if errors else "",
        ]

    def peers(self) -> None:
        heading = ["Type", "ggml 1", "2-16", "512", "ik 1", "2-16", "512"]
        heading += ["4 over 1", "Bandwidth", "GFLOPS", "Ceiling", "Error"]
        print_table(heading, map(self.type_row, self.types))

    def shape_row(self, shape: str) -> list[str]:
        results = self.bench(
            self.types, SHAPES[shape], "--shape", shape, "--vs", self.arguments.ggml
        )
        row = [shape.replace("x", " x "), ", ".join(map(str, SHAPES[shape]))]
        for floats in (False, True):
            own = [result for result in results if (result["type"] in FLOATS) == floats]
            worst = min(own, key=lambda result: result["speedup"], default=None)
            row += [f"{worst['speedup']:.2f} ({worst['type']}, {worst['batch']})" if worst else ""]
            row += [f"{median(result['speedup'] for result in own):.2f}" if own else ""]
        return row

    def shapes(self) -> None:
        heading = ["N x K", "Batches", "Quantized: lowest", "Median", "Floats: lowest", "Median"]
        print_table(heading, map(self.shape_row, SHAPES))

    def blas(self) -> None:
        """Each round runs SGEMM on F32 weights, and then each of our float kernels."""
        speedups: dict[str, list[float]] = {name: [] for name in FLOATS}
        for _ in range(self.arguments.rounds):
            (sgemm,) = self.bench(["f32"], [512], "--backend", "blas")
            for result in self.bench(FLOATS, [512], "--backend", "cpu"):
                speedups[result["type"]].append(result["gflops"] / sgemm["gflops"])
        row = [f"{median(values):.2f}" for values in speedups.values()]
        print_table(["Batch 512", *FLOATS], [["Over SGEMM", *row]])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ggml", required=True, help="the folder with ggml's libraries")
    parser.add_argument("--ik", required=True, help="the folder with ik_llama.cpp's libggml")
    parser.add_argument("--tunemul", default="build/bin/tunemul")
    parser.add_argument("--types", default=joined([*QUANTIZED.split(), *FLOATS]))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["peers", "shapes", "blas"])
    arguments = parser.parse_args()
    tables = Tables(arguments)
    for name in [arguments.only] if arguments.only else ["peers", "shapes", "blas"]:
        getattr(tables, name)()


if __name__ == "__main__":
    main()
