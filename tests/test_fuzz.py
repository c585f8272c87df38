"""Replays the fuzzers' seeds, and each input with which they have found a fault."""

import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM
from fuzz_seeds import write_seeds

pytestmark = pytest.mark.sanitized

FINDINGS = Path(__file__).parent / "fuzz" / "findings"


@pytest.mark.parametrize("target", ["gguf", "ggjt", "store", "profile"])
def test_seeds_and_findings_pass(tmp_path, target):
    write_seeds(tmp_path)
    inputs = [*(tmp_path / target).iterdir(), *FINDINGS.glob(f"{target}-*")]
    program = PROGRAM.parent.parent / "tests" / "fuzz" / f"fuzz_{target}"
    result = subprocess.run([program, *inputs], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
