"""Serves a model with each Ollama in turn, and prints its median speed and the first's over it.

Example:
    ollama.py --flags 'model.gguf 2' with-tunemul/bin/ollama stock/bin/ollama

The flags are the model's file and the number of threads.
"""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from llama_bench import commands_parser, interleave


class Ollama:
    """A server on the loopback, whose home is a folder of ours."""

    def __init__(self, program: str | Path, home: Path, variables: dict[str, str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.program, self.home, self.log = program, home, home / "log"
        own = {"HOME": str(home), "OLLAMA_HOST": self.address, "OLLAMA_NO_CLOUD": "1"}
        self.env = {**os.environ, **own, "OLLAMA_MODELS": str(home / "models"), **variables}

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        data = json.dumps(body).encode() if body else None
        with build_opener(ProxyHandler({})).open(
            f"http://{self.address}/api/{path}", data
        ) as reply:
            return json.load(reply)

    def has_model(self) -> bool | None:
        """None until it listens."""
        try:
            return bool(self.ask("tags")["models"])
        except OSError:
            return None

    def create(self, model: Path) -> None:
        recipe = self.home / "Modelfile"
        recipe.write_text(f'FROM "{model.resolve()}"\n')
        command = [self.program, "create", "model", "-f", recipe]
        subprocess.run(command, env=self.env, check=True, capture_output=True)

    def generate(self, prompt: str, tokens: int, threads: int) -> Any:
        options = {"num_predict": tokens, "num_thread": threads, "temperature": 0, "num_ctx": 1024}
        body = {"model": "model", "prompt": prompt, "raw": True, "stream": False, "logprobs": True}
        return self.ask("generate", {**body, "options": options})


@contextmanager
def serving(program: str | Path, home: Path, model: Path, **variables: str) -> Iterator[Ollama]:
    ollama = Ollama(program, home, variables)
    with ollama.log.open("w") as log:
        server = subprocess.Popen([program, "serve"], env=ollama.env, stdout=log, stderr=log)
    try:
        while ollama.has_model() is None:
            if server.poll() is not None:
                raise SystemExit(ollama.log.read_text())
            time.sleep(0.05)
        if not ollama.has_model():
            ollama.create(model)
        yield ollama
    finally:
        server.terminate()
        server.wait()


def measure(words: list[str], home: Path) -> dict[str, float]:
    program, model, threads = words
    with serving(program, home, Path(model)) as ollama:
        generation = ollama.generate("a", 33, int(threads))
        prompt = ollama.generate("0123456789" * 51, 1, int(threads))
    return {
        "prompt": 1e9 * prompt["prompt_eval_count"] / prompt["prompt_eval_duration"],
        "generation": 1e9 * generation["eval_count"] / generation["eval_duration"],
    }


if __name__ == "__main__":
    given = commands_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        interleave(
            given.commands, given.flags, given.rounds, lambda words: measure(words, Path(folder))
        )
