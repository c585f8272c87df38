"""Saved profiles: as users keep and edit them, and side by side."""

import csv
import io
import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.sanitized

SAMPLE = Path(__file__).parent / "data" / "profile-version-1.json"


def sample():
    return json.loads(SAMPLE.read_text())


def write(tunemul, content, name="edited.json"):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    (tunemul.folder / name).write_bytes(data)
    return name


def with_each_object(value, change):
    if isinstance(value, list):
        return [with_each_object(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    return change({key: with_each_object(item, change) for key, item in value.items()})


def from_a_later_release():
    return with_each_object(sample(), lambda each: each | {"later": {"key": [1, None]}})


EDITS = {
    "crlf": lambda: SAMPLE.read_bytes().replace(b"\n", b"\r\n"),
    "bom": lambda: b"\xef\xbb\xbf" + SAMPLE.read_bytes(),
    "order": lambda: with_each_object(sample(), lambda each: dict(reversed(each.items()))),
    "unknown keys": from_a_later_release,
    "only floats": lambda: json.loads(SAMPLE.read_text(), parse_int=float),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_file_reads_the_same(tunemul, edit):
    name = write(tunemul, EDITS[edit]())
    for form in ("json", "table"):
        clean = tunemul("profile", "--load", SAMPLE, "-o", form).stdout
        assert tunemul("profile", name, "--load", "-o", form).stdout == clean


def with_node(**keys):
    return {"version": 1, "nodes": [{"name": "a"} | keys]}


def with_rate(**keys):
    rate = {"operation": "product", "type": "f16", "batch": 1, "n": 1, "k": 1} | keys
    return with_node(devices=[{"name": "d", "source": "ggml", "kind": "gpu", "rates": [rate]}])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{\n"version": 1,\n}', "line 3"),
        (b'{"version": 1, "version": 1}', "duplicate"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b"GGUF\3\0\0\0", "it is a model"),
        ([], "no version"),
        ({"version": 1, "machines": []}, "no nodes"),
        ({"version": 2, "nodes": 0}, "version 2, and this release reads version 1"),
        ({"version": 0}, "version 0, and this release reads version 1"),
        ({"version": 1.5}, "version 1.5, and this release reads version 1"),
        ({"version": "1"}, 'version "1" in quotes, and this release reads version 1'),
        ({"version": 1, "nodes": [None]}, "nodes[0] must be an object"),
        (with_node(name=""), "nodes[0].name must be given"),
        (with_node(devices={}), "nodes[0].devices must be an array"),
        (with_node(disk={"read_only": 1}), "disk.read_only must be true or false"),
        (with_node(memory={"total_bytes": "16 GiB"}), "memory.total_bytes must be a whole number"),
        (with_node(memory={"total_bytes": -1}), "total_bytes must be a whole number"),
        (with_node(memory={"total_bytes": 1e30}), "total_bytes must be a whole number"),
        (with_rate(gflops=0), "nodes[0].devices[0].rates[0].gflops must be a number above 0"),
        (with_rate(gflops=1, gflops_spread=-1), "gflops_spread must be"),
        (with_rate(gflops=1e-300), "gflops must be from 1e-15 to 1e15"),
        (with_rate(k=2**31), "k must be below 2^31"),
        (with_rate(batch=0), "batch must be a whole number above 0"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tunemul, content, cause):
    message = tunemul.error("profile", "--load", SAMPLE, write(tunemul, content))
    assert "edited.json" in message and cause in message


def test_files_that_cannot_be_read(tunemul):
    assert "absent.json: No such file" in tunemul.error("profile", "--load", "absent.json")
    assert "Is a directory" in tunemul.error("profile", "--load", ".")
    assert "add --load" in tunemul.error("profile", SAMPLE)


def test_what_a_file_lacks_is_missing(tunemul):
    document = with_rate(gflops=None, operation="later", type="q9_9")
    document["nodes"][0]["memory"] = {"missing": "it was not asked for", "total_bytes": 1.6e10}
    (node,) = tunemul.json("profile", "--load", write(tunemul, document))["nodes"]
    assert node["cpu"] == {"missing": "the profile does not have it"}
    assert node["memory"]["total_bytes"] == 16 * 10**9
    assert node["memory"]["available_bytes"] is None
    (rate,) = node["devices"][0]["rates"]
    assert (rate["type"], rate["gflops"]) == ("q9_9", None) and rate["gflops_missing"]
    assert "later at batch 1" in tunemul("profile", "--load", "edited.json").stdout


def test_several_profiles_make_one_table(tunemul):
    other = with_rate(gflops=12.5, gflops_spread=0.02)
    other["nodes"][0] |= {"name": "=a|b\x1b[2J", "memory": {"read_gbps": None}}
    files = ("profile", "--load", SAMPLE, write(tunemul, other), "-")
    with SAMPLE.open() as stream:
        text = tunemul(*files, "-o", "csv", "--save", "all.json", stdin=stream).stdout
    rows = {row[0]: row[1:] for row in csv.reader(io.StringIO(text))}
    assert rows["Machine"] == ["sample", "'=a|b?[2J", "sample (2)"]
    read = str(sample()["nodes"][0]["memory"]["read_gbps"])
    assert rows["Memory read, GB/s"] == [read, "missing: the profile does not say why", read]
    assert rows["ggml d, f16, batch 1, GFLOPS"] == ["", "12.5", ""]
    assert rows["ggml d, f16, batch 1, GFLOPS, spread"] == ["", "0.02", ""]

    assert tunemul("profile", "--load", "all.json", "-o", "csv").stdout == text
    table, notes = tunemul("profile", "--load", "all.json", "-o", "md").stdout.split("\n\n")
    assert r"=a\|b?\[2J" in table and "12.5 ±2%" in table and "does not say why" in notes


def test_saving_replaces_only_a_profile(tunemul):
    saving = ("profile", "--load", SAMPLE, "--save")
    model = write(tunemul, b"GGUF\3\0\0\0", "model.gguf")
    assert "replaces only a profile" in tunemul.error(*saving, model)
    assert (tunemul.folder / model).read_bytes() == b"GGUF\3\0\0\0"
    assert "No such file" in tunemul.error(*saving, "absent/out.json")
    assert "Is a directory" in tunemul.error(*saving, ".")
    failed = tunemul(*saving, "/dev/full", status=1)
    assert "No space" in failed.stderr and "sample" in failed.stdout

    old = tunemul.folder / write(tunemul, with_node())
    old.chmod(0o600)
    (tunemul.folder / "link.json").symlink_to(old)
    tunemul(*saving, "link.json")
    assert json.loads(old.read_text()) == sample() and old.stat().st_mode & 0o777 == 0o600
    assert {path.name for path in tunemul.folder.iterdir()} == {model, old.name, "link.json"}


def test_saving_loses_neither_unknown_keys_nor_every_rate(tunemul):
    kept = json.dumps({"version": 1, "nodes": [{"name": "old", "note": "mine"}]})
    (tunemul.folder / "old.json").write_text(kept)
    in_place = ["profile", "--load", "old.json", "--save", "./old.json"]
    assert "save to another file" in tunemul.error(*in_place, status=2)
    hasty = ["profile", "--probe", "devices", "--budget", "0.001", "--save", "old.json"]
    assert "left as it was" in tunemul(*hasty, status=1).stderr
    assert (tunemul.folder / "old.json").read_text() == kept
