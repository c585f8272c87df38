"""Compares predict's memory with llama-server's: at its start, and at most over many chats.

The chats are random tokens, and run in every slot at once. It needs Linux.

Example:
    chats.py --llama llama.cpp/build/bin --profile p.json --flags '-c 4096 -cram 512' model.gguf
"""

import argparse
import json
import random
import re
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from accounting import MIB, free_port
from predictions import output_of

open_directly = build_opener(ProxyHandler({})).open


def resident_bytes(process: int, key: str) -> int:
    found = re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    assert found
    return int(found[1]) << 10


def wait_for(server: subprocess.Popen[bytes], url: str) -> None:
    while server.poll() is None:
        try:
            open_directly(f"{url}/health").close()
            return
        except OSError:
            time.sleep(0.1)
    raise SystemExit("llama-server ended")


def chat(given: argparse.Namespace, url: str, seed: int) -> None:
    tokens: list[int] = []
    choose = random.Random(seed).choices
    for _ in range(given.turns):
        tokens += choose(range(300, 500), k=given.tokens)
        request = {"prompt": tokens, "n_predict": 2, "return_tokens": True}
        request["grammar"] = "root ::= [a-z]+"  # random weights would give invalid text
        with open_directly(f"{url}/completion", json.dumps(request).encode()) as answer:
            tokens += json.load(answer)["tokens"]


def compare(given: argparse.Namespace, model: Path) -> str:
    flags, port = ["-m", str(model), *shlex.split(given.flags)], free_port()
    predict = [given.tunemul, "predict", "--profile", given.profile, "--server", "-o", "json"]
    document = json.loads(output_of(*predict, *flags))
    predicted = document if given.plugin else document["without_plugin"]
    command = [given.tunemul, "run", "--"] * given.plugin + [str(given.llama / "llama-server")]
    quiet, url = subprocess.DEVNULL, f"http://127.0.0.1:{port}"
    command += [*flags, "--port", str(port)]
    with subprocess.Popen(command, stdout=quiet, stderr=quiet) as server:
        try:
            wait_for(server, url)
            measured = {"memory_bytes": resident_bytes(server.pid, "VmRSS")}
            with ThreadPoolExecutor(document["slots"]) as pool:
                list(pool.map(partial(chat, given, url), range(given.chats)))
            measured["peak_memory_bytes"] = resident_bytes(server.pid, "VmHWM")
        finally:
            server.kill()
    return " | ".join(
        f"{predicted[key] / MIB:.0f} / {size / MIB:.0f} ({predicted[key] / size - 1:+.1%})"
        for key, size in measured.items()
    )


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
    parser.add_argument("--chats", type=int, default=12)
    parser.add_argument("--turns", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=128, help="in a turn")
    given = parser.parse_args()
    print("| Model | At start, MiB | At most, MiB |\n|---|---|---|")
    for model in given.models:
        print(f"| {model.stem} | {compare(given, model)} |", flush=True)


if __name__ == "__main__":
    main()
