"""Profiling real RPC servers, and whatever else may be at their addresses."""

import json
import os
import re
import signal
import socket
import struct
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from .relay import listen, relay
from .rpc_servers import LOOPBACK, PATIENCE_SECONDS, free_port

ONCE = ("--passes", "1", "--budget", "3000")
BRIEF = ("--passes", "1", "--budget", "1")


@pytest.fixture
def rpc_server(rpc_server, any_rpc_host):
    return partial(rpc_server, host=any_rpc_host)


@pytest.fixture
def command(any_rpc_host):
    def make(*endpoints):
        only = ("--probe", "cpu", "--type", "q4_K")
        return ("profile", *only, "--ggml", any_rpc_host / "lib", "--rpc", ",".join(endpoints))

    return make


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def start_measuring(tunemul, command, server):
    """The program and its child, once that is timing graphs."""
    process = tunemul.start(*command(server.endpoint), "--passes", "1000", "--budget", "3000")
    wait_for(lambda: "graph_compute" in server.log.read_text())
    (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return process, child


@pytest.fixture
def logging_server(rpc_server):
    return lambda **options: rpc_server(env={**os.environ, "GGML_RPC_DEBUG": "1"}, **options)


def test_servers_and_their_links_are_measured(tunemul, command, logging_server):
    first, second = logging_server(device="CPU,CPU"), logging_server()
    names = [first.endpoint, f"localhost:{second.port}"]
    again = ("--rpc", f" {LOOPBACK}:0{first.port} ,", "--rank", "4")
    result = tunemul(*command(*names), *again, *ONCE, "--save", "p.json")
    head, *nodes = json.loads((tunemul.folder / "p.json").read_text())["nodes"]
    assert [link["to"] for link in head["links"]] == names
    assert all(link["latency_us"] > 0 and link["gbps"] > 0 for link in head["links"])
    assert [(node["name"], node["rpc"], node["rank"]) for node in nodes] == [
        (names[0], names[0], 5),
        (names[1], names[1], 6),
    ]
    assert [[d["name"] for d in node["devices"]] for node in nodes] == [["RPC0", "RPC1"], ["RPC0"]]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for node in nodes:
        assert "failure" not in node and node["links"] == []
        assert node["memory"]["total_bytes"] == node["memory"]["available_bytes"] == memory
        assert f"plan --memory {node['name']}=SIZE" in result.stderr
        for device in node["devices"]:
            assert (device["source"], device["backend"], device["kind"]) == ("ggml", "rpc", "cpu")
            assert device["total_bytes"] == device["free_bytes"] == memory
            assert all(device[k] for k in ("read_gbps", "node_us", "graph_us", "elementwise_gbps"))
            assert [r["batch"] for r in device["rates"] if r["gflops"]] == [1, 512]
    assert re.search(f"Link to {names[1]}, MB/s +[0-9]", result.stdout)
    assert tunemul("profile", "--load", "p.json").stdout == result.stdout
    assert "graph_recompute" in second.log.read_text()


@pytest.mark.parametrize("any_rpc_host", ["rpc"], indirect=True)  # its log has sizes in bytes
def test_little_crosses_the_link(tunemul, command, logging_server):
    server = logging_server()
    tunemul(*command(server.endpoint), *ONCE)
    log = server.log.read_text()
    assert "set_tensor_hash" not in log
    assert max(map(int, re.findall(r"alloc_buffer.*?size: (\d+)", log))) < 300 << 20
    # Once the link is measured, weights and activations are made on the server.
    sent = re.findall(r"set_tensor.*size: (\d+)", log.partition("free_buffer")[2])
    assert 0 < sum(map(int, sent)) < 1 << 20


def test_attention_and_experts_are_measured(tunemul, command, rpc_server, model):
    experts = model("experts", "Q8_0")
    profile = tunemul.json(*command(rpc_server().endpoint), experts, *ONCE)
    rates = profile["nodes"][1]["devices"][0]["rates"]
    assert all(rate["gflops"] and "threads" not in rate for rate in rates)
    assert {rate["batch"] for rate in rates if rate["operation"] == "attention"} == {1, 128}
    assert {rate["type"] for rate in rates if rate["operation"] == "experts"} >= {"q4_K", "q8_0"}


def test_a_slow_link_shows(tunemul, command, rpc_server):
    def slowly(data):
        time.sleep(0.002 + len(data) / 10e6)
        return data

    with relay(rpc_server(), slowly, slowly) as endpoint:
        (link,) = tunemul.json(*command(endpoint), *BRIEF)["nodes"][0]["links"]
    assert link["latency_us"] > 4000 and link["gbps"] < 0.02


@pytest.mark.sanitized
def test_each_failure_is_named_and_costs_only_its_server(tunemul, command, rpc_server):
    def another_version(client):
        client.sendall(struct.pack("<Q4B24x", 28, 99, 1, 2, 0))
        while client.recv(100):
            pass

    def end_server(data):
        if len(data) > 10_000:
            dying.stop()
        return data

    good, dying = rpc_server(), rpc_server()
    with (
        listen(lambda client: client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")) as web,
        listen(lambda client: None) as rude,
        listen(another_version) as later,
        relay(dying, end_server) as broken,
    ):
        causes = {
            f"{LOOPBACK}:{free_port()}": "Connection refused",
            web: "no RPC server",
            rude: "no RPC server",
            later: "version 99.1.2",
            broken: "connection broke",
        }
        result = tunemul(*command(*causes, good.endpoint), *BRIEF, "--save", "p.json")
    head, *failed, last = json.loads((tunemul.folder / "p.json").read_text())["nodes"]
    assert [link["to"] for link in head["links"]] == [good.endpoint]
    assert "failure" not in last and last["devices"][0]["kind"] == "cpu"
    for node, (endpoint, cause) in zip(failed, causes.items(), strict=True):
        assert node["rpc"] == endpoint and cause in node["failure"] and node["devices"] == []
        assert f"{endpoint} cannot be used: {node['failure']}\n" in result.stderr
        assert node["failure"] in result.stdout
    assert all(line.startswith("tunemul: ") for line in result.stderr.splitlines())
    assert [path.name for path in tunemul.folder.glob("core*")] == []

    merged = tunemul.json("profile", "--load", "p.json", "p.json")["nodes"]
    assert merged == 2 * [head, *failed, last]


def test_a_busy_or_stalled_server_times_out(tunemul, command, rpc_server):
    busy, stalling, over = rpc_server(), rpc_server(), threading.Event()

    def stall(data):
        if len(data) > 10_000:
            over.wait()
        return data

    with socket.create_connection((LOOPBACK, busy.port)), relay(stalling, stall) as stalled:
        runs = [tunemul.start(*command(name), *BRIEF) for name in (busy.endpoint, stalled)]
        messages = [run.communicate(timeout=PATIENCE_SECONDS)[1] for run in runs]
        over.set()
    assert [run.returncode for run in runs] == [0, 0]
    assert f"{busy.endpoint} cannot be used: it did not answer within 5 s" in messages[0]
    assert f"{stalled} cannot be used: it stopped answering for 5 s" in messages[1]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_is_left_and_the_server_lives(tunemul, command, logging_server, number, status):
    server = logging_server()
    process, child = start_measuring(tunemul, command, server)
    process.send_signal(number)
    assert process.communicate(timeout=PATIENCE_SECONDS)[0] == ""
    assert process.returncode == status
    wait_for(lambda: not is_running(child))
    wait_for(lambda: "connection closed" in server.log.read_text().rpartition("Accepted")[2])


def test_no_process_is_left_waiting_for_a_stalled_server(tunemul, command, logging_server):
    server = logging_server()
    process, child = start_measuring(tunemul, command, server)
    server.process.send_signal(signal.SIGSTOP)
    process.kill()
    process.communicate()
    wait_for(lambda: not is_running(child))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "endpoint",
    ["localhost", "localhost:", ":1", "localhost:0", "localhost:65536", "localhost:1x"]
    + ["[::1]:1", "tcp://localhost:1", "a" * 300 + ":1"],
)
def test_a_wrong_address_is_refused(tunemul, command, endpoint):
    assert "is not HOST:PORT" in tunemul.error(*command(endpoint), status=2)


def test_a_ggml_with_rpc_is_needed(tunemul, recent_host):
    servers = ("profile", "--rpc", f"{LOOPBACK}:{free_port()}")
    assert "--rpc needs --ggml" in tunemul.error(*servers, status=2)
    assert "-DGGML_RPC=ON" in tunemul.error(*servers, "--ggml", recent_host / "lib")
