"""A program on ggml's public API alone, run as `ggml_program.py LIBRARIES PLUGIN CHECK`."""

import ctypes
import os
import sys
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np

F32, I32, FAILED, ABORTED = 0, 26, -1, 1


class ContextOptions(ctypes.Structure):
    _fields_ = [("bytes", c_size_t), ("memory", c_void_p), ("without_data", c_bool)]


class Ggml:
    def __init__(self, folder, plugin):
        self.library = ctypes.CDLL(f"{folder}/libggml.so")
        self.plugin = plugin.encode()
        self.registry = self.call("backend_load", self.plugin)
        self.backend = self.call("backend_init_by_name", b"tunemul", None)
        self.context = self.call("init", ContextOptions(1 << 22, None, True))

    def call(self, name, *arguments, result=c_void_p):
        function = getattr(self.library, f"ggml_{name}")
        function.restype = result
        value = function(*arguments)
        return c_void_p(value) if result is c_void_p else value

    def tensor(self, values):
        sides = [c_int64(side) for side in (*reversed(values.shape), 1, 1)]
        kind = I32 if values.dtype == np.int32 else F32
        return self.call("new_tensor_3d", self.context, kind, *sides[:3])

    def graph(self, *results):
        graph = self.call("new_graph", self.context)
        for result in results:
            self.call("build_forward_expand", graph, result)
        self.call("backend_alloc_ctx_tensors", self.context, self.backend)
        return graph

    def copy(self, direction, tensor, values):
        data = c_void_p(values.ctypes.data)
        self.call(f"backend_tensor_{direction}", tensor, data, c_size_t(0), c_size_t(values.nbytes))
        return values

    def compute(self, graph):
        return self.call("backend_graph_compute", self.backend, graph, result=c_int)

    def setting(self, name, *types):
        address = self.call("backend_reg_get_proc_address", self.registry, name)
        return ctypes.CFUNCTYPE(None, c_void_p, *types)(address.value)


def draw(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def loaded_twice(ggml):
    def names():
        count = ggml.call("backend_dev_count", result=c_size_t)
        devices = [ggml.call("backend_dev_get", c_size_t(i)) for i in range(count)]
        return [ggml.call("backend_dev_name", device, result=c_char_p) for device in devices]

    before = names()
    assert before.index(b"tunemul") < before.index(b"BLAS")
    assert ggml.call("backend_load", ggml.plugin).value
    assert names() == before


def activations_change_between_graphs(ggml):
    weights = [draw(48, 64, seed=seed) for seed in (1, 2)]
    ws, x = [ggml.tensor(values) for values in weights], ggml.tensor(draw(9, 64))
    results = [ggml.call("mul_mat", ggml.context, w, x) for w in ws]
    graph = ggml.graph(*results)
    for w, values in zip(ws, weights, strict=True):
        ggml.copy("set", w, values)
    for seed in (3, 4):
        rows = ggml.copy("set", x, draw(9, 64, seed=seed))
        assert ggml.compute(graph) == 0
        for result, values in zip(results, weights, strict=True):
            assert np.allclose(ggml.copy("get", result, draw(9, 48)), rows @ values.T, atol=1e-4)


def experts_of_every_load(ggml):
    weights, rows = draw(6, 40, 64), draw(150, 1, 64, seed=1)
    # One expert is never chosen, and the others by 1 to 150 tokens.
    chosen = np.array([[5, min(t.bit_length() // 2, 3)] for t in range(150)], np.int32)
    w, x, ids = (ggml.tensor(values) for values in (weights, rows, chosen))
    result = ggml.call("mul_mat_id", ggml.context, w, x, ids)
    graph = ggml.graph(result)
    for tensor, values in ((w, weights), (x, rows), (ids, chosen)):
        ggml.copy("set", tensor, values)
    exact = np.einsum("tcnk,tk->tcn", weights[chosen], rows[:, 0])
    for threads in (1, 5):
        ggml.setting(b"ggml_backend_set_n_threads", c_int)(ggml.backend, threads)
        ggml.copy("set", result, draw(150, 2, 40))
        assert ggml.compute(graph) == 0
        assert np.allclose(ggml.copy("get", result, draw(150, 2, 40)), exact, atol=1e-4)
    ggml.copy("set", ids, chosen + 1)
    assert ggml.compute(graph) < 0, "an expert that does not exist fails the graph"


def experts_without_the_cpu_backend(ggml):
    """The tuner for a new thread count reads the setting anew."""
    operands = draw(2, 16, 64), draw(1, 1, 64), np.zeros((1, 1), np.int32)
    tensors = [ggml.tensor(values) for values in operands]
    graph = ggml.graph(ggml.call("mul_mat_id", ggml.context, *tensors))
    for tensor, values in zip(tensors, operands, strict=True):
        ggml.copy("set", tensor, values)
    os.environ["TUNEMUL_BACKENDS"] = "blas"
    ggml.setting(b"ggml_backend_set_n_threads", c_int)(ggml.backend, 7)
    assert ggml.compute(graph) == FAILED


def scaling_between_the_hosts_operations(ggml):
    """In place and not, with rows of a ragged length, and factors that are broadcast."""
    rows, each, shared = draw(70, 8, 131), draw(70, 8, 1, seed=1), draw(1, 8, 1, seed=2)
    x, first, second = (ggml.tensor(values) for values in (rows, each, shared))
    result = ggml.call("mul", ggml.context, ggml.call("neg", ggml.context, x), first)
    result = ggml.call("mul_inplace", ggml.context, result, second)
    for _ in range(70):  # more than the host is given at once
        result = ggml.call("add", ggml.context, result, x)
    graph = ggml.graph(result)
    for tensor, values in ((x, rows), (first, each), (second, shared)):
        ggml.copy("set", tensor, values)
    ggml.setting(b"ggml_backend_set_n_threads", c_int)(ggml.backend, 2)
    assert ggml.compute(graph) == 0
    exact = -rows * each * shared
    for _ in range(70):
        exact += rows
    assert (ggml.copy("get", result, draw(70, 8, 131)) == exact).all()


def abort_callback(ggml):
    w, x = ggml.tensor(draw(64, 64)), ggml.tensor(draw(2, 64))
    first = ggml.call("mul_mat", ggml.context, w, x)
    second = ggml.call("mul_mat", ggml.context, w, first)
    graph = ggml.graph(second)
    untouched = ggml.copy("set", second, draw(2, 64))
    answers = [False, True]
    callback = ctypes.CFUNCTYPE(c_bool, c_void_p)(lambda _: answers.pop(0))
    ggml.setting(b"ggml_backend_set_abort_callback", type(callback), c_void_p)(
        ggml.backend, callback, None
    )
    assert ggml.compute(graph) == ABORTED
    assert (ggml.copy("get", second, draw(2, 64, seed=1)) == untouched).all()


CHECKS = [
    loaded_twice,
    activations_change_between_graphs,
    experts_of_every_load,
    experts_without_the_cpu_backend,
    scaling_between_the_hosts_operations,
    abort_callback,
]

if __name__ == "__main__":
    folder, plugin, name = sys.argv[1:]
    {check.__name__: check for check in CHECKS}[name](Ggml(folder, plugin))
