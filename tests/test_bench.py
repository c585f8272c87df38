"""`tunemul bench` without a peer."""

import json

import pytest

SMALL = ["--shape", "64x256", "--passes", "1"]


@pytest.mark.sanitized
def test_one_row_for_each_case(tunemul):
    rows = tunemul.json("bench", "--type", "Q4_k,iq4_nl,f32", "--batch", "1,7", *SMALL)["results"]
    assert [(row["type"], row["batch"]) for row in rows] == [
        (name, batch) for name in ("q4_K", "iq4_nl", "f32") for batch in (1, 7)
    ]
    for row in rows:
        bits = 32 if row["type"] == "f32" else 4.5
        assert row["gflops"] / row["gbps"] == pytest.approx(16 * row["batch"] / bits, rel=0.01)
        assert 0 < row["rel_error"] < (1e-5 if row["type"] == "f32" else 1e-2)
        assert (row["n"], row["k"], row["backend"]) == (64, 256, "cpu")
        assert row["strategy"].endswith(f"/t{row['threads']}") and "speedup" not in row


def test_backend_and_threads(tunemul):
    options = ["--type", "q8_0", "--batch", "3", "--backend", "BLAS", "-t", "1", *SMALL]
    (row,) = tunemul.json("bench", *options)["results"]
    assert (row["backend"], row["threads"]) == ("blas", 1)
    assert row["rel_error"] < 1e-5


def test_takes_the_stores_choice(tunemul, monkeypatch):
    monkeypatch.setenv("TUNEMUL_ISA", "generic")
    case = ["--type", "q5_0", "--shape", "64x256"]
    tunemul("tune", *case, "--max-batch", "2", "--effort", "quick", "-t", "1")
    store = json.loads(tunemul.store.read_text())
    for strategy in store["machines"][0]["shapes"][0]["strategies"]:
        for sample in strategy["samples"]:
            time = 1 if strategy["name"] == "cpu/generic-tile-64/t1" else 1000
            sample.update(stage_us=[0, time, 0], noise=0)
    tunemul.store.write_text(json.dumps(store))
    (row,) = tunemul.json("bench", *case, "--batch", "1", "--passes", "1", "-t", "1")["results"]
    assert row["strategy"] == "cpu/generic-tile-64/t1"


def test_a_folder_that_holds_no_ggml(tunemul):
    assert "no libggml.so in 'nowhere'" in tunemul.error("bench", "--vs", "nowhere")
    (tunemul.folder / "libggml.so").write_text("text")
    assert "libggml.so" in tunemul.error("bench", "--vs", ".")
