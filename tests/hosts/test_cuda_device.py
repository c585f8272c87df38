"""The plug-in with a store in which CUDA wins, on the simulated GPU."""

import json

from .test_devices import GIVEN, KEPT_BYTES, SHAPE
from .test_server import compare


def test_the_card_gets_what_it_wins(tunemul, recent_host, model, cuda_simulator, monkeypatch):
    path = tunemul.folder / "store.json"
    monkeypatch.setenv("TUNEMUL_STORE", str(path))
    tunemul("tune", *SHAPE, "-t", "2")
    store = json.loads(path.read_text())
    for strategy in store["machines"][0]["shapes"][0]["strategies"]:
        time = 1 if strategy["name"] == "cuda/fused/resident" else 100
        for sample in strategy["samples"]:
            sample.update(stage_us=[0, time, 0], noise=0)
    path.write_text(json.dumps(store))
    log = compare(tunemul, recent_host, "-m", model(), "-t", "2")[0]
    assert int(GIVEN.search(log)[2]) == KEPT_BYTES and "backend failed" not in log
