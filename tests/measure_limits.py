"""Prints the CPU time and peak memory of refusing each file that is past a limit, and of reading
files of the usual size and of 10 and 100 times that. Needs GNU time.

Usage: PYTHONPATH=bench measure_limits.py [PART_OF_A_NAME]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import ggjt_files
from conftest import PROGRAM
from gguf import GGMLQuantizationType as Type
from large_files import DATA, PAST_LIMITS, profile, sample_node, write, write_gguf, write_store

RUNS = 3
SETTINGS = os.environ | {"TUNEMUL_BACKENDS": "cpu"}
PREDICT = ("predict", "--profile", DATA / "profile-version-1.json")


def run_once(arguments, status):
    # A child of this process would start with its peak memory.
    command = ["time", "-f", "%M", PROGRAM, *arguments]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=SETTINGS, text=True, **streams) as process:
        messages = process.stderr.read()
        _, outcome, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(outcome) == status, messages
    return 1000 * (usage.ru_utime + usage.ru_stime), int(messages.split()[-1]) / 1024


def measure(*arguments, status=0):
    times, peaks = zip(*[run_once(arguments, status) for _ in range(RUNS)], strict=True)
    return f"{statistics.median(times):.0f} ms, {max(peaks):.0f} MiB"


def growing_files(path):
    """Each makes a file of so many times the usual size, and gives the arguments that read it."""
    tune = ["tune", "--type", "q8_0", "--shape", "64x64", "--effort", "quick", "--store", path]
    subprocess.run([PROGRAM, *tune], env=SETTINGS, check=True, capture_output=True)
    (entry,) = json.loads(path.read_text())["machines"]
    curves = entry["shapes"][0]["strategies"]
    slow = [{"batch": i + 1, "stage_us": [0, 1e9, 0], "noise": 0} for i in range(10)]
    slow_device = curves[0] | {"device": "a card", "samples": slow}
    slow_device["stages"] = [stage | {"backend": "cuda"} for stage in curves[0]["stages"]]
    node = sample_node()

    def store(shapes):
        return "show", "tinyllama-1.1b:q8_0", "--store", write_store(path, entry, shapes)

    def ggjt(layers):
        ggjt_files.write_ggjt(path, ggjt_files.llama(Type.Q4_0, layers), layers=layers)
        return *PREDICT, path

    def rates(times):
        """Each at a batch of its own."""
        own = node["devices"][0]
        many = [rate | {"batch": i + 1} for i, rate in enumerate(own["rates"] * 2 * times)]
        document = profile(node | {"devices": [own | {"rates": many}]})
        return "predict", "llama-7b:q4_K", "--profile", write(path, document)

    return {
        "GGUF, 1000 tensors": lambda x: (*PREDICT, write_gguf(path, tensors=1000 * x)),
        "GGUF, 80,000 tokens": lambda x: (*PREDICT, write_gguf(path, tokens=80_000 * x)),
        "GGUF, 50 keys": lambda x: (*PREDICT, write_gguf(path, keys=50 * x)),
        "GGUF, 10 shards": lambda x: (*PREDICT, write_gguf(path, 100 * x, shards=10 * x)),
        "GGJT, 32 layers": lambda x: ggjt(32 * x),
        "Store, 10 shapes": lambda x: store({n + 1: curves for n in range(10 * x)}),
        "Store, 2000 shapes with no times": lambda x: store({n + 1: [] for n in range(2000 * x)}),
        "Store, 100 strategies": lambda x: store(
            {64: [slow_device] * 50 * x + curves[:1] * 50 * x}
        ),
        "Profile, 2 nodes": lambda x: ("profile", "--load", write(path, profile(*[node] * 2 * x))),
        "Profile, 32 rates of a device": rates,
    }


if __name__ == "__main__":
    wanted = sys.argv[1] if len(sys.argv) > 1 else ""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "file"
        for name, make in growing_files(path).items():
            if wanted in name:
                print(f"| {name} |", *[f"{measure(*make(x))} |" for x in (1, 10, 100)], flush=True)
        for name, (command, contents, length, _) in PAST_LIMITS.items():
            if wanted in f"past {name}":
                print(
                    f"| {name} | {measure(*command, write(path, contents(), length), status=1)} |"
                )
