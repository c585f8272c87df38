"""predict on imaginary machines, against sums worked out by other means."""

import csv
import json
import re
from dataclasses import replace

import pytest
from gguf import GGMLQuantizationType as Type
from machines import GIB, attention, device, gpu, product, write_hollow_model, write_profile
from model_files import small_llama, write_model
from pytest import approx
from random_model import Sizes

pytestmark = pytest.mark.sanitized

DENSE = Sizes(32, 4096, 14336, 32, 8, 128256)
EXPERTS = Sizes(32, 4096, 1024, 32, 8, 128256, experts=64, experts_used=4)
Q8 = 34 / 32  # bytes for a weight
ATTENTION_WEIGHTS = 2 * 4096 * 4096 + 2 * 1024 * 4096
FEED_FORWARD_WEIGHTS = 3 * 4096 * 14336
LAYER_WEIGHTS = ATTENTION_WEIGHTS + FEED_FORWARD_WEIGHTS
EXPERT_WEIGHTS = 3 * 4096 * 1024
OUTPUT_WEIGHTS = 128256 * 4096
TOKEN_CACHE = 2 * 1024 * 2  # bytes in each layer
KEY_OPERATIONS = 4 * 32 * 128
# For a token in a layer: two norms, two sums, the activation, the rotation and the caching.
SMALL_BYTES = 4 * (2 * 4 * 4096 + 2 * 3 * 4096 + 3 * 14336 + 2 * 5120 + 2 * 2048)
SMALL_SECONDS = SMALL_BYTES / (25e9 * 2 / 3)


@pytest.fixture
def predict(tunemul, tmp_path):
    def run(*flags, sizes=DENSE, model=None, devices=(), **machine):
        path = write_hollow_model(tmp_path / "model.gguf", sizes, **(model or {}))
        profile = write_profile(tmp_path / "profile.json", *devices, **machine)
        result = tunemul("predict", path, "--profile", profile, *map(str, flags), "-o", "json")
        document = json.loads(result.stdout)
        assert result.stderr.count("warning: ") == len(document["warnings"])
        return document

    return run


def token_seconds(document):
    return 1 / document["generation_tps"]


def prompt_seconds(document):
    return document["prompt_tokens"] / document["prompt_tps"]


def warning(document):
    (only,) = document["warnings"]
    return only


def test_a_dense_model(predict):
    result = predict()
    read = (32 * LAYER_WEIGHTS + OUTPUT_WEIGHTS) * Q8 + 32 * 64.5 * TOKEN_CACHE
    # The plug-in chains the small operations, and so spares some of their traffic.
    assert 0.3 < (token_seconds(result) - read / 20e9) / (32 * SMALL_SECONDS) < 1
    # Only the last token goes through the last feed-forward network and the output.
    seconds = 2 * 512 * (32 * LAYER_WEIGHTS - FEED_FORWARD_WEIGHTS) / 500e9
    seconds += (FEED_FORWARD_WEIGHTS + OUTPUT_WEIGHTS) * Q8 / 20e9
    seconds += 32 * 512 * (256.5 * KEY_OPERATIONS / 100e9 + SMALL_SECONDS)
    assert prompt_seconds(result) == approx(seconds, rel=0.01)
    assert result["bound"] == {"prompt": "compute", "generation": "memory"}
    assert result["cache_bytes"] == 32 * 512 * TOKEN_CACHE
    rest = result["memory_bytes"] - (32 * LAYER_WEIGHTS + 2 * OUTPUT_WEIGHTS) * Q8
    assert 3 * 14336 * 512 * 4 < rest - result["cache_bytes"] < 200 << 20
    assert result["fits"] and not result["rough"] and result["warnings"] == []
    assert result["without_plugin"] is None


def test_where_the_plugin_stays_out(predict):
    both = [device(gbps=1), device("ggml")]
    result = predict(devices=both, cpu={"isa": "generic"})
    assert result["generation_tps"] == result["without_plugin"]["generation_tps"]
    assert "no kernels for this CPU" in warning(predict(cpu={"isa": "generic"}))
    assert "tune MODEL --llama" in warning(predict(devices=both, cpu={"isa": "i8mm"}))


def test_slow_kernels_are_bound_by_compute(predict):
    assert predict(devices=[device(gbps=5)])["bound"]["generation"] == "compute"


@pytest.mark.parametrize(("kind", "size", "gflops"), [("f16", 2, 80), ("Q8_0", Q8, 120)])
def test_depth_and_the_caches_type(predict, kind, size, gflops):
    shallow, deep = (predict("-d", depth, "-ctk", kind, "-ctv", kind) for depth in (0, 8192))
    more = token_seconds(deep) - token_seconds(shallow)
    assert more == approx(32 * 8192 * KEY_OPERATIONS / gflops / 1e9, rel=1e-3)
    assert deep["cache_bytes"] == 32 * (8192 + 512) * 2048 * size
    assert deep["prompt_tps"] < shallow["prompt_tps"]


def test_heads_go_by_the_cases_that_differ_in_them(predict):
    cpu = device()
    cpu["rates"] += [attention("f16", 1, 40, kv_heads=32), attention("f16", 1, 60, k=64)]

    def key_seconds(sizes):
        shallow, deep = (predict("-d", depth, sizes=sizes, devices=[cpu]) for depth in (0, 8192))
        return (token_seconds(deep) - token_seconds(shallow)) / 8192 / 32

    between = (1 / 80e9 + (1 / 40e9 - 1 / 80e9) / 3) * KEY_OPERATIONS
    assert key_seconds(replace(DENSE, kv_heads=16)) == approx(between, rel=1e-3)
    assert key_seconds(replace(DENSE, kv_heads=32)) == approx(KEY_OPERATIONS / 40e9, rel=1e-3)
    shorter = replace(DENSE, heads=64, kv_heads=16)
    assert key_seconds(shorter) == approx(KEY_OPERATIONS / 60e9, rel=1e-3)
    cpu["rates"].append(attention("f16", 1, 10, heads=64, kv_heads=16, k=64))
    assert key_seconds(shorter) == approx(KEY_OPERATIONS / 10e9, rel=1e-3)


WINDOW = {"attention.sliding_window": 1024}


@pytest.mark.parametrize(
    ("architecture", "keys", "sliding"),
    [
        ("gemma3", WINDOW, 27),
        ("gemma3", {}, 0),
        ("gpt-oss", WINDOW, 16),
        ("cohere2", WINDOW | {"attention.sliding_window_pattern": 8}, 28),
        ("gemma4", WINDOW | {"attention.sliding_window_pattern": [1, 1, 1, 0] * 8}, 24),
        ("phi3", WINDOW, 0),  # llama.cpp ignores its window
    ],
)
def test_sliding_windows(predict, architecture, keys, sliding):
    model = {"architecture": architecture, "keys": keys}
    near, far = (predict("-d", depth, model=model) for depth in (4096, 8192))
    assert far["cache_bytes"] == (sliding * 1536 + (32 - sliding) * 8704) * TOKEN_CACHE
    more = token_seconds(far) - token_seconds(near)
    assert more == approx((32 - sliding) * 4096 * KEY_OPERATIONS / 80e9, rel=1e-3)


def test_chunked_attention_starts_anew(predict):
    start, again = (predict("-d", depth, model={"architecture": "llama4"}) for depth in (0, 8192))
    more = token_seconds(again) - token_seconds(start)
    assert more == approx(8 * 8192 * KEY_OPERATIONS / 80e9, rel=1e-3)


def test_caches_that_are_latent_or_shared(predict):
    lengths = {"key_length": 576, "value_length": 512, "key_length_mla": 192, "head_count_kv": 1}
    keys = {f"attention.{key}": value for key, value in lengths.items()}
    latent = predict(model={"architecture": "deepseek2", "keys": keys})
    assert latent["cache_bytes"] == 32 * 512 * 576 * 2
    for key in ("attention.shared_kv_layers", "nextn_predict_layers"):
        assert predict(model={"keys": {key: 2}})["cache_bytes"] == 30 * 512 * TOKEN_CACHE


def test_only_active_experts_are_read(predict):
    result = predict(sizes=EXPERTS)
    read = 32 * (ATTENTION_WEIGHTS + 64 * 4096 + 4 * EXPERT_WEIGHTS) + OUTPUT_WEIGHTS
    assert token_seconds(result) == approx(read * Q8 / 20e9, rel=0.02)
    assert result["memory_bytes"] > 32 * 64 * EXPERT_WEIGHTS * Q8


def test_a_prompt_shares_its_rows_among_experts(predict):
    def seconds(gflops):
        cpu = device()
        cpu["rates"].append(product("q8_0", 32, gflops, operation="experts"))
        return prompt_seconds(predict(sizes=EXPERTS, devices=[cpu]))

    assert seconds(100) - seconds(200) == approx(31 * 512 * 8 * EXPERT_WEIGHTS / 200e9, rel=1e-3)


def test_tied_embeddings_are_held_once_and_multiplied(predict):
    apart, tied = predict(), predict(sizes=replace(DENSE, tied=True))
    assert tied["generation_tps"] == approx(apart["generation_tps"])
    assert apart["memory_bytes"] - tied["memory_bytes"] == OUTPUT_WEIGHTS * Q8
    on_gpu = predict("-ngl", 1, sizes=replace(DENSE, tied=True), devices=[device(), gpu()])
    assert on_gpu["gpu_memory_bytes"] > OUTPUT_WEIGHTS * Q8


def test_without_the_plugin(predict):
    stock = device("ggml", gbps=10, gflops=250, repacked=["Q8_0"])
    result = predict(devices=[device(), stock])
    without = result["without_plugin"]
    for key in ("prompt_tps", "generation_tps"):
        assert result[key] / without[key] == approx(2, rel=0.02)
    copy = (32 * LAYER_WEIGHTS + OUTPUT_WEIGHTS) * Q8
    assert without["memory_bytes"] - result["memory_bytes"] == approx(copy, rel=0.03)
    beside_gpu = predict("-ngl", 0, devices=[device(), stock, gpu()])
    assert beside_gpu["without_plugin"]["memory_bytes"] < beside_gpu["memory_bytes"]


def test_the_hosts_blas_takes_prompts(predict):
    devices = [device(), device("ggml", gflops=50)]
    alone = predict(devices=devices)["without_plugin"]
    helped = predict(devices=[*devices, device("ggml", "accelerator", 1, 500)])["without_plugin"]
    assert helped["prompt_tps"] > 5 * alone["prompt_tps"]
    assert helped["generation_tps"] == alone["generation_tps"]


def test_a_codebook_type_runs_at_the_plugins_rate(predict):
    own, stock = device(), device("ggml")
    own["rates"] += [product("iq3_s", 1, 20), product("iq3_s", 512, 60)]
    stock["rates"] += [product("iq3_s", 1, 10), product("iq3_s", 512, 20)]
    result = predict(model={"kind": Type.IQ3_S}, devices=[own, stock])
    assert result["prompt_tps"] > 2 * result["without_plugin"]["prompt_tps"]
    assert not result["rough"]


def test_an_amx_host_keeps_its_dense_weights_until_they_are_compared(predict):
    sides = [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336), (128256, 4096)]
    devices = [device(), device("ggml", "cpu", 10, 100)]
    amx = {"devices": devices, "cpu": {"isa": "avx512vnni"}, "ggml": "ggml 1.0.0, AVX512, AMX_INT8"}

    def compared(taken):
        shapes = [{"type": "q8_0", "n": n, "k": k, "taken": taken} for n, k in sides]
        return predict(**amx, compared=shapes)

    untuned, lost, won = predict(**amx), compared(False), compared(True)
    assert "leaves dense weights" in warning(untuned) and not won["warnings"]
    assert lost["prompt_tps"] == untuned["prompt_tps"] < won["prompt_tps"] / 2
    assert won["prompt_tps"] == predict(devices=devices)["prompt_tps"]


def test_nodes_cost_time_and_the_plugin_adds_no_graph(predict):
    def seconds(**costs):
        result = predict(devices=[device(), device("ggml", **costs)])
        return token_seconds(result), token_seconds(result["without_plugin"])

    base, graphs = seconds(node_us=1, graph_us=10), seconds(node_us=1, graph_us=110)
    assert graphs == base
    nodes = seconds(node_us=101, graph_us=10)
    assert nodes[1] - base[1] == approx((32 * 19 + 5) * 100e-6, rel=1e-3)


@pytest.mark.parametrize("kind", ["f16", "bf16", "q8_0", "q4_0", "iq4_nl"])
def test_the_plugin_attends_to_any_cache(predict, kind):
    own, stock = device(), device("ggml")
    for cpu, gflops in ((own, 50), (stock, 10)):
        cpu["rates"] = [rate for rate in cpu["rates"] if rate["operation"] != "attention"]
        cpu["rates"] += [attention(kind, batch, gflops) for batch in (1, 128)]
    flags = ["-ctk", kind, "-ctv", kind]
    shallow, deep = (predict("-d", depth, *flags, devices=[own, stock]) for depth in (0, 8192))
    more = token_seconds(deep) - token_seconds(shallow)
    assert more == approx(32 * 8192 * KEY_OPERATIONS / 50e9, rel=1e-3)


@pytest.mark.parametrize("beside", [[], [gpu()]], ids=["alone", "beside a GPU"])
def test_the_plugin_weighs_even_a_few_experts_outputs(predict, beside):
    sizes = replace(EXPERTS, width=1024, experts_used=2)
    result = predict("-ngl", 0, sizes=sizes, devices=[device(), device("ggml"), *beside])
    saved = token_seconds(result["without_plugin"]) - token_seconds(result)
    assert saved > 32 * 2 * 1024 * 3.5e-9 / 8


def test_gpu_layers_count_from_the_output(predict):
    results = [predict("-ngl", count, devices=[device(), gpu()]) for count in (0, 1, 2, 33, 99)]
    saved = [token_seconds(results[i]) - token_seconds(results[i + 1]) for i in (0, 1)]
    each = Q8 * (1 / 20e9 - 1 / 400e9)
    assert saved == approx([OUTPUT_WEIGHTS * each, LAYER_WEIGHTS * each], rel=0.01)
    moved = results[2]["gpu_memory_bytes"] - results[1]["gpu_memory_bytes"]
    assert moved == results[1]["memory_bytes"] - results[2]["memory_bytes"]
    assert moved == LAYER_WEIGHTS * Q8 + 2 * 4096 * 4 + 512 * TOKEN_CACHE
    assert results[3] == results[4] and results[4]["gpu_layers"] == 33


def test_a_gpu_is_lent_large_batches(predict):
    devices = [device(), gpu()]
    held, lent = (predict("-ngl", count, devices=devices) for count in (99, 1))
    sent = (32 * LAYER_WEIGHTS - FEED_FORWARD_WEIGHTS) * Q8
    assert prompt_seconds(lent) - prompt_seconds(held) == approx(sent / 10e9, rel=0.03)
    short = [predict("-p", 31, "-ngl", 0, devices=each) for each in (devices, ())]
    assert short[0]["prompt_tps"] == short[1]["prompt_tps"]


def test_experts_kept_on_the_cpu(predict):
    devices = [device(), gpu(64 * GIB)]
    none, some = (predict("-ncmoe", n, sizes=EXPERTS, devices=devices) for n in (0, 10))
    assert none["gpu_memory_bytes"] - some["gpu_memory_bytes"] == 10 * 64 * EXPERT_WEIGHTS * Q8
    more = 10 * 4 * EXPERT_WEIGHTS * Q8 * (1 / 20e9 - 1 / 400e9)
    assert token_seconds(some) - token_seconds(none) == approx(more, rel=0.01)


def test_by_default_the_gpu_gets_what_fits(predict):
    devices = [device(), gpu(4 * GIB)]
    fitted = predict(devices=devices)
    more = predict("-ngl", fitted["gpu_layers"] + 1, devices=devices)
    assert fitted["gpu_memory_bytes"] <= 3 * GIB < more["gpu_memory_bytes"]
    whole = predict("-ngl", "all", devices=devices)
    assert not whole["fits"] and whole["generation_tps"] is None
    assert "put fewer layers" in warning(whole)


def test_an_integrated_gpu_shares_the_memory(predict):
    def fits(kind):
        return predict("-ngl", 20, devices=[device(), gpu(kind=kind)], available_bytes=6 * GIB)

    assert fits("gpu")["fits"] and not fits("integrated_gpu")["fits"]


def test_layers_for_a_gpu_that_llama_cpp_was_not_measured_on(predict):
    assert "has no GPU" in warning(predict("-ngl", 99))
    devices = [device(), gpu(source="tunemul")]
    assert predict(devices=devices)["gpu_layers"] == 0
    assert "stand in for llama.cpp's" in warning(predict("-ngl", 99, devices=devices))


def test_a_model_larger_than_memory(predict):
    tight, tighter = (predict(available_bytes=size * GIB) for size in (6, 4))
    assert token_seconds(tighter) - token_seconds(tight) == approx(2 * GIB / 2e9, rel=1e-3)
    assert tighter["bound"] == {"prompt": "compute", "generation": "disk"}
    assert not tighter["fits"] and "come from the disk" in warning(tighter)
    unknown = predict(available_bytes=4 * GIB, disk_gbps=None)
    assert unknown["generation_tps"] is None and unknown["bound"]["generation"] == "disk"
    hopeless = predict("-c", 100_000, available_bytes=4 * GIB)
    assert hopeless["generation_tps"] is None and "shorter context" in warning(hopeless)


def test_experts_are_paged_only_when_picked(predict):
    tight, tighter = (predict(sizes=EXPERTS, available_bytes=size * GIB) for size in (16, 8))
    assert token_seconds(tighter) - token_seconds(tight) == approx(8 * GIB / 16 / 2e9, rel=1e-3)


def test_a_repacked_copy_cannot_be_paged(predict):
    result = predict(devices=[device(), device("ggml", repacked=["Q8_0"])], available_bytes=4 * GIB)
    assert "--no-repack" in result["warnings"][-1]
    assert result["generation_tps"] and result["without_plugin"]["generation_tps"] is None


def test_threads(predict):
    cpu = device()
    for threads, single, batched in [(2, 0.5, 0.25), (4, 0.99, 0.5), (16, 0.9, 1.25)]:
        cpu["rates"] += [product("q4_K", 1, single * 40 * 256 / 144, threads=threads)]
        cpu["rates"] += [product("q4_K", 512, batched * 500, threads=threads)]
    usual, best, few = (predict(*flags, devices=[cpu]) for flags in (["-t", 8], [], ["-t", 2]))
    assert (best["best_threads"], best["best_batch_threads"]) == (4, 16)
    assert best["prompt_tps"] / usual["prompt_tps"] == approx(1.25, rel=0.01)
    assert few["generation_tps"] / usual["generation_tps"] == approx(0.5, rel=0.01)
    assert "more than 16 threads" in warning(predict("-t", 32, devices=[cpu]))


@pytest.mark.parametrize(
    ("flags", "model", "cause"),
    [
        (["--lora", "a.gguf"], {}, "are not counted: --lora"),
        ([], {"kind": Type.Q5_K}, "no rate for q5_K"),
        (["-ctv", "q5_1"], {}, "no rate for attention in q5_1"),
    ],
)
def test_a_guess_is_called_rough(predict, flags, model, cause):
    result = predict(*flags, model=model)
    assert result["rough"] and cause in warning(result) and result["generation_tps"] > 0


def test_sparse_attention_takes_memory_and_time_to_score_its_keys(predict):
    indexers = {f"blk.{i}.indexer.attn_q_b": (4096, 4096) for i in range(DENSE.layers)}
    keys = {"attention.indexer.key_length": 128, "attention.indexer.top_k": 2048}
    model = {"keys": keys, "more": indexers}
    sparse, full = (predict("-c", 65536, "-d", 60000, model=each) for each in (model, {}))
    assert sparse["rough"] and "attention is sparse" in warning(sparse)
    assert sparse["compute_bytes"] > full["compute_bytes"] + 4 * 512 * 65536
    operations = 2 * 32 * 512 * 4096 * (4096 + 60256)  # its matmul, and each key's score
    assert prompt_seconds(sparse) - prompt_seconds(full) == approx(operations / 500e9, rel=0.1)


def test_a_phase_without_tokens(predict):
    result = predict("-p", 0)
    assert result["prompt_tps"] is None and result["bound"]["prompt"] is None
    assert result["generation_tps"] == predict()["generation_tps"]


def test_flags_as_llama_cpp_spells_them(predict):
    short = ["-p100", "-n", 7, "-d", 300, "-c", 1000, "-ctk", "q8_0", "-ngl", 3, "-ncmoe", 31]
    long = ["--n-prompt=100", "--n-gen", 7, "--n-depth", 300, "--ctx-size", 1000]
    long += ["--cache-type-k", "q8_0", "--n-gpu-layers", 3, "--n-cpu-moe", 31]
    results = [predict(*flags, sizes=EXPERTS, devices=[device(), gpu()]) for flags in (short, long)]
    assert results[0] == results[1]
    keys = ("prompt_tokens", "generated_tokens", "depth", "context", "gpu_layers")
    assert [results[0][key] for key in keys] == [100, 7, 300, 1024, 3]


def test_a_row_for_each_prediction(tunemul, tmp_path):
    profile = write_profile(tmp_path / "profile.json", device(), device("ggml", gbps=10))
    command = ["predict", "llama-7b:q4_0", "--profile", profile]
    rows = list(csv.DictReader(tunemul(*command, "-o", "csv").stdout.splitlines()))
    assert [row["plugin"] for row in rows] == ["true", "false"]
    assert float(rows[0]["generation_tps"]) == approx(2 * float(rows[1]["generation_tps"]), 0.01)
    assert re.search("KV cache +256", tunemul(*command).stdout)


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (["-ctk", "q4_K"], "f16, f32, bf16, q8_0"),
        (["-d", "-1"], "from 0 to"),
        (["-ngl", "many"], "auto or all"),
        (["-ngl"], "--n-gpu-layers needs a value"),
        (["-p", "0", "-n", "0"], "nothing to predict"),
        (["-d", "4096", "-c", "4096"], "cannot hold a depth of 4096 and 512 more"),
        (["--profile", "a.json", "--ggml", "lib"], "are for measuring"),
    ],
)
def test_wrong_usage(tunemul, flags, hint):
    assert hint in tunemul.error("predict", "llama-7b:q4_0", *flags, status=2)


def test_what_cannot_be_predicted(tunemul, tmp_path):
    def error(model, *flags):
        return tunemul.error("predict", model, "--profile", profile, *flags)

    profile = write_profile(tmp_path / "profile.json", gpu())
    assert "no rates for tunemul's CPU kernels" in error("llama-7b:q4_0")
    assert "no multiple of 32" in error("llama-3b:q4_0", "-ctk", "q8_0")
    tensors = small_llama()
    del tensors["token_embd.weight"]
    assert "no table of tokens" in error(write_model(tmp_path / "part.gguf", tensors))


def test_absurd_headers_give_numbers_or_a_message(predict):
    most = (1 << 32) - 1
    keys = ["head_count", "head_count_kv", "key_length", "value_length", "sliding_window"]
    model = {"architecture": "gemma3", "keys": {f"attention.{key}": most for key in keys}}
    result = predict("-d", 1 << 30, "-p", 1 << 30, model=model, devices=[device(), gpu()])
    assert not result["fits"] and result["memory_bytes"] > 1 << 60


@pytest.mark.parametrize(
    ("flags", "machine", "cause"),
    [
        (["-t", 1], {}, "no rates on fewer than 8"),
        (["-ctk", "q8_0"], {"devices": [device(), gpu()]}, "-ctk and -ctv the same"),
        (["-ngl", 99], {"devices": [device(), gpu(None)]}, "how much of GPU is free"),
        ([], {"model": {"keys": {"attention.head_count": 0}}}, "how many heads"),
        ([], {"sizes": EXPERTS, "model": {"keys": {"expert_used_count": 0}}}, "how many experts"),
    ],
)
def test_what_is_not_known_is_rough(predict, flags, machine, cause):
    result = predict(*flags, **machine)
    assert result["rough"] and cause in warning(result)


def test_a_gpu_that_is_left_out_is_named(predict):
    result = predict(devices=[device(), gpu(source="tunemul")])
    assert result["gpu_layers"] == 0 and "leave the machine's GPU out" in warning(result)


def test_an_integrated_gpu_gets_no_more_than_is_available(predict):
    machine = {"devices": [device(), gpu(kind="integrated_gpu")], "available_bytes": 4 * GIB}
    assert 0 < predict(**machine)["gpu_memory_bytes"] <= 3 * GIB
    assert "put fewer layers" in warning(predict("-ngl", 99, **machine))


def test_latent_attention_has_no_type_of_values(predict):
    latent = {"architecture": "deepseek2", "keys": {"attention.key_length_mla": 128}}
    usual, other = (predict("-d", 4096, "-ctv", kind, model=latent) for kind in ["f16", "q8_0"])
    assert usual == other


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"block_count": 40}, "no tensors for layer 32"),
        ({"nextn_predict_layers": 99}, "only draft"),
    ],
)
def test_a_header_that_contradicts_itself(tunemul, tmp_path, keys, cause):
    model = write_hollow_model(tmp_path / "model.gguf", DENSE, keys=keys)
    assert cause in tunemul.error("predict", model, "--profile", write_profile(tmp_path / "p.json"))


def test_a_pasted_command(tunemul, tmp_path):
    path = write_hollow_model(tmp_path / "model.gguf", DENSE)
    command = ["llama-server", "-m", path, "--port", "80", "--jinja", "-c", "8192", "-np", "2"]
    profile = write_profile(tmp_path / "profile.json")
    result = tunemul.json("predict", "--profile", profile, *command)
    assert (result["context"], result["slots"]) == (8192, 2)
    assert result["cache_bytes"] == 32 * 8192 * TOKEN_CACHE
    assert result["prompt_cache_bytes"] == 8 * GIB and result["checkpoint_bytes"] == 0
    assert 0 < result["peak_memory_bytes"] - result["memory_bytes"] - 8 * GIB < 300 << 20
    assert "--port" in warning(result) and not result["rough"]


def test_a_server_takes_the_trained_context(predict):
    model = {"keys": {"context_length": 32768}}
    for flags in (["--server"], ["--server", "-c", 0]):
        result = predict(*flags, model=model)
        assert (result["context"], result["slots"]) == (32768, 4)


def test_the_largest_context_just_fits(predict):
    def on_small_machine(context):
        flags, model = ["-cram", 0, "-c", context], {"keys": {"context_length": 1 << 20}}
        return predict(*flags, model=model, available_bytes=10 * GIB)

    most = on_small_machine(512)["max_context"]
    assert on_small_machine(most)["fits"] and not on_small_machine(most + 256)["fits"]


def test_checkpoints_copy_the_windows(predict):
    sizes = replace(DENSE, layers=6)
    model = {"architecture": "gemma3", "keys": {"attention.sliding_window": 512}}
    result = predict("-np", 1, "-c", 8192, "--ctx-checkpoints", 3, sizes=sizes, model=model)
    assert result["checkpoint_bytes"] == 3 * 5 * 512 * TOKEN_CACHE
    assert predict("--swa-full", sizes=sizes, model=model)["checkpoint_bytes"] == 0


@pytest.mark.parametrize(
    "pattern", ["exps", r"blk\.([0-9]|1[0-4])\.ffn_.*_exps", r"^blk\.\d*[02]\.ffn_(up|down)_e"]
)
def test_tensors_are_overridden_by_pattern(predict, pattern):
    def on_gpu(*flags):
        devices = [device(), gpu(64 * GIB)]
        return predict("-ngl", 99, *flags, sizes=EXPERTS, devices=devices)["gpu_memory_bytes"]

    names = [f"blk.{i}.ffn_{x}_exps.weight" for i in range(32) for x in ("up", "gate", "down")]
    moved = sum(bool(re.search(pattern, name)) for name in names) * 64 * 4096 * 1024 * Q8
    assert on_gpu() - on_gpu("-ot", f"{pattern}=CPU") == approx(moved, abs=300 << 20)


def test_a_busy_machine_gives_memory_and_no_speeds(tunemul, tmp_path):
    profile = write_profile(tmp_path / "profile.json", busy_percent=50)
    result = tunemul("predict", "llama-7b:q4_0", "--profile", profile, "-o", "json", status=1)
    document = json.loads(result.stdout)
    assert document["generation_tps"] is None and document["memory_bytes"] > 3 * GIB
    assert "imaginary was busy" in result.stderr
