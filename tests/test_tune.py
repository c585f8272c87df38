"""tune and show, and the store between them."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess

import pytest
from model_files import ATTENTION, Type, counts, small_llama, write_model

pytestmark = pytest.mark.sanitized

QUICK = ("--effort", "quick", "--max-batch", "4")
SHAPE = ("--type", "q8_0", "--shape", "64x128")


def sides(document):
    return [(shape["type"], shape["n"], shape["k"]) for shape in document["shapes"]]


def edit_store(tunemul, edit):
    store = json.loads(tunemul.store.read_text())
    edit(store)
    tunemul.store.write_text(json.dumps(store))


def set_times(tunemul, time_of, noise=0):
    """Of the latest entry's first shape, by a strategy's name and the batch."""

    def edit(store):
        for strategy in store["machines"][-1]["shapes"][0]["strategies"]:
            for sample in strategy["samples"]:
                time = time_of(strategy["name"], sample["batch"])
                sample.update(stage_us=[0, time, 0], noise=noise)

    edit_store(tunemul, edit)


def test_tuning_a_model_gives_a_winner_for_every_batch(tunemul, tmp_path):
    model = write_model(tmp_path / "my model.gguf", small_llama(), ATTENTION)
    tuned = tunemul.json("tune", model, *QUICK)
    assert sides(tuned) == list(counts(tunemul.json("inspect", model)))
    for shape in tuned["shapes"]:
        assert shape["tuned"]
        winners = {
            batch: span["strategy"]
            for span in shape["ranges"]
            for batch in range(span["from_batch"], span["to_batch"] + 1)
        }
        assert list(winners) == [1, 2, 3, 4]
        assert all(choice["strategy"] == winners[choice["batch"]] for choice in shape["choices"])
        assert all(span["speedup"] >= 1 for span in shape["ranges"])
    assert tunemul.json("show", model) == tuned == tunemul.json("show")


def test_choices_follow_the_stored_times(tunemul):
    shape = tunemul.json("tune", *SHAPE, *QUICK)["shapes"][0]
    usual = shape["choices"][0]["default_strategy"]
    rival = next(run["strategy"] for run in shape["measured"] if run["strategy"] != usual)
    set_times(tunemul, lambda name, batch: {usual: 8 * batch, rival: 20}.get(name, 1000))
    shape = tunemul.json("show", "--batch", "2,3")["shapes"][0]
    assert [(c["strategy"], c["estimated_us"], c["default_us"]) for c in shape["choices"]] == [
        (usual, 16, 16),
        (rival, 20, 24),
    ]
    changes = tunemul("tune", *SHAPE, *QUICK).stdout.splitlines()[3:]
    assert [line.split() for line in changes] == [["q8_0", "64", "128", "3", "4", rival, "1.36x"]]
    assert tunemul("tune", *SHAPE, *QUICK, "-o", "csv").stdout.splitlines()[1] == (
        f"q8_0,64,128,1,2,{usual},{usual},1"
    )


def test_fewer_threads_must_clearly_beat_all_of_them(tunemul):
    options = {"env": {"TUNEMUL_ISA": "generic"}}
    tunemul("tune", *SHAPE, *QUICK, "-t", "2", **options)
    for one_thread, winner in [(95, "blas/sgemm/t2"), (50, "blas/sgemm/t1")]:
        times = {"blas/sgemm/t2": 100, "blas/sgemm/t1": one_thread}
        set_times(tunemul, lambda name, _, times=times: times.get(name, 1000), noise=0.1)
        (shape,) = tunemul.json("show", "-t", "2", **options)["shapes"]
        assert shape["choices"][0]["strategy"] == winner


@pytest.mark.slow_when_sanitized
def test_the_machine_is_tuned_once_and_its_changes_are_shown(tunemul):
    tuned = tunemul.json("tune", "--effort", "quick", "-t", "1")
    assert tuned["shapes"] == [] and tuned["machine"] == tunemul.json("show")["machine"]

    def change(store):
        (table,) = store["tables"]
        table["tuned"].update(complete=True, prompt_speedup=1.25, settings={"tasks_per_worker": 16})

    edit_store(tunemul, change)
    for command in (["show"], ["tune", "--effort", "quick"]):
        result = tunemul(*command)
        assert re.search(r"^tasks_per_worker +\d+ +16 ", result.stdout, re.MULTILINE)
        assert "prompts 1.25x" in result.stdout and "nothing is tuned" not in result.stderr
        assert max(len(line) for line in result.stdout.split("\n\n", 1)[1].splitlines()) <= 80
    assert "already tuned" in result.stderr


def test_tables_fit_a_terminal(tunemul):
    untuned = tunemul("show", "llama3-8b:q4_k_m").stdout.split("\n\n")[1].splitlines()
    assert len(untuned) == 1 + len(tunemul.json("inspect", "llama3-8b:q4_k_m")["shapes"])
    wide = ("--type", "iq2_xxs", "--shape", "32x28672")
    tunemul("tune", *wide, *QUICK)
    edit_store(tunemul, lambda store: store["machines"][0]["shapes"][0].update(n=262144))
    set_times(tunemul, lambda name, _: 1e6 if "tile-64" in name else 9e6)
    shown = tunemul("show").stdout.split("\n\n")[1].splitlines()
    tuned = tunemul("tune", *wide[:3], "262144x28672", *QUICK).stdout.splitlines()
    assert "tile-64" in tuned[-1] and "tile-64" in shown[1]
    assert max(map(len, untuned + shown + tuned)) <= 80


def test_measurements_serve_any_thread_count(tunemul):
    def winner(threads, name):
        tunemul("tune", *SHAPE, *QUICK, "-t", threads, env=generic)
        set_times(tunemul, lambda each, _: 120 if each == f"{name}/t{threads}" else 1000)

    def choice(threads):
        result = tunemul("show", "-t", threads, "--batch", "1", "-o", "json", env=generic)
        assert "nothing is tuned" not in result.stderr and "stale" not in result.stderr
        (shape,) = json.loads(result.stdout)["shapes"]
        first = shape["choices"][0]
        return first["strategy"], first["estimated_us"], shape.get("measured_threads")

    generic = {"TUNEMUL_ISA": "generic"}
    winner("1", "cpu/generic-tile-64")
    assert choice("1") == ("cpu/generic-tile-64/t1", 120, None)
    assert choice("6") == ("cpu/generic-tile-64/t6", 20, 1)
    winner("4", "blas/sgemm")
    assert choice("3") == ("blas/sgemm/t3", 120, 4)
    assert choice("1") == ("cpu/generic-tile-64/t1", 120, None)


def test_a_second_run_measures_only_what_is_new(tunemul):
    first = tunemul.json("tune", *SHAPE, *QUICK)["shapes"][0]
    assert "already holds" in tunemul("tune", *SHAPE, *QUICK).stderr
    assert "measured 1 of 2" in tunemul("tune", *SHAPE, "--shape", "32x32", *QUICK).stderr
    assert tunemul.json("show", *SHAPE)["shapes"] == [first]
    assert "measured 1 of 1" in tunemul("tune", *SHAPE, *QUICK, "--force").stderr


def test_an_untuned_shape_shows_its_default(tunemul):
    assert tunemul.json("show")["shapes"] == []
    shape = tunemul.json("show", *SHAPE, "--batch", "7")["shapes"][0]
    (choice,) = shape["choices"]
    assert (shape["tuned"], shape["measured"], choice["estimated_us"]) == (False, [], None)
    assert choice["strategy"].startswith("cpu/")
    assert "tunemul tune" in tunemul("show").stderr
    assert not tunemul.store.parent.exists()


def test_types_that_cannot_be_multiplied_are_named_and_skipped(tunemul, tmp_path):
    write_model(tmp_path / "m.gguf", {"a": (Type.Q8_K, 8, 256), "b": (Type.Q4_0, 8, 32)})
    result = tunemul("tune", "m.gguf", *QUICK, "-o", "json")
    assert "skipping q8_K 8x256" in result.stderr
    assert sides(json.loads(result.stdout)) == [("q4_0", 8, 32)]
    assert "no shape that can be multiplied" in tunemul.error("tune", "m.gguf", "--type", "q8_K")


def test_codebook_and_ternary_types_are_tuned_for_the_plugin(tunemul, tmp_path):
    tensors = {"a": (Type.TQ2_0, 8, 256), "b": (Type.IQ2_XXS, 16, 256), "c": (Type.Q4_0, 8, 32)}
    write_model(tmp_path / "m.gguf", tensors)
    result = tunemul("tune", "m.gguf", *QUICK, "-o", "json")
    assert "to llama.cpp" not in result.stderr
    assert [shape["tuned"] for shape in json.loads(result.stdout)["shapes"]] == [True] * 3


def test_backend_limits_what_is_measured_and_keeps_the_store_usable(tunemul):
    tunemul("tune", *SHAPE, *QUICK, "--backend", "CPU")
    (shape,) = tunemul.json("show")["shapes"]
    assert {run["strategy"].split("/")[0] for run in shape["measured"]} == {"cpu"}
    absent = {"TUNEMUL_BLAS": "./absent.so"}
    assert "not available" in tunemul.error("tune", *SHAPE, "--backend", "blas", env=absent)


def test_a_spent_budget_is_a_success(tunemul):
    result = tunemul("tune", *SHAPE, "--budget", "1e-9")
    assert "the budget ran out" in result.stderr
    assert "not measured" in result.stdout


def test_ctrl_c_keeps_what_was_measured(tunemul):
    many = ",".join(f"{rows}x128" for rows in range(32, 288))
    with tunemul.start(
        "tune", "--type", "q8_0", "--shape", many, "--max-batch", "4", env={"TUNEMUL_LOG": "info"}
    ) as process:
        next(line for line in process.stderr if "measured q8_0 33x128" in line)
        process.send_signal(signal.SIGINT)
        table, message = process.communicate()
    assert process.returncode == 130
    assert "interrupted" in message and "not measured" in table
    assert sides(tunemul.json("show"))[0] == ("q8_0", 32, 128)


def test_the_progress_bar_is_for_terminals_only(tunemul):
    assert "\r" not in tunemul("tune", *SHAPE, *QUICK).stderr
    screen, terminal = pty.openpty()
    with tunemul.start("tune", *SHAPE, *QUICK, "--force", stderr=terminal) as process:
        os.close(terminal)
        drawn = b""
        with contextlib.suppress(OSError):  # how a terminal ends
            while chunk := os.read(screen, 4096):
                drawn += chunk
        assert "%" not in process.stdout.read()
    os.close(screen)
    assert b"% q8_0 64x128, batch 1" in drawn
    assert b" \rtunemul: measured" in drawn


def test_where_the_store_goes(tunemul, tmp_path):
    settings = {"XDG_CACHE_HOME": tmp_path / "cache"}
    tunemul("tune", *SHAPE, *QUICK, env=settings)
    settings["TUNEMUL_STORE"] = "variable.json"
    tunemul("tune", *SHAPE, *QUICK, env=settings)
    tunemul("tune", *SHAPE, *QUICK, "--store", "new/flag.json", env=settings)
    stores = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.json")}
    assert stores == {"cache/tunemul/store.json", "variable.json", "new/flag.json"}


def test_tuning_needs_somewhere_to_keep_the_store(tunemul, tmp_path):
    assert "--store" in tunemul.error("tune", *SHAPE, env={"HOME": None})
    assert tunemul.json("show", env={"HOME": None})["store"] is None
    assert "not a regular file" in tunemul.error("tune", *SHAPE, "--store", tmp_path)


@pytest.mark.parametrize("command", [("tune", *SHAPE, "--force"), ("show",)])
@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ('{"format": "tunemul-store", "vers', "damaged"),
        ('{"unrelated": true}', "damaged"),
        (
            '{"format": "tunemul-store", "version": 99}',
            "newer tunemul: it has version 99, and this",
        ),
        ('{"format": "tunemul-store", "version": "1"}', 'version "1", and this release reads only'),
        (
            '{"format": "tunemul-store", "version": 1.5}',
            "1.5, and this release reads only version 1",
        ),
        ('{"format": "tunemul-store", "version": 0}', "version 0, and this release reads only"),
        ('{"format": "tunemul-store", "machines": []}', "no version, and this release reads only"),
    ],
)
def test_a_bad_store_is_reported_and_left_alone(tunemul, tmp_path, command, contents, cause):
    (tmp_path / "bad.json").write_text(contents)
    message = tunemul.error(*command, "--store", "bad.json")
    assert cause in message and "bad.json" in message and message.count("\n") == 1
    assert (tmp_path / "bad.json").read_text() == contents


def test_stale_entries_are_explained_and_not_used(tunemul):
    tunemul("tune", *SHAPE, *QUICK)
    edit_store(tunemul, lambda store: store["machines"][0].update(cpu="Z80"))
    result = tunemul("show", *SHAPE, "-o", "json")
    assert 'cpu is "Z80" in the store' in result.stderr
    assert not json.loads(result.stdout)["shapes"][0]["tuned"]
    assert "Z80" in tunemul("tune", *SHAPE, *QUICK).stderr
    assert "Z80" in tunemul.store.read_text()
    assert tunemul("show").stderr == ""


def test_warns_when_threads_wait_for_a_processor(tunemul):
    if not os.path.exists("/proc/self/schedstat"):
        pytest.skip("hardware: this kernel keeps no scheduler statistics")
    processors = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(processors)})
    try:
        with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as other_work:
            try:
                case = ["--type", "q4_0", "--shape", "4096x4096", "--effort", "exhaustive"]
                result = tunemul("tune", *case, "--passes", "1000", "--budget", "3")
            finally:
                other_work.kill()
    finally:
        os.sched_setaffinity(0, processors)
    assert "tune again with --force" in result.stderr
