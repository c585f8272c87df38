"""ggml's public API through ctypes: enough to build a graph, and to run it."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from itertools import count, takewhile
from pathlib import Path

import numpy as np

F32, F16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q6_K, IQ4_NL = 0, 1, 2, 3, 6, 7, 8, 12, 14, 20
I32, I64, BF16, MXFP4, F8 = 26, 27, 30, 39, 43
CPU, ABORTED, NODES = 0, 1, 1024
PLAIN = {np.dtype(np.int32): I32, np.dtype(np.int64): I64, np.dtype(np.float16): F16}


class ContextOptions(ctypes.Structure):
    _fields_ = [("bytes", c_size_t), ("memory", c_void_p), ("without_data", c_bool)]


class TensorStart(ctypes.Structure):
    _fields_ = [
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op_and_flags", c_int * 18),
        ("sources", c_void_p * 10),
        ("view_of", c_void_p),
    ]


def about(tensor):
    return TensorStart.from_address(tensor.value)


def convert(argument):
    """A 64-bit integer also serves where the function takes an int."""
    if isinstance(argument, float | np.floating):
        return c_float(argument)
    return c_int64(argument) if isinstance(argument, int | np.integer) else argument


class Ggml:
    def __init__(self, host):
        self.library = ctypes.CDLL(str(Path(host) / "lib" / "libggml.so"))
        if not self.call("backend_dev_by_type", CPU).value:
            self.call("backend_load_all_from_path", bytes(Path(host) / "bin"))
        self.is_current = not self.call("version", result=c_char_p).startswith(b"0.")
        self.registry = self.call("backend_dev_backend_reg", self.call("backend_dev_by_type", CPU))

    def call(self, name, *arguments, result=c_void_p):
        function = getattr(self.library, f"ggml_{name}")
        function.restype = result
        value = function(*map(convert, arguments))
        return c_void_p(value) if result is c_void_p else value

    def offered(self, name, *types, result=None):
        address = self.call("backend_reg_get_proc_address", self.registry, name.encode())
        return ctypes.CFUNCTYPE(result, *types)(address.value)

    def has_openmp(self):
        listing = self.offered(
            "ggml_backend_get_features", c_void_p, result=ctypes.POINTER(c_char_p)
        )
        words = listing(self.registry)  # names and values, up to a NULL
        return b"OPENMP" in takewhile(bool, (words[i] for i in count()))

    def load(self, plugin):
        assert self.call("backend_load", bytes(Path(plugin))).value

    def start(self, threads):
        """A backend that is started before the plug-in is loaded stays the host's own."""
        backend = self.call("backend_init_by_type", CPU, None)
        self.offered("ggml_backend_set_n_threads", c_void_p, c_int)(backend, threads)
        return backend

    def give_pool(self, backend, threads):
        """Without OpenMP the backend then has no more threads than these, whatever it was told."""
        options = ctypes.create_string_buffer(4096)
        self.call("threadpool_params_init", options, threads)
        pool = self.offered("ggml_threadpool_new", c_void_p, result=c_void_p)(options)
        self.offered("ggml_backend_cpu_set_threadpool", c_void_p, c_void_p)(backend, pool)


class Graph:
    """`graph.add(a, b)` calls ggml_add, and so on. Shapes are numpy's: the row's length is last."""

    def __init__(self, ggml, seed=0):
        self.ggml, self.random = ggml, np.random.default_rng(seed)
        self.given, self.computed = (
            ggml.call("init", ContextOptions(1 << 21, None, True)) for _ in range(2)
        )
        self.graph = ggml.call("new_graph_custom", self.computed, NODES, False)
        self.contents, self.results = [], []

    def __getattr__(self, name):
        return lambda *arguments: self.ggml.call(name, self.computed, *arguments)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def input(self, values, kind=None):
        kind = PLAIN.get(values.dtype, F32) if kind is None else kind
        sides = (*reversed(values.shape), 1, 1, 1)[:4]
        tensor = self.ggml.call("new_tensor_4d", self.given, kind, *sides)
        self.contents.append((tensor, self.encode(np.ascontiguousarray(values), kind, tensor)))
        return tensor

    def encode(self, values, kind, tensor):
        if values.dtype != np.float32 or kind == F32:
            return values
        data = np.empty(self.ggml.call("nbytes", tensor, result=c_size_t), np.uint8)
        pointers = (c_void_p(array.ctypes.data) for array in (values, data))
        length = values.shape[-1]
        self.ggml.call("quantize_chunk", kind, *pointers, 0, values.size // length, length, None)
        return data

    def normal(self, *shape, spread=1.0, mean=0.0, kind=F32):
        values = self.random.standard_normal(shape, np.float32)
        return self.input(values * np.float32(spread) + np.float32(mean), kind)

    def weights(self, *shape, kind=F32):
        return self.normal(*shape, spread=shape[-1] ** -0.5, kind=kind)

    def expand(self, tensor):
        self.ggml.call("build_forward_expand", self.graph, tensor)
        return tensor

    def result(self, tensor):
        self.ggml.call("set_output", tensor)
        self.results.append(tensor)
        return tensor

    def allocate(self, shares_memory=True):
        """As llama.cpp does, with tensors that are not needed at once in the same memory."""
        call, memory = self.ggml.call, self.ggml.call("backend_cpu_buffer_type")
        self.buffer = call("backend_alloc_ctx_tensors_from_buft", self.given, memory)
        self.allocator = call("gallocr_new", memory)
        if shares_memory:
            assert call("gallocr_alloc_graph", self.allocator, self.graph, result=c_bool)
        else:
            call("backend_alloc_ctx_tensors_from_buft", self.computed, memory)

    def write(self, tensor, values):
        self.ggml.call("backend_tensor_set", tensor, c_void_p(values.ctypes.data), 0, values.nbytes)

    def read(self, tensor):
        kind = {F16: np.float16, F32: np.float32}.get(about(tensor).type, np.uint8)
        size = self.ggml.call("nbytes", tensor, result=c_size_t)
        values = np.empty(size // np.dtype(kind).itemsize, kind)
        self.ggml.call("backend_tensor_get", tensor, c_void_p(values.ctypes.data), 0, size)
        return values

    def compute(self, backend):
        return self.ggml.call("backend_graph_compute", backend, self.graph, result=c_int)

    def run(self, backend):
        """From the first contents of its inputs, with NaNs in all that an earlier run has left."""
        for i in range(self.ggml.call("graph_n_nodes", self.graph, result=c_int)):
            buffer = about(self.ggml.call("graph_node", self.graph, i)).buffer
            if buffer and buffer != self.buffer.value:
                self.ggml.call("backend_buffer_clear", c_void_p(buffer), 0xFF)
                break
        for tensor, values in self.contents:
            self.write(tensor, values)
        assert self.compute(backend) == 0
        return [self.read(tensor) for tensor in self.results]

    def close(self):
        self.ggml.call("gallocr_free", self.allocator)
        self.ggml.call("backend_buffer_free", self.buffer)
        for context in (self.given, self.computed):
            self.ggml.call("free", context)
