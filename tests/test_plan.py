"""plan on imaginary machines, against sums worked out by other means."""

import csv
import json
import os
import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from machines import GIB, device, gpu, machine, write_hollow_model, write_nodes
from model_files import small_llama, write_model
from pytest import approx
from random_model import Sizes

pytestmark = pytest.mark.sanitized

DENSE = Sizes(32, 4096, 14336, 32, 8, 128256)  # 7.9 GiB
EXPERTS = Sizes(32, 4096, 1024, 32, 8, 128256, experts=64, experts_used=4)  # 27.9 GiB
GIGABIT = 1e9 / 8 * 1448 / 1538


@pytest.fixture
def plan(tunemul, tmp_path):
    def run(nodes, *flags, sizes=DENSE, name="model.gguf", output="json", status=0):
        write_hollow_model(tmp_path / name, sizes)
        files = [write_nodes(tmp_path / f"{i}.json", node) for i, node in enumerate(nodes)]
        result = tunemul("plan", *map(str, flags), "-o", output, "--", name, *files, status=status)
        if status == 2 or output != "json":
            return result.stdout if status == 0 else result.stderr
        document = json.loads(result.stdout)
        assert result.stderr.count("warning: ") == len(document["warnings"])
        return document

    return run


def small(name, gibibytes, *devices, **more):
    """It cannot page."""
    return machine(name, *devices, available_bytes=int(gibibytes * GIB), disk_gbps=None, **more)


def served(address, *devices, gibibytes=64):
    """As `profile --rpc` has a server."""
    devices = [each | {"name": f"RPC{i}", "source": "ggml"} for i, each in enumerate(devices)]
    return small(address, gibibytes, *devices, rpc=address)


def layers(document):
    return {node["name"]: node["layers"] for node in document["nodes"]}


def head_flag(document, flag):
    words = shlex.split(document["commands"][-1])
    return words[words.index(flag) + 1] if flag in words else None


def warned(document, text):
    return [warning for warning in document["warnings"] if text in warning]


@pytest.mark.parametrize(
    ("sizes", "devices", "ram", "on_gpu", "moves_experts"),
    [
        (DENSE, [], 64, range(1), False),
        (DENSE, [], 4, range(1), False),
        (DENSE, [gpu()], 64, range(33, 34), False),
        (DENSE, [gpu(5 * GIB)], 64, range(10, 20), False),
        (DENSE, [gpu(64 * GIB, "integrated_gpu")], 12, range(33, 34), False),
        (EXPERTS, [gpu(12 * GIB)], 64, range(33, 34), True),
        (EXPERTS, [gpu(12 * GIB)], 8, range(20, 34), True),
    ],
)
def test_one_machine_is_as_predicted(plan, tunemul, sizes, devices, ram, on_gpu, moves_experts):
    lengths = ["-c", "4096", "-d", "1000", "-p", "700", "-n", "40", "-ctk", "q8_0", "-ctv", "q8_0"]
    with_ram = plan([machine("box", device(), *devices)], *lengths, sizes=sizes)
    node = machine("box", device(), *devices, available_bytes=ram * GIB)
    result = plan([node], *lengths, sizes=sizes)
    assert result["gpu_layers"] in on_gpu and layers(result) == {"box": 32}
    assert (result["cpu_expert_layers"] > 0) == moves_experts
    assert head_flag(result, "-ctk") == "q8_0" and result["security"] is None
    flags = ["-ngl", head_flag(result, "-ngl"), "-ncmoe", head_flag(result, "--n-cpu-moe") or "0"]
    lengths += ["-np", "1", "--cache-ram", "0"]
    predicted = tunemul.json("predict", "model.gguf", "--profile", "0.json", *lengths, *flags)
    for key in ("prompt_tps", "generation_tps"):
        assert result[key] == predicted[key] == result["head_alone"][key]
    assert result["generation_tps"] >= result["default_split"]["generation_tps"]
    if moves_experts:  # llama.cpp's own fitting then keeps every layer on the GPU
        lengths += ["-ngl", "all", "-ncmoe", str(with_ram["cpu_expert_layers"])]
    usual = tunemul.json("predict", "model.gguf", "--profile", "0.json", *lengths)
    assert result["default_split"]["generation_tps"] == usual["generation_tps"]


def test_the_fastest_memory_is_filled_first(plan):
    nodes = [small("head", 3), small("slow", 64, device(gbps=8)), small("fast", 3, device(gbps=60))]
    result = plan(nodes)
    assert sum(layers(result).values()) == 32 and min(layers(result).values()) > 0
    for node in result["nodes"]:
        (only,) = node["devices"]
        is_full = only["room_bytes"] - only["memory_bytes"] < 240 << 20
        assert only["memory_bytes"] <= only["room_bytes"] and is_full == (node["name"] != "slow")
    assert result["head_alone"] == {"prompt_tps": None, "generation_tps": None}


def test_a_link_costs_its_round_trips_and_bytes(plan):
    def seconds(link, key, tokens):
        result = plan([small("head", 0.2), small("far", 64)], "--link", link)
        assert layers(result) == {"head": 0, "far": 32}
        return tokens / result[key]

    later = seconds("1Gbit:11ms", "generation_tps", 1) - seconds("1Gbit:1ms", "generation_tps", 1)
    assert later == approx(0.01, rel=1e-4)
    # Activations and a mask go, and the logits come. A prompt has one row of those.
    slower = seconds("100Mbit", "generation_tps", 1) - seconds("1Gbit", "generation_tps", 1)
    assert slower == approx(9 * 4 * (4096 + 256 + 128256) / GIGABIT, rel=0.01)
    slower = seconds("100Mbit", "prompt_tps", 512) - seconds("1Gbit", "prompt_tps", 512)
    assert slower == approx(9 * 4 * (512 * (4096 + 512) + 128256) / GIGABIT, rel=0.06)


def test_a_machine_that_would_slow_things_down_is_left_out(plan):
    nodes = [machine("head"), machine("near", device(gbps=22)), machine("slow", device(gbps=5))]
    assert layers(plan(nodes)) == {"head": 0, "near": 32, "slow": 0}
    result = plan(nodes, "--link", "near=50ms")
    assert layers(result) == {"head": 32, "near": 0, "slow": 0}
    assert len(result["commands"]) == 1 and head_flag(result, "-dev") == "none"
    assert result["generation_tps"] == result["head_alone"]["generation_tps"]
    assert result["default_split"]["generation_tps"] < 0.5 * result["generation_tps"]


def test_the_goal_decides(plan):
    nodes = [machine("head"), machine("cores", device(gbps=10, gflops=2000))]
    assert layers(plan(nodes))["head"] == 32
    for flags in (["--optimize", "Prompt"], ["-n", 0]):
        result = plan(nodes, *flags)
        assert result["optimized"] == "prompt" and layers(result)["cores"] == 32


@pytest.mark.parametrize(("tied", "tensor"), [(False, "output"), (True, "token_embd")])
def test_logits_stay_off_a_slow_link(plan, tied, tensor):
    nodes, sizes = [small("head", 1), small("far", 64, device(gbps=40))], replace(DENSE, tied=tied)
    assert head_flag(plan(nodes, "--link", "10Gbit", sizes=sizes), "-ot") is None
    result = plan(nodes, "--link", "100Mbit", sizes=sizes)
    assert head_flag(result, "-ot") == rf"^{tensor}\.weight=CPU"
    assert head_flag(result, "-ngl") == "33" and result["nodes"][0]["devices"][0]["output"]


def test_a_tied_output_does_not_come_back_to_a_gpu(plan):
    nodes = [small("head", 1, device(), gpu(2 * GIB)), small("far", 64, device(gbps=4000))]
    assert head_flag(plan(nodes, "--link", "100Mbit"), "-ot") == r"^output\.weight=GPU"
    result = plan(nodes, "--link", "100Mbit", sizes=replace(DENSE, tied=True))
    assert head_flag(result, "-ot") == r"^token_embd\.weight=CPU"


def test_a_faster_default_is_pointed_out(plan):
    nodes = [machine("head", device(), gpu(8 * GIB)), small("far", 1, device(), gpu(4 * GIB))]
    assert not warned(plan(nodes), "default does better")
    result = plan(nodes, sizes=replace(DENSE, tied=True))
    assert result["default_split"]["generation_tps"] > result["generation_tps"]
    assert warned(result, "default does better")


def test_the_heads_gpu_is_given_only_if_it_helps(plan):
    def devices(*gpus, flags=()):
        return head_flag(plan([machine("head", device(), *gpus)], *flags), "-dev")

    slow = device("ggml", "gpu", 5, 50, free_bytes=24 * GIB, upload_gbps=10, name="Slow")
    assert devices(slow) == devices(slow, flags=["--optimize", "prompt"]) == "none"
    assert devices(slow, gpu(5 * GIB), flags=["--optimize", "prompt"]) == "GPU"
    assert devices(slow, gpu()) == "GPU"
    # Too full for a layer, it still reads prompts.
    result = plan([machine("head", device(), gpu(GIB))])
    assert (head_flag(result, "-dev"), result["gpu_layers"]) == ("GPU", 0)
    assert result["prompt_tps"] == result["default_split"]["prompt_tps"]


def test_the_head_has_room_for_a_full_context(plan):
    def head_bytes(*flags):
        return plan([machine("head")], "-c", 32768, *flags)["nodes"][0]["devices"][0]

    assert head_bytes("-p", 1) == head_bytes("-d", 32000)


def test_no_two_servers_share_an_address(plan):
    for measured in ("127.0.0.1:50052", "localhost:50052"):
        nodes = [small("head", 3), small("own", 3), served(measured, device(), gibibytes=3)]
        assert head_flag(plan(nodes), "--rpc") == f"127.0.0.1:50053,{measured}"
    nodes = [small("head", 3), small("a", 3), small("b", 3)]
    result = plan(nodes, "--address", "a=10.0.0.2,b=10.0.0.2:50052")
    assert head_flag(result, "--rpc") == "10.0.0.2:50053,10.0.0.2:50052"
    assert "cannot both be at" in plan(nodes, "--address", "a=10.0.0.2:7,b=10.0.0.2:7", status=2)


def test_doubtful_profiles_and_sizes_get_warnings(plan, tunemul, tmp_path):
    unbatched = device()
    unbatched["rates"] = [rate for rate in unbatched["rates"] if rate["batch"] != 512]
    node = machine("head", unbatched)
    assert warned(plan([node]), "for a prompt or for generating") and plan([node])["rough"]
    assert plan([node], "-p", 0)["warnings"] == []
    nodes = [machine("head"), machine("far", busy_percent=50)]
    busy = write_nodes(tmp_path / "busy.json", *nodes)
    assert "far was busy" in tunemul.error("plan", "model.gguf", busy)
    node["memory"]["total_bytes"] = 64 * GIB
    assert warned(plan([node], "--memory", "head=65G"), "than the 64 GiB that it has")


def test_paging_is_weighed_against_a_server(plan):
    head = machine("head", available_bytes=7 * GIB, disk_gbps=3)
    assert layers(plan([head, small("far", 64, device(gbps=10))]))["far"] > 0
    result = plan([head, small("far", 64, device(gbps=1))])
    assert layers(result)["far"] == 0 and result["missing_bytes"] == 0
    assert result["rough"] and warned(result, "from its disk")


def test_devices_share_their_machines_ram(plan):
    both = [device(), gpu(64 * GIB, "integrated_gpu")]
    result = plan([small("head", 64, device(gbps=5)), small("far", 4, *both)])
    assert 3.7 * GIB < sum(each["memory_bytes"] for each in result["nodes"][1]["devices"]) < 4 * GIB
    assert plan([small("head", 6, *both)], status=1)["missing_bytes"] > GIB


def test_only_what_llama_cpp_can_use_gets_layers(plan):
    others = [gpu(source="tunemul"), device("ggml", "accelerator", 400), gpu(free_bytes=None)]
    failed = served("10.0.0.9:1", gpu()) | {"failure": "it refused the connection"}
    result = plan([machine("head"), machine("far", device(gbps=5), *others[:2]), failed])
    assert layers(result) == {"head": 32, "far": 0, "10.0.0.9:1": 0}
    assert warned(result, "the GPU of far is left out") and warned(result, "it refused")
    nodes = [machine("head", device(), others[2])]
    assert warned(plan(nodes), "free memory is not known") and plan(nodes)["gpu_layers"] == 0
    assert plan(nodes, "--memory", "head/gpu=20GiB")["gpu_layers"] == 33
    result = plan([machine("head", device(), gpu())], "--memory", "head/gpu=0")
    assert head_flag(result, "-dev") == "none"
    assert result["default_split"]["generation_tps"] == result["generation_tps"]


@pytest.mark.parametrize("can_page", [False, True])
def test_what_is_missing_and_what_context_would_fit(plan, can_page):
    nodes = [
        machine("head", available_bytes=5 * GIB, disk_gbps=int(can_page) or None),
        small("far", 5),
    ]
    result = plan(nodes, "-c", 32768, status=0 if can_page else 1)
    missing, context = result["missing_bytes"], result["fitting_context"]
    assert result["runs"] == can_page == bool(result["commands"])
    assert warned(result, f"lacks {-(-missing // 2**20)} MiB at a context of 32768")
    assert warned(result, f"a context of {context} would fit")
    for more, lacks in ((missing, 0), (missing - 1, 1)):
        flags = ["-c", 32768, "--memory", f"head={5 * GIB + more}"]
        assert plan(nodes, *flags, status=int(lacks and not can_page))["missing_bytes"] == lacks
    assert plan(nodes, "-c", context)["missing_bytes"] == 0
    assert plan(nodes, "-c", context + 256, status=int(not can_page))["missing_bytes"] > 0


def test_when_no_context_would_fit(plan):
    assert "the speed of its disk" in plan([small("head", 1)], output="table", status=1)
    result = plan([machine("head", available_bytes=GIB)], "-c", 65536, status=1)
    context = int(re.search(r"one of (\d+) would run by paging", result["warnings"][-1])[1])
    assert plan([machine("head", available_bytes=GIB)], "-c", context)["runs"]


def test_commands_for_machines_with_profiles_of_their_own(plan):
    nodes = [
        small("head", 2, device(), gpu(3 * GIB) | {"name": "CUDA0"}),
        small("unused", 64, device(gbps=1)),
        small("both", 2, device(), gpu(3 * GIB) | {"name": "Vulkan0"}),
        small("card", 64, device(gbps=1), gpu(3 * GIB) | {"name": "CUDA1"}),
    ]
    result = plan(nodes, "--address", "card=192.168.1.7:6000", "--link", "10Gbit")
    counts = [each["layers"] for node in result["nodes"] for each in node["devices"]]
    counts[-1] += 1  # for the output, though that goes back
    assert result["commands"] == [
        "tunemul run -- ggml-rpc-server -H 127.0.0.1 -p 50053 -t 8 -d tunemul,Vulkan0",
        "ggml-rpc-server -H 192.168.1.7 -p 6000 -d CUDA1",
        "ssh -fN -o ExitOnForwardFailure=yes -L 127.0.0.1:50053:127.0.0.1:50053 -- both",
        "tunemul run -- llama-server -m model.gguf -c 4096 -np 1 -fa on -fit off -t 8 -tb 8"
        f" --cache-ram {head_flag(result, '--cache-ram')}"
        " --rpc 127.0.0.1:50053,192.168.1.7:6000 -dev CUDA0,RPC0,RPC1,RPC2"
        f" -ngl {33 - counts[0]} -ts {','.join(map(str, counts[1:]))}"
        r" -ot '^output\.weight=CPU'",
    ]
    assert "no authentication" in result["security"]
    cpu = result["nodes"][0]["devices"][0]
    assert int(head_flag(result, "--cache-ram")) == (cpu["room_bytes"] - cpu["memory_bytes"]) >> 20


@pytest.mark.parametrize(
    ("on_head", "on_server", "program"),
    [
        ("", "ggml 0.9.11,AVX2", "rpc-server"),
        ("ggml 0.15.2", "", "rpc-server"),
        ("ggml 0.15.3", "", "ggml-rpc-server"),
        ("ggml 0.12.0", "ggml 1.0.0,AVX2", "ggml-rpc-server"),
    ],
)
def test_the_server_has_the_name_that_its_ggml_gives_it(plan, on_head, on_server, program):
    nodes = [small("head", 3, ggml=on_head), small("other", 64, ggml=on_server)]
    assert plan(nodes)["commands"][0].startswith(f"tunemul run -- {program} -H")


def test_measured_servers_keep_their_devices_and_links(plan):
    links = [{"to": "a:1", "latency_us": 90, "gbps": 1.1}, {"to": "b:2", "latency_us": 80}]
    nodes = [
        small("head", 0.2, links=links),
        served("a:1", gpu(GIB), gpu(6 * GIB), gpu(GIB)),
        served("b:2", device(), gibibytes=500),
    ]
    result = plan(nodes)
    assert len(result["commands"]) == 1
    assert (head_flag(result, "--rpc"), head_flag(result, "-dev")) == ("a:1,b:2", "RPC1,RPC3")
    assert [node["link"] for node in result["nodes"]] == [
        None,
        {"gbps": 1.1, "latency_us": 90, "assumed": False},
        {"gbps": approx(GIGABIT / 1e9), "latency_us": 80, "assumed": True},
    ]
    assert warned(result, "--link changes that, for b:2") and warned(result, "NAME=SIZE for b:2")
    result = plan(nodes, "--link", "2.5 Gbit/s:7ms", "--memory", "b:2=8GiB")
    assert [node["link"]["latency_us"] for node in result["nodes"][1:]] == [90, 80]
    assert result["nodes"][2]["link"]["gbps"] == approx(2.5 * GIGABIT / 1e9)
    assert result["warnings"] == [] and not result["rough"]


@pytest.mark.parametrize(
    "name", ["a b", 'it\'s "$(touch x)" `y`;*', "-oProxyCommand=x", "büro, 2=3", "a\x1b[2J\n%s\\"]
)
def test_names_stay_text(plan, tmp_path, name):
    nodes, model = [small("head", 3), small(name, 1)], f"{name}.gguf"
    flags = ["--memory", f"{name}=64G"]
    commands = plan(nodes, *flags, name=model)["commands"]
    for program in ("ssh", "tunemul"):
        (tmp_path / program).write_text('#!/bin/sh\nprintf "%s\\0" "$@"\n')
        (tmp_path / program).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    tunnel, head = (
        subprocess.check_output(["sh", "-c", line], env=env, cwd=tmp_path, text=True).split("\0")
        for line in commands[1:]
    )
    assert tunnel[-3:-1] == ["--", name] and head[head.index("-m") + 1] == model
    assert not (tmp_path / "x").exists()
    for output in ("table", "md"):
        text = plan(nodes, *flags, name=model, output=output)
        assert "\x1b" not in text and all(f"    {line}\n" in text for line in commands)
        assert "no authentication" in text and "The head alone" in text


def test_the_first_shard_is_run(tunemul, tmp_path):
    write_model(tmp_path / "m.gguf", small_llama(), split_max_tensors=8)
    last = sorted(tmp_path.glob("m-*.gguf"))[-1].name
    result = tunemul.json("plan", last, write_nodes(tmp_path / "p.json", machine("head")))
    assert last != head_flag(result, "-m") == f"m-00001{last[len('m-00001') :]}"


def test_csv_is_one_table(plan):
    text = plan([small("=head", 64), small("far", 1, device(gbps=1))], output="csv")
    rows = [(row["machine"], row["layers"]) for row in csv.DictReader(text.splitlines())]
    assert rows == [("'=head", "32"), ("far", "0")]


@pytest.mark.parametrize(
    ("size", "wanted"),
    [("12G", 12 * GIB), (" 11.5 gib ", 11.5 * GIB), ("12GB", 12e9), ("12000MiB", 12000 << 20)],
)
def test_sizes_as_they_are_typed(plan, size, wanted):
    result = plan([machine("Head")], "--memory", f"head=1G, HEAD ={size},")
    assert result["nodes"][0]["devices"][0]["room_bytes"] == wanted


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (["--memory", "8G"], "NAME is one of head, far, a:1"),
        (["--memory", "far/CUDA0=8G"], "NAME/DEVICE=SIZE"),
        (["--memory", "far=1,5G"], "such as 7.5GiB"),
        (["--memory", "far=-1"], "is not a size"),
        (["--memory", "far=12"], "less than 1 MiB"),
        (["--memory", "far=8 gigs"], "is not a size"),
        (["--memory", "far=99999999999TiB"], "is not a size"),
        (["--memory", "a:1=8G"], "as in a:1/RPC0=SIZE"),
        (["--link", "1000"], "such as 2.5Gbit"),
        (["--link", "0Mbit"], "such as 2.5Gbit"),
        (["--link", "1Gbit:"], "such as 2.5Gbit"),
        (["--link", "near=1Gbit"], "NAME is one of"),
        (["--link", "head=1Gbit"], "is the head"),
        (["--address", "far=0.0.0.0"], "anyone on any of its networks"),
        (["--address", "far=0"], "not an IPv4 address"),
        (["--address", "far=far.local"], "not an IPv4 address"),
        (["--address", "far=10.0.0.2 10.0.0.3"], "not an IPv4 address"),
        (["--address", "far=10.0.0.2:0"], "from 1 to 65535"),
        (["--address", "a:1=10.0.0.2"], "was measured at one"),
        (["--optimize", "speed"], "generation or prompt"),
        (["--optimize", "prompt", "-p", 0], "needs a prompt"),
        (["-p", 0, "-n", 0], "nothing to predict"),
    ],
)
def test_mistakes(plan, flags, hint):
    nodes = [machine("head"), machine("far"), served("a:1", gpu(), gpu())]
    assert hint in plan(nodes, *flags, status=2)


def test_mistaken_profiles(plan, tunemul):
    assert "two machines are named a" in plan([machine("a"), machine("a")], status=2)
    assert "only as an RPC server" in plan([served("a:1", gpu()), machine("b")], status=2)
    assert "one or more profiles" in tunemul.error("plan", "model.gguf", status=2)
    assert "MODEL before the profiles" in tunemul.error("plan", "0.json", "1.json")


def test_many_machines(plan):
    nodes = [small(f"m{i}", 1.5, device(gbps=10 + i)) for i in range(32)]
    result = plan(nodes, sizes=replace(DENSE, layers=128))
    counts = list(layers(result).values())
    assert sum(counts) == 128 and counts[1] == 0 and counts[-1] > 0
    assert warned(result, "GGML_SCHED_MAX_BACKENDS")


def test_the_manuals_example_is_what_is_printed(tunemul):
    root = Path(__file__).resolve().parent.parent
    page = (root / "docs" / "reference.md").read_text()
    command, printed = re.search(r"```console\n\$ tunemul (.*?)\n(.*?)```", page, re.S).groups()
    words = [root / word if word.endswith(".json") else word for word in command.split()]
    assert tunemul(*words).stdout == printed
