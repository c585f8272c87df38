"""Presets have the shapes of the real models."""

import pytest
from model_files import Type, counts, write_model

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize(
    ("name", "layers", "parameters"),
    [
        ("tinyllama-1.1b", 22, 1_100_048_384),
        ("llama-3b", 26, 3_426_473_600),
        ("llama-7b", 32, 6_738_415_616),
        ("llama-13b", 40, 13_015_864_320),
        ("llama-30b", 60, 32_528_943_616),
        ("llama-65b", 80, 65_285_660_672),
        ("llama3-8b", 32, 8_030_261_248),
        ("llama3-70b", 80, 70_553_706_496),
    ],
)
def test_sizes(tunemul, name, layers, parameters):
    model = tunemul.json("inspect", f"{name}:f16")
    assert (model["layers"], model["parameters"]) == (layers, parameters)


def test_one_type_with_the_heaviest_shape_first(tunemul):
    assert list(counts(tunemul.json("inspect", "LLaMA-7B:Q4_0")).items()) == [
        (("q4_0", 11008, 4096), 64),
        (("q4_0", 4096, 4096), 128),
        (("q4_0", 4096, 11008), 32),
        (("f16", 0, 128), 32),
        (("f16", 128, 0), 32),
        (("q4_0", 32000, 4096), 1),
    ]


def test_a_70b_mix_spares_the_values(tunemul):
    shapes = counts(tunemul.json("inspect", "llama3-70b:q4_k_m"))
    assert [shapes[kind, 1024, 8192] for kind in ("q4_K", "q5_K", "q6_K")] == [80, 40, 40]


def test_a_mix(tunemul):
    assert counts(tunemul.json("inspect", "tinyllama-1.1b:Q4_K_M")) == {
        ("q4_K", 5632, 2048): 44,
        ("q4_K", 2048, 2048): 44,
        ("q4_K", 2048, 5632): 12,
        ("q6_K", 2048, 5632): 10,
        ("q4_K", 256, 2048): 34,
        ("q6_K", 256, 2048): 10,
        ("q6_K", 32000, 2048): 1,
        ("f16", 0, 64): 22,
        ("f16", 64, 0): 22,
    }


# From `llama-quantize --dry-run` of llama.cpp build 9222. No row of llama-3b is whole K blocks.
@pytest.mark.parametrize(
    ("mix", "llama3_mib", "llama_3b_mib"),
    [
        ("q3_k_s", 3487.27, 1887.49),
        ("q3_k_m", 3825.27, 2039.53),
        ("q3_k_l", 4114.27, 2111.24),
        ("q4_k_s", 4467.80, 2291.11),
        ("q4_k_m", 4685.30, 2459.88),
        ("q5_k_s", 5332.43, 2481.85),
        ("q5_k_m", 5459.93, 2628.64),
    ],
)
def test_mixes_weigh_what_llama_cpp_makes(tunemul, mix, llama3_mib, llama_3b_mib):
    for name, mib in [("llama3-8b", llama3_mib), ("llama-3b", llama_3b_mib)]:
        assert round(tunemul.json("inspect", f"{name}:{mix}")["weight_bytes"] / 2**20, 2) == mib


def test_a_file_wins_over_a_preset_of_its_name(tunemul, tmp_path):
    write_model(tmp_path / "llama-7b:q4_0", {"w": (Type.F32, 2, 3)})
    assert tunemul.json("inspect", "llama-7b:q4_0")["parameters"] == 6
