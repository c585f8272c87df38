"""`tunemul compare`, on a llama-bench whose speeds are known."""

import csv
import json
import os
import signal
import subprocess
import time

import pytest
from mock_llama import MockLlama
from model_files import ATTENTION, small_llama, write_model
from pytest import approx

pytestmark = pytest.mark.sanitized

DOUBLED = "(100 if p else 10) * (2 if active and p else 1)"
BRIEF = ("--llama", "llama", "--passes", "3")


@pytest.fixture(autouse=True)
def model(tmp_path):
    return write_model(tmp_path / "m.gguf", small_llama(), ATTENTION)


@pytest.mark.parametrize("loads", ["run", "installed"])
def test_sides_take_turns_and_drift_cancels(tunemul, tmp_path, loads):
    drifting = f"{DOUBLED} * 0.8 ** ((run - 1) // 2)"
    llama = MockLlama(tmp_path / "llama", drifting, loads=loads, mebibytes="20 if active else 90")
    document = tunemul.json("compare", "m.gguf", *BRIEF, env={"TUNEMUL_LOG": "off"})
    assert [run["active"] for run in llama.runs()] == [False, True, True, False, False, True]
    prompt, generation = document["results"]
    assert (prompt["test"], prompt["verdict"]) == ("pp512", "faster")
    assert (prompt["stock_tps"], prompt["tunemul_tps"]) == approx((80, 160))
    assert [prompt[key] for key in ("speedup_low", "speedup", "speedup_high")] == approx([2] * 3)
    assert (generation["test"], generation["verdict"]) == ("tg32", "within the noise")
    assert document["stock_peak_bytes"] > 90 << 20
    assert document["stock_peak_bytes"] > document["tunemul_peak_bytes"] > 20 << 20


def test_a_difference_within_the_noise_is_called_so(tunemul, tmp_path):
    MockLlama(tmp_path / "llama", "[100, 130, 90, 100, 100, 108][run - 1]")
    (result,) = tunemul.json("compare", "m.gguf", *BRIEF, "-n", "0")["results"]
    assert result["speedup_low"] < 1 < result["speedup"] == approx(1.08)
    assert result["verdict"] == "within the noise"
    MockLlama(tmp_path / "llama", "50 if active else 100")
    assert "slower" in tunemul("compare", "m.gguf", *BRIEF).stdout
    assert "too few passes" in tunemul("compare", "m.gguf", *BRIEF, "--passes", "1").stdout


def test_llama_benchs_flags_reach_both_sides(tunemul, tmp_path):
    llama = MockLlama(tmp_path / "llama" / "bin", DOUBLED, old=True)
    flags = ["-p", "64, 128", "-n", "0", "-d", "0,256", "-t", "3", "-ctk", "Q8_0", "-ctv", "q4_0"]
    output = tunemul("compare", "m.gguf", *BRIEF, *flags, "-o", "csv").stdout
    assert [(row["test"], row["depth"]) for row in csv.DictReader(output.splitlines())] == [
        (test, depth) for depth in ("0", "256") for test in ("pp64", "pp128")
    ]
    (words,) = {" ".join(run["words"]) for run in llama.runs()}
    assert words.endswith("-p 64,128 -n 0 -d 0,256 -t 3 -ctk q8_0 -ctv q4_0 -fa 1")


def test_markdown_names_the_machine_and_no_folder(tunemul, tmp_path, model):
    llama = MockLlama(tmp_path / "llama", DOUBLED)
    path = {"PATH": f"{llama.folder}{os.pathsep}{os.environ['PATH']}"}
    result = tunemul("compare", model, "--passes", "3", "-o", "md", env=path)
    assert result.stderr == "tunemul: left to ggml: some weights\n"
    text = result.stdout
    assert f"- CPU: {tunemul.json('devices')['cpu']}\n" in text
    assert "- llama.cpp: build 1234" in text and "- Model: m.gguf (llama \\<1B\\>)" in text
    assert "- Peak memory: " in text and str(tmp_path) not in text
    row = next(line for line in text.splitlines() if "pp512" in line)
    assert row.replace(" ", "") == "|pp512|100|200|2.00x|2.00to2.00|faster|"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"loads": "never"}, "tunemul is not active in"),
        ({"loads": "stubborn"}, "cannot be switched off"),
        ({"speed": "sys.exit('main: error: failed to load model')"}, "1: failed to load model"),
        ({"speed": "os.kill(os.getpid(), 9)"}, "failed with status 137"),
        ({"speed": "'fast'"}, "no speeds that can be read"),
    ],
)
def test_no_figure_is_given_for_a_run_that_went_wrong(tunemul, tmp_path, settings, cause):
    MockLlama(tmp_path / "llama", **{"speed": DOUBLED} | settings)
    assert cause in tunemul.error("compare", "m.gguf", *BRIEF)
    assert not tunemul.store.exists()


def test_mistakes_are_named(tunemul, tmp_path, model):
    assert "no llama-bench in 'llama'" in tunemul.error("compare", "m.gguf", *BRIEF)
    assert "--llama DIR" in tunemul.error("compare", "m.gguf", env={"PATH": "/nowhere"})
    MockLlama(tmp_path / "llama", DOUBLED)
    (tmp_path / "a,b.gguf").write_bytes(model.read_bytes())
    assert "comma" in tunemul.error("compare", "a,b.gguf", *BRIEF)
    for arguments, hint in [
        ([], "name a MODEL"),
        (["llama-7b:q4_0"], "a GGUF file on this machine"),
        (["m.gguf", "-p", "0", "-n", "0"], "nothing to time"),
        (["m.gguf", "-p", "many"], "'many' is not a whole number"),
        (["m.gguf", "-ctk", "q9"], "q8_0"),
        (["m.gguf", "-ngl", "0"], "unknown option '-ngl'"),
    ]:
        assert hint in tunemul.error("compare", *arguments, *BRIEF, status=2)


def test_a_damaged_store_costs_only_the_report(tunemul, tmp_path):
    MockLlama(tmp_path / "llama", DOUBLED)
    (tmp_path / "store").write_text("{")
    result = tunemul("compare", "m.gguf", *BRIEF, "--store", "store")
    assert "2.00x" in result.stdout and "damaged" in result.stderr
    assert (tmp_path / "store").read_text() == "{"


def test_ctrl_c_prints_the_passes_that_are_over(tunemul, tmp_path):
    llama = MockLlama(
        tmp_path / "llama", f"{DOUBLED} if run < 3 else __import__('time').sleep(200)"
    )
    with tunemul.start("compare", "m.gguf", *BRIEF, "-o", "json") as process:
        while not (llama.folder / "runs").exists() or len(llama.runs()) < 3:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate()
    assert process.returncode == 130 and json.loads(output)["passes"] == 1


def test_a_busy_neighbour_is_noticed(tunemul, tmp_path):
    MockLlama(tmp_path / "llama", DOUBLED)
    processors = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(processors)})
    try:
        with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as other_work:
            try:
                result = tunemul("compare", "m.gguf", *BRIEF)
            finally:
                other_work.kill()
    finally:
        os.sched_setaffinity(0, processors)
    assert "other programs kept the processor busy" in result.stdout
