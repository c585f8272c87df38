"""The shared library against other decoders: the gguf package's, or ggml's."""

import ctypes
import os
import re
import subprocess
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import gguf
import numpy as np
import pytest
from ggjt_types import OLD_TYPES, decode_old
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
LIBRARY = ROOT / os.environ.get("TUNEMUL_BUILD", "build") / "lib" / "libtunemul.so"
GGML = LIBRARY.parent.parent / "hosts" / "current" / "lib" / "libggml-base.so"
GGML_TYPES, UNSUPPORTED = 44, 2
# From the files that define them, so that a new type is tested, and one without its row fails.
TYPES = sorted(
    name
    for file in (ROOT / "src" / "types").glob("*.c")
    for name in re.findall(r'\.name = "(\w+)"', file.read_text())
)


class Options(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("threads", c_int64),
        ("store", c_char_p),
        ("backends", c_char_p),
        ("isa", c_char_p),
        ("callbacks_and_user", c_void_p * 3),
    ]


class Product(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("type", c_int32),
        ("sizes", c_int64 * 3),
        ("operands", c_void_p * 3),
        ("strides", (c_int64 * 4) * 3),
        ("batches", c_int64 * 2),
        ("w_batches", c_int64 * 2),
        ("packed", c_void_p),
    ]


class Traits(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("block_values", c_int64),
        ("interleaved", c_int64),
        ("block_bytes", c_size_t),
        ("is_quantized", ctypes.c_bool),
        ("decode", ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64)),
    ]


@cache
def in_ggml(name: str) -> tuple[int, Traits]:
    """For a type that is too new for the gguf package: its number, and ggml's own decoder."""
    if not GGML.exists():
        pytest.skip(f"only ggml decodes {name}; scripts/current_host.sh builds it")
    ggml = ctypes.CDLL(str(GGML))
    ggml.ggml_get_type_traits.restype = POINTER(Traits)
    library = ctypes.CDLL(str(LIBRARY))
    library.tunemul_type_name.restype = c_char_p
    (number,) = (n for n in range(256) if library.tunemul_type_name(n) == name.encode())
    if number >= GGML_TYPES:
        pytest.skip(f"neither the gguf package nor ggml 1.0 decodes {name}")
    traits = ggml.ggml_get_type_traits(number).contents
    assert traits.name == name.encode()
    return number, traits


def is_new(name: str) -> bool:
    is_decoded = name in ("f32", "f16") or hasattr(gguf.quants, name.upper())
    return name not in OLD_TYPES and not is_decoded


@pytest.fixture(scope="module")
def library() -> ctypes.CDLL:
    if b"__asan_init" in LIBRARY.read_bytes():
        pytest.skip("Python cannot load a library built with AddressSanitizer")
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.tunemul_last_error.restype = c_char_p
    loaded.tunemul_type_name.restype = c_char_p
    loaded.tunemul_block_values.restype = c_int64
    loaded.tunemul_block_bytes.restype = c_int64
    loaded.tunemul_decode.argtypes = [c_int32, c_void_p, c_int64, c_void_p]
    loaded.tunemul_multiply.argtypes = [c_void_p, POINTER(Product), c_void_p, c_size_t]
    return loaded


@pytest.fixture(scope="module", params=["cpu", "blas"])
def context(library: ctypes.CDLL, request: pytest.FixtureRequest) -> Iterator[c_void_p]:
    options = Options(ctypes.sizeof(Options), 2, b"", request.param.encode(), b"generic")
    created = c_void_p()
    status = library.tunemul_create(byref(options), byref(created))
    if status == UNSUPPORTED and request.param == "blas":
        pytest.skip(library.tunemul_last_error().decode())
    assert status == 0, library.tunemul_last_error()
    yield created
    library.tunemul_destroy(created)


def type_named(name: str) -> int:
    if is_new(name):
        return in_ggml(name)[0]
    return OLD_TYPES[name].number if name in OLD_TYPES else gguf.GGMLQuantizationType[name.upper()]


def block_sizes(name: str) -> tuple[int, int]:
    if name in OLD_TYPES:
        return 32, OLD_TYPES[name].block.itemsize
    if is_new(name):
        return in_ggml(name)[1].block_values, in_ggml(name)[1].block_bytes
    return gguf.GGML_QUANT_SIZES[type_named(name)]


def random_blocks(name: str, count: int) -> NDArray[np.uint8]:
    """Any bits at all, so scales are also subnormal, huge, infinite and NaN."""
    size = (count, block_sizes(name)[1])
    return np.random.default_rng(abs(type_named(name))).integers(0, 256, size, dtype=np.uint8)


def decode_elsewhere(name: str, blocks: NDArray[np.uint8]) -> NDArray[np.float32]:
    with np.errstate(all="ignore"):
        if name in OLD_TYPES:
            return decode_old(name, blocks)
        if is_new(name):
            traits, blocks = in_ggml(name)[1], np.ascontiguousarray(blocks)
            values = np.empty(blocks.size // traits.block_bytes * traits.block_values, np.float32)
            traits.decode(blocks.ctypes.data, values.ctypes.data, values.size)
            return values.reshape(len(blocks), -1)
        return np.asarray(gguf.dequantize(blocks, type_named(name)), dtype=np.float32)


def assert_same_values(library: ctypes.CDLL, name: str, blocks: NDArray[np.uint8]) -> None:
    expected = decode_elsewhere(name, blocks)
    got = np.full_like(expected, 12345)
    kind = type_named(name)
    assert library.tunemul_decode(kind, blocks.ctypes.data, got.size, got.ctypes.data) == 0
    # Other types' values are exact before their last addition, so fusing it gives the same bits.
    if name == "q4_1_v2":
        with np.errstate(all="ignore"):
            expected = np.where(got == decode_old(name, blocks, np.float64), got, expected)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("name", TYPES)
def test_random_blocks_decode_as_elsewhere(library: ctypes.CDLL, name: str) -> None:
    kind = type_named(name)
    assert library.tunemul_type_name(kind) == name.encode()
    sizes = (library.tunemul_block_values(kind), library.tunemul_block_bytes(kind))
    assert sizes == block_sizes(name)
    assert_same_values(library, name, random_blocks(name, 4096))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_every_16_bit_float_decodes_as_in_gguf(library: ctypes.CDLL, name: str) -> None:
    every = np.arange(1 << 16, dtype="<u2").view(np.uint8).reshape(-1, 2)
    assert_same_values(library, name, every)


def test_only_the_tested_types_can_be_decoded(library: ctypes.CDLL) -> None:
    decoded = {
        number for number in range(-256, 256) if library.tunemul_decode(number, 0, 0, 0) == 0
    }
    assert {library.tunemul_type_name(number).decode() for number in decoded} == set(TYPES)
    released = {0, 1, 2, 3, 6, 7, 8, 10, 11, 12, 13, 14, 20, 23, 30, 39, -2, -3, -8}
    assert decoded >= released


def test_block_sizes_agree_with_gguf(library: ctypes.CDLL) -> None:
    for kind, sizes in gguf.GGML_QUANT_SIZES.items():
        name = library.tunemul_type_name(kind)
        # Files never hold q8_1, and the package still gives the size of a layout that ggml dropped.
        if name is None or name == b"q8_1":
            continue
        assert name.decode().upper() == kind.name
        assert (library.tunemul_block_values(kind), library.tunemul_block_bytes(kind)) == sizes


@pytest.mark.parametrize("m", [1, 13])
@pytest.mark.parametrize("name", TYPES)
def test_products_match_numpy(library: ctypes.CDLL, context: c_void_p, name: str, m: int) -> None:
    n, k = 37, 512
    values, block_bytes = block_sizes(name)
    blocks = random_blocks(name, 100_000 if values == 1 else 8000)
    largest = np.abs(decode_elsewhere(name, blocks)).max(axis=1)
    # Blocks of a similar size, so that none hides in the sum.
    with np.errstate(invalid="ignore"):
        similar = blocks[(largest > 1) & (largest < 100)]
    generator = np.random.default_rng(m)
    w = generator.choice(similar, n * k // values).reshape(n, -1)
    x = generator.standard_normal((m, k), dtype=np.float32)
    y = np.full((m, n), np.nan, dtype=np.float32)

    operands = (w.ctypes.data, x.ctypes.data, y.ctypes.data)
    strides = ((block_bytes, w.strides[0], 0, 0), (4, 4 * k, 0, 0), (4, 4 * n, 0, 0))
    product = Product(
        ctypes.sizeof(Product), type_named(name), (m, n, k), operands, strides, (1, 1), (1, 1)
    )
    status = library.tunemul_multiply(context, byref(product), None, 0)
    assert status == 0, library.tunemul_last_error()
    expected = x.astype(np.float64) @ decode_elsewhere(name, w).astype(np.float64).T
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def symbols(which: str) -> set[str]:
    command = ["nm", "--dynamic", which, "--format=posix", str(LIBRARY)]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return {line.split()[0].split("@")[0] for line in listing.splitlines()}


def test_exactly_the_public_header_is_exported() -> None:
    header = (ROOT / "include" / "tunemul.h").read_text()
    declarations = [line for line in header.splitlines() if line.startswith("TUNEMUL_API")]
    declared = {line.split("(")[0].split()[-1].lstrip("*") for line in declarations}
    assert all(name.startswith("tunemul_") for name in declared)
    assert symbols("--defined-only") == declared


def test_the_library_cannot_abort_exit_or_print() -> None:
    banned = {"abort", "exit", "_exit", "__assert_fail", "stdout", "stderr", "perror"}
    banned |= {"printf", "__printf_chk", "puts", "putchar"}
    assert not banned & symbols("--undefined-only")
