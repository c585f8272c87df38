"""A program on ggml's public API alone, run as `ggml_program.py HOST PLUGIN CHECK`."""

import ctypes
import resource
import sys
from ctypes import c_bool, c_char_p, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from ggml_api import ABORTED, Q8_0, Ggml, Graph, about


def draw(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def loaded_twice(ggml, plugin):
    def names():
        count = ggml.call("backend_dev_count", result=c_size_t)
        devices = [ggml.call("backend_dev_get", i) for i in range(count)]
        return [ggml.call("backend_dev_name", device, result=c_char_p) for device in devices]

    before = names()
    for _ in range(2):
        ggml.load(plugin)
        assert names() == before


def a_kept_plan_sees_new_data_and_a_changed_graph(ggml, plugin):
    ggml.load(plugin)
    g, backend, weights = Graph(ggml), ggml.start(2), draw(48, 64)
    x = g.normal(9, 64)
    scaled = g.scale(g.mul_mat(g.input(weights), x), 2.0)
    g.expand(g.result(g.sqr(g.neg(scaled))))
    g.allocate()
    g.run(backend)
    for seed, factor in ((1, 2), (2, 2), (3, 5)):
        g.write(x, draw(9, 64, seed=seed))
        about(scaled).op_and_flags[1] = np.float32(factor).view(np.int32)
        assert g.compute(backend) == 0
        exact = (factor * draw(9, 64, seed=seed) @ weights.T) ** 2
        assert np.allclose(g.read(g.results[0]), exact.ravel(), rtol=1e-3, atol=1e-2)
    ggml.call("backend_free", backend)


def gated_layer(g):
    x, gate, up = draw(5, 64), draw(32, 64, seed=1), draw(32, 64, seed=2)
    rows = g.input(x)
    tensors = [g.mul_mat(g.input(gate), rows), g.mul_mat(g.input(up), rows)]
    tensors.append(g.reglu_split(*tensors))
    g.expand(g.result(g.sqr(g.scale(tensors[2], 2.0))))
    return tensors, [x @ gate.T, x @ up.T, np.maximum(x @ gate.T, 0) * (x @ up.T)]


def a_program_may_read_any_tensor_that_it_placed(ggml, plugin):
    ggml.load(plugin)
    g = Graph(ggml)
    tensors, exact = gated_layer(g)
    g.allocate(shares_memory=False)
    g.run(ggml.start(2))
    for tensor, values in zip(tensors, exact, strict=True):
        assert np.allclose(g.read(tensor), values.ravel(), atol=1e-3)


def an_output_in_the_middle_of_a_fusion_is_written(ggml, plugin):
    ggml.load(plugin)
    for which in range(3):
        g = Graph(ggml)
        tensors, exact = gated_layer(g)
        g.result(tensors[which])
        g.allocate()
        assert np.allclose(g.run(ggml.start(2))[1], exact[which].ravel(), atol=1e-3)


def an_expert_that_does_not_exist_gives_zeros(ggml, plugin):
    ggml.load(plugin)
    g = Graph(ggml)
    ids = g.input(np.array([[0, -1], [2, 1]], np.int32))
    g.expand(g.result(g.mul_mat_id(g.normal(2, 16, 64), g.normal(2, 1, 64), ids)))
    g.allocate()
    rows = g.run(ggml.start(2))[0].reshape(4, 16)
    assert [(row == 0).all() for row in rows] == [False, True, True, False]


def abort_callback(ggml, plugin):
    ggml.load(plugin)
    g, backend = Graph(ggml), ggml.start(2)
    w = g.weights(64, 64)
    g.expand(g.result(g.mul_mat(w, g.mul_mat(w, g.normal(2, 64)))))
    g.allocate(shares_memory=False)
    (whole,) = g.run(backend)
    g.write(g.results[0], draw(2, 64))
    answers = [True]
    callback = ctypes.CFUNCTYPE(c_bool, c_void_p)(lambda _: bool(answers and answers.pop()))
    set_callback = ggml.offered(
        "ggml_backend_set_abort_callback", c_void_p, type(callback), c_void_p
    )
    set_callback(backend, callback, None)
    assert g.compute(backend) == ABORTED
    assert (g.read(g.results[0]) == draw(2, 64).ravel()).all()
    assert (g.run(backend)[0] == whole).all(), "the next run starts afresh"


def without_memory_the_host_computes(ggml, plugin):
    stock = ggml.start(1)
    ggml.load(plugin)
    g, backend = Graph(ggml), ggml.start(1)
    wide = g.mul_mat(g.weights(1 << 14, 32, kind=Q8_0), g.normal(1024, 32))
    g.expand(g.result(g.scale(g.sum_rows(wide), 2.0)))
    g.allocate()
    (expected,) = g.run(stock)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (40 << 20), -1))
    assert (g.run(backend)[0] == expected).all()


CHECKS = [
    loaded_twice,
    a_kept_plan_sees_new_data_and_a_changed_graph,
    a_program_may_read_any_tensor_that_it_placed,
    an_output_in_the_middle_of_a_fusion_is_written,
    an_expert_that_does_not_exist_gives_zeros,
    abort_callback,
    without_memory_the_host_computes,
]

if __name__ == "__main__":
    host, plugin, name = sys.argv[1:]
    {check.__name__: check for check in CHECKS}[name](Ggml(host), plugin)
