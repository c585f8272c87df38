"""Runs build tools, and the outside program."""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT

HERE = Path(__file__).parent
BUILD = PROGRAM.parent.parent
HEADER = (ROOT / "include" / "tunemul.h").read_text()
GROWABLE = re.findall(r"struct (\w+) \{\s+size_t struct_size;", HEADER)
PROFILE = ROOT / "tests" / "data" / "profile-version-1.json"


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is missing: scripts/packages.sh install deb release-test")


def run(*command, status=0, folder=None, **variables):
    """Gives all that the command printed."""
    result = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "OMP_WAIT_POLICY": "passive", **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def load_script(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / ".ci" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def later_header():
    """As a later release might have it, with one more member in each struct that may grow."""
    grown = re.sub(rf"^(?=\}} ({'|'.join(GROWABLE)});)", "    int64_t later;\n", HEADER, flags=re.M)
    return '#pragma GCC diagnostic ignored "-Wmissing-field-initializers"\n' + grown


def build_project(folder, *flags):
    run("cmake", "-S", HERE, "-B", folder, "-DCMAKE_RULE_MESSAGES=OFF", *flags)
    run("cmake", "--build", folder, "--parallel", str(os.cpu_count()))


def assert_works(caller, **variables):
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", run(caller, PROFILE, **variables))


def assert_project_works(folder):
    for name, is_shared in [("with_tunemul", True), ("with_tunemul_static", False)]:
        assert ("libtunemul.so.0" in run("objdump", "-p", folder / name)) == is_shared
        assert_works(folder / name)
