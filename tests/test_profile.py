"""Measuring this machine. No test looks at how fast it is."""

import contextlib
import ctypes
import json
import os
import resource
import signal
import time
from pathlib import Path

import pytest
from conftest import PROGRAM
from gguf import GGMLQuantizationType as Type
from model_files import ATTENTION, parameters_and_bytes, raw_file, small_llama, tensor, write_model

# The budget is only there so that a slow machine misses nothing.
BRIEFLY = ("--passes", "2", "--budget", "600")
DISK = ("profile", "--probe", "disk", "--budget", "2")
READS = ("sequential_read_gbps", "random_read_gbps")
WRITES = ("sequential_write_gbps", "random_write_gbps")
SIDE = ("--type", "q4_0", "--passes", "1", "--budget", "600", "--probe", "devices")


def node_of(tunemul, *arguments, **options):
    document = tunemul.json(*arguments, **options)
    assert document["version"] == 1
    (node,) = document["nodes"]
    return node


def measured(holder, *keys):
    return all(holder[key] > 0 and holder[f"{key}_spread"] >= 0 for key in keys)


def missing(holder, reason, *keys):
    return all(holder[key] is None and reason in holder[f"{key}_missing"] for key in keys)


@pytest.fixture
def on_disk():
    """An empty folder in the build's, since a temporary one may be in memory."""
    folder = PROGRAM.parent.parent / f"disk-test-{os.getpid()}"
    folder.mkdir()
    yield folder
    folder.rmdir()  # fails if anything was left in it


def test_a_profile_with_a_model(tunemul):
    tensors = small_llama() | {"blk.1.ffn_up.weight": (Type.Q8_K, 256, 256)}
    write_model(tunemul.folder / "model.gguf", tensors, ATTENTION)
    arguments = ("profile", "model.gguf", "--name", "büro", "--rank", "3", "-t", "2", *BRIEFLY)
    only = ("--type", "q4_K", "--backend", "cpu", "--probe", "CPU, memory,devices,model")
    table = tunemul(*arguments, *only, "--save", "saved.json").stdout
    assert tunemul("profile", "--load", "saved.json").stdout == table
    saved = (tunemul.folder / "saved.json").read_text()
    assert tunemul("profile", "--load", "saved.json", "-o", "json").stdout == saved
    (node,) = json.loads(saved)["nodes"]
    assert (node["name"], node["rank"], node["links"]) == ("büro", 3, [])
    assert node["disk"] == {"missing": "it was not asked for"}

    cpu, memory, model = node["cpu"], node["memory"], node["model"]
    assert cpu["hardware_threads"] == len(os.sched_getaffinity(0))
    assert sum(kind["cores"] for kind in cpu["core_kinds"]) == cpu["cores"]
    assert sum(numa["hardware_threads"] for numa in cpu["numa_nodes"]) >= cpu["hardware_threads"]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert 0 < memory["available_bytes"] <= memory["total_bytes"] <= physical
    assert [read["threads"] for read in memory["reads"]] == [1, 2]
    assert measured(memory, "read_gbps") and memory["read_gbps"] == memory["reads"][1]["gbps"]

    parts = [model["input"], *model["layers"], model["output"]]
    shares = [share for part in parts for share in part["types"]]
    totals = tuple(sum(share[key] for share in shares) for key in ("parameters", "bytes"))
    assert totals == (model["parameters"], model["weight_bytes"]) == parameters_and_bytes(tensors)
    assert len(model["layers"]) == 2 and measured(model, "embedding_lookup_us")
    output = {"type": "q6_K", "parameters": 96 * 256, "bytes": 96 * 210, "operations": 2 * 96 * 256}
    assert model["output"]["types"] == [output]

    (device,) = node["devices"]
    assert (device["source"], device["kind"]) == ("tunemul", "cpu")
    assert measured(device, "read_gbps", "node_us")
    products = {
        (rate["type"], rate["batch"]): rate
        for rate in device["rates"]
        if rate["operation"] == "product" and rate["threads"] == 2
    }
    for batch in (1, 32, 512):
        assert all(measured(products[t, batch], "gflops") for t in ("q4_K", "q6_K", "q8_0", "f16"))
        assert missing(products["q8_K", batch], "cannot be multiplied", "gflops")
    assert products["q4_K", 1]["k"] == 256 and len(products) == 15
    assert {rate["batch"] for rate in device["rates"] if rate["threads"] == 1} == {1, 512}
    attention = [rate for rate in device["rates"] if rate["operation"] == "attention"]
    own = [(rate["type"], rate["batch"]) for rate in attention if rate["heads"] == 4]
    assert len(attention) == 11 and own == [("f16", 1), ("f16", 128), ("q8_0", 1), ("q8_0", 128)]
    assert cpu["isa"] == "generic" or all(measured(rate, "gflops") for rate in attention)


def test_the_tuned_choice_is_measured(tunemul):
    tunemul("tune", "--type", "q4_0", "--shape", "4096x4096", "--max-batch", "1", "--passes", "1")
    store = json.loads(tunemul.store.read_text())
    usual = tunemul.json("show")["shapes"][0]["choices"][0]["default_strategy"]
    strategies = store["machines"][0]["shapes"][0]["strategies"]
    winner = next(each["name"] for each in strategies if each["name"] != usual)
    for each in strategies:
        for sample in each["samples"]:
            sample.update(stage_us=[0, 1 if each["name"] == winner else 1000, 0], noise=0)
    tunemul.store.write_text(json.dumps(store))
    cpu, blas = node_of(tunemul, "profile", *SIDE)["devices"]
    assert cpu["rates"][0]["strategy"] == winner
    assert blas["kind"] == "accelerator" and [rate["batch"] for rate in blas["rates"]] == [1, 512]
    assert all(rate["gflops"] > 0 and "blas" in rate["strategy"] for rate in blas["rates"])


@pytest.mark.sanitized
def test_what_there_is_no_time_for_is_missing(tunemul):
    node = node_of(tunemul, "profile", "--budget", "1e-9", "--probe", "memory,devices")
    assert missing(node["memory"], "time ran out", "read_gbps")
    rates = node["devices"][0]["rates"]
    assert all(missing(rate, "time ran out", "gflops") for rate in rates)
    cases = {(rate["type"], rate["batch"]) for rate in rates if rate["operation"] == "product"}
    assert {(t, b) for t in ("f32", "f16", "q4_K", "q6_K", "q8_0") for b in (1, 512)} < cases
    backends = {backend["name"]: backend for backend in node["backends"]}
    names = ["blas", "gpu_blas", "opencl", "cuda", "metal", "vulkan", "kompute", "sycl"]
    assert list(backends) == names and all(backend["reason"] for backend in backends.values())
    assert backends["blas"]["available"] and not backends["opencl"]["available"]


def test_opencl_on_a_cpu_is_measured_only_on_request(tunemul, pocl):
    node = node_of(tunemul, "profile", "--probe", "devices", "--budget", "1e-9")
    assert "opencl" not in [device["name"] for device in node["devices"]]
    assert node["backends"][2]["available"] and "on request" in node["backends"][2]["reason"]
    (device,) = node_of(tunemul, "profile", *SIDE, "--backend", "OpenCL")["devices"]
    assert 0 < device["free_bytes"] <= device["total_bytes"] and len(device["rates"]) == 2
    assert all(r["gflops"] > 0 and r["strategy"].endswith("/resident") for r in device["rates"])


@pytest.mark.sanitized
def test_the_disk_is_the_models(tunemul, on_disk):
    path = write_model(on_disk / "model.gguf", small_llama())
    (tunemul.folder / "link.gguf").symlink_to(path)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    disk = node_of(tunemul, *DISK, "link.gguf", "--disk-threads", "5")["disk"]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    path.unlink()
    assert (disk["folder"], disk["threads"]) == (str(on_disk.resolve()), 5)
    assert not disk["read_only"] and not disk["memory_backed"]
    assert all(disk[key] > 0 for key in (*READS, *WRITES))
    assert 0 < disk["written_bytes"] <= 500 << 20
    # The kernel counts only what reached the disk: reads from its cache would add nothing.
    assert 512 * (after.ru_inblock - before.ru_inblock) >= 1 << 20
    assert 512 * (after.ru_oublock - before.ru_oublock) <= 500 << 20


def has_file_in(process, folder):
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it was closed meanwhile
            if descriptor.readlink().parent == folder.resolve():
                return True
    return False


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_nothing_is_left_behind(tunemul, on_disk, stop, status):
    slowly = ("profile", "--budget", "600", "--disk", on_disk, "--save", on_disk / "out.json")
    with tunemul.start(*slowly) as process:
        while not has_file_in(process, on_disk):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(stop)
        assert process.communicate()[0] == "" and process.returncode == status
    assert not list(on_disk.iterdir())


@pytest.mark.sanitized
def test_folders_that_cannot_be_measured_say_why(tunemul):
    disk = node_of(tunemul, *DISK, "--disk", "/dev/shm")["disk"]
    assert disk["memory_backed"] and missing(disk, "in memory", *READS, *WRITES)
    disk = node_of(tunemul, *DISK, "--disk", "absent")["disk"]
    assert missing(disk, "No such file", *READS, *WRITES) and disk["written_bytes"] == 0


def test_a_limit_on_file_size_is_not_fatal(tunemul, on_disk):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    disk = node_of(tunemul, *DISK, "--disk", on_disk, preexec_fn=limit)["disk"]
    assert missing(disk, "may not write", *READS, *WRITES)


def test_in_a_read_only_folder_the_model_is_read(tunemul, on_disk):
    def obey_permissions():
        """Root keeps no capability that is outside its bounding set when it starts a program."""
        drop_from_bounding_set, override_permissions = 24, 1
        ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)

    path = write_model(on_disk / "model.gguf", {"output.weight": (Type.F32, 2048, 4096)})
    on_disk.chmod(0o555)
    try:
        disk = node_of(tunemul, *DISK, path, preexec_fn=obey_permissions)["disk"]
        bare = node_of(tunemul, *DISK, "--disk", on_disk, preexec_fn=obey_permissions)["disk"]
    finally:
        on_disk.chmod(0o755)
        path.unlink()
    assert disk["read_only"] and missing(disk, "read-only", *WRITES) and disk["written_bytes"] == 0
    assert all(disk[key] > 0 for key in READS)
    assert bare["read_only"] and missing(bare, "read-only", *READS, *WRITES)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--probe", "gpu"], "cpu, memory, disk, devices or model"),
        (["--rank", "-1"], "'-1' is not a whole number from 0"),
        (["--name", "x" * 256], "1 to 255 bytes"),
        (["--backend", "vulkan"], "unknown backend 'vulkan'"),
        (["a.json", "b.json"], "add --load"),
        (["--load"], "one or more files"),
        (["--save", "-"], "-o json"),
        (["--load", "a.json", "--rank", "0"], "takes only -o and --save"),
    ],
)
def test_wrong_usage_says_what_is_right(tunemul, arguments, hint):
    assert hint in tunemul.error("profile", *arguments, status=2)


@pytest.mark.sanitized
def test_any_name_gives_a_profile_that_can_be_read(tunemul):
    tunemul("profile", "--probe", "cpu", "--name", b"caf\xe9", "--rank", "0", "--save", "a.json")
    assert node_of(tunemul, "profile", "--load", "a.json")["name"] == "caf?"


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (tensor(b"token_embd.weight", [0, 4]), "empty or too long"),
        (tensor(b"token_embd.weight", [256, 4], kind=99), "99 is unknown"),
        (tensor(b"output.weight", [8, 4]), "no table"),
    ],
    ids=["empty", "unknown", "absent"],
)
def test_a_table_that_cannot_be_read_is_missing(tunemul, table, reason):
    (tunemul.folder / "odd.gguf").write_bytes(raw_file(tensors=[table], data_bytes=128))
    model = node_of(tunemul, "profile", "odd.gguf", "--probe", "model", *BRIEFLY)["model"]
    assert missing(model, reason, "embedding_lookup_us")


def test_a_backend_that_was_left_out_is_not_called_absent(tunemul):
    only_cpu = ("--probe", "devices", "--backend", "cpu", "--type", "f32", "--budget", "0.01")
    lines = [line.split() for line in tunemul("profile", *only_cpu).stdout.splitlines()]
    answers = {line[2]: line[3] for line in lines if line[:2] == ["Can", "use"]}
    assert [answers[name] for name in ("opencl", "cuda", "metal")] == ["unknown", "unknown", "no"]
