"""An unmodified rpc-server computes whole layers on our kernels."""

import os
import re
import socket
import subprocess

import pytest

from .plugin_log import INFO, own_lines, tally
from .rpc_servers import LOOPBACK
from .test_server import errors, serve


@pytest.fixture
def our_server(rpc_server, plugin):
    def start(device="tunemul", host=None, **env):
        prefix = [plugin.parents[1] / "bin" / "tunemul", "run", "--"]
        server = rpc_server(1 if host else 3, device, prefix, {**os.environ, **INFO, **env}, host)
        # It flushes its output before it serves a client, and then hangs up on this one.
        with socket.create_connection((LOOPBACK, server.port)) as client:
            client.shutdown(socket.SHUT_WR)
            client.recv(1)
        return server

    return start


def offered(server):
    """Each device's name, with its total and free memory."""
    lines = re.findall(r"^  (\w+): .* \((\d+) MiB, (\d+) MiB free\)", server.log.read_text(), re.M)
    return {name: (int(total), int(free)) for name, total, free in lines}


def converse(tunemul, host, path, *flags, with_plugin=False):
    with serve(tunemul, host, "-m", path, "-v", *flags, with_plugin=with_plugin) as head:
        logits = head.conversation()
    return logits, head.log


@pytest.mark.parametrize("kind", ["dense", "experts"])
def test_same_answers(tunemul, any_rpc_host, our_server, model, kind):
    path, server = model(kind), our_server(host=any_rpc_host)
    alone, _ = converse(tunemul, any_rpc_host, path)
    remote, _ = converse(tunemul, any_rpc_host, path, "--rpc", server.endpoint, "-ngl", "99")
    assert sorted(errors(remote, alone))[-2] < 0.03
    ran = tally(server.log.read_text())
    assert ran["matmuls"] == ran["all_matmuls"] > 0 and ran["attentions"] > 0
    assert (ran["experts"] > 0) == (kind == "experts")


def test_tensors_split_over_two_servers(tunemul, current_host, our_server, model):
    servers = [our_server(host=current_host) for _ in range(2)]
    flags = ["--rpc", ",".join(server.endpoint for server in servers), "-sm", "tensor", "-t", "1"]
    alone, _ = converse(tunemul, current_host, model("dense", "Q8_0"))
    split, _ = converse(tunemul, current_host, model("dense", "Q8_0"), *flags, with_plugin=True)
    assert max(errors(split, alone)) < 0.03
    assert all(tally(server.log.read_text())["matmuls"] > 0 for server in servers)


def test_a_head_with_the_plugin_places_layers_as_one_without(tunemul, rpc_host, our_server, model):
    flags = [model(), "--rpc", our_server().endpoint, "-ngl", "2"]
    theirs, plain_log = converse(tunemul, rpc_host, *flags)
    ours, log = converse(tunemul, rpc_host, *flags, with_plugin=True)
    assert max(errors(ours, theirs)) < 0.04
    places = [re.findall(r"layer +\d+ assigned to device (\w+)", text) for text in (log, plain_log)]
    assert places[0] == places[1] and places[0][-3:] == ["CPU", "RPC0", "RPC0"]
    assert "Flash Attention was auto, set to enabled" in log
    assert tally(log)["largest"] == 512 and tally(log)["attentions"] > 0


def test_it_stands_in_for_the_cpu(our_server):
    for device in ("CPU", "tunemul", None):
        server = our_server(device)
        assert list(offered(server)) == ["CPU"] and "tunemul: active" in server.log.read_text()


def test_a_declined_host_serves_on_its_own_cpu(our_server):
    server = our_server(TUNEMUL_ISA="generic", TUNEMUL_LOG="")
    assert list(offered(server)) == ["CPU"]
    (line,) = own_lines(server.log.read_text())
    assert line.startswith("tunemul: inactive: ")


def loadable_backend(folder, host, name, function):
    """One of the host's linked-in backends, as a library that GGML_BACKEND_PATH can name."""
    source = f"void *{function}(void); void *ggml_backend_init(void) {{ return {function}(); }}"
    library, libraries = folder / f"{name}.so", host / "lib"
    link = [f"-L{libraries}", f"-lggml-{name}", f"-Wl,-rpath,{libraries}"]
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library, *link]
    subprocess.run(command, input=source, text=True, check=True)
    return str(library)


def test_a_blas_is_not_offered_in_our_place(our_server, recent_host, tmp_path):
    blas = loadable_backend(tmp_path, recent_host, "blas", "ggml_backend_blas_reg")
    assert list(offered(our_server(None, GGML_BACKEND_PATH=blas))) == ["CPU"]


def test_a_gpu_server_gets_our_device_only_if_it_asks(our_server, recent_host, tmp_path, lavapipe):
    vulkan = loadable_backend(tmp_path, recent_host, "vulkan", "ggml_backend_vk_reg")
    assert list(offered(our_server(None, GGML_BACKEND_PATH=vulkan))) == ["Vulkan0"]
    both = our_server("Vulkan0,tunemul", GGML_BACKEND_PATH=vulkan)
    assert list(offered(both)) == ["Vulkan0", "CPU"]
