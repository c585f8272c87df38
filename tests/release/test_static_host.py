"""examples/static, on a ggml that is linked into its program."""

import os

from conftest import ROOT
from hosts.conftest import find_host
from hosts.plugin_log import all_is_ours, own_lines

from .support import BUILD, HERE, require, run


def test_a_static_host_takes_one_call(tmp_path):
    require("c++")
    build, prefix = tmp_path / "build", tmp_path / "prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    flags = [f"-DHOST={HERE / 'static_host'}", "-DPROGRAMS=multiply", "-DCMAKE_BUILD_TYPE=None"]
    flags += [f"-DGGML_SOURCE={find_host('source') / 'ggml'}", f"-DCMAKE_PREFIX_PATH={prefix}"]
    run("cmake", "-S", ROOT / "examples" / "static", "-B", build, *flags)
    run("cmake", "--build", build, "--target", "multiply", "--parallel", str(os.cpu_count()))
    program = build / "host" / "multiply"
    assert "ggml" not in run("objdump", "-p", program).partition("Dynamic Section")[2]

    log = run(program, TUNEMUL_LOG="info", TUNEMUL_TRIAL="1")
    assert all_is_ours(log) and "tunemul: active" in log and "sum 16384" in log
    log = run(program, TUNEMUL_DISABLE="1")
    assert own_lines(log) == ["tunemul: inactive: TUNEMUL_DISABLE is set"] and "sum 16384" in log
