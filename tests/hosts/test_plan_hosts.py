"""Plans that need a head and two RPC servers, run on llama.cpp by the commands they print."""

import json
import os
import re
import shlex
import subprocess
from bisect import bisect_left
from dataclasses import replace

import numpy as np
import pytest
from divergence import mean_divergence
from machines import device, machine, write_nodes
from random_model import Sizes, write_model

from .conftest import BUILD
from .plugin_log import INFO, tally
from .rpc_servers import Server, free_port
from .test_server import serve

SIZES = Sizes(9, 512, 1536, 4, 2, 2048)
CONTEXT = ["-c", "256", "-p", "128", "-n", "16"]


@pytest.fixture(scope="module")
def models(recent_host, tmp_path_factory):
    """Gives the F16 and the quantized file."""
    folder = tmp_path_factory.mktemp("plan")

    def make(tied):
        source, path = folder / f"{tied}.gguf", folder / f"it's {tied}.gguf"
        if not path.exists():
            write_model(source, replace(SIZES, tied=tied))
            quantize = [recent_host / "bin" / "llama-quantize", source, path, "Q4_0"]
            subprocess.run(quantize, check=True, capture_output=True)
        return source, path

    return make


@pytest.fixture(autouse=True)
def installed(any_rpc_host, monkeypatch):
    folders = os.pathsep.join([str(BUILD / "bin"), str(any_rpc_host / "bin")])
    monkeypatch.setenv("PATH", folders, prepend=os.pathsep)


def tightest_plan(tunemul, model, profile, *flags, head_more=0):
    """With the least memory in which the model runs: the same on each machine but the head."""
    names = [node["name"] for node in json.loads(profile.read_text())["nodes"]]

    def plan(mebibytes):
        memory = ",".join(
            f"{name}={mebibytes + head_more * (name == names[0])}MiB" for name in names
        )
        arguments = ["plan", model, profile, *CONTEXT, *flags, "--memory", memory, "-o", "json"]
        with tunemul.start(*arguments) as process:
            return json.loads(process.communicate()[0])

    result = plan(bisect_left(range(128), True, key=lambda size: plan(size)["runs"]))
    assert all(node["layers"] > 0 for node in result["nodes"])
    return result


def head_flags(plan):
    words = shlex.split(plan["commands"][-1])
    assert words[:4] == ["tunemul", "run", "--", "llama-server"]
    return words[4:]


def check_placement(plan, log):
    head, *servers = plan["nodes"]
    wanted = ["CPU"] * head["layers"]
    wanted += [f"RPC{i}" for i, server in enumerate(servers) for _ in range(server["layers"])]
    found = dict(re.findall(r"layer +(\d+) assigned to device (\w+)", log))
    assert [found[str(layer)] for layer in range(SIZES.layers)] == wanted
    assert found[str(SIZES.layers)] == "RPC1"
    came_back = re.search(r"tensor (output|token_embd).weight .* overridden to (CPU|tunemul)", log)
    assert bool(came_back) == head["devices"][0]["output"]


@pytest.mark.parametrize("tied", [False, True])
def test_the_commands_run_as_they_are_printed(tunemul, any_rpc_host, models, tmp_path, tied):
    cpus = [machine(name, device(), disk_gbps=None) for name in ("head", "a", "b")]
    only = ["--probe", "devices", "--type", "f32", "--passes", "1", "--budget", "1"]
    cpus[0]["ggml"] = tunemul.json("profile", "--ggml", any_rpc_host, *only)["nodes"][0]["ggml"]
    for node, threads in zip(cpus, (2, 1, 2), strict=True):
        node["threads"] = threads
        node["devices"][0]["rates"] = [rate | {"threads": threads} for rate in device()["rates"]]
    ports = {"a": free_port(), "b": free_port()}
    addresses = ",".join(f"{name}=127.0.0.1:{port}" for name, port in ports.items())
    profile = write_nodes(tmp_path / "machines.json", *cpus)
    plan = tightest_plan(
        tunemul, models(tied)[1], profile, "--address", addresses, "--link", "10Mbit"
    )
    assert plan["nodes"][0]["devices"][0]["output"]

    servers = []
    try:
        for command, port in zip(plan["commands"][:-1], ports.values(), strict=True):
            log = tmp_path / f"{port}.log"
            with log.open("w") as output:
                streams = {"stdout": output, "stderr": output, "env": os.environ | INFO}
                process = subprocess.Popen(["sh", "-c", f"exec {command}"], **streams)
            servers.append(Server(port, process, log))
            servers[-1].wait_until_listening()
        with serve(tunemul, any_rpc_host, *head_flags(plan), "-v") as head:
            answer = head.ask("/completion", {"prompt": [1, 300, 400], "n_predict": 1})
    finally:
        for server in servers:
            server.stop()
    assert answer["tokens_predicted"] == 1
    check_placement(plan, head.log)
    assert all(tally(server.log.read_text())["matmuls"] > 0 for server in servers)


def save_logits(text, path, *flags, prefix=()):
    command = [*prefix, "llama-perplexity", "--chunks", "2", "-f", text, *flags]
    command += ["--kl-divergence-base", path]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_measured_servers_give_what_one_machine_does(
    tunemul, any_rpc_host, rpc_server, models, tmp_path
):
    source, model = models(False)
    ours = ["tunemul", "run", "--"]
    servers = ",".join(
        rpc_server(threads, None, ours, host=any_rpc_host).endpoint for threads in (1, 2)
    )
    profile = tmp_path / "machines.json"
    brief = ["--probe", "devices", "--type", "q4_0", "--passes", "1", "--budget", "4"]
    tunemul("profile", "--ggml", any_rpc_host / "lib", "--rpc", servers, *brief, "--save", profile)
    nodes = json.loads(profile.read_text())["nodes"]  # other tests may have kept the machine busy
    write_nodes(profile, *(node | {"busy_percent": 0} for node in nodes))
    plan = tightest_plan(tunemul, model, profile, head_more=4)  # for llama-server itself
    assert len(plan["commands"]) == 1 and not plan["nodes"][1]["link"]["assumed"]

    text, base, alone, split = (tmp_path / name for name in ("text", "base", "alone", "split"))
    text.write_bytes(np.random.default_rng(1).integers(97, 123, 600, np.uint8).tobytes())
    save_logits(text, base, "-m", source, "-c", "256")
    save_logits(text, alone, "-m", model, "-c", "256")
    flags = re.sub(r" --(cache-ram|ctx-checkpoints) \d+", "", shlex.join(head_flags(plan)))
    check_placement(plan, save_logits(text, split, *shlex.split(flags), "-v", prefix=ours))
    assert 0 < mean_divergence(base, split) <= 1.15 * mean_divergence(base, alone)
