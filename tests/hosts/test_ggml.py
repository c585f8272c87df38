"""The plug-in and `bench --vs` on a real ggml, without llama.cpp above it."""

import json
import subprocess
import sys

import pytest

from . import ggml_program
from .plugin_log import INFO


@pytest.mark.parametrize("check", [check.__name__ for check in ggml_program.CHECKS])
def test_backend(host, plugin, check):
    subprocess.run([sys.executable, ggml_program.__file__, host / "lib", plugin, check], check=True)


def test_libllama_opened_privately_gets_the_plugin(tunemul, host):
    program = f"import ctypes; ctypes.CDLL('{host}/lib/libllama.so').llama_print_system_info()"
    result = tunemul("run", "--", sys.executable, "-c", program, env=INFO)
    assert result.stderr.count("tunemul: in use on") == 1


def test_other_users_of_ggml_are_left_alone(tunemul, host):
    program = f"import ctypes; g = ctypes.CDLL('{host}/lib/libggml.so')"
    program += "; g.ggml_backend_reg_by_name(b'x'); print(g.ggml_backend_dev_count())"
    alone = subprocess.check_output([sys.executable, "-c", program], text=True)
    result = tunemul("run", "--", sys.executable, "-c", program, env=INFO)
    assert result.stdout == alone and "tunemul" not in result.stderr


def test_bench_beside_a_peer(tunemul, host):
    cases = ["--type", "q4_0,q4_K,q6_K,q8_0,f16,f32", "--shape", "256x1024", "--batch", "1,16"]
    document = tunemul.json("bench", *cases, "--passes", "1", "--vs", host / "lib")
    assert document["peer"].startswith("ggml 0.")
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
