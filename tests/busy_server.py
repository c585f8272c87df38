"""Keeps llama-server busy through the plug-in, and fails if its memory does not stay level.

Usage: PYTHONPATH=bench busy_server.py [--minutes 15] [--threads 2] [HOST_FOLDER]
"""

import argparse
import os
import random
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conftest import PROGRAM, Tunemul
from hosts.plugin_log import tally
from hosts.test_server import VOCABULARY, serve
from random_model import Sizes, write_model

SLOTS, CONTEXT, READINGS = 4, 1024, 15
SIZES = Sizes(2, 256, 256, 4, 2, VOCABULARY, experts=8, experts_used=2)
ALLOWED_GROWTH_KIB = 2048


def send_requests(server, seed, deadline):
    chance, count = random.Random(seed), 0
    while time.monotonic() < deadline:
        prompt = chance.choices(range(3, VOCABULARY), k=round(900 ** chance.random()))
        tokens = chance.randint(1, 64)
        # Only whole words may follow: the server refuses a lone byte, which is no text.
        bias = [[token, False] for token in range(259)]
        answer = server.ask(
            "/completion", {"prompt": prompt, "n_predict": tokens, "logit_bias": bias}
        )
        assert answer["tokens_predicted"] == tokens, answer
        count += 1
    return count


def read_status(process_id):
    """KiB of memory that is not mapped from a file, threads and open files."""
    folder = Path("/proc") / str(process_id)
    status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
    return int(status["RssAnon"]), int(status["Threads"]), len(list((folder / "fd").iterdir()))


def find_child():
    (child,) = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    return int(child)


def keep_busy(folder, host, seconds, threads):
    source, model = folder / "f16.gguf", folder / "model.gguf"
    write_model(source, SIZES)
    quantize = [host / "bin" / "llama-quantize", source, model, "Q4_K_M"]
    subprocess.run(quantize, check=True, capture_output=True)
    # The server's own cache of prompts would grow to 8 GiB.
    flags = ["-m", model, "--cache-ram", "0", "-t", str(threads), "-np", str(SLOTS)]
    flags += ["-c", str(SLOTS * CONTEXT)]
    memory = []
    with serve(Tunemul(folder), host, *flags) as server, ThreadPoolExecutor(SLOTS) as pool:
        deadline = time.monotonic() + seconds
        clients = [pool.submit(send_requests, server, seed, deadline) for seed in range(SLOTS)]
        for _ in range(READINGS):
            time.sleep(seconds / READINGS)
            status = read_status(find_child())
            print("{} KiB, {} threads, {} open files".format(*status), flush=True)
            memory.append(status[0])
        requests = sum(client.result() for client in clients)
    ran = tally(server.log)
    print(f"{requests} requests, {ran['matmuls']} matmuls, {ran['attentions']} attentions")
    assert ran["matmuls"] > 0, "the plug-in took no part"
    # In the first third, buffers still grow to the largest batch.
    growth = memory[-1] - max(memory[: READINGS // 3])
    assert growth <= ALLOWED_GROWTH_KIB, f"memory grew by {growth} KiB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", nargs="?", type=Path, default=PROGRAM.parents[1] / "hosts" / "9222")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    os.environ["OMP_WAIT_POLICY"] = "passive"
    with tempfile.TemporaryDirectory() as scratch:
        keep_busy(
            Path(scratch), arguments.host.resolve(), 60 * arguments.minutes, arguments.threads
        )
