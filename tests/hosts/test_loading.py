"""When the plug-in loads, what it takes, and what it says, seen through llama-bench."""

import json
import re
import shutil
import subprocess
import sys

import balance
import pytest
from families import write_family

from .plugin_log import INFO, all_is_ours, own_lines, share_taken, tally

SHORT = ["-p", "512", "-n", "2", "-r", "1", "-t", "2", "-o", "json"]


def bench(tunemul, host, path, *flags, env=INFO):
    command = [host / "bin" / "llama-bench", "-m", path, *SHORT, *flags]
    result = tunemul("run", "--", *command, env=env)
    assert [test["avg_ts"] > 0 for test in json.loads(result.stdout)] == [True, True]
    return result.stderr


@pytest.mark.parametrize("kind", ["dense", "experts"])
def test_bench_runs_on_our_kernels(tunemul, host, model, kind):
    log = bench(tunemul, host, model(kind), "-v", "-fa", "1")
    ran = tally(log)
    assert all_is_ours(log) and ran["single"] > 0 and ran["largest"] == 512
    assert (ran["experts"] > 0) == (kind == "experts")
    assert "CPU_REPACK model buffer" not in log
    assert set(re.findall(r"splits = (\d+)", log)) == {"1"}


def test_it_says_one_line(tunemul, host, model):
    (line,) = own_lines(bench(tunemul, host, model(), env={}))
    assert line.startswith(f"tunemul: active: {tunemul.json('devices')['isa']} kernels in ggml ")
    assert own_lines(bench(tunemul, host, model(), env={"TUNEMUL_LOG": "off"})) == []


def test_the_plan_is_printed_and_kept(tunemul, current_host, family_model):
    command = [current_host / "bin" / "llama-bench", "-m", family_model("experts"), "-t", "2"]
    command += ["-p", "0", "-n", "20", "-r", "1"]
    log = tunemul("run", "--", *command, env={"TUNEMUL_LOG": "debug"}).stderr
    assert (tally(log)["graphs"], tally(log)["plans"]) == (21, 1)
    attentions = [int(phase) for phase in re.findall(r"tunemul: +(\d+)  attention", log)]
    assert len(attentions) == 4 and attentions[1] - attentions[0] == 8, "barriers in a layer"
    assert "gated experts q4_K" in log


def test_a_mixture_would_keep_many_cores_busy(recent_host, plugin, tmp_path):
    """By bench/balance.c's model, on the real plans of a model with real layers."""
    path = tmp_path / "experts.gguf"
    write_family("experts", "q4_k_m", path, recent_host / "lib" / "libggml-base.so")
    simulator = plugin.parents[1] / "tests" / "libggml-balance.so"
    for test in balance.TESTS:
        rows = balance.model_balance(recent_host / "bin" / "llama-bench", simulator, path, test)
        for row in rows:
            assert 1 <= row.longest_over_mean <= (1.1 if row.threads <= 16 else 1.25), (test, row)
    path.unlink()


def bench_alone(host, path, **options):
    command = [host / "bin" / "llama-bench", "-m", path, *SHORT]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stderr


def test_backend_path_alone(host, model, plugin, monkeypatch):
    monkeypatch.setenv("GGML_BACKEND_PATH", str(plugin))
    monkeypatch.setenv("TUNEMUL_LOG", "info")
    assert tally(bench_alone(host, model()))["largest"] == 512


def copy_of(host, folder, plugin):
    """With the plug-in among its CPU libraries."""
    (folder / "bin").mkdir()
    (folder / "lib").symlink_to(host / "lib")
    shutil.copy(host / "bin" / "llama-bench", folder / "bin")
    shutil.copy(plugin, folder / "bin" / "libggml-cpu-tunemul.so")
    return folder / "bin"


def scoring_library(path, score):
    source = f"int ggml_backend_score(void) {{ return {score}; }}"
    source += "void *ggml_backend_init(void) { __builtin_trap(); }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize("has_variants", [False, True])
def test_a_file_outbids_the_hosts(tunemul, current_host, model, plugin, monkeypatch, has_variants):
    folder = copy_of(current_host, tunemul.folder, plugin)
    real = current_host / "bin" / "libggml-cpu.so"
    if has_variants:
        source = "int ggml_backend_score(void) { return 7; }"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-Wl,--no-as-needed", real]
        command += [f"-Wl,-rpath,{real.parent}", "-o", folder / "libggml-cpu-best.so"]
        subprocess.run(command, input=source, text=True, check=True)
        scoring_library(folder / "libggml-cpu-older.so", 3)
        scoring_library(folder / "libggml-cpu-unsupported.so", 0)
        shutil.copy(plugin, folder / "libggml-cpu-another-copy.so")
    else:
        (folder / real.name).symlink_to(real)
    monkeypatch.setenv("TUNEMUL_LOG", "info")
    assert all_is_ours(bench_alone(tunemul.folder, model()))
    log = bench(tunemul, tunemul.folder, model(), env={"GGML_BACKEND_PATH": plugin})
    assert all_is_ours(log) and log.count("tunemul: active") == 1, "asked for three times"

    monkeypatch.setenv("TUNEMUL_ISA", "generic")
    log = bench_alone(tunemul.folder, model())
    assert "tunemul: inactive" in log and tally(log)["nodes"] == 0


def test_a_stray_copy_leaves_the_host_its_cpu(tunemul, host, model, plugin, monkeypatch):
    shutil.copy(plugin, tunemul.folder / "libggml-cpu-tunemul.so")
    monkeypatch.setenv("TUNEMUL_LOG", "info")
    assert share_taken(bench_alone(host, model(), cwd=tunemul.folder)) == 100


def test_a_copy_that_finds_no_cpu_library_does_not_bid(current_host, plugin, tmp_path):
    shutil.copy(plugin, tmp_path / "libggml-cpu-tunemul.so")
    program = f"import ctypes; g = ctypes.CDLL('{current_host}/lib/libggml.so'); "
    program += f"g.ggml_backend_load_all_from_path(b'{tmp_path}'); "
    program += f"g.ggml_backend_load_all_from_path(b'{current_host}/bin'); "
    program += "print(g.ggml_backend_dev_count())"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    (line,) = own_lines(result.stderr)
    assert result.stdout == "1\n" and line.startswith("tunemul: inactive: there is no libggml-cpu")


def splits(log):
    return re.findall(r"## SPLIT #\d+: (\w+) #", log)


def test_our_types_never_reach_the_hosts_blas(tunemul, recent_host, model):
    log = bench(tunemul, recent_host, model(), "-v", env={**INFO, "GGML_SCHED_DEBUG": 1})
    assert set(splits(log)) == {"CPU"}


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


@pytest.mark.parametrize("layers", ["0", "1"])
def test_a_gpu_gets_the_same_matmuls(tunemul, recent_host, model, lavapipe, monkeypatch, layers):
    monkeypatch.setenv("GGML_OP_OFFLOAD_MIN_BATCH", "8")
    monkeypatch.setenv("GGML_SCHED_DEBUG", "2")
    command = [recent_host / "bin" / "llama-bench", "-m", model("experts"), "-ngl", layers, "-v"]
    command += ["-p", "16,64", "-n", "0", "-r", "1"]
    alone = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    pattern = re.compile(r"node # *\d+ \( *MUL_MAT\w*\): +(\S+) \(.{5}\) \[Vulka")
    assert pattern.findall(tunemul("run", "--", *command).stderr) == pattern.findall(alone) != []


@pytest.mark.parametrize(
    ("env", "cause"),
    [({"TUNEMUL_ISA": "generic"}, "need AVX2"), ({"TUNEMUL_BACKENDS": "blas"}, "leaves out cpu")],
)
def test_without_our_kernels_it_stays_out(tunemul, recent_host, model, env, cause):
    (line,) = own_lines(bench(tunemul, recent_host, model(), env=env))
    assert line.startswith("tunemul: inactive") and cause in line


def test_a_tuned_store_is_used(tunemul, recent_host, model):
    tunemul("tune", model(), "-t", "2", "--effort", "quick", "--max-batch", "4")
    shapes = len(tunemul.json("inspect", model())["shapes"])
    assert f"{shapes} shapes are tuned for 2 threads" in bench(tunemul, recent_host, model())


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
        log = bench(tunemul, recent_host, model(), "-fa", "1")
        return share_taken(log), tally(log)

    def slower_alone(batch):
        return 0.5 if batch == 1 else 2

    share, always = run_with(lambda _: 2, lambda _: 2)
    assert share == 100
    brief = ["--probe", "devices", "--type", "q4_0", "--passes", "1", "--budget", "2"]
    (node,) = json.loads(
        tunemul("profile", "--ggml", recent_host / "lib", *brief, "-o", "json").stdout
    )["nodes"]
    assert {"type": "q4_K", "n": 256, "k": 256, "taken": True} in node["compared"]
    # It is faster at one batch, on the file's layout too, so we leave it that batch.
    share, ran = run_with(slower_alone, slower_alone)
    assert share < 50 and ran["largest"] == 512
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
    assert "kernels in ggml 7.12.0" in log
    assert tally(log)["largest"] == 512


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        (
            [NEWER, (b"MUL_MAT", b"MUL_MAX")],
            "newer than this plug-in, and the form of an operation",
        ),
        ([(b"0.12.0", b"0.0.77")], "older than 0.9.4"),
    ],
    ids=["changed", "old"],
)
def test_declines_in_one_line(tunemul, recent_host, model, edits, cause):
    host = altered_host(tunemul.folder, recent_host, base=edits)
    (line,) = own_lines(bench(tunemul, host, model(), env={}))
    assert re.match(f"tunemul: inactive: .*{cause}.*; update", line)


def test_a_host_that_cannot_say_who_reads_a_tensor_gets_no_fusion(tunemul, recent_host, model):
    name = b"ggml_can_fuse_subgraph_ext"
    # The Vulkan backend, which has no device here, must still find a function to link to.
    edits = {"base": [(name, name.upper())], "vulkan": [(name, b"ggml_backend_dev_get_props")]}
    host = altered_host(tunemul.folder, recent_host, **edits)
    log = bench(tunemul, host, model(), env={"TUNEMUL_LOG": "debug"})
    assert tally(log)["largest"] == 512 and "gated" not in log


def test_an_avx512_host_needs_our_avx512_kernels(tunemul, recent_host, model):
    if not tunemul.json("devices")["isa"].startswith("avx512"):
        pytest.skip("hardware: this CPU has no AVX-512")
    host = altered_host(tunemul.folder, recent_host, cpu=[(b"REPACK", b"AVX512")])
    assert share_taken(bench(tunemul, host, model())) == 100
    assert "for its AVX512" in bench(tunemul, host, model(), env={"TUNEMUL_ISA": "avx2"})


@pytest.mark.parametrize("feature", [b"AMX_I8", b"AVX_10", b"NEON\0\0"])
def test_another_instruction_set_keeps_the_dense_weights(tunemul, recent_host, model, feature):
    host = altered_host(tunemul.folder, recent_host, cpu=[(b"REPACK", feature)])
    env = {**INFO, "GGML_SCHED_DEBUG": 1}
    log = bench(tunemul, host, model("experts"), "-v", "-fa", "1", env=env)
    ran = tally(log)
    routers = ran["experts"] // 3  # one token's is no work for the host's kernels
    assert 0 < ran["experts"] <= ran["matmuls"] <= ran["experts"] + routers
    assert ran["attentions"] == ran["all_attentions"] > 0
    assert log.count(f"tunemul tune MODEL --ggml '{host}") == 1
    assert "BLAS" in splits(log)


def test_a_comparison_wins_them_over(tunemul, recent_host, model):
    host = altered_host(tunemul.folder, recent_host, cpu=[(b"REPACK", b"AMX_I8")])
    quick = ["--effort", "quick", "--max-batch", "2", "--passes", "1", "--shape", "64x256"]
    tunemul("tune", "--type", "q4_K", *quick, "--ggml", host / "lib")
    store = json.loads(tunemul.store.read_text())
    wins = [{"batch": 1, "over_best": 2, "over_plain": 2}]
    store["hosts"][0]["shapes"] = [
        {"type": shape["type"], "n": shape["n"], "k": shape["k"], "speedups": wins}
        for shape in tunemul.json("inspect", model())["shapes"]
    ]
    tunemul.store.write_text(json.dumps(store))
    assert all_is_ours(bench(tunemul, host, model(), "-fa", "1"))
