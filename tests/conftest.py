"""Runs the command line as a user would, in a home folder of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = ROOT / os.environ.get("TUNEMUL_BUILD", "build") / "bin" / "tunemul"
SETTINGS = ("TUNEMUL_STORE", "TUNEMUL_BACKENDS", "TUNEMUL_ISA", "TUNEMUL_LOG", "XDG_CACHE_HOME")
TIMEOUT_SECONDS = 300
# gcc 12's sanitizer guesses the size of a loaded library's thread-local data, and may then crash.
ASAN_OPTIONS = "exitcode=99:allocator_may_return_null=1:intercept_tls_get_addr=0"


class Tunemul:
    """The program. `env` adds to the environment, and None removes a variable from it."""

    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "home" / ".cache" / "tunemul" / "store.json"

    def start(self, *arguments, env=None, **streams):
        variables = {**os.environ, **(env or {})}
        return subprocess.Popen(
            [PROGRAM, *arguments],
            cwd=self.folder,
            env={name: str(value) for name, value in variables.items() if value is not None},
            encoding="utf-8",
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )

    def __call__(self, *arguments, status=0, **options):
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
            finally:
                process.kill()
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "-o", "json", **options).stdout)

    def error(self, *arguments, status=1, **options):
        """The message of a run that must fail and print no result."""
        result = self(*arguments, status=status, **options)
        assert result.stdout == ""
        return result.stderr


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in (*SETTINGS, "GGML_OPENCL_PLATFORM", "GGML_OPENCL_DEVICE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OCL_ICD_VENDORS", "/dev/null")  # hides the machine's OpenCL drivers
    monkeypatch.delenv("TUNEMUL_CUDA_DEVICE", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")  # and its CUDA devices


@pytest.fixture
def pocl(monkeypatch, tmp_path):
    """Makes PoCL the one OpenCL driver, with the programs that the C tests have compiled."""
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    cache = os.environ.get("POCL_CACHE_DIR", PROGRAM.parent.parent / "pocl")
    monkeypatch.setenv("POCL_CACHE_DIR", str(cache))
    monkeypatch.delenv("HOME")  # PoCL compiles each program twice if we ask for its binary
    # PoCL compiles CLBlast for half a minute. The C tests have it; here an empty file hides it.
    (tmp_path / "libclblast.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)


@pytest.fixture(scope="session")
def cuda_build():
    build = PROGRAM.parent.parent
    if not (build / "lib" / "libtunemul-cuda.so").exists():
        pytest.skip("built without nvcc")
    return build


@pytest.fixture
def cuda_simulator(cuda_build, monkeypatch):
    """Makes the simulated GPU the one CUDA device."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cuda_build / "tests" / "cuda"), prepend=os.pathsep)


@pytest.fixture
def tunemul(tmp_path, monkeypatch):
    # The sanitizers' usual status is 1, which would pass for a refused input.
    monkeypatch.setenv("ASAN_OPTIONS", ASAN_OPTIONS)
    monkeypatch.setenv("UBSAN_OPTIONS", "exitcode=99")
    # On a busy machine, threads that spin make a short run long.
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    return Tunemul(tmp_path)


def pytest_configure(config):
    config.addinivalue_line("markers", "sanitized: CI also runs it on the sanitized build")
    config.addinivalue_line("markers", "slow_when_sanitized: an exception to a file's `sanitized`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


def refuse_skip(report):
    """Under TUNEMUL_NO_SKIPS, only a reason that starts with "hardware:" may skip a test."""
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("TUNEMUL_NO_SKIPS"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith("hardware:"):
            report.outcome, report.longrepr = "failed", f"no test may skip here: {reason}"
    return report
