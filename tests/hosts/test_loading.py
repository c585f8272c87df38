"""When the plug-in loads, what it takes, and what it says, seen through llama-bench."""

import json
import re
import shutil
import subprocess

import pytest

from .plugin_log import INFO, own_lines, share_taken, tally

SHORT = ["-p", "512", "-n", "2", "-r", "1", "-t", "2", "-o", "json"]


def bench(tunemul, host, path, *flags, env=INFO):
    command = [host / "bin" / "llama-bench", "-m", path, *SHORT, *flags]
    result = tunemul("run", "--", *command, env=env)
    assert [test["avg_ts"] > 0 for test in json.loads(result.stdout)] == [True, True]
    return result.stderr


@pytest.mark.parametrize("kind", ["dense", "experts"])
def test_bench_runs_on_our_kernels(tunemul, host, model, kind):
    log = bench(tunemul, host, model(kind), "-v")
    ran = tally(log)
    assert ran["single"] > 0 and ran["largest"] == 512
    assert (ran["experts"] > 0) == (kind == "experts")
    assert "tunemul model buffer size" in log
    assert "CPU_REPACK model buffer" not in log


def test_backend_path_alone(tunemul, host, model, plugin, monkeypatch):
    monkeypatch.setenv("GGML_BACKEND_PATH", str(plugin))
    monkeypatch.setenv("TUNEMUL_LOG", "info")
    command = [host / "bin" / "llama-bench", "-m", model(), *SHORT]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert tally(result.stderr)["largest"] == 512


def test_loaded_once_when_asked_for_twice(tunemul, host, model, plugin):
    command = [host / "bin" / "llama-bench", "-m", model(), *SHORT]
    result = tunemul("run", "--", *command, env={"GGML_BACKEND_PATH": plugin})
    assert json.loads(result.stdout)[0]["backends"].split(",").count("tunemul") == 1


def test_other_types_keep_the_hosts_blas(tunemul, host, model):
    log = bench(tunemul, host, model("dense", "TQ2_0"), "-v", env={**INFO, "GGML_SCHED_DEBUG": 1})
    assert 0 < share_taken(log) < 50
    assert "the rest is in tq2_0" in log
    assert ": BLAS #" in log and ": tunemul #" in log


def test_our_types_never_reach_the_hosts_blas(tunemul, host, model):
    log = bench(tunemul, host, model(), "-v", "-fa", "1", env={**INFO, "GGML_SCHED_DEBUG": 1})
    assert ": BLAS #" not in log and ": tunemul #" in log


@pytest.mark.parametrize(
    ("flags", "largest"),
    [(["-p", "16"], 1), (["-p", "16", "-dev", "none"], 16), (["-p", "64"], 64)],
    ids=["the GPU's", "a GPU that is not in use", "the BLAS's"],
)
def test_a_gpu_keeps_what_it_would_take(tunemul, recent_host, model, lavapipe, flags, largest):
    """Mesa's lavapipe stands in for a GPU that wants 8 rows or more; the BLAS wants 32."""
    env = {"GGML_OP_OFFLOAD_MIN_BATCH": 8, **INFO}
    command = [recent_host / "bin" / "llama-bench", "-m", model(), "-ngl", "0", "-n", "0", *flags]
    result = tunemul("run", "--", *command, "-r", "1", env=env)
    assert "Vulkan" in result.stdout
    assert tally(result.stderr)["largest"] == largest


def test_portable_kernels_are_not_offered(tunemul, recent_host, model):
    log = bench(tunemul, recent_host, model(), env={"TUNEMUL_ISA": "generic"})
    assert [line for line in own_lines(log) if "not in use" in line and "portable C" in line]
    assert tally(log)["products"] == 0


def test_advice_until_tuned(tunemul, recent_host, model):
    path = tunemul.folder / "it's a model.gguf"
    shutil.copy(model(), path)
    (advice,) = own_lines(bench(tunemul, recent_host, path, env={}))
    assert "untuned" in advice
    _, _, arguments = advice.partition("to tune it: tunemul ")
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {arguments}"], text=True)
    tunemul(*words.splitlines(), "--effort", "quick", "--max-batch", "4")
    assert own_lines(bench(tunemul, recent_host, path, env={})) == []
    shapes = len(tunemul.json("inspect", path)["shapes"])
    assert f"{shapes} shapes are tuned for 2 threads" in bench(tunemul, recent_host, path)


def test_damaged_store_means_defaults(tunemul, recent_host, model):
    tunemul.store.parent.mkdir(parents=True)
    tunemul.store.write_text('{"format": "tunemul-st')
    log = bench(tunemul, recent_host, model())
    assert log.count("is damaged") == 1
    assert tally(log)["largest"] == 512
    assert tunemul.store.read_text() == '{"format": "tunemul-st'


def test_measurements_of_the_host_decide(tunemul, recent_host, model):
    quick = ["--effort", "quick", "--max-batch", "2", "--passes", "1"]
    result = tunemul("tune", model(), "--type", "q4_K", *quick, "--ggml", recent_host / "lib")
    assert "q4_K 256x256 over this ggml" in result.stderr
    store = json.loads(tunemul.store.read_text())

    def run_with(over_best, over_plain):
        for shape in store["hosts"][0]["shapes"]:
            for speedup in shape["speedups"]:
                speedup["over_best"] = over_best(speedup["batch"])
                speedup["over_plain"] = over_plain(speedup["batch"])
        tunemul.store.write_text(json.dumps(store))
        log = bench(tunemul, recent_host, model())
        return share_taken(log), tally(log)

    def slower_alone(batch):
        return 0.5 if batch == 1 else 2

    share, always = run_with(lambda _: 2, lambda _: 2)
    assert share == 100
    # Only the host's own layout is faster at batch 1, so it must keep the weights.
    assert run_with(slower_alone, lambda _: 2)[0] < 50
    # It is as fast on the file's layout, so we take the weights and leave it that batch.
    share, ran = run_with(slower_alone, slower_alone)
    assert share == 100 and ran["largest"] == 512
    assert ran["single"] < always["single"] / 2


def altered_host(folder, host, **edits):
    """A copy of the host's ggml in which strings are replaced, as if it were another release."""
    (folder / "bin").mkdir()
    (folder / "lib").mkdir()
    shutil.copy(host / "bin" / "llama-bench", folder / "bin")
    for library in (host / "lib").glob("*.so*"):
        copy = folder / "lib" / library.name
        name = library.name.removeprefix("libggml-").partition(".")[0]
        if name not in edits:
            copy.symlink_to(library)
            continue
        contents = library.read_bytes()
        for old, new in edits[name]:
            assert len(old) == len(new) and old + b"\0" in contents
            contents = contents.replace(old + b"\0", new + b"\0")
        copy.write_bytes(contents)
    return folder


NEWER = (b"0.12.0", b"7.12.0")


def test_newer_ggml_that_behaves_is_used(tunemul, recent_host, model):
    log = bench(tunemul, altered_host(tunemul.folder, recent_host, base=[NEWER]), model())
    assert "in use on ggml 7.12.0" in log
    assert tally(log)["largest"] == 512


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"base": [NEWER, (b"MUL_MAT", b"MUL_MAX")]}, "newer than this plug-in, and the scheduler"),
        ({"base": [(b"0.12.0", b"0.0.77")]}, "older than 0.9.4"),
        ({"cpu": [(b"OPENMP", b"OPENMX")]}, "without OpenMP"),
        ({"cpu": [(b"REPACK", b"AVX_10")]}, "uses AVX_10.* tunemul tune MODEL --ggml"),
        ({"cpu": [(b"REPACK", b"NEON\0\0")]}, "uses NEON.* tunemul tune MODEL --ggml"),
    ],
    ids=["changed", "old", "no openmp", "newer instruction set", "arm"],
)
def test_declines_in_one_line(tunemul, recent_host, model, edits, cause):
    host = altered_host(tunemul.folder, recent_host, **edits)
    log = bench(tunemul, host, model(), env={})
    (line,) = [line for line in own_lines(log) if "untuned" not in line]
    assert re.match(f"tunemul: not in use: .*{cause}", line)


def test_an_avx512_host_needs_our_avx512_kernels(tunemul, recent_host, model):
    if not tunemul.json("devices")["isa"].startswith("avx512"):
        pytest.skip("hardware: this CPU has no AVX-512")
    host = altered_host(tunemul.folder, recent_host, cpu=[(b"REPACK", b"AVX512")])
    assert share_taken(bench(tunemul, host, model())) == 100
    assert "uses AVX512" in bench(tunemul, host, model(), env={"TUNEMUL_ISA": "avx2"})


def test_unmeasured_shapes_on_another_instruction_set(tunemul, recent_host, model):
    host = altered_host(tunemul.folder, recent_host, cpu=[(b"REPACK", b"AVX_10")])
    quick = ["--effort", "quick", "--max-batch", "2", "--passes", "1"]
    tunemul("tune", "--type", "q4_0", "--shape", "64x64", *quick, "--ggml", host / "lib")
    log = bench(tunemul, host, model())
    assert log.count(f"tunemul tune MODEL --ggml '{host}") == 1
    assert share_taken(log) == 0


def test_says_when_only_other_thread_counts_are_tuned(tunemul, recent_host, model):
    tunemul("tune", "--type", "q4_0", "--shape", "64x64", "--effort", "quick", "--max-batch", "2")
    threads = tunemul.json("devices")["threads"] + 1
    command = [recent_host / "bin" / "llama-bench", "-m", model(), "-p", "4", "-n", "0"]
    log = tunemul("run", "--", *command, "-t", str(threads), "-r", "1").stderr
    assert log.count(f"nothing is tuned for {threads} threads") == 1
