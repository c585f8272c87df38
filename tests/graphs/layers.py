"""Pieces of models as llama.cpp builds them, in seeded random shapes, for layer_check.py.

Each function adds one to a graph, and returns how far our result may be from the host's.
"""

import ctypes
from ctypes import c_size_t

import numpy as np
from ggml_api import (
    BF16,
    F8,
    F16,
    F32,
    IQ4_NL,
    MXFP4,
    Q4_0,
    Q4_1,
    Q4_K,
    Q5_0,
    Q5_1,
    Q6_K,
    Q8_0,
    about,
)

EXACT = 2e-5
HALVES = 4e-3  # the host rounds to f16 on the way
QUANTIZED = 0.04  # each side quantizes activations in its own way


def finish(g, tensor):
    """The last node's sources are always written, so one more node keeps the rest internal."""
    g.expand(g.result(g.scale(g.scale(tensor, 2.0), 0.5)))


def padded(g, *shape):
    """Rows that are a view of longer ones."""
    whole = g.normal(*shape[:-1], shape[-1] + 8)
    ne, nb = about(whole).ne, about(whole).nb
    return g.view_4d(whole, shape[-1], *ne[1:], *nb[1:], 12)


def activate(g, gate, up):
    kinds = ["swiglu_split", "geglu_split", "reglu_split", "oai"]
    kind = g.pick(*kinds, *["clamp"] * g.ggml.is_current)
    if kind in ("oai", "clamp"):
        return (
            g.swiglu_oai(gate, up, 1.702, 1.5) if kind == "oai" else g.swiglu_clamp(gate, up, 1.5)
        )
    return getattr(g, kind)(gate, up)


def feed_forward(g):
    kind, tokens = g.pick(F32, Q4_K, Q8_0, MXFP4), g.pick(1, 2, 3, 7, 33, 130)
    width, hidden = g.pick(256, 512), g.pick(256, 768) if kind == Q4_K else g.pick(96, 352)
    residual = g.add(padded(g, tokens, width), g.normal(tokens, width))
    x = g.mul(g.rms_norm(residual, 1e-5), g.normal(width, mean=1, spread=0.1))
    sides = [g.mul_mat(g.weights(hidden, width, kind=kind), x) for _ in range(2)]
    if g.pick(False, True):
        sides = [g.add(side, g.normal(hidden)) for side in sides]
    if g.pick(False, True):
        g.expand(sides[1])  # up before gate
    down = g.mul_mat(g.weights(width, hidden, kind=kind), activate(g, *sides))
    finish(g, g.add(down, g.scale(residual, 0.1)))
    return HALVES if kind == F32 else QUANTIZED


def low_rank_matmul(g):
    """A norm between two matmuls, as latent attention's queries have."""
    kind, tokens, rank = g.pick(F32, Q8_0), g.pick(1, 1, 1, 4), g.pick(96, 768, 4128)
    narrow = g.mul_mat(g.weights(rank, 256, kind=kind), g.normal(tokens, 256))
    x = g.mul(g.rms_norm(narrow, 1e-5), g.normal(rank, mean=1, spread=0.3))
    finish(g, g.mul_mat(g.weights(g.pick(16, 600), rank, kind=kind), x))
    return HALVES if kind == F32 else QUANTIZED


def route(g, x, width, experts, used, tokens):
    logits = g.mul_mat(g.weights(experts, width), x)
    scores = g.pick(g.soft_max, g.sigmoid)(logits)
    order = g.argsort(g.add(scores, g.normal(experts, spread=0.01)), 1)
    ids = g.view_2d(order, used, tokens, about(order).nb[1], 0)
    shares = g.reshape_2d(g.get_rows(g.reshape_3d(scores, 1, experts, tokens), ids), used, tokens)
    shares = g.div(shares, g.clamp(g.sum_rows(shares), 1e-4, 1e4))
    return ids, g.expand(g.reshape_3d(shares, 1, used, tokens))


def experts(g):
    kind, tokens = g.pick(F32, Q4_K, Q6_K, MXFP4), g.pick(1, 2, 5, 40, 300)
    count, used, width, hidden = g.pick(16, 24), g.pick(2, 4), 256, 256
    x = g.rms_norm(g.normal(tokens, width), 1e-5)
    ids, shares = route(g, x, width, count, used, tokens)
    if g.pick(False, True):  # one expert has every token, and some slots have none
        chosen = np.array([g.random.permutation(count - 1)[:used] for _ in range(tokens)], np.int32)
        chosen[:, 0] = count - 1
        chosen[::3, 1] = -1 if g.ggml.is_current else 0
        ids = g.input(chosen)
    has_biases = g.pick(False, True)

    def multiply(rows, length, operand):
        product = g.mul_mat_id(g.weights(count, rows, length, kind=kind), operand, ids)
        return g.add_id(product, g.normal(count, rows), ids) if has_biases else product

    rows = g.reshape_3d(x, width, 1, tokens)
    if g.pick(False, False, True):
        gated = g.pick(g.swiglu, g.swiglu_swapped)(multiply(2 * hidden, width, rows))
    else:
        gated = activate(g, multiply(hidden, width, rows), multiply(hidden, width, rows))
    weighed = g.mul(multiply(width, hidden, gated), shares)
    nb = about(weighed).nb
    total = g.view_2d(weighed, width, tokens, nb[2], 0)
    for slot in range(1, used):
        total = g.add(total, g.view_2d(weighed, width, tokens, nb[2], slot * nb[1]))
    finish(g, g.mul(total, g.sigmoid(g.mul_mat(g.weights(1, width), x))))
    return HALVES if kind == F32 else QUANTIZED


def weighed_slots(g):
    """A mixture's last sum, but over several sequences."""
    weighed = g.mul(g.normal(2, 3, 2, 32), g.normal(2, 3, 2, 1))
    nb = about(weighed).nb
    slots = [g.view_3d(weighed, 32, 3, 2, nb[2], nb[3], slot * nb[1]) for slot in range(2)]
    finish(g, g.scale(g.scale(g.add(*slots), 2.0), 0.5))
    return EXACT


def kept_cast(g):
    """A cast is its own source. llama.cpp's mask is one, which later graphs of a split read too."""
    mask = g.result(g.cast(g.transpose(g.normal(64, 4)), F32))
    finish(g, g.scale(g.add(g.normal(4, 64), mask), 2.0))
    return EXACT


def batched_matmuls(g):
    """Each head by a matrix of its own, or several by one, as latent attention has them."""
    kind, tokens, heads = g.pick(F32, Q8_0), g.pick(1, 6, 70, 600), g.pick(2, 6)
    x = g.permute(g.normal(g.pick(1, 2), tokens, heads, 96), 0, 2, 1, 3)
    for matrices in (heads, heads // 2):
        finish(g, g.mul_mat(g.weights(matrices, g.pick(16, 75), 96, kind=kind), x))
    return EXACT if kind == F32 else QUANTIZED


def rope(g):
    tokens, length = g.pick(1, 3, 50), g.pick(64, 80, 128)
    rotated, mode = g.pick(length, 36), g.pick(0, 2, 8, 40)
    positions = g.input(g.random.integers(0, 3000, tokens * (4 if mode >= 8 else 1), np.int32))
    factors = g.pick(None, g.normal(rotated // 2, mean=2, spread=0.2))
    yarn = (mode, 1024, 1e4, *g.pick((1.0, 0.0), (0.25, 1.0)), 1.2, 32.0, 1.0)
    sections = (ctypes.c_int * 4)(5, 4, 3, g.pick(0, 2))
    for heads in (4, 1):
        x = g.mul(g.rms_norm(padded(g, tokens, heads, length), 1e-6), g.normal(length))
        operands = (g.pick(x, padded(g, tokens, heads, length)), positions, factors, rotated)
        y = g.rope_multi(*operands, sections, *yarn) if mode >= 8 else g.rope_ext(*operands, *yarn)
        if g.ggml.is_current:
            g.ggml.call("rope_set_truncate", y, g.pick(0, 1))
            g.ggml.call("rope_set_offset", y, g.pick(0, length - rotated))
        finish(g, y)
    return 2e-4  # the host's compiler may fuse the multiplies that blend two angles


def causal_mask(g, sequences, heads, tokens, keys, has_distances):
    behind = (keys - g.pick(0, 40) - tokens + np.arange(tokens))[:, None] - np.arange(keys)
    is_seen = (behind >= 0) & (behind < g.pick(keys, 70))
    mask = np.where(is_seen, -behind if has_distances else 0, -np.inf).astype(np.float16)
    mask = np.tile(mask, (sequences, heads, 1, 1))
    mask[(g.random.random(mask.shape) < g.pick(0, 0.2)) & (behind != 0)] = -np.inf
    return mask


def attention(g):
    """Writes the new keys and values to a cache, and attends to it."""
    kinds = [F16, F16, F32, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL]
    key_kind = g.pick(*kinds)
    tokens, sequences, keys = g.pick(1, 1, 2, 9, 70), g.pick(1, 2), g.pick(256, 512, 1280)
    kv_heads, group, length = g.pick(1, 2), g.pick(1, 3, 8), g.pick(64, 128)
    is_indexed, heads = g.ggml.is_current and g.pick(False, True), kv_heads * group
    caches = 1 if is_indexed else sequences
    cells = g.input(g.random.permutation(keys)[:tokens].astype(np.int64))

    def cache_of(kind):
        cache = g.normal(caches, keys, kv_heads * length, kind=kind)
        g.expand(g.set_rows(cache, g.normal(caches, tokens, kv_heads * length), cells))
        head = g.ggml.call("row_size", kind, length, result=c_size_t)
        nb = about(cache).nb
        return lambda used: g.view_4d(cache, used, keys, kv_heads, caches, nb[1], head, nb[2], 0)

    key_cache = cache_of(key_kind)
    is_latent = g.pick(False, False, True)
    values = key_cache(length - 32) if is_latent else cache_of(g.pick(key_kind, *kinds))(length)
    q = g.permute(g.normal(sequences, tokens, heads, length), 0, 2, 1, 3)
    bias, cap = g.pick(0.0, 0.0, 8.0), g.pick(0.0, 0.0, 3.0)
    mask_sequences = sequences if is_indexed else g.pick(1, sequences)
    mask = causal_mask(g, mask_sequences, g.pick(1, 1, heads), tokens, keys, bias > 0)
    if is_indexed:
        orders = [g.pick(np.arange(keys), g.random.permutation(keys)) for _ in range(sequences)]
        rows = np.where(np.isinf(mask).all(axis=(1, 2)), -1, orders).astype(np.int32)
        sources = (q, key_cache(length), values, g.input(mask), g.input(rows))
        y = g.flash_attn_ext_rows(*sources, length**-0.5, bias, cap)
        g.ggml.call("flash_attn_ext_set_n_kv_max", y, g.pick(0, keys))
    else:
        y = g.flash_attn_ext(q, key_cache(length), values, g.input(mask), length**-0.5, bias, cap)
    if g.pick(False, True):
        g.ggml.call("flash_attn_ext_add_sinks", y, g.normal(heads))
    finish(g, y)
    return 0.02  # the host brings the queries to the keys' type


def indexer(g):
    """Hidden keys score minus infinity, which a clamp makes comparable."""
    tokens, sequences, keys = g.pick(1, 2, 17, 70), g.pick(1, 2), g.pick(77, 256, 700)
    heads, length = g.pick(1, 4, 33, 64), g.pick(32, 128)
    cache = g.normal(sequences, keys, 1, length, kind=g.pick(F16, F32, Q8_0))
    mask = causal_mask(g, g.pick(1, sequences), 1, tokens, keys, g.pick(False, True))
    queries, weights = (
        g.normal(sequences, tokens, heads, length),
        g.normal(sequences, 1, tokens, heads),
    )
    scores = g.lightning_indexer(g.scale(queries, 0.1), cache, weights, g.input(mask))
    finite, wanted = g.clamp(g.cont(scores), -20.0, 1e4), g.pick(1, 30, keys - 1, keys)
    best = g.reshape_3d(g.top_k(scores, wanted), wanted, tokens, sequences)
    # The best come in any order, so their sum is compared.
    chosen = g.get_rows(g.reshape_4d(finite, 1, keys, tokens, sequences), best)
    finish(g, g.sum_rows(g.reshape_3d(chosen, wanted, tokens, sequences)))
    finish(g, finite)
    return 1e-5


def streams(g):
    """Two blocks between hyper-connections, whose weights are views of one tensor."""
    tokens, count, width = g.pick(1, 3, 70), g.pick(1, 4, 9), g.pick(35, 512, 1100)
    x = g.normal(tokens, count, width)
    for _ in range(2):
        shares = g.tanh(g.normal(tokens, 2 * count))
        before, after = (g.view_2d(shares, count, tokens, 8 * count, at) for at in (0, 4 * count))
        is_gated = g.pick(False, True)
        gates = g.normal(tokens, count, width)
        read = g.dsv4_hc_pre_gated(x, gates, 0.25) if is_gated else g.dsv4_hc_pre(x, before)
        mixes = g.normal(tokens, count, count)
        mixes = g.pick(None, mixes, g.transpose(mixes))
        x = g.dsv4_hc_post(g.rms_norm(read, 1e-3), x, after, mixes)
    finish(g, x)
    return 1e-5


def latent_attention(g):
    """With many queries the cache is expanded, and with few the queries are multiplied into it."""
    tokens, heads, keys, rank, plain, rotated = (
        g.pick(1, 3, 20, 200, 250),
        3,
        g.pick(512, 2048),
        256,
        64,
        32,
    )
    kind = g.pick(F32, Q8_0)
    q = g.scale(g.normal(tokens, heads, plain + rotated), 2.0)
    nb = about(q).nb
    sides = [
        g.view_3d(q, size, heads, tokens, nb[1], nb[2], 4 * at)
        for size, at in ((plain, 0), (rotated, plain))
    ]
    key_weights = g.normal(heads, rank, plain, spread=rank**-0.5, kind=kind)
    absorbed = g.mul_mat(key_weights, g.permute(sides[0], 0, 2, 1, 3))
    joined = g.concat(g.permute(absorbed, 0, 2, 1, 3), g.scale(sides[1], 0.5), 0)
    k = g.normal(keys, rank + rotated, kind=g.pick(F16, Q8_0))
    mask = causal_mask(g, 1, 1, tokens, keys, False)
    sources = [
        g.permute(joined, 0, 2, 1, 3),
        k,
        g.view_2d(k, rank, keys, about(k).nb[1], 0),
        g.input(mask),
    ]
    if g.pick(False, True):
        rows = np.where(np.isinf(mask).all(axis=(1, 2)), -1, g.random.permutation(keys))
        y = g.flash_attn_ext_rows(*sources, g.input(rows.astype(np.int32)), 0.1, 0.0, 0.0)
    else:
        y = g.flash_attn_ext(*sources, 0.1, 0.0, 0.0)
    y = g.mul_mat(g.weights(heads, 48, rank, kind=kind), g.permute(y, 0, 2, 1, 3))
    finish(g, g.cont(g.permute(y, 0, 2, 1, 3)))
    return 0.02 if kind == F32 else QUANTIZED


def f8_cache(g):
    tokens = g.pick(1, 20)
    k, v = (g.normal(2, 256, 64, kind=F8) for _ in range(2))
    mask = g.input(causal_mask(g, 1, 1, tokens, 256, False))
    finish(g, g.flash_attn_ext(g.normal(4, tokens, 64), k, v, mask, 0.125, 0.0, 0.0))
    return 0.02


def hadamard(g):
    length = g.pick(4, 32, 128)
    signs = [[(-1) ** (i & j).bit_count() for i in range(length)] for j in range(length)]
    y = g.mul_mat(g.input(np.float32(signs) / np.float32(length**0.5)), g.normal(37, length))
    g.ggml.call("mul_mat_set_hint", y, 1)
    finish(g, y)
    return EXACT


class StateCache:
    """Sequences start from any rows, and end in consecutive ones, which may be each other's."""

    def __init__(self, g, size, sequences):
        self.g, self.size, self.sequences = g, size, sequences
        self.tensor = g.result(g.normal(sequences + 1, size, spread=0.3))
        self.ids = g.input(g.random.permutation(sequences + 1)[:sequences].astype(np.int32))

    def gather(self):
        return self.g.expand(self.g.get_rows(self.tensor, self.ids))

    def save(self, states):
        g, row = self.g, 4 * self.size
        g.expand(g.cpy(states, g.view_2d(self.tensor, self.size, self.sequences, row, row)))


def convolution(g):
    tokens, sequences = g.pick(1, 2, 5, 150), g.pick(1, 3)
    width, channels = g.pick(3, 4), g.pick(72, 1300)
    cache = StateCache(g, (width - 1) * channels, sequences)
    old = g.reshape_3d(cache.gather(), width - 1, channels, sequences)
    joined = g.concat(old, g.transpose(padded(g, sequences, tokens, channels)), 0)
    nb = about(joined).nb
    cache.save(g.view_3d(joined, width - 1, channels, sequences, nb[1], nb[2], 4 * tokens))
    finish(g, g.silu(g.ssm_conv(joined, g.normal(channels, width))))
    return EXACT


def split_result(g, cache, result, outputs):
    """Into the layer's outputs and its new states."""
    cache.save(g.view_1d(result, cache.size * cache.sequences, 4 * outputs))
    finish(g, g.view_1d(result, outputs, 0))
    if g.pick(False, False, True):  # then the states cannot go straight to the cache
        finish(g, g.view_1d(result, cache.size, 4 * outputs))


def delta_net(g):
    tokens, sequences, length, heads = g.pick(1, 2, 37), g.pick(1, 3), g.pick(16, 64, 128), 4
    cache = StateCache(g, heads * length * length, sequences)
    old = g.reshape_4d(cache.gather(), length, length, heads, sequences)
    if g.pick(False, False, True):  # then the cache has changed by the time that the layer runs
        g.expand(g.scale_inplace(cache.tensor, 0.5))
    key_heads = g.pick(2, 4)
    q, k = (g.l2_norm(padded(g, sequences, tokens, key_heads, length), 1e-6) for _ in range(2))
    gates = g.scale(g.softplus(g.normal(sequences, tokens, heads, g.pick(1, length))), -0.3)
    betas = g.sigmoid(g.normal(sequences, tokens, heads, 1))
    v = padded(g, sequences, tokens, heads, length)
    result = g.gated_delta_net(q, k, v, gates, betas, old, 1)
    split_result(g, cache, result, sequences * tokens * heads * length)
    return EXACT


def scan(g):
    tokens, rows, length, heads, groups = g.pick(1, 2, 37), g.pick(12, 64), g.pick(16, 128), 4, 2
    sequences = g.pick(1, 3)
    cache = StateCache(g, heads * rows * length, sequences)
    result = g.ssm_scan(
        g.reshape_4d(cache.tensor, length, rows, heads, sequences + 1),
        g.normal(sequences, tokens, heads, rows),
        g.normal(sequences, tokens, heads),
        g.normal(heads, 1, mean=-1, spread=0.2),
        *(g.normal(sequences, tokens, groups, length) for _ in range(2)),
        cache.ids,
        1,
    )
    split_result(g, cache, result, sequences * tokens * heads * rows)
    return EXACT


def tangle(g):
    """Operations on random earlier tensors, among them the host's own and some that work in place.
    The allocator reuses their memory, so any that we run too early or too late shows."""
    tokens, width = g.pick((1, 96), (7, 35), (48, 48), (300, 64), (1, 1 << 16))
    live = [g.normal(tokens, width) for _ in range(3)]
    order = g.input(g.random.permutation(tokens).astype(np.int32))

    def swap_halves(x):
        cut, nb = width // 2, about(x).nb
        tail = g.view_2d(x, width - cut, tokens, nb[1], 4 * cut)
        return g.concat(tail, g.view_2d(x, cut, tokens, nb[1], 0), 0)

    def add_in_place(x, z):
        fresh = g.expand(g.scale(x, 0.5))
        g.expand(g.result(g.sqr(fresh)))  # which must see it as it was
        return g.add_inplace(fresh, z)

    kinds = [
        lambda x, z: g.scale(g.pick(g.add, g.sub)(x, z), 0.7),
        lambda x, z: g.mul(x, g.tanh(z)),
        lambda x, z: g.pick(g.rms_norm, g.norm)(x, 1e-3),
        lambda x, z: g.pick(g.silu, g.sin, g.relu, g.sigmoid, g.neg)(x),
        lambda x, z: g.add(x, g.view_1d(z, width, 4 * width * (tokens - 1))),
        lambda x, z: g.add(x, g.scale(g.sum_rows(z), 1 / width)),
        lambda x, z: g.get_rows(x, order),
        lambda x, z: g.reshape_2d(g.cont(g.transpose(x)), width, tokens),
        lambda x, z: swap_halves(x),
        lambda x, z: g.cont(x),
        add_in_place,
    ]
    if width < 100:
        kinds += [lambda x, z: g.mul_mat(g.weights(width, width), x)] * 2
    for _ in range(40):
        live.append(g.expand(g.pick(*kinds)(g.pick(*live[-6:]), g.pick(*live[-6:]))))
        # The allocator does not keep a view's memory for the program.
        if g.pick(*[False] * 7, True) and not about(live[-1]).view_of:
            g.result(live[-1])
    for tensor in live[-3:]:
        finish(g, tensor)
    return 1e-4


def lone_operation(name):
    """So that a rule for any of ggml's functions of one tensor is tested as soon as it exists."""

    def layer(g):
        x = g.normal(g.pick(1, 7, 300), g.pick(35, 64, 2048))
        finish(g, getattr(g, name)(g.sqr(x) if name in ("sqrt", "log") else x))
        return 2e-3  # the host looks some of them up in tables of f16

    layer.__name__ = name
    return layer


OF_ONE_TENSOR = """
    abs sgn neg step tanh elu relu sigmoid gelu gelu_erf gelu_quick silu hardswish hardsigmoid exp
    expm1 softplus floor ceil round trunc sqr sqrt log sin cos sum_rows cumsum mean soft_max
"""
LONE_OPERATIONS = [lone_operation(name) for name in OF_ONE_TENSOR.split()]
ANY_HOST = [
    feed_forward,
    low_rank_matmul,
    experts,
    batched_matmuls,
    rope,
    attention,
    convolution,
    tangle,
    weighed_slots,
    kept_cast,
]
CURRENT_HOST = [indexer, streams, latent_attention, f8_cache, hadamard, delta_net, scan]
