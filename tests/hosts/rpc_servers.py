"""llama.cpp's rpc-server, started on the loopback interface."""

import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 60


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


@dataclass
class Server:
    port: int
    process: subprocess.Popen
    log: Path  # its standard output and error

    @property
    def endpoint(self):
        return f"{LOOPBACK}:{self.port}"

    def wait_until_listening(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_listening(self.port):
            assert self.process.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.02)

    def stop(self):
        self.process.kill()
        self.process.wait()


def server_program(host):
    renamed = host / "bin" / "ggml-rpc-server"
    return renamed if renamed.exists() else host / "bin" / "rpc-server"


def launch_server(host, folder, threads, device, prefix, env):
    port = free_port()
    command = [*prefix, server_program(host), "-H", LOOPBACK, "-p", port, "-t", threads]
    if device:
        command += ["-d", device]
    log = folder / f"rpc-server-{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(map(str, command), stdout=output, stderr=output, env=env)
    return Server(port, process, log)
