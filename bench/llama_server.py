"""Runs llama-server commands in turn on one long prompt, and prints the speeds that they report.

Example:
    llama_server.py --flags '-m model.gguf' 'tunemul run -- llama-server' llama-server
"""

import json
import random
import socket
import subprocess
import time
import urllib.request
from functools import partial
from typing import Any

from llama_bench import commands_parser, interleave

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def complete(port: int, prompt: list[int], tokens: int) -> Any:
    body = {"prompt": prompt, "n_predict": tokens, "ignore_eos": True}
    # A lone byte is no text, and the server refuses to return it.
    body["logit_bias"] = [[token, False] for token in range(259)]
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/completion",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    with DIRECT.open(request) as response:
        return json.load(response)["timings"]


def wait_until_ready(process: subprocess.Popen[bytes], port: int) -> None:
    while process.poll() is None:
        try:
            DIRECT.open(f"http://127.0.0.1:{port}/health").close()
            return
        except OSError:
            time.sleep(0.1)
    raise SystemExit(f"this ended: {process.args!r}")


def run(prompt_tokens: int, tokens: int, command: list[str]) -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    prompt = random.Random(1).choices(range(259, 10000), k=prompt_tokens)
    with subprocess.Popen([*command, "--port", str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until_ready(process, port)
            timings = complete(port, prompt, tokens)
        finally:
            process.terminate()
    return {"prompt": timings["prompt_per_second"], "generation": timings["predicted_per_second"]}


if __name__ == "__main__":
    parser = commands_parser(__doc__)
    parser.add_argument("--prompt", type=int, default=6144, help="tokens")
    parser.add_argument("--generate", type=int, default=64, help="tokens")
    given = parser.parse_args()
    interleave(
        given.commands, given.flags, given.rounds, partial(run, given.prompt, given.generate)
    )
