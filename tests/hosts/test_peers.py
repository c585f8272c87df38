"""`bench --vs` and `tune --ggml` on ggml 1.0, as a user of an installed llama.cpp runs them."""

import json

import pytest

CASE = ["--shape", "256x1024", "--passes", "1"]


@pytest.mark.parametrize("part", ["bin", "lib"])
def test_bench_beside_ggml_1(tunemul, current_host, part):
    cases = ["--type", "q4_0,q4_K,f16", "--batch", "1,16", "-t", "2"]
    document = tunemul.json("bench", *cases, *CASE, "--vs", current_host / part)
    assert document["peer"].startswith("ggml 1.") and len(document["results"]) == 6
    for row in document["results"]:
        assert row["peer_gflops"] > 0 and 0 < row["peer_rel_error"] < 0.01


def test_tune_keeps_a_comparison_with_ggml_1(tunemul, current_host):
    brief = ["--type", "q4_K", "--effort", "quick", "--max-batch", "2", "-t", "2"]
    result = tunemul("tune", *brief, *CASE, "--ggml", current_host / "bin")
    assert "q4_K 256x1024 over this ggml" in result.stderr
    (compared,) = json.loads(tunemul.store.read_text())["hosts"]
    assert "ggml 1." in json.dumps(compared)
    assert [shape["type"] for shape in compared["shapes"]] == ["q4_K"]


def test_attention_meets_only_the_plain_layout(tunemul, current_host):
    cases = ["--type", "q4_0,f16", "--shape", "0x64,64x0", "--batch", "1,16", "--passes", "1"]
    rows = tunemul.json("bench", *cases, "--vs", current_host)["results"]
    assert [row["peer_layout"] for row in rows] == ["plain"] * 8
