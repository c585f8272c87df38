"""An unmodified llama-server gives the same answers through the plug-in as without it."""

import json
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import gguf
import numpy as np
import pytest

from .plugin_log import INFO, share_taken, tally

VOCABULARY = 512
PROMPT = np.random.default_rng(3).integers(3, VOCABULARY, 540).tolist()
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    port: int
    log: str = ""  # once it has ended

    def ask(self, path, body=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}",
            json.dumps(body).encode() if body else None,
            {"Content-Type": "application/json"},
        )
        with DIRECT.open(request, timeout=120) as response:
            return json.load(response)

    def logits(self, prompt):
        """Of the next token, less their mean. The whole words only: a lone byte has no text."""
        request = {"prompt": prompt, "n_predict": 1, "n_probs": VOCABULARY, "temperature": 0}
        answer = self.ask("/completion", {**request, "logit_bias": [[300, 100]]})
        ranked = answer["completion_probabilities"][0]["top_logprobs"]
        values = np.array([item["logprob"] for item in sorted(ranked, key=lambda item: item["id"])])
        assert len(values) == VOCABULARY
        return values - values.mean()

    def conversation(self):
        """A prompt of over one batch, then tokens one at a time, then a short batch."""
        return [self.logits(PROMPT[:end]) for end in (530, 531, 532, 533, 540)]


@contextmanager
def serve(tunemul, host, *flags, with_plugin=True):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Server(probe.getsockname()[1])
    command = [host / "bin" / "llama-server", "--port", str(server.port), *flags]
    with open(tunemul.folder / "server.log", "w+", errors="replace") as log:
        streams = {"stdout": log, "stderr": log}
        process = (
            tunemul.start("run", "--", *command, env=INFO, **streams)
            if with_plugin
            else subprocess.Popen(command, **streams)
        )
        try:
            for _ in range(1200):
                try:
                    server.ask("/health")
                    break
                except OSError:
                    assert process.poll() is None, "the server ended"
                    time.sleep(0.05)
            yield server
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()
            process.wait()
            log.seek(0)
            server.log = log.read()
            print(server.log[-4000:])


def errors(ours, theirs):
    return [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(ours, theirs, strict=True)]


def compare(tunemul, host, *flags, use=Server.conversation):
    with serve(tunemul, host, *flags, with_plugin=False) as alone:
        theirs = use(alone)
    with serve(tunemul, host, *flags) as server:
        ours = use(server)
    assert tally(alone.log)["products"] == 0
    # A near tie between two experts can go either way, which changes that one token.
    assert sorted(errors(ours, theirs))[-2] < 0.03
    return server.log, ours


@pytest.mark.parametrize("kind", ["dense", "experts"])
def test_default_flags(tunemul, host, model, kind):
    log, _ = compare(tunemul, host, "-m", model(kind))
    ran = tally(log)
    assert share_taken(log) > 99
    assert ran["single"] > 0 and ran["largest"] == 512
    assert (ran["experts"] > 0) == (kind == "experts")
    assert (ran["scalings"] > 0) == (kind == "experts")
    assert ran["shared"] > 0
    assert ran["attentions"] >= 2 * 5, "flash attention stays on, and is ours at batch 1 too"
    assert log.count("tunemul: in use on") == 1


@pytest.mark.parametrize(
    ("flags", "takes_attention"),
    [
        (["-fa", "off"], False),
        (["-fa", "on"], True),
        (["-ctk", "q8_0", "-ctv", "q8_0"], True),
        (["-fa", "off", "-ctk", "q8_0"], False),
        (["-ctk", "q4_0", "-ctv", "q4_0"], False),
        (["--no-mmap", "-t", "3"], True),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_other_flags(tunemul, recent_host, model, flags, takes_attention):
    log, _ = compare(tunemul, recent_host, "-m", model(), *flags)
    assert tally(log)["largest"] == 512
    assert (tally(log)["attentions"] > 0) == takes_attention


@pytest.mark.parametrize(
    "quantization", ["Q4_0", "Q8_0", "Q5_K_M", "Q2_K", "IQ4_XS", "MXFP4_MOE", "F16", "BF16"]
)
def test_other_types(tunemul, recent_host, model, quantization):
    log, _ = compare(tunemul, recent_host, "-m", model("experts", quantization))
    assert share_taken(log) > 99


@pytest.mark.parametrize("cache", [[], ["-np", "4"]], ids=["shared cache", "a cache each"])
def test_parallel_requests(tunemul, recent_host, model, cache):
    def at_once(server):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(server.logits, [PROMPT[i * 40 : i * 70 + 9] for i in range(8)]))

    log, _ = compare(tunemul, recent_host, "-m", model(), *cache, use=at_once)
    assert tally(log)["attentions"] > 0


def test_embeddings(tunemul, recent_host, model):
    def embed(server):
        answer = server.ask("/v1/embeddings", {"input": [PROMPT[:n] for n in (5, 60, 300)]})
        return [np.array(item["embedding"]) for item in answer["data"]]

    flags = ["-m", model(), "--embeddings", "--pooling", "mean"]
    log, _ = compare(tunemul, recent_host, *flags, use=embed)
    assert tally(log)["products"] > 0


def test_lora_adapter(tunemul, recent_host, model):
    writer = gguf.GGUFWriter(tunemul.folder / "adapter.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 32)
    random = np.random.default_rng(5)
    for name, rows in (("blk.0.attn_q", 256), ("blk.1.ffn_up", 512)):
        for side, shape in (("a", (32, 256)), ("b", (rows, 32))):
            values = random.standard_normal(shape) / shape[1] ** 0.5
            writer.add_tensor(f"{name}.weight.lora_{side}", values.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    _, adapted = compare(tunemul, recent_host, "-m", model(), "--lora", writer.path)
    with serve(tunemul, recent_host, "-m", model()) as server:
        assert min(errors(adapted, server.conversation())) > 0.1
