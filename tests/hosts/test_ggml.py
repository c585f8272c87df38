"""The plug-in and `bench --vs` on a real ggml, without llama.cpp above it."""

import json
import subprocess
import sys

import ggml_program
import layer_check
import layers
import pytest

from .plugin_log import all_is_ours, own_lines, tally

# What some of each layer's plans must show.
FUSIONS = {
    layers.feed_forward: "gated matmul",
    layers.low_rank_matmul: "normed matmul",
    layers.experts: "weighted sum",
    layers.attention: "by index",
    layers.indexer: "best keys",
    layers.streams: "write streams",
    layers.latent_attention: "read cache",
    layers.convolution: "convolution",
}


def run_program(module, *arguments):
    command = [sys.executable, module.__file__, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-4000:]
    assert result.stderr.count("tunemul: active") == 1
    return result.stderr


@pytest.fixture(autouse=True)
def quiet_threads(monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    monkeypatch.setenv("TUNEMUL_LOG", "info")


@pytest.mark.parametrize("check", ggml_program.CHECKS, ids=lambda check: check.__name__)
def test_backend(host, plugin, check):
    log = run_program(ggml_program, host, plugin, check.__name__)
    if check is ggml_program.a_kept_plan_sees_new_data_and_a_changed_graph:
        assert (tally(log)["graphs"], tally(log)["plans"]) == (4, 2)
    is_starved = check is ggml_program.without_memory_the_host_computes
    assert ("left to ggml: a whole graph: out of memory" in log) == is_starved


@pytest.mark.parametrize("layer", layers.ANY_HOST + layers.CURRENT_HOST, ids=lambda f: f.__name__)
def test_layers_match_the_hosts(current_host, plugin, monkeypatch, layer):
    monkeypatch.setenv("TUNEMUL_LOG", "debug")
    log = run_program(layer_check, current_host, plugin, layer.__name__)
    assert FUSIONS.get(layer, "plan:") in log
    ran = tally(log)
    assert all_is_ours(log) if layer is not layers.tangle else ran["nodes"] > 0.9 * ran["all_nodes"]


def test_lone_operations_match_the_hosts(current_host, plugin):
    names = [layer.__name__ for layer in layers.LONE_OPERATIONS]
    ran = tally(run_program(layer_check, current_host, plugin, *names, "--seeds", "3"))
    assert ran["nodes"] > 0


def test_layers_match_an_older_hosts(recent_host, plugin):
    names = [layer.__name__ for layer in layers.ANY_HOST]
    ran = tally(run_program(layer_check, recent_host, plugin, *names, "--seeds", "6"))
    assert ran["matmuls"] == ran["all_matmuls"] and ran["attentions"] == ran["all_attentions"] > 0


@pytest.mark.parametrize("library", ["libllama.so", "libggml.so"])
def test_a_library_that_is_opened_privately_gets_the_plugin(tunemul, host, library):
    program = f"import ctypes; g = ctypes.CDLL('{host}/lib/{library}'); "
    program += (
        f"g.ggml_backend_dev_by_name(b'CPU') or g.ggml_backend_load_all_from_path(b'{host}/bin'); "
    )
    program += "print(g.ggml_backend_dev_count())"
    alone = subprocess.check_output([sys.executable, "-c", program], text=True)
    result = tunemul("run", "--", sys.executable, "-c", program, env={"TUNEMUL_LOG": None})
    (line,) = own_lines(result.stderr)
    assert result.stdout == alone and line.startswith("tunemul: active")


def test_bench_beside_a_peer(tunemul, host):
    cases = ["--type", "q4_0,q4_K,q6_K,q8_0,f16,f32", "--shape", "256x1024", "--batch", "1,16"]
    document = tunemul.json("bench", *cases, "--passes", "1", "--vs", host / "lib")
    assert document["peer"].startswith("ggml ")
    assert len(document["results"]) == 12
    for row in document["results"]:
        assert row["speedup"] == pytest.approx(row["gflops"] / row["peer_gflops"], rel=0.01)
        assert 0 < row["peer_rel_error"] < 0.01
        for error in ("rel_error", "outlier_rel_error"):
            assert row[error] < max(1e-5, 1.15 * row[f"peer_{error}"])


def test_bench_skips_types_that_no_peer_has(tunemul, host):
    options = ["--shape", "64x64", "--batch", "1", "--passes", "1", "--vs", host / "lib"]
    result = tunemul("bench", "--type", "q4_0_v2,q4_0", *options, "-o", "json")
    assert "skipping q4_0_v2 64x64: ggml dropped this type" in result.stderr
    assert [row["type"] for row in json.loads(result.stdout)["results"]] == ["q4_0"]
    assert "leave out --vs" in tunemul.error("bench", "--type", "q4_1_v2,q8_0_v2", *options)


def test_types_that_no_host_has_are_tuned_and_not_compared(tunemul, host):
    options = ["--shape", "64x64", "--effort", "quick", "--max-batch", "2", "--passes", "1"]
    result = tunemul("tune", "--type", "q8_0_v2,q8_0", *options, "--ggml", host / "lib")
    assert "not comparing q8_0_v2 64x64: ggml dropped this type" in result.stderr
    store = json.loads(tunemul.store.read_text())
    assert [shape["type"] for shape in store["hosts"][0]["shapes"]] == ["q8_0"]
    assert {shape["type"] for shape in tunemul.json("show")["shapes"]} == {"q8_0", "q8_0_v2"}
