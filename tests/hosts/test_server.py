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

from .plugin_log import INFO, all_is_ours, share_taken, tally

VOCABULARY = 512
PROMPT = np.random.default_rng(3).integers(3, VOCABULARY, 540).tolist()
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    port: int
    log: str = ""  # once it has ended

    def open(self, path, body=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}",
            json.dumps(body).encode() if body else None,
            {"Content-Type": "application/json"},
        )
        return DIRECT.open(request, timeout=120)

    def ask(self, path, body=None):
        with self.open(path, body) as response:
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
    assert tally(alone.log)["matmuls"] == 0
    # A near tie between two experts can go either way, which changes that one token.
    assert sorted(errors(ours, theirs))[-2] < 0.03
    return server.log, ours


@pytest.mark.parametrize("kind", ["dense", "experts"])
def test_default_flags(tunemul, host, model, kind):
    log, _ = compare(tunemul, host, "-m", model(kind))
    ran = tally(log)
    assert all_is_ours(log)
    assert ran["single"] > 0 and ran["largest"] == 512
    assert (ran["experts"] > 0) == (kind == "experts")
    assert ran["attentions"] >= 2 * 5, "flash attention stays on, and is ours at batch 1 too"
    assert log.count("tunemul: active") == 1


def assert_nearly_all_is_ours(log):
    """A small hybrid has matrices of too few rows for our kernels."""
    ran = tally(log)
    assert share_taken(log) > 99 and ran["attentions"] == ran["all_attentions"] > 0
    assert ran["all_nodes"] - ran["nodes"] == ran["all_matmuls"] - ran["matmuls"]


@pytest.mark.parametrize(
    ("family", "mix"),
    [("experts", "q4_k_m"), ("hybrid", "q4"), ("latent", "q4"), ("sinks", "mxfp4")],
)
def test_families(tunemul, current_host, family_model, family, mix):
    log, _ = compare(tunemul, current_host, "-m", family_model(family, mix))
    assert_nearly_all_is_ours(log)


@pytest.mark.parametrize(
    "flags",
    [
        "-fa off",
        "-fa off -ctk q8_0",
        "-ctk q8_0 -ctv q8_0",
        "-ctk q4_0 -ctv q4_0",
        "-ctk bf16 -ctv bf16",
        "-ctk q8_0 -ctv q5_1",
        "--load-mode none -t 1",
    ],
)
def test_other_flags(tunemul, current_host, model, flags):
    log, _ = compare(tunemul, current_host, "-m", model(), *flags.split())
    ran = tally(log)
    assert share_taken(log) == 100 and ran["attentions"] == ran["all_attentions"]
    assert (ran["attentions"] == 0) == ("off" in flags)


@pytest.mark.parametrize(
    "quantization", ["Q4_0", "Q8_0", "Q5_K_M", "Q2_K", "IQ4_XS", "MXFP4_MOE", "F16", "BF16"]
)
def test_other_types(tunemul, recent_host, model, quantization):
    log, _ = compare(tunemul, recent_host, "-m", model("experts", quantization))
    assert share_taken(log) > 99


def at_once(server):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(server.logits, [PROMPT[i * 40 : i * 70 + 9] for i in range(8)]))


@pytest.mark.parametrize("cache", ["", "-np 4"], ids=["shared cache", "a cache each"])
def test_parallel_requests(tunemul, host, model, cache):
    log, _ = compare(tunemul, host, "-m", model(), *cache.split(), use=at_once)
    assert all_is_ours(log) and tally(log)["attentions"] > 0


def test_parallel_requests_to_a_hybrid_with_a_quantized_cache(tunemul, current_host, family_model):
    flags = ["-m", family_model("hybrid", "q4"), "-ctk", "q8_0", "-ctv", "q8_0"]
    log, _ = compare(tunemul, current_host, *flags, use=at_once)
    assert_nearly_all_is_ours(log)


def test_a_cancelled_request(tunemul, current_host, model):
    def cancel_and_go_on(server):
        request = {"prompt": PROMPT, "n_predict": 7000, "ignore_eos": True, "stream": True}
        with server.open("/completion", request) as stream:
            stream.readline()
        return server.conversation()

    log, _ = compare(tunemul, current_host, "-m", model(), use=cancel_and_go_on)
    assert all_is_ours(log) and tally(log)["graphs"] < 7000


def test_speculation_runs_two_contexts(tunemul, current_host, model):
    flags = ["-m", model(), "-md", model("dense", "Q8_0"), "--spec-type", "draft-simple"]
    with serve(tunemul, current_host, *flags, "--spec-draft-p-min", "0") as server:
        request = {"prompt": PROMPT[:50], "n_predict": 40, "temperature": 0, "ignore_eos": True}
        timings = server.ask("/completion", request)["timings"]
    assert timings["draft_n_accepted"] > 0
    assert all_is_ours(server.log) and server.log.count("tunemul: ran") == 2


def test_imatrix_sees_the_same_activations(tunemul, current_host, family_model):
    """Its callback cuts the graph after each matmul, and reads that node's sources."""
    text = tunemul.folder / "text"
    text.write_text("".join(chr(32 + token % 90) for token in PROMPT))
    command = [current_host / "bin" / "llama-imatrix", "-m", family_model("latent", "q4")]
    command += ["-f", text, "-c", "128", "-t", "2", "-o"]
    paths = [tunemul.folder / f"{name}.gguf" for name in ("ours", "theirs")]
    assert share_taken(tunemul("run", "--", *command, paths[0], env=INFO).stderr) > 99
    subprocess.run([*command, paths[1]], check=True, capture_output=True)
    ours, theirs = (
        [each.data for each in gguf.GGUFReader(path).tensors if each.name.endswith("in_sum2")]
        for path in paths
    )
    assert len(theirs) > 40 and max(errors(ours, theirs)) < 0.1


def test_embeddings(tunemul, recent_host, model):
    def embed(server):
        answer = server.ask("/v1/embeddings", {"input": [PROMPT[:n] for n in (5, 60, 300)]})
        return [np.array(item["embedding"]) for item in answer["data"]]

    flags = ["-m", model(), "--embeddings", "--pooling", "mean"]
    log, _ = compare(tunemul, recent_host, *flags, use=embed)
    assert tally(log)["matmuls"] > 0


def test_lora_adapter(tunemul, host, model):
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

    _, adapted = compare(tunemul, host, "-m", model(), "--lora", writer.path)
    with serve(tunemul, host, "-m", model()) as server:
        assert min(errors(adapted, server.conversation())) > 0.1
