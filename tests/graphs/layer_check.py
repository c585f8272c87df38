"""Runs layers.py's graphs with the plug-in and on the host's own operations, and compares them.

Our results must be close to the host's, and have the same bits on any number of threads.
"""

import argparse
import os
import time
from pathlib import Path
from statistics import median

import layers
import numpy as np
from ggml_api import Ggml, Graph

THREADS = (1, 2, 7, 64)
ALL_LAYERS = layers.ANY_HOST + layers.CURRENT_HOST + layers.LONE_OPERATIONS
LAYERS = {layer.__name__: layer for layer in ALL_LAYERS}


def distance(ours, theirs):
    theirs = theirs.astype(np.float64)
    floor = 0.05 * theirs.size**0.5  # for a result in which all has cancelled
    return np.linalg.norm(ours - theirs) / max(np.linalg.norm(theirs), floor)


def seconds(graph, backend):
    start = time.perf_counter()
    graph.compute(backend)
    return time.perf_counter() - start


def check(graph, tolerance, stock, backends):
    expected = graph.run(stock)
    first, *others = (graph.run(backend) for backend in backends)
    for ours, theirs in zip(first, expected, strict=True):
        assert np.isfinite(theirs).all(), "the case is ill-formed"
        assert distance(ours, theirs) <= tolerance, f"{distance(ours, theirs)} from the host's"
    for results, threads in zip(others, THREADS[1:], strict=True):
        for ours, alone in zip(results, first, strict=True):
            assert ours.tobytes() == alone.tobytes(), f"other bits on {threads} threads"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host", help="the folder above llama.cpp's bin and lib")
    parser.add_argument("plugin")
    parser.add_argument("layers", nargs="+", choices=LAYERS)
    parser.add_argument("--seeds", type=int, default=24)
    parser.add_argument("--time", action="store_true", help="print our speed over the host's")
    given = parser.parse_args()

    if any(Path(given.host).rglob("libggml-cpu-tunemul.so")):
        parser.error(
            "tunemul is installed in that host, which then has no stock side; uninstall it"
        )
    os.environ.setdefault("TUNEMUL_LOG", "info")  # which says how many of the nodes were ours
    ggml = Ggml(given.host)
    stock = ggml.start(2)
    ggml.load(given.plugin)
    backends = [ggml.start(threads) for threads in THREADS]
    for backend in () if ggml.has_openmp() else (stock, *backends):
        ggml.give_pool(backend, 2)  # more threads than cores would spin for minutes
    for name in given.layers:
        speedups = []
        for seed in range(given.seeds):
            graph = Graph(ggml, seed)
            tolerance = LAYERS[name](graph)
            graph.allocate()
            try:
                check(graph, tolerance, stock, backends)
            except AssertionError as error:
                raise SystemExit(f"{name}, seed {seed}: {error}") from error
            for _ in range(5 * given.time):
                speedups.append(seconds(graph, stock) / seconds(graph, backends[1]))
            graph.close()
        if speedups:
            print(f"{name:16} {median(speedups):5.2f}x")
    for backend in backends:
        ggml.call("backend_free", backend)


if __name__ == "__main__":
    main()
