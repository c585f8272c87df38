"""Compares predict's weights, cache, state and compute buffer with llama-server's own log.

llama.cpp's test-llama-archs -o DIR writes a small model of nearly every architecture.

Example:
    accounting.py --llama llama.cpp/build/bin --profile p.json --flags '-c 16384' DIR/*.gguf
"""

import argparse
import json
import re
import shlex
import socket
import subprocess
from collections import Counter
from pathlib import Path

MIB = 1 << 20
PARTS = {"model": "weight_bytes", "KV": "cache_bytes", "RS": "state_bytes"}
PARTS |= {"state": "state_bytes", "compute": "compute_bytes"}
KEYS = list(dict.fromkeys(PARTS.values()))
LOGGED_STEP = 0.01 * MIB


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def logged_bytes(server: list[str], flags: list[str]) -> dict[str, float]:
    """The file is not mapped, since a mapped buffer spans the tensors that lie elsewhere."""
    command = [*server, *flags, "--load-mode", "none", "-fit", "off", "--no-warmup", "-v"]
    sizes = dict.fromkeys(KEYS, 0.0)
    with subprocess.Popen(
        [*command, "--port", str(free_port())], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        assert process.stderr
        for line in process.stderr:
            found = re.search(rb" (\w+) buffer size = +([\d.]+) MiB", line)
            if found and found[1].decode() in PARTS:
                sizes[PARTS[found[1].decode()]] += float(found[2]) * MIB
            if b"reserve took" in line:
                break
        process.kill()
    return sizes


def errors_of(predicted: dict[str, int], logged: dict[str, float]) -> dict[str, float]:
    """A difference within the log's rounding is none."""
    return {
        key: 0 if abs(predicted[key] - size) <= LOGGED_STEP else predicted[key] / max(size, 1) - 1
        for key, size in logged.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama-server")
    parser.add_argument("--profile", required=True, help="made with --ggml, of that build")
    parser.add_argument("--flags", default="", help="for both programs")
    parser.add_argument("--plugin", action="store_true", help="run the server with tunemul")
    parser.add_argument("--tunemul", default="build/bin/tunemul")
    given = parser.parse_args()
    server = [given.tunemul, "run", "--"] * given.plugin + [str(given.llama / "llama-server")]
    within: Counter[str] = Counter()
    for model in given.models:
        flags = ["-m", str(model), *shlex.split(given.flags)]
        command = [given.tunemul, "predict", "--profile", given.profile, "--server", "-o", "json"]
        result = subprocess.run([*command, *flags], capture_output=True, text=True)
        logged = logged_bytes(server, flags)
        if not logged["compute_bytes"] or not result.stdout:
            print(f"{model.stem:28}{'llama-server' if result.stdout else 'predict'} refused it")
            within["models"] += not result.stdout
            continue
        document = json.loads(result.stdout)
        errors = errors_of(document if given.plugin else document["without_plugin"], logged)
        guessed = any("guess" in warning for warning in document["warnings"])
        cells = (f"{key[:-6]} {error:+7.1%}" for key, error in errors.items())
        print(f"{model.stem:28}{'  '.join(cells)}{'  guessed' * guessed}", flush=True)
        within.update(["models", *(key for key, error in errors.items() if abs(error) <= 0.03)])
    print(f"Of {within['models']}, within 3%: " + ", ".join(f"{k} {within[k]}" for k in KEYS))


if __name__ == "__main__":
    main()
