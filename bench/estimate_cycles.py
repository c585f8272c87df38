"""Estimates the inner loops' cycles with llvm-mca, for the Arm kernels, which are unmeasured.

The kernels are compiled as the build folder says, which must be an optimized one. llvm-mca takes
every load for a first-level hit, and needs to be version 19 or later for these CPUs.

Example:
    scripts/cross.sh build-aarch64-optimized
    estimate_cycles.py --mca llvm-mca-19 build-aarch64-optimized
"""

import argparse
import json
import re
import shlex
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Target(NamedTuple):
    cpus: list[str]
    multiply: str
    products: int  # of bytes, in one multiply


class Kernel(NamedTuple):
    name: str
    source: str
    function: str
    weight_bytes: float = 0  # for a dot kernel
    multiply: str | None = None  # where it is not the instruction set's


TARGETS = {
    "dotprod": Target(["neoverse-n1", "neoverse-v2"], "sdot", 16),
    "i8mm": Target(["neoverse-v1", "neoverse-n2", "neoverse-v2"], "smmla", 32),
}
TILES = [
    Kernel("q4_0, q8_0", "sums32/tile_blocks.c", "tile"),
    Kernel("q3_K", "sums32/tile_folded.c", "tile_q3_k"),
    Kernel("q4_K", "sums32/tile_groups.c", "light_runs"),
    Kernel("q6_K", "sums32/tile_groups.c", "light_groups"),
    Kernel("f32", "floats/tile.c", "tile_few", multiply="fmla"),
]
DOTS = [
    Kernel("q4_0", "dots/blocks.c", "add_q4_0", 18 / 32),
    Kernel("q4_K", "dots/groups_32.c", "add_q4_k", 144 / 256),
    Kernel("q6_K", "dots/groups_16.c", "add_q6_k", 210 / 256),
    Kernel("q8_0", "dots/bytes.c", "add_q8_0", 34 / 32),
]
ITERATIONS = 200
BRANCH = re.compile(r"(ret|b|bl|b\.?(eq|ne|[gl][tes]|h[is]|c[cs]|lo|mi|pl)|[ct]bn?z)\b")
PREFETCH = re.compile(r"prfu?m")

Loop = list[str]


def run(command: list[str], text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"this failed: {shlex.join(command)}\n{done.stderr}")
    return done.stdout


def read_commands(folder: Path) -> dict[tuple[str, str], str]:
    """The compile command of each instruction set and source, as named under vector/."""
    commands = {}
    for entry in json.loads((folder / "compile_commands.json").read_text()):
        target = re.search(r"-DTM_TARGET=(\w+)", entry["command"])
        if target and "-DTM_ROLLED" not in entry["command"]:
            commands[target[1], entry["file"].rpartition("/vector/")[2]] = entry["command"]
    for isa in TARGETS:
        if (isa, TILES[0].source) not in commands:
            raise SystemExit(f"{folder} is no optimized build of {isa}")
    return commands


@cache
def assembly(command: str) -> str:
    words = shlex.split(command)
    words[words.index("-o") + 1] = "-"
    return run([*words, "-S"])


def straight_loops(text: str, function: str) -> Iterator[Loop]:
    """Each run of instructions that has one branch, back to its start."""
    name = rf"{function}(?:\.\S+)?"  # GCC adds a suffix where it changes the parameters
    body = re.search(rf"^{name}:$(.*?)^\s*\.size\s+{name},", text, re.M | re.S)
    lines: Loop = []
    starts: dict[str, int] = {}
    for line in map(str.strip, body[1].splitlines() if body else []):
        if line.endswith(":"):
            starts[line[:-1]] = len(lines)
        elif BRANCH.match(line):
            if (label := line.split()[-1]) in starts:
                yield [*lines[starts[label] :], line]
            lines, starts = [], {}
        elif line and not line.startswith((".", "#", "//")):
            lines.append(line)


def select(loop: Loop, mnemonic: str) -> Loop:
    return [line for line in loop if mnemonic in line.split()[:2]]


def inner_loop(text: str, kernel: Kernel, mnemonic: str) -> Loop:
    """Of the loops that fetch weights, a tile's for most rows, or a dot kernel's for one."""
    loops = [
        loop
        for loop in straight_loops(text, kernel.function)
        if select(loop, mnemonic) and any(map(PREFETCH.match, loop))
    ]
    if not loops:
        raise SystemExit(f"{kernel.source} has no loop of {mnemonic} in {kernel.function}")
    choose = min if kernel.weight_bytes else max
    # smmla takes three rows for four, and doubles the last with `dup`.
    return choose(loops, key=lambda loop: (len(select(loop, mnemonic)), -len(select(loop, "dup"))))


def simulate(mca: str, cpu: str, loop: Loop) -> tuple[float, float]:
    """Cycles for each turn, and the fewest that the CPU's ports would allow."""
    command = [mca, "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={ITERATIONS}", "-json"]
    summary = json.loads(run(command, "\n".join(loop) + "\n"))["CodeRegions"][0]["SummaryView"]
    return summary["TotalCycles"] / ITERATIONS, summary["BlockRThroughput"]


def table_rows(
    kernels: list[Kernel], commands: dict[tuple[str, str], str], mca: str, loops: Path | None
) -> Iterator[str]:
    for isa, target in TARGETS.items():
        for kernel in kernels:
            if (isa, kernel.source) not in commands:
                continue  # it uses those of the set that it extends
            mnemonic = kernel.multiply or target.multiply
            loop = inner_loop(assembly(commands[isa, kernel.source]), kernel, mnemonic)
            if loops:
                (loops / f"{isa}-{kernel.function}.s").write_text("\n".join(loop) + "\n")
            alone = select(loop, mnemonic)
            for cpu in target.cpus:
                cycles, _ = simulate(mca, cpu, loop)
                _, ceiling = simulate(mca, cpu, alone)
                streamed = len(alone) * target.products * kernel.weight_bytes
                last = f"{streamed / cycles:.1f}" if streamed else f"{ceiling / cycles:.0%}"
                cells = [isa, cpu, kernel.name, len(loop), f"{cycles:.1f}", f"{ceiling:.1f}", last]
                yield f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a configured build folder")
    parser.add_argument("--mca", default="llvm-mca", help="the llvm-mca to run")
    parser.add_argument("--loops", type=Path, help="a folder to write the loops' assembly to")
    options = parser.parse_args()
    commands = read_commands(options.folder)
    if options.loops:
        options.loops.mkdir(parents=True, exist_ok=True)
    version = run([options.mca, "--version"]).splitlines()[0].strip()
    print(f"Estimates that no hardware has confirmed, by llvm-mca ({version}).")
    for title, kernels, last in [
        ("Tile kernel", TILES, "Share of that ceiling"),
        ("Dot kernel, batch 1", DOTS, "Bytes of weights a cycle"),
    ]:
        print(f"\n| Set | CPU | {title} | Instructions | Cycles | Multiplies alone | {last} |")
        print("|---|---|---|---:|---:|---:|---:|")
        for row in table_rows(kernels, commands, options.mca, options.loops):
            print(row, flush=True)


if __name__ == "__main__":
    main()
