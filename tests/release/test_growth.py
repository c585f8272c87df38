"""Programs and libraries of different releases, whose structs differ in size."""

import pytest

from .support import BUILD, GROWABLE, HEADER, HERE, PROFILE, assert_works, later_header, run

FILLED_BY_THE_LIBRARY = {"tunemul_prediction", "tunemul_share", "tunemul_split"}


def build_caller(folder, header):
    (folder / "tunemul.h").write_text(header)
    caller = folder / "caller"
    run("cc", "-I", folder, HERE / "caller.c", "-L", BUILD / "lib", "-ltunemul", "-o", caller)
    return caller


@pytest.fixture(scope="module")
def later_caller(tmp_path_factory):
    return build_caller(tmp_path_factory.mktemp("later"), later_header())


@pytest.fixture(scope="module")
def later_lib(fetched):
    (library,) = fetched.prefix.rglob("libtunemul.so")
    return library.parent


def test_todays_program_works_with_a_later_library(later_lib, tmp_path):
    caller = build_caller(tmp_path, HEADER)
    assert str(later_lib) in run("ldd", caller, LD_LIBRARY_PATH=later_lib)
    assert_works(caller, LD_LIBRARY_PATH=later_lib)


def test_a_later_program_works_with_todays_library(later_caller):
    assert_works(later_caller, LD_LIBRARY_PATH=BUILD / "lib")


@pytest.mark.parametrize("struct", sorted(set(GROWABLE) - FILLED_BY_THE_LIBRARY))
def test_until_it_uses_a_later_field(later_caller, struct):
    said = run(later_caller, PROFILE, struct, status=1, LD_LIBRARY_PATH=BUILD / "lib")
    assert said == f"the {struct} uses a field of a later release\n"
