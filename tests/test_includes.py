"""Includes and calls point one way, by the order of the folders in docs/internals.md."""

import re
import subprocess
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from conftest import PROGRAM

ROOT = Path(__file__).resolve().parent.parent
INTERNALS = (ROOT / "docs" / "internals.md").read_text()
LAYERS = [
    ROOT / name
    for name in re.findall(r"^\| `([\w./]+)` \|", INTERNALS, re.MULTILINE)
    if (ROOT / name).exists()
]
DEVICES = ROOT / "src" / "devices"


def find(name, including):
    folders = [including.parent, ROOT / "src", ROOT / "include", ROOT]
    found = [(folder / name).resolve() for folder in folders if (folder / name).exists()]
    assert found, f"{including} includes {name}, which is nowhere"
    return found[0]


@pytest.fixture(scope="module")
def includes():
    """What each file of the product includes of it."""
    return {
        file: [find(name, file) for name in re.findall(r'#\s*include "(.+)"', file.read_text())]
        for folder in ["include", "src", "plugin", "cli"]
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".c", ".h", ".cu", ".cuh")
    }


@pytest.fixture(scope="module")
def calls():
    """The files whose functions and data each file uses, as the compiled objects show."""
    folder = PROGRAM.parent.parent / "CMakeFiles"
    compiled = {
        str(path): ROOT.joinpath(*path.relative_to(folder).parts[1:]).with_suffix("")
        for path in folder.glob("*.dir/**/*.c.o")
    }
    sources = {path: source for path, source in compiled.items() if source.exists()}
    used, definers = defaultdict(set), defaultdict(set)
    listing = subprocess.check_output(["nm", "-A", "-P", "-g", *sources], text=True)
    for path, symbol, kind in re.findall(r"^(.+): (\S+) (\w)", listing, re.MULTILINE):
        if kind == "U":
            used[sources[path]].add(symbol)
        else:
            definers[symbol].add(sources[path])
    return {
        source: {other for symbol in symbols for other in definers[symbol]} - {source}
        for source, symbols in used.items()
    }


def breaking(includes, rule):
    return [
        f"{file.relative_to(ROOT)} includes {header.relative_to(ROOT)}"
        for file, headers in includes.items()
        for header in headers
        if not rule(file, header)
    ]


def layer(file):
    places = [place for place, folder in enumerate(LAYERS) if file.is_relative_to(folder)]
    assert places, f"docs/internals.md has no row for the folder of {file}"
    return places[0]


def backend(file):
    """None outside the backends' own folders."""
    parts = file.relative_to(DEVICES).parts if file.is_relative_to(DEVICES) else ()
    return parts[0] if len(parts) > 1 else None


def test_each_folder_includes_only_those_above_it(includes):
    assert ROOT / "src" / "base" / "status.h" in includes[ROOT / "src" / "base" / "status.c"]
    assert breaking(includes, lambda file, header: layer(header) <= layer(file)) == []


def test_backends_share_only_the_gpu_code_and_the_tuner_knows_none(includes):
    def rule(file, header):
        if backend(file) in ("opencl", "cuda") and backend(header) == "gpu":
            return True
        if file.is_relative_to(ROOT / "src" / "tune"):
            return not header.is_relative_to(DEVICES)
        return not file.is_relative_to(DEVICES) or backend(header) in (None, backend(file))

    assert breaking(includes, rule) == []


def test_only_the_commands_and_main_include_the_commands(includes):
    commands, main = ROOT / "cli" / "commands", ROOT / "cli" / "main.c"

    def rule(file, header):
        return header.parent != commands or file.parent == commands or file == main

    assert breaking(includes, rule) == []


def test_the_page_knows_nothing_that_prints_to_it(includes):
    page, cli = ROOT / "cli" / "output" / "page", ROOT / "cli"

    def rule(file, header):
        is_allowed = header.parent == page or header.name == "message.h"
        return file.parent != page or not header.is_relative_to(cli) or is_allowed

    assert breaking(includes, rule) == []


def test_no_files_call_each_other(calls):
    assert ROOT / "src" / "base" / "status.c" in calls[ROOT / "src" / "model" / "gguf.c"]
    TopologicalSorter(calls).prepare()  # raises an error that lists the cycle


def test_no_headers_include_each_other(includes):
    TopologicalSorter(includes).prepare()  # raises an error that lists the cycle


def test_only_the_system_layer_includes_the_systems_headers(includes):
    of_c = "assert|ctype|errno|float|inttypes|limits|locale|math|signal|std[a-z]+|string|time"
    of_compilers = "arm_neon|cpuid|getopt|immintrin|omp"
    of_libraries = r"CL/cl|amx_model|clblast_c|cublas_v2|cuda\w*|curl/curl|hwloc|jansson"
    portable = re.compile(rf"({of_c}|{of_compilers}|{of_libraries})\.h")
    layer = ["src/base/posix/*", "src/base/windows/*", "src/base/threads.h", "src/machine/system_*"]
    layer += ["*_windows.c"]
    # Preloading and forking, which Windows has not.
    linux_only = ["plugin/preload/*", "cli/hosts/loader.c", "cli/hosts/static_program.c"]
    linux_only += ["cli/commands/profile_child.c"]
    linux_only += ["src/host/program.h", "src/host/trial.c", "src/machine/waiting.c"]
    found = {
        file: header
        for file in includes
        for header in re.findall(r"#\s*include <(.+)>", file.read_text())
        if not portable.fullmatch(header)
    }
    assert ROOT / "src" / "base" / "posix" / "files.c" in found
    assert {
        file: header
        for file, header in found.items()
        if not any(file.match(pattern) for pattern in layer + linux_only)
    } == {}
