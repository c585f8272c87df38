"""What pip installs from a git URL. The portable tarball holds the same files."""

import re
import sys

import pytest
from conftest import PROGRAM
from hosts.conftest import SIZES, find_host
from hosts.plugin_log import all_is_ours, own_lines
from random_model import write_model

from .conftest import make_repository
from .support import require, run

ANSWER = """
import sys, llama_cpp
if sys.argv[2] == "enable":
    import tunemul
    assert tunemul.enable() and tunemul.enable()
model = llama_cpp.Llama(sys.argv[1], n_threads=1, n_threads_batch=1, flash_attn=True, verbose=False)
model.eval([1, 300, 301, 302])
print("token", model.sample(temp=0))
model.close()
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    require("git")
    folder = tmp_path_factory.mktemp("pip")
    make_repository(folder / "repository")
    pip = [sys.executable, "-m", "pip", "install", "--target", folder / "packages"]
    run(*pip, f"git+{folder.as_uri()}/repository", CMAKE_ARGS="-DTUNEMUL_ROLLED=ON")
    return folder / "packages"


def test_the_command_needs_nothing_installed(installed):
    libraries = run("ldd", installed / "tunemul" / "bin" / "tunemul")
    outside = {
        name
        for name, path in re.findall(r"(\w+)\.so\S* => (.*)", libraries)
        if str(installed) not in path
    }
    assert outside == {"libc", "libm"}
    command = installed / "bin" / "tunemul"
    quick = ["--type=q4_0", "--shape=32x32", "--effort=quick", "--max-batch=1", "--backend=cpu"]
    assert "q4_0" in run(command, "tune", *quick, PYTHONPATH=installed)
    # libcurl is loaded only now, and is what finds fault with this address.
    said = run(command, "inspect", "https://[/model.gguf", status=2, PYTHONPATH=installed)
    assert said == run(PROGRAM, "inspect", "https://[/model.gguf", status=2)


def test_llama_cpp_python(installed, tmp_path):
    host, model = find_host("current"), tmp_path / "model.gguf"
    write_model(model, SIZES["dense"])

    def answer(*launcher, how="plain", level="warning"):
        paths = f"{installed}:{host}"
        command = [*launcher, sys.executable, "-c", ANSWER, model, how]
        # This build looks for its backends in the current folder.
        log = run(*command, folder=host / "bin", PYTHONPATH=paths, TUNEMUL_LOG=level)
        return re.findall(r"token \d+", log), log

    token, log = answer()
    assert token and own_lines(log) == []
    enabled, log = answer(how="enable", level="info")
    assert enabled == token and all_is_ours(log)
    # It discards standard error while ggml starts.
    launched, log = answer(installed / "bin" / "tunemul", "run", "--")
    assert launched == token and [line[:15] for line in own_lines(log)] == ["tunemul: active"]
