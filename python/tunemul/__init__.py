"""Makes llama-cpp-python faster on the CPU: call enable() before loading a model."""

import ctypes
import importlib
from pathlib import Path

__all__ = ["enable"]

_PLUGIN = Path(__file__).parent / "lib" / "libggml-tunemul.so"


def enable() -> bool:
    """Has tunemul stand in for llama-cpp-python's CPU backend, in the models loaded from now on.

    One line on standard error says that it is active, or why it is not. If the result is false,
    llama-cpp-python works as it would have. Calling it again does no harm.
    """
    bindings = importlib.import_module("llama_cpp.llama_cpp")
    bindings.llama_backend_init()  # where the backends are files of their own, this loads them
    attach = ctypes.CDLL(str(_PLUGIN)).ggml_tunemul_attach
    attach.argtypes, attach.restype = [ctypes.c_void_p, ctypes.c_void_p], ctypes.c_bool
    # The plug-in finds ggml from the address of any function in libllama, which needs it.
    return bool(attach(ctypes.cast(bindings.llama_backend_init, ctypes.c_void_p), None))
