"""Runs a plan on a head and two RPC servers on loopback, beside the other splits that fit.

Each round profiles the three, plans, and times every split once, in a new order.
Set --memory so that all three are needed.
"""

import argparse
import json
import os
import random
import re
import shlex
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import accumulate, combinations
from pathlib import Path
from statistics import median
from typing import Any

from divergence import mean_divergence
from llama_bench import run

HEAD_THREADS, SERVER_THREADS = 2, (1, 2)
CONTEXT, GENERATED = 512, 64


@dataclass(frozen=True, order=True)
class Split:
    layers: tuple[int, ...]
    output_on_head: bool

    def __str__(self) -> str:
        return f"{self.layers}, output on {'the head' if self.output_on_head else 'a server'}"


@contextmanager
def serve(command: list[str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*command, "-p", str(address[1])], stdout=quiet, stderr=quiet) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(address) == 0:
                        break
                time.sleep(0.05)
            yield f"{address[0]}:{address[1]}"
        finally:
            server.kill()


def output_of(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, check=False)
    if result.returncode != 0:
        raise SystemExit(result.stderr.decode(errors="replace"))
    return result.stdout.decode(errors="replace")


def split_of(plan: Any) -> Split:
    nodes = plan["nodes"]
    return Split(tuple(node["layers"] for node in nodes), nodes[0]["devices"][0]["output"])


def splits_that_fit(plan: Any, model: Any, cache_bytes: float) -> list[Split]:
    """What a machine needs besides its layers and the output is taken from the plan."""

    def part_bytes(part: Any) -> int:
        return sum(each["bytes"] for each in part["types"])

    sums = [0, *accumulate(part_bytes(layer) + cache_bytes for layer in model["layers"])]
    output = part_bytes(model["output"]) or part_bytes(model["input"])

    def shares(split: Split) -> list[float]:
        ends = list(accumulate(split.layers))
        held = [
            sums[end] - sums[end - count] for end, count in zip(ends, split.layers, strict=True)
        ]
        held[0 if split.output_on_head else -1] += output
        return held

    devices = [node["devices"][0] for node in plan["nodes"]]
    planned = shares(split_of(plan))
    rooms = [
        device["room_bytes"] - device["memory_bytes"] + share
        for device, share in zip(devices, planned, strict=True)
    ]
    count = len(model["layers"])
    every = (
        Split((first, second - first, count - second), on_head)
        for first, second in combinations(range(count), 2)
        for on_head in (False, True)
    )
    return [
        split
        for split in every
        if all(share <= room for share, room in zip(shares(split), rooms, strict=True))
    ]


def bench_flags(split: Split, servers: list[str]) -> list[str]:
    _, first, second = split.layers
    flags = ["-rpc", ",".join(servers), "-ngl", str(first + second + 1)]
    flags += ["-ts", f"{first}/{second + 1}", "-t", str(HEAD_THREADS), "-fa", "1", "-r", "1"]
    return flags + ["-ot", r"^(output|token_embd)\.weight=CPU"] * split.output_on_head


def compare_quality(arguments: argparse.Namespace, plan: Any, folder: Path) -> None:
    program, base = arguments.llama / "llama-perplexity", folder / "base"
    usual = ["-c", CONTEXT, "--chunks", 4, "-f", arguments.text, "--kl-divergence-base"]
    output_of(program, "-m", arguments.f16, *usual, base)
    command_line = re.sub(r" --(cache-ram|ctx-checkpoints) \d+", "", plan["commands"][-1])
    planned = shlex.split(command_line.partition("llama-server")[2])
    for name, command in {
        "llama.cpp on one machine": [program, "-m", arguments.model],
        "the plan": [arguments.tunemul, "run", "--", program, *planned],
    }.items():
        output_of(*command, *usual, folder / "other")
        print(f"KL divergence of {name}: {mean_divergence(base, folder / 'other'):.6f}")


def measure(arguments: argparse.Namespace, servers: list[str], folder: Path) -> None:
    tunemul, model, profile = arguments.tunemul, arguments.model, folder / "profile.json"
    sizes = zip(["head", *servers], arguments.memory.split(","), strict=True)
    memory = ",".join(f"{name}={size}" for name, size in sizes)
    request = ["-c", CONTEXT, "-n", GENERATED, "-t", HEAD_THREADS, "-o", "json"]
    llama_bench = [tunemul, "run", "--", str(arguments.llama / "llama-bench"), "-m", model]
    speeds: dict[Split, list[float]] = defaultdict(list)
    splits: list[Split] = []
    plans = []
    for round_number in range(arguments.rounds):
        probes = ["--probe", "memory,devices,model", "--type", "f16", "--budget", arguments.budget]
        rpc = ["--ggml", arguments.llama, "--rpc", ",".join(servers)]
        output_of(tunemul, "profile", model, "--name", "head", *probes, *rpc, "--save", profile)
        plan = json.loads(output_of(tunemul, "plan", model, profile, "--memory", memory, *request))
        if not splits and not arguments.only_plan:
            counted = json.loads(profile.read_text())["nodes"][0]["model"]
            alone = json.loads(output_of(tunemul, "predict", model, "--profile", profile, *request))
            splits = splits_that_fit(plan, counted, alone["cache_bytes"] / len(counted["layers"]))
        tests = ["-p", str(CONTEXT), "-n", str(GENERATED)]
        own = run([*llama_bench, *bench_flags(split_of(plan), servers), *tests])
        plans.append(plan)
        print(f"{split_of(plan)}: predicted / measured", end="")
        for key, test in (("prompt_tps", f"pp{CONTEXT}"), ("generation_tps", f"tg{GENERATED}")):
            print(
                f", {test} {plan[key]:.1f} / {own[test]:.1f} ({plan[key] / own[test] - 1:+.0%})",
                end="",
            )
        print(flush=True)
        for split in random.Random(round_number).sample(splits, len(splits)):
            flags = [*bench_flags(split, servers), "-p", "0", "-n", str(GENERATED)]
            speeds[split].append(run([*llama_bench, *flags])[f"tg{GENERATED}"])

    for split in sorted(splits):
        best = max(splits, key=lambda split: median(speeds[split]))
        share = median(a / b for a, b in zip(speeds[split], speeds[best], strict=True))
        chosen = sum(split_of(plan) == split for plan in plans)
        print(f"{median(speeds[split]):7.1f}  {share:4.0%} of the best  {split}; planned {chosen}x")
    if arguments.f16:
        compare_quality(arguments, plans[-1], folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--memory", required=True, help="the head's and each server's: 1G,1G,1G")
    parser.add_argument("--llama", type=Path, required=True, help="its bin")
    parser.add_argument("--tunemul", default="build/bin/tunemul")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only-plan", action="store_true", help="time no other split")
    parser.add_argument("--budget", default="6", help="seconds to profile each machine")
    parser.add_argument("--f16", help="the model in F16, to measure KL divergence from")
    parser.add_argument("--text", default="/usr/share/common-licenses/GPL-3")
    arguments = parser.parse_args()
    # Idle threads spin for milliseconds, here on the cores of the next layer's machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    with ExitStack() as stack:
        program = arguments.llama / "ggml-rpc-server"
        if not program.exists():
            program = arguments.llama / "rpc-server"
        server = [arguments.tunemul, "run", "--", str(program), "-t"]
        servers = [stack.enter_context(serve([*server, str(each)])) for each in SERVER_THREADS]
        measure(arguments, servers, Path(stack.enter_context(tempfile.TemporaryDirectory())))


if __name__ == "__main__":
    main()
