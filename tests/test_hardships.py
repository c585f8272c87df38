"""The store survives a killed tuner, many at once, a full disk and a read-only home."""

import ctypes
import json
import os
import random
import re
import resource
import signal
import time

import pytest

pytestmark = pytest.mark.sanitized

KILLS = 100 if os.environ.get("TUNEMUL_LONG_TESTS") else 6
SAMPLE = os.path.join(os.path.dirname(__file__), "data", "profile-version-1.json")


def tune(rows):
    """Shapes so small that most of the time goes into saving them."""
    shapes = ",".join(f"{n}x32" for n in rows)
    return "tune", "--type", "q8_0", "--shape", shapes, "--max-batch", "1", "--passes", "1"


@pytest.fixture(autouse=True)
def few_strategies(own_home, monkeypatch):
    monkeypatch.setenv("TUNEMUL_ISA", "generic")
    monkeypatch.setenv("TUNEMUL_BACKENDS", "cpu")


def stored_rows(tunemul):
    return {shape["n"] for shape in tunemul.json("show")["shapes"]}


def files_beside(store):
    return {path.name.removeprefix(store.name) for path in store.parent.iterdir()} - {""}


def test_a_killed_tuner_loses_only_the_shape_at_hand(tunemul):
    chance, saved = random.Random(1), set()
    for _ in range(KILLS):
        rows = chance.sample(range(1, 60), 59)
        with tunemul.start(*tune(rows), "--force", env={"TUNEMUL_LOG": "info"}) as process:
            log = next(line for line in process.stderr if "measured q8_0" in line)
            time.sleep(chance.uniform(0, 0.03))
            process.kill()
            log += process.stderr.read()
        assert process.returncode in (-signal.SIGKILL, 0)
        # A shape is logged before it is saved.
        saved |= {int(n) for n in re.findall(r"measured q8_0 (\d+)x", log)[:-1]}
        stored = stored_rows(tunemul)
        assert saved <= stored and files_beside(tunemul.store) <= {".lock", ".new"}
        saved = stored
    tunemul(*tune([99]))
    assert stored_rows(tunemul) == saved | {99} and files_beside(tunemul.store) == {".lock"}


def test_eight_tuners_at_once_lose_nothing(tunemul):
    tuners = [tunemul.start(*tune([99, *range(first, 33, 8)])) for first in range(1, 9)]
    for tuner in tuners:
        _, message = tuner.communicate()
        assert tuner.returncode == 0, message
    (entry,) = json.loads(tunemul.store.read_text())["machines"]
    assert sorted(shape["n"] for shape in entry["shapes"]) == [*range(1, 33), 99]


def with_files_up_to(size):
    """Writing then fails part of the way through, as on a full disk."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return {"preexec_fn": limit}


def test_a_full_disk_leaves_the_store_as_it_was(tunemul):
    tunemul(*tune([1]))
    before = tunemul.store.read_bytes()
    for room in (0, len(before) + 1):
        message = tunemul.error(*tune([2]), **with_files_up_to(room))
        assert f"cannot write the store {tunemul.store}: File too large" in message
        assert tunemul.store.read_bytes() == before and files_beside(tunemul.store) == {".lock"}


@pytest.mark.parametrize(
    "command", [("profile", "--load", SAMPLE), ("report", "--profile", SAMPLE)]
)
def test_a_full_disk_leaves_a_saved_file_as_it_was(tunemul, tmp_path, command):
    path = tmp_path / "saved" / "old.html"
    path.parent.mkdir()
    tunemul(*command, "--save", path)
    before = path.read_bytes()
    result = tunemul(*command, "--save", path, status=1, **with_files_up_to(1000))
    assert "File too large" in result.stderr
    assert path.read_bytes() == before and not files_beside(path)


def without_privilege():
    """Root would write anywhere. What it starts after this has no capabilities."""
    if os.geteuid() == 0:
        set_secure_bits, no_root = 28, 1
        assert ctypes.CDLL(None).prctl(set_secure_bits, no_root, 0, 0, 0) == 0


@pytest.mark.parametrize("has_store", [False, True])
def test_a_home_that_cannot_be_written_fails_only_tuning(tunemul, tmp_path, has_store):
    (tmp_path / "home").mkdir()
    if has_store:
        tunemul(*tune([1]))
    folder = tunemul.store.parent if has_store else tmp_path / "home"
    folder.chmod(0o555)
    options = {"preexec_fn": without_privilege}
    message = tunemul.error(*tune([2]), **options)
    assert f"cannot write the store {tunemul.store}: Permission denied" in message
    assert len(tunemul.json("show", **options)["shapes"]) == has_store
    folder.chmod(0o755)


@pytest.mark.parametrize("home", [None, "", "/dev/null"])
def test_commands_that_save_nothing_need_no_home(tunemul, home):
    for command in [("devices",), ("predict", "llama-7b:q4_0", "--profile", SAMPLE)]:
        assert tunemul(*command, env={"HOME": home}).stdout
    assert "store" in tunemul.error(*tune([1]), env={"HOME": home})
