"""`compare` and `tune --llama` on real builds of llama.cpp."""

import shutil

BRIEF = ["-p", "32", "-n", "4", "-t", "2", "--passes", "1"]


def test_compare_runs_each_release(tunemul, host, model):
    document = tunemul.json("compare", model(), "--llama", host / "bin", *BRIEF, "-ctv", "q8_0")
    assert [result["test"] for result in document["results"]] == ["pp32", "tg4"]
    for result in document["results"]:
        assert abs(result["speedup"] * result["stock_tps"] / result["tunemul_tps"] - 1) < 1e-6
    assert "-t 2 -ctk f16 -ctv q8_0" in document["settings"]


def test_the_stock_side_is_stock_beside_a_drop_in(tunemul, current_host, model, plugin, tmp_path):
    # ggml also looks in the current folder. `compare` fails unless each side's line is as it asked.
    for backend in current_host.rglob("libggml-cpu*.so"):
        shutil.copy(backend, tmp_path)
    shutil.copy(plugin, tmp_path / "libggml-cpu-tunemul.so")
    assert tunemul.json("compare", model(), "--llama", current_host, *BRIEF)["passes"] == 1
    bench = [current_host / "bin" / "llama-bench", "--help"]
    said = tunemul("run", "--", *bench, env={"TUNEMUL_DISABLE": "1"}).stderr
    assert "tunemul: inactive: TUNEMUL_DISABLE" in said and "tunemul: active" not in said


def test_tune_ends_with_a_command(tunemul, current_host, model):
    brief = ["--effort", "quick", "--max-batch", "1", "--passes", "1", "-t", "1"]
    tuned = tunemul.json("tune", model(), "--llama", current_host / "bin", *brief)
    assert tuned["prompt_speedup"] > 0 and tuned["generation_speedup"] > 0
    assert tuned["command"].endswith(" ".join(["llama-server -m", str(model()), *tuned["flags"]]))
    bench = [current_host / "bin" / "llama-bench", "-m", model(), "-p", "0", "-n", "1", "-t", "2"]
    said = tunemul("run", "--", *bench, env={"TUNEMUL_LOG": "info"}).stderr
    assert f"{len(tuned['shapes'])} shapes are tuned for 2 threads" in said
