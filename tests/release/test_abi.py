"""The public interface against the recorded one, and the changes that the comparison must see."""

import re

import pytest
from conftest import ROOT

from .support import BUILD, HEADER, later_header, load_script, require, run

LIBRARY = BUILD / "lib" / "libtunemul.so"
abi = load_script("abi")


def breaks(header=HEADER, removed=None, added=(), soname="libtunemul.so.0"):
    require("abidiff")
    functions = [name for name in abi.exports(LIBRARY) if name != removed]
    return abi.breaks(abi.describe(header, [*functions, *added], soname))


def changed(old, new):
    assert old in HEADER
    return HEADER.replace(old, new, 1)


def test_the_release_keeps_the_recorded_abi():
    require("abidiff")
    run("python3", ROOT / ".ci" / "abi.py", "check", LIBRARY)


def test_the_header_declares_just_what_is_exported():
    declared = re.findall(r"^TUNEMUL_API [^(]*\b(\w+)\(", HEADER, re.M)
    assert sorted(declared) == sorted(abi.exports(LIBRARY))


def test_additions_pass():
    header = later_header().replace("TUNEMUL_OK = 0,", "TUNEMUL_OK = 0, TUNEMUL_LATER = 99,")
    packed = "tunemul_status first; bool flags[4]; const char *last; } tunemul_options;"
    header = header.replace("} tunemul_options;", packed)
    assert breaks(header + "int tunemul_later(void);", added=["tunemul_later"]) == ""


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("    bool force;", "    int64_t early; bool force;", "tunemul_tune_options"),
        ("    bool force;", "    bool force, in_padding;", "in_padding"),
        ("} tunemul_prediction;", "bool in_tail; } tunemul_prediction;", "in_tail"),
        ("} tunemul_options;", "bool leaves_padding; } tunemul_options;", "leaves_padding"),
        ("    bool force;", "", "force"),
        ("    bool force;", "    bool again;", "again"),
        ("    int64_t max_batch;", "    double max_batch;", "max_batch"),
        ("} tunemul_shape;", "int64_t later; } tunemul_shape;", "tunemul_shape"),
        ("size_t shape, int64_t batch,", "size_t shape,", "progress"),
        ("const void *weights, int64_t count", "const void *weights, int count", "tunemul_decode"),
        ("tunemul_query(const ", "tunemul_query(", "tunemul_query"),
        ("TUNEMUL_IO = 4", "TUNEMUL_IO = 44", "TUNEMUL_IO"),
        ("TUNEMUL_Q4_K = 12", "TUNEMUL_Q4_K = 112", "TUNEMUL_Q4_K"),
        ("TUNEMUL_Q4_K = 12,", "", "TUNEMUL_Q4_K"),
        ("tunemul_dense_product(", "tunemul_dense(", "tunemul_dense_product"),
    ],
)
def test_other_changes_to_the_header_fail(old, new, named):
    assert named in breaks(changed(old, new))


def test_an_appended_member_hides_no_other_change():
    assert "max_batch" in breaks(later_header().replace("int64_t max_batch;", "double max_batch;"))


def test_a_lost_function_or_soname_fails():
    assert "tunemul_gemm" in breaks(removed="tunemul_gemm")
    assert "SONAME" in breaks(soname="libtunemul.so.1")


@pytest.mark.parametrize("flags", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_header_stands_alone(flags):
    require(flags.split()[0])
    strict = ["-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-fsyntax-only"]
    run(*flags.split(), *strict, ROOT / "include" / "tunemul.h")
