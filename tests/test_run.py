"""`tunemul run` on programs that are not a working llama.cpp."""

import shutil
import signal
import subprocess

import pytest
from conftest import PROGRAM


def compile_program(path, source, *flags):
    subprocess.run(["cc", "-x", "c", "-", "-o", path, *flags], input=source.encode(), check=True)
    return path


def test_other_programs_run_as_they_would(tunemul):
    script = 'printf "%s|" "$@"; echo oops >&2; exit 7'
    result = tunemul("run", "--", "sh", "-c", script, "sh", "a b", "", "--help", status=7)
    assert (result.stdout, result.stderr) == ("a b||--help|", "oops\n")


def test_signals_reach_the_command_once(tunemul):
    with tunemul.start("run", "--", "sh", "-c", "echo $$; exec sleep 60") as process:
        assert int(process.stdout.readline()) == process.pid
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == -signal.SIGTERM


def test_keeps_the_users_preloads_and_processors(tunemul):
    script = 'echo "$LD_PRELOAD"; grep Cpus_allowed_list /proc/self/status'
    env = {"LD_PRELOAD": "libm.so.6", "OMP_PROC_BIND": "true"}
    preloads, processors = tunemul("run", "sh", "-c", script, env=env).stdout.splitlines()
    assert preloads.startswith("libm.so.6:") and preloads.endswith("/libtunemul-preload.so")
    assert processors in open("/proc/self/status").read().splitlines()  # noqa: SIM115


def test_a_folder_with_a_space(tmp_path):
    home = tmp_path / "my tools"
    shutil.copytree(PROGRAM.parent.parent / "lib", home / "lib")
    (home / "bin").mkdir()
    command = [shutil.copy(PROGRAM, home / "bin"), "run", "--", "cat", "/proc/self/maps"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"{home}/lib/libtunemul-preload.so" in result.stdout and result.stderr == ""


def test_commands_that_cannot_run(tunemul):
    assert "No such file" in tunemul.error("run", "--", "llama-typo", "-m", "x.gguf", status=127)
    assert "Permission denied" in tunemul.error("run", "--", tunemul.folder, status=126)
    assert "name a command" in tunemul.error("run", status=2)


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_says_when_it_cannot_reach_ggml(tunemul, flags):
    source = 'const char *volatile text = "GGML_ASSERT(%s) failed"; int main(void) { return 3; }'
    compile_program(tunemul.folder / "llama-server", source, *flags)
    env = {"PATH": f"/nowhere:{tunemul.folder}"}
    (line,) = tunemul("run", "--", "llama-server", status=3, env=env).stderr.splitlines()
    assert line.startswith("tunemul: inactive: this program has ggml built in")
    assert tunemul("run", "--", "./llama-server", status=3, env={"TUNEMUL_LOG": "off"}).stderr == ""


def test_says_how_to_reach_ollama(tunemul):
    source = 'const char *volatile text = "GGML_ASSERT("; int main(void) { return 0; }'
    ollama = compile_program(tunemul.folder / "ollama", source)
    assert "use tunemul install" in tunemul("run", "--", ollama, "serve").stderr


def test_another_static_program_gets_no_warning(tunemul):
    program = compile_program(tunemul.folder / "tool", "int main(void) { return 0; }", "-static")
    assert tunemul("run", "--", program).stderr == ""


def test_a_launcher_named_like_llama_gets_no_warning(tunemul):
    launcher = compile_program(tunemul.folder / "llama-swap", "int main(void) { return 0; }")
    assert tunemul("run", "--", launcher, "-m", "x.gguf").stderr == ""
    assert tunemul("run", "--", "echo", "llama_app.py", "--model", "x.gguf").stderr == ""
