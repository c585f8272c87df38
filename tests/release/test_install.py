"""What is installed, used as an outsider would."""

import json
import re

import pytest
from conftest import PROGRAM, ROOT
from hosts.conftest import SIZES, find_host
from hosts.plugin_log import INFO, tally
from random_model import write_model

from .support import (
    BUILD,
    HERE,
    assert_project_works,
    assert_works,
    build_project,
    files_under,
    load_script,
    require,
    run,
)


def test_the_packages_hold_what_cmake_installs(packages, from_deb, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "installed")
    run(
        "tar",
        "-xf",
        packages.tarball,
        "--one-top-level=tar",
        "--strip-components=1",
        folder=tmp_path,
    )
    files = files_under(tmp_path / "installed")
    assert files == files_under(tmp_path / "tar") == files_under(from_deb)
    modules = {path.name for path in (BUILD / "lib").glob("lib*tunemul*")}
    wanted = {"tunemul", "tunemul.h", "tunemul.1", "copyright", "libtunemul.so.0", *modules}
    assert wanted <= {name.split("/")[-1] for name in files}


def test_no_installed_file_leads_back_to_the_sources(from_deb):
    for name in files_under(from_deb):
        assert f"{ROOT}/".encode() not in (from_deb / name).read_bytes(), name


def test_the_deb_requires_only_what_is_linked(packages):
    depends = run("dpkg-deb", "--field", packages.deb, "Depends")
    names = set(re.findall(r"lib(?:c(?=\d)|[a-z]+)", depends))
    assert names - {"libcurl", "libgomp", "libomp"} == {"libc", "libhwloc", "libjansson"}
    assert "openblas" in run("dpkg-deb", "--field", packages.deb, "Recommends")


def test_tune_and_run(tree, tmp_path):
    model = tmp_path / "model.gguf"
    write_model(model, SIZES["dense"])
    run(tree.program, "tune", model, "--effort=quick", "--max-batch=2", "--backend=cpu")
    shapes = json.loads(run(tree.program, "show", model, "-o", "json"))["shapes"]
    assert any(shape["tuned"] for shape in shapes)
    bench = [find_host("9222") / "bin" / "llama-bench", "-m", model]
    bench += ["-p", "16", "-n", "2", "-r", "1", "-t", "1"]
    assert tally(run(tree.program, "run", "--", *bench, **INFO))["largest"] == 16


@pytest.mark.parametrize(
    ("compiler", "language", "package"),
    [("cc", "c", "tunemul-static"), ("c++", "c++", "tunemul")],
)
def test_linking_with_pkg_config(tree, tmp_path, compiler, language, package):
    require(compiler)
    flags = run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=tree.lib / "pkgconfig")
    caller = tmp_path / "caller"
    run(compiler, "-x", language, HERE / "caller.c", "-x", "none", *flags.split(), "-o", caller)
    assert_works(caller, LD_LIBRARY_PATH=tree.lib if package == "tunemul" else "")


@pytest.mark.parametrize("language", ["C", "CXX"])
def test_linking_with_cmake(tree, tmp_path, language):
    require("c++")
    build_project(tmp_path, f"-DLANGUAGE={language}", f"-DCMAKE_PREFIX_PATH={tree.lib}/cmake")
    assert_project_works(tmp_path)


def test_only_our_prefix_is_exported(tree):
    for flag, name in [("--dynamic", "libtunemul.so"), ("--extern-only", "libtunemul.a")]:
        names = run("nm", flag, "--defined-only", "--format=just-symbols", tree.lib / name).split()
        assert "tunemul_multiply" in names
        assert [name for name in names if not name.startswith("tunemul_")] == []


def test_a_parent_project_is_left_alone(fetched):
    parent = fetched.parent
    assert parent.installed == set()
    unwanted = {"tunemul", "libggml-tunemul.so", "compile_commands.json", "CPackConfig.cmake"}
    assert not unwanted & {name.split("/")[-1] for name in parent.built}
    assert re.findall(r"^CXX_(?:DEFINES|FLAGS) = *(\S.*)", parent.flags, re.M) == []
    assert "/src" not in parent.flags
    assert "CMAKE_INSTALL_LIBDIR" not in parent.cache
    # The rest are CMake's own, and those of its modules that find libraries.
    usual = "tunemul|cmake|outside|fetchcontent|git_|openmp|pkg_?config|find_package|threads|^_"
    names = re.findall(r"^([\w-]+):\w+=", parent.cache, re.M)
    strays = [name for name in names if not re.search(usual, name, re.I)]
    assert set(strays) <= {"LANGUAGE", "URL", "prefix_result"}


def test_the_optional_parts_can_be_left_out(fetched):
    program = fetched.prefix / "bin" / "tunemul"
    devices = json.loads(run(program, "devices", "-o", "json", TUNEMUL_BLAS="absent.so"))
    assert [each["name"] for each in devices["backends"] if each["available"]] == ["cpu"]
    assert "libcurl" not in run("objdump", "-p", program)


def test_the_pages_that_repeat_the_help_are_current():
    for page, current in load_script("manual").current_pages(PROGRAM).items():
        assert page.read_text() == current, "run: python3 .ci/manual.py build/bin/tunemul"
    require("groff")
    assert run("groff", "-man", "-ww", "-z", "-Tutf8", ROOT / "docs" / "tunemul.1") == ""
