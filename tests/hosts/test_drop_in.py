"""`tunemul install` and `uninstall`, on copies of real hosts and on stand-ins."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time

import pytest
from conftest import PROGRAM
from ollama import serving

from .conftest import find_host
from .plugin_log import all_is_ours, own_lines, tally

DROP_IN = "libggml-cpu-tunemul.so"


def contents(folder):
    files = [path for path in folder.rglob("*") if not path.is_dir()]
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in files}


@pytest.fixture
def archive(current_host, tmp_path):
    """As a release archive is: programs and libraries in one folder."""
    folder = tmp_path / "llama's b1" / "bin"
    folder.mkdir(parents=True)
    (folder.parent / "lib").symlink_to(current_host / "lib")
    for name in ["llama-bench", "libggml-cpu.so"]:
        shutil.copy(current_host / "bin" / name, folder)
    return folder


def bench(archive, model):
    """As a service would start it, with no home folder and no launcher."""
    command = [archive / "llama-bench", "-m", model(), "-p", "8", "-n", "2", "-r", "1", "-t", "1"]
    options = {"capture_output": True, "text": True, "check": True, "cwd": "/"}
    return subprocess.run(command, env={"TUNEMUL_LOG": "info"}, **options).stderr


def test_the_file_needs_only_the_c_library(plugin):
    needs = subprocess.check_output(["objdump", "-p", plugin], text=True)
    assert set(re.findall(r"NEEDED +([a-z]+)", needs)) - {"ld"} == {"libc", "libm"}
    assert plugin.stat().st_size < 6 << 20


def test_install_repeat_and_uninstall(tunemul, archive, model):
    before = contents(archive)
    for folder in [archive.parent, f"{archive}/"]:
        assert "installed in llama.cpp" in tunemul("install", folder, umask=0o077).stderr
    assert contents(archive).items() > before.items()
    assert set(contents(archive)) - set(before) == {archive / DROP_IN}
    assert (archive / DROP_IN).stat().st_mode == (archive / "libggml-cpu.so").stat().st_mode
    assert all_is_ours(bench(archive, model))

    (archive / f"{DROP_IN}.new").write_text("what a killed run left")
    tunemul("uninstall", archive.parent)
    assert contents(archive) == before and own_lines(bench(archive, model)) == []
    assert "not installed there" in tunemul("uninstall", archive).stderr


def test_libraries_without_a_program_and_a_host_that_is_gone(tunemul, archive):
    (archive / "llama-bench").unlink()
    assert "installed in ggml" in tunemul("install", archive.parent).stderr
    (archive / "libggml-cpu.so").unlink()
    tunemul("uninstall", archive)
    assert contents(archive) == {}


def test_after_an_upgrade_that_we_do_not_fit_it_runs_as_stock(tunemul, archive, model):
    tunemul("install", archive)
    libraries = archive.parent / "lib"
    real = libraries.readlink()
    libraries.unlink()
    libraries.mkdir()
    for library in real.glob("*.so*"):
        if not library.name.startswith("libggml-base"):
            (libraries / library.name).symlink_to(library)
            continue
        changed = library.read_bytes().replace(b"1.0.0\0", b"7.0.0\0")
        (libraries / library.name).write_bytes(changed.replace(b"MUL_MAT\0", b"MUL_MAX\0"))
    log = bench(archive, model)
    assert "tunemul: inactive: ggml 7.0.0 is newer" in log and tally(log)["nodes"] == 0
    assert "update tunemul" in tunemul.error("install", archive)


def wrap(archive, script):
    """Makes the host's program a script, which may call the real one as "$real"."""
    program = archive / "llama-bench"
    real = program.rename(archive / "real")
    program.write_text(f"#!/bin/sh\nreal={shlex.quote(str(real))}\n{script}\n")
    program.chmod(0o755)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('"$real" "$@"; [ -n "$TUNEMUL_DISABLE" ] || kill -SEGV $$', "failed, .* status 139"),
        ('"$real" "$@"; [ -n "$TUNEMUL_DISABLE" ]', "failed, .* status 1"),
        ("echo no backends here >&2", "did not load the file, .*: no backends here"),
    ],
    ids=["crashes", "fails", "ignores it"],
)
def test_it_undoes_itself(tunemul, archive, script, cause):
    wrap(archive, script)
    before = contents(archive)
    assert re.search(f"{cause}.*taken out again", tunemul.error("install", archive))
    assert contents(archive) == before


def test_a_host_that_cannot_start_keeps_an_earlier_install(tunemul, archive):
    tunemul("install", archive)
    wrap(archive, "exit 127")
    before = contents(archive)
    assert "does not start even without tunemul" in tunemul.error("install", archive)
    assert contents(archive).keys() == before.keys() and archive / DROP_IN in before


def test_an_interrupt_undoes_it(tunemul, archive):
    wrap(archive, "exec sleep 60")
    before = contents(archive)
    with tunemul.start("install", archive) as process:
        while not (archive / DROP_IN).exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert contents(archive) == before


def test_a_cpu_without_our_kernels(tunemul, archive):
    before = contents(archive)
    assert "need AVX2" in tunemul.error("install", archive, env={"TUNEMUL_ISA": "generic"})
    assert contents(archive) == before


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_a_strangers_file_of_our_name_stays(tunemul, archive, command):
    (archive / DROP_IN).write_text("someone's")
    assert "not a file of ours" in tunemul.error(command, archive)
    assert (archive / DROP_IN).read_text() == "someone's"


def test_a_folder_that_cannot_be_written(archive):
    archive.chmod(0o555)
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    result = subprocess.run(
        [*powerless, PROGRAM, "install", archive], capture_output=True, text=True
    )
    advice = shlex.split(result.stderr.partition("Permission denied; run: ")[2])
    assert advice == ["sudo", str(PROGRAM.resolve()), "install", str(archive)]
    assert result.returncode == 1


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"bin/llama-server": "GGML_ASSERT("}, "built in.*-DBUILD_SHARED_LIBS=ON"),
        (
            {"bin/llama-cli": "", "ggml/src/libggml.so": "iqk_repack_tensor"},
            "ik_llama.cpp.*use llama",
        ),
        ({"bin/whisper-cli": "", "lib/libggml-cpu.so.0": ""}, "linked in.*tunemul run"),
        ({"bin/llama-server": "#!/bin/sh"}, "there is no host"),
    ],
    ids=["static", "fork", "linked", "script"],
)
def test_a_host_out_of_reach_gets_advice(tunemul, tmp_path, files, advice):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    before = contents(tmp_path)
    assert re.search(advice, tunemul.error("install", tmp_path))
    assert contents(tmp_path) == before


def test_a_real_host_that_links_its_backends(tunemul, recent_host):
    assert "tunemul run" in tunemul.error("install", recent_host)


def test_mistaken_folders(tunemul):
    assert "No such file" in tunemul.error("install", "absent")
    assert "name the folder" in tunemul.error("install", PROGRAM)
    assert "quote a path" in tunemul.error("uninstall", "my", "llama", status=2)


def test_without_a_folder_it_lists_and_asks(tunemul, archive, tmp_path):
    """The first on PATH is asked about first, and any host of this machine's gets a no."""
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "llama-bench").symlink_to(archive / "llama-bench")
    env = {"PATH": tmp_path / "links"}

    def install(answers, status=0):
        (tmp_path / "answers").write_bytes(answers)
        with (tmp_path / "answers").open() as stdin:
            said = tunemul("install", env=env, stdin=stdin, status=status).stderr
        assert f"found llama.cpp at {archive}" in said
        listed = tunemul.json("devices", env=env)["hosts"][0]
        assert (listed["name"], listed["folder"]) == ("llama.cpp", str(archive))
        assert listed["installed"] == (archive / DROP_IN).exists()
        return listed["installed"]

    assert not install(b"", status=1)
    assert not install(b"\n" * 9)
    assert install(b" Yes\r\n" + b"n\n" * 8)


def test_ollama(tunemul, model, tmp_path):
    prefix, real = tmp_path / "ollama", find_host("ollama")
    shutil.copytree(real / "lib" / "ollama", prefix / "lib" / "ollama", symlinks=True)
    for name in ["libstdc++.so.6", "libgcc_s.so.1"]:
        (prefix / "lib" / name).symlink_to(real / "lib" / name)
    (prefix / "bin").mkdir()
    program = shutil.copy(real / "bin" / "ollama", prefix / "bin")
    # Another host's CPU library, which Ollama would not look at, and cannot use.
    shutil.copy(find_host("current") / "bin" / "libggml-cpu.so", prefix / "bin")

    def answer(engine):
        settings = {"OLLAMA_NEW_ENGINE": engine, "TUNEMUL_LOG": "debug"}
        with serving(program, tmp_path, model(quantization="Q8_0"), **settings) as ollama:
            chosen = ollama.generate("0123456789" * 4, 3, threads=1)["logprobs"]
        return [token["logprob"] for token in chosen], ollama.log.read_text()

    stock = {engine: answer(engine)[0] for engine in "01"}
    assert "installed in Ollama" in tunemul("install", prefix / "lib" / "ollama").stderr
    for engine, expected in stock.items():
        got, log = answer(engine)
        assert got == pytest.approx(expected, abs=0.05) and "matmul q8_0" in log
    tunemul("uninstall", prefix)
    assert not list(prefix.rglob("*tunemul*"))
