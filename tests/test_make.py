"""The Makefile and its installer, with stand-ins for the programs that they call."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture
def programs(tmp_path):
    """All that is on the PATH: a machine that has every package, and no way to get more."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ["make", "env", "getconf", "grep", "chmod"]:
        (folder / name).symlink_to(shutil.which(name))
    for name in ["cc", "cmake", "pkg-config"]:
        add_program(folder / name, "")
    add_program(folder / "ldconfig", "echo libopenblas.so.0")
    add_program(folder / "tunemul", 'printf "<%s>" "$@"')
    return folder


def add_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def add_apt(programs, user):
    """An apt that lacks nothing but CMake."""
    (programs / "cmake").chmod(0o644)
    add_program(programs / "id", f"echo {user}")
    add_program(programs / "sudo", 'echo "sudo was used" >&2; exec "$@"')
    add_program(programs / "apt-get", f'[ "$1" = update ] || chmod +x "{programs}/cmake"')


def make(programs, *arguments):
    return subprocess.run(
        [programs / "make", "-s", f"BUILD={programs.parent}", *arguments],
        cwd=ROOT,
        env={"PATH": str(programs), "HOME": "/home/me"},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    "model", ["a b.gguf", 'it\'s "x".gguf', "$(error no) $HOME `x`;#,.gguf", "-t.gguf"]
)
def test_any_path_reaches_the_program_whole(programs, model):
    assert make(programs, "run", f"MODEL={model}").stdout == f"<tune><--><{model}>"


def test_the_default_model_and_a_home_folder(programs):
    assert make(programs, "run").stdout.endswith("<tinyllama-1.1b:q4_k_m>")
    assert make(programs, "run", "MODEL=~/m.gguf").stdout.endswith("</home/me/m.gguf>")


@pytest.mark.parametrize("user", [0, 1000])
def test_only_what_is_missing_is_installed(programs, user):
    add_apt(programs, user)
    result = make(programs, "run")
    assert result.returncode == 0
    assert "Installing with apt: cmake\n" in result.stderr
    assert ("sudo was used" in result.stderr) == (user != 0)
    assert make(programs, "run").stderr == ""


def test_plain_make_installs_nothing(programs):
    add_apt(programs, 0)
    result = make(programs)
    assert result.returncode != 0
    assert "apt-get install cmake" in result.stderr and "Installing" not in result.stderr


def test_without_apt_what_is_needed_is_listed(programs):
    add_program(programs / "pkg-config", "exit 1")
    result = make(programs, "run")
    assert result.returncode != 0
    assert "hwloc" in result.stderr and "Jansson" in result.stderr and "CMake" not in result.stderr


def test_blas_is_optional(programs):
    add_program(programs / "ldconfig", "")
    result = make(programs, "run")
    assert result.returncode == 0 and "OpenBLAS" in result.stderr
