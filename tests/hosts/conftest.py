"""Real builds of llama.cpp, which `make test` installs, and small models to run in them."""

import os
import subprocess
from pathlib import Path

import pytest
from families import write_family
from random_model import Sizes, write_model

from .rpc_servers import launch_server

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("TUNEMUL_BUILD", "build")
SIZES = {
    "dense": Sizes(2, 256, 512, 4, 2, 512),
    "experts": Sizes(2, 256, 256, 4, 2, 512, experts=16, experts_used=2),
}
MAKERS = {
    "rpc": "scripts/rpc_host.sh",
    "current": "scripts/current_host.sh",
    "source": "scripts/ggml_source.sh",
}


def find_host(build):
    folder = BUILD / "hosts" / build
    if not (folder / ".complete").exists():
        maker = MAKERS.get(build, "scripts/hosts.sh, with micromamba,")
        pytest.skip(f"llama.cpp's build {build} is not installed; {maker} makes it")
    if "avx2" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("hardware: the plug-in needs AVX2")
    return folder


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    """The hosts would put a model on any GPU that the machine has."""
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "")


@pytest.fixture
def lavapipe(no_gpu, monkeypatch):
    """Makes Mesa's software driver the one Vulkan device of the hosts that a test starts."""
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    if not drivers:
        pytest.skip("Mesa's lavapipe is missing: scripts/packages.sh install vulkan")
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):  # older loaders know only the second
        monkeypatch.setenv(name, os.pathsep.join(map(str, drivers)))
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")


@pytest.fixture(scope="session", params=["8646", "9222", "current"])
def host(request):
    return find_host(request.param)


@pytest.fixture(scope="session")
def recent_host():
    return find_host("9222")


@pytest.fixture(scope="session")
def current_host():
    """llama.cpp with ggml 1.0, loadable backends and RPC, and without OpenMP."""
    return find_host("current")


@pytest.fixture(scope="session")
def rpc_host():
    """Build 9222 with RPC, rpc-server and AVX2, and without BLAS, Vulkan or repacking."""
    return find_host("rpc")


@pytest.fixture(scope="session", params=["rpc", "current"])
def any_rpc_host(request):
    return find_host(request.param)


@pytest.fixture
def rpc_server(tmp_path):
    """Starts servers that end with the test. Each serves one client at a time."""
    servers = []

    def start(threads=1, device=None, prefix=(), env=None, host=None):
        host = host or find_host("rpc")
        servers.append(launch_server(host, tmp_path, threads, device, prefix, env))
        servers[-1].wait_until_listening()
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def plugin():
    return BUILD / "lib" / "libggml-tunemul.so"


@pytest.fixture(scope="session")
def model(recent_host, tmp_path_factory):
    """Gives the path of a model of one of SIZES' kinds, in one of llama-quantize's types."""
    folder = tmp_path_factory.mktemp("models")

    def make(kind="dense", quantization="Q4_K_M"):
        source, path = folder / f"{kind}.gguf", folder / f"{kind}-{quantization}.gguf"
        if not source.exists():
            write_model(source, SIZES[kind])
        if not path.exists():
            quantize = recent_host / "bin" / "llama-quantize"
            subprocess.run([quantize, source, path, quantization], check=True, capture_output=True)
        return path

    return make


@pytest.fixture(scope="session")
def family_model(recent_host, tmp_path_factory):
    """Gives the path of a small model of one of bench/families.py's families and mixes."""
    folder = tmp_path_factory.mktemp("families")

    def make(name, mix="q4_k_m"):
        path = folder / f"{name}-{mix}.gguf"
        if not path.exists():
            write_family(name, mix, path, recent_host / "lib" / "libggml-base.so", small=True)
        return path

    return make
