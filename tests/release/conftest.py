"""Installed trees, each moved from where it was first put."""

import shutil
from types import SimpleNamespace

import pytest
from conftest import ROOT

from .support import (
    BUILD,
    assert_project_works,
    build_project,
    files_under,
    later_header,
    require,
    run,
)

SOURCES = ["cli", "cmake", "docs", "include", "plugin", "python", "src"]
BARE = [
    *("-DCMAKE_C_COMPILER=clang", "-DTUNEMUL_WERROR=ON", "-DTUNEMUL_ROLLED=ON"),
    *("-DTUNEMUL_OPENCL=OFF", "-DTUNEMUL_CUDA=OFF", "-DTUNEMUL_CURL=OFF"),
]


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    require("dpkg-shlibdeps", "file")
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TGZ;DEB", folder=folder)
    (deb,), (tarball,) = folder.glob("*.deb"), folder.glob("*.tar.gz")
    return SimpleNamespace(deb=deb, tarball=tarball)


@pytest.fixture(scope="session")
def from_deb(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--extract", packages.deb, folder)
    return (folder / "usr").rename(folder / "moved")


def make_repository(folder):
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name)
    for name in ["CHANGELOG.md", "CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"]:
        shutil.copy(ROOT / name, folder)
    (folder / "include" / "tunemul.h").write_text(later_header())
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in ["init --initial-branch=main", "add .", "commit --no-gpg-sign --message=Sources"]:
        run(*git, *words.split())


@pytest.fixture(scope="session")
def fetched(tmp_path_factory):
    """One build that differs from the usual in every way at once, since a build is slow.

    A C++ project fetches it from a git URL, clang compiles it, it has no optional part, and its
    structs have grown as a later release's might. Nothing but the installed tree is kept.
    """
    require("clang", "c++", "git")
    folder = tmp_path_factory.mktemp("fetched")
    repository, build, prefix = folder / "repository", folder / "build", folder / "prefix"
    make_repository(repository)
    flags = [*BARE, "-DLANGUAGE=CXX", f"-DURL={repository.as_uri()}", "-DCMAKE_BUILD_TYPE=None"]
    build_project(build, *flags)
    assert_project_works(build)
    run("cmake", "--install", build, "--prefix", prefix)
    parent = SimpleNamespace(
        built=files_under(build),
        installed=files_under(prefix),
        cache=(build / "CMakeCache.txt").read_text(),
        flags=(build / "CMakeFiles" / "with_tunemul_static.dir" / "flags.make").read_text(),
    )

    build_project(build, "-DTUNEMUL_INSTALL=ON", "-DCMAKE_INSTALL_LIBDIR=lib/deeper")
    run("cmake", "--install", build, "--prefix", prefix)
    shutil.rmtree(repository)
    shutil.rmtree(build)
    return SimpleNamespace(parent=parent, prefix=prefix.rename(folder / "moved"))


@pytest.fixture(params=["deb", "git"])
def tree(request):
    if request.param == "deb":
        prefix = request.getfixturevalue("from_deb")
    else:
        prefix = request.getfixturevalue("fetched").prefix
    (library,) = prefix.rglob("libtunemul.so")
    return SimpleNamespace(prefix=prefix, lib=library.parent, program=prefix / "bin" / "tunemul")
