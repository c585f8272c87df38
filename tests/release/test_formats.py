"""Each format version up to the one written today has a kept file, which must open."""

import json

from conftest import ROOT


def kept_files(kind, written):
    for version in range(1, json.loads(written.read_text())["version"] + 1):
        path = ROOT / "tests" / "data" / f"{kind}-version-{version}.json"
        assert path.exists(), f"keep a {kind} of version {version} as {path}"
        assert json.loads(path.read_text())["version"] == version
        yield path


def test_every_version_of_the_store_opens(tunemul):
    tune = ["tune", "--type=f32", "--shape=8x32", "--max-batch=1", "--effort=quick"]
    tunemul(*tune)
    for path in list(kept_files("store", tunemul.store)):
        tunemul.store.write_bytes(path.read_bytes())
        tunemul(*tune)  # which fails on a store that it cannot read, and keeps other machines
        before, after = (json.loads(file.read_text())["machines"] for file in (path, tunemul.store))
        assert len(after) == len(before) + 1


def test_every_version_of_the_profile_opens(tunemul):
    tunemul("profile", "--probe=cpu", "--passes=1", "--save=today.json")
    for path in kept_files("profile", tunemul.folder / "today.json"):
        assert tunemul.json("predict", "llama-7b:q4_0", "--profile", path)["generation_tps"] > 0
