"""`tunemul tune --llama`, on a llama-bench whose speeds are known."""

import json
import os
import subprocess

import pytest
from mock_llama import MockLlama, steady_clock
from model_files import ATTENTION, small_llama, write_model
from pytest import approx

BRIEF = ("--effort", "quick", "--max-batch", "1", "--passes", "3")
FOUR_CORES = {"HWLOC_SYNTHETIC": "core:4 pu:1"}
LARGER_BATCHES = "(1 - 64 / min(ub, p) if p >= 512 else 1)"


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    return steady_clock(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def tune(tunemul, tmp_path, idle):
    def run(speed, *options, env=FOUR_CORES, model="m.gguf", form="json", keys=None, **mock):
        write_model(tmp_path / model, small_llama(), ATTENTION | (keys or {}))
        llama = MockLlama(tmp_path / "my llama", f"4000 * ({speed})", **{"threads": 4} | mock)
        arguments = ["tune", model, "--llama", llama, *BRIEF, *options, "-o", form]
        result = tunemul(*arguments, env=idle | env)
        document = json.loads(result.stdout) if form == "json" else {"text": result.stdout}
        return document | {"said": result.stderr, "runs": llama.runs()}

    return run


@pytest.mark.sanitized
def test_the_fastest_flags_are_found_and_their_gain_measured(tune):
    threads = "{1: 1, 2: 3, 3: 4, 4: 2}[t] if n else t"
    tuned = tune(
        f"({threads}) * {LARGER_BATCHES} * (1.1 if tuned else 1)", keys={"expert_count": 8}
    )
    assert tuned["flags"] == ["-t", "3", "-tb", "4", "-ub", "2048"]
    assert tuned["generation_speedup"] == approx(2.2)
    assert tuned["prompt_speedup"] == approx(1.1 * (1 - 64 / 2048) / (1 - 64 / 512))
    assert [result["test"][:2] for result in tuned["results"]] == ["pp", "tg"]


def test_a_small_or_noisy_win_changes_nothing(tune):
    assert tune("1.015 if t == 2 or ub != 512 or not fa else 1")["flags"] == []
    assert tune("1 if t != 2 else [1.05, 1.3, 0.85][repeat % 3]")["flags"] == []


def test_beside_other_work_no_flag_changes(tune, tmp_path):
    busy = FOUR_CORES | steady_clock(tmp_path, busy=True)
    tuned = tune(f"{LARGER_BATCHES} / t", env=busy)
    assert tuned["flags"] == [] and "other programs kept the processor busy" in tuned["said"]


def test_cores_that_share_are_tried_one_thread_each(tune):
    shared = {"HWLOC_SYNTHETIC": "core:4 pu:2"}
    tuned = tune("1.2 if (mask == '0x55' if n else t == 8) else 1", env=shared)
    assert tuned["flags"] == ["-t", "4", "-C", "0x55", "--cpu-strict", "1", "-tb", "8"]


def test_the_fast_cores_of_a_hybrid_cpu_are_tried(tune, tmp_path):
    def place(bits):
        sets = f'cpuset="{bits:#x}" complete_cpuset="{bits:#x}"'
        return f'{sets} nodeset="0x1" complete_nodeset="0x1"'

    cores = "".join(
        f'<object type="Core" os_index="{i}" {place(1 << i)}>'
        f'<object type="PU" os_index="{i}" {place(1 << i)}/></object>'
        for i in range(6)
    )
    (tmp_path / "cpu.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n'
        f'<object type="Machine" os_index="0" {place(63)} allowed_cpuset="0x3f" '
        f'allowed_nodeset="0x1"><object type="NUMANode" os_index="0" {place(63)}/>{cores}</object>'
        '<cpukind cpuset="0x0f" forced_efficiency="0"/><cpukind cpuset="0x30" '
        'forced_efficiency="1"/></topology>'
    )
    tuned = tune("1.2 if mask == '0x30' else 1", env={"HWLOC_XMLFILE": tmp_path / "cpu.xml"})
    assert tuned["flags"] == ["-t", "2", "-C", "0x30", "--cpu-strict", "1"]


def test_threads_stay_within_the_limit(tune):
    tuned = tune("t", "-t", "2")
    assert tuned["flags"] == ["-t", "2"] and tuned["prompt_speedup"] == 1


def test_flash_attention_goes_only_if_a_long_context_agrees(tune):
    assert tune("1 if fa else 1.2", old=True)["flags"] == ["-fa", "off"]
    assert tune("1 if fa else 0.9 if d else 1.2")["flags"] == []


def test_batches_grow_only_within_free_memory(tune):
    speed = "(min(ub, p) if p >= 512 else 512) ** 0.3 / 6"
    tuned = tune(speed, mebibytes="ub // 64")
    assert tuned["flags"] == ["-ub", "4096", "-b", "4096"]
    assert tuned["ubatch_extra_bytes"] == approx(56 << 20, rel=0.2)
    tuned = tune(speed, keys={"context_length": 2**32 - 1})
    assert tuned["flags"] == [] and "too little free memory" in tuned["said"]


def test_a_flag_that_fails_or_does_not_hold_up_is_left(tune):
    assert tune("1 if fa else sys.exit(1)")["flags"] == []
    tuned = tune("1 if ub == 512 else 1.2 if p == 512 else 0.8")
    assert tuned["flags"] == [] and tuned["prompt_speedup"] == 1
    assert "slower when measured again" in tuned["said"]


@pytest.mark.parametrize("loads", ["run", "installed"])
def test_it_ends_with_a_command_that_runs(tune, tmp_path, loads):
    model = "it's $(touch x).gguf"
    text = tune("2 if t == 2 else 1", model=model, form="table", loads=loads)["text"]
    command = text.splitlines()[-1]
    assert ("tunemul run -- " in command) == (loads == "run")
    assert max(map(len, text.splitlines()[:-1])) <= 80
    ran = subprocess.run(
        command, shell=True, cwd=tmp_path, text=True, capture_output=True, check=True
    )
    assert ran.stdout.splitlines() == ["-m", model, "-t", "2"]


def test_a_llama_on_the_path_is_used_if_it_can_be(tunemul, tmp_path, idle):
    write_model(tmp_path / "m.gguf", small_llama(), ATTENTION)
    llama = MockLlama(tmp_path / "llama", "4000", loads="installed")
    env = idle | {"PATH": f"{llama.folder}{os.pathsep}{os.environ['PATH']}"}
    assert tunemul.json("tune", "m.gguf", *BRIEF, env=env)["command"] == "llama-server -m m.gguf"
    assert "flags" not in tunemul.json("tune", "m.gguf", *BRIEF, "--backend", "cpu", env=env)
    assert "budget ran out before" in tunemul("tune", "m.gguf", "--budget", "1e-9", env=env).stderr
    for loads, cause in [("never", "not active"), ("run", "failed with status 3")]:
        MockLlama(tmp_path / "llama", "sys.exit(3)", loads=loads)
        assert "tuning without llama.cpp" in tunemul("tune", "m.gguf", *BRIEF, env=env).stderr
        assert cause in tunemul("tune", "m.gguf", *BRIEF, "--llama", llama, status=1).stderr
