"""The commands of the README and the guide run as printed, in order, on a real llama.cpp."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from conftest import PROGRAM, ROOT, TIMEOUT_SECONDS
from file_server import FileServer, serve_repository

from .rpc_servers import LOOPBACK, Server, free_port

# What a command gets besides, so that it measures for a moment only.
BRIEF = {
    "compare": "-p 8 -n 2 --passes 1",
    "tune": "--effort quick --max-batch 1 --passes 1 -t 1",
    "profile": "--budget 3 --passes 1 --type q4_K",
    "predict": "--passes 1",
    # Without a folder, these two would reach the machine's own hosts.
    "install": "~/llama.cpp",
    "uninstall": "~/llama.cpp",
}


def printed_commands(page):
    text = (ROOT / page).read_text()
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    lines += re.findall(r"^\$ (.*)", text, re.MULTILINE)
    return [line.partition(" #")[0].strip() for line in lines if "tunemul " in line]


@pytest.fixture
def home(current_host, model, tmp_path, monkeypatch):
    """Holds a model, and a llama.cpp that is on the PATH. `ssh` runs its command here."""
    folder = tmp_path / "home"
    build = folder / "llama.cpp" / "build"
    shutil.copytree(current_host / "bin", build / "bin")
    (build / "lib").symlink_to(current_host / "lib")
    (build / "bin" / "ssh").write_text('#!/bin/sh\nshift\nexec "$@"\n')
    (build / "bin" / "ssh").chmod(0o755)
    for name in ["model.gguf", "model-Q4_K_M.gguf"]:
        shutil.copy(model(), folder / name)
    monkeypatch.setenv("PATH", f"{PROGRAM.parent}:{build / 'bin'}", prepend=os.pathsep)
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    with FileServer(folder) as hub:
        serve_repository(hub, ["model-Q4_K_M.gguf"])
        monkeypatch.setenv("MODEL_ENDPOINT", hub.url)
        monkeypatch.setenv("no_proxy", "*")
        yield folder
        hub.shutdown()


def shortened(command):
    name, rest = re.search(r"tunemul (\w+)(.*)", command).groups()
    if "--profile" in rest or (name in ("install", "uninstall") and rest):
        return command
    return command.replace(f"tunemul {name}{rest}", f"tunemul {name}{rest} {BRIEF.get(name, '')}")


def start_server(command, port, folder):
    log = folder / f"server-{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(shlex.split(command), cwd=folder, stdout=output, stderr=output)
    return Server(port, process, log)


def test_each_command_works(home):
    commands = [*printed_commands("README.md"), *printed_commands("docs/guide.md")]
    names = {re.search(r"tunemul (\w+)", command)[1] for command in commands}
    assert names >= {"install", "compare", "tune", "predict", "profile", "plan", "run"}
    rpc_port, servers = free_port(), []
    try:
        for printed in commands:
            command = printed.replace("192.168.1.20", LOOPBACK).replace("50052", str(rpc_port))
            if "run -- llama-server" in command:
                port = free_port()
                servers.append(start_server(f"{command} --port {port}", port, home))
            elif "run -- ggml-rpc-server" in command:
                servers.append(start_server(command.replace("-t 8", "-t 1"), rpc_port, home))
            else:
                result = subprocess.run(
                    shortened(command),
                    shell=True,
                    cwd=home,
                    capture_output=True,
                    text=True,
                    timeout=TIMEOUT_SECONDS,
                )
                # A test's machine may be busy, and then there are no speeds to give.
                assert result.returncode == 0 or "busy" in result.stderr, (printed, result.stderr)
                continue
            servers[-1].wait_until_listening()
            assert "tunemul: active" in servers[-1].log.read_text(), printed
    finally:
        for server in servers:
            server.stop()
