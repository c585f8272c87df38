"""The four formats, and text from files that tries to be more than text."""

import csv
import re
import subprocess

import pytest
from gguf import GGUFValueType as Value
from model_files import pair, raw_file, string, tensor

pytestmark = pytest.mark.sanitized

COMMANDS = [
    ["inspect", "llama-7b:q4_0"],
    ["devices"],
    ["show", "llama-7b:q4_0", "--batch", "1,512"],
    ["tune", "--type", "q8_0", "--shape", "32x64", "--max-batch", "2", "--effort", "quick"],
]
HOSTILE = "\x1b[2J\x9b1m\r\n\u202e\u200f|<b>`\u00e9".encode() + b"\xff\xc0\x80\xed\xa0\x80\xe2\x82"


def is_harmless(text):
    return all(line.isprintable() for line in text.split("\n"))


def markdown_rows(text):
    lines = [line for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


@pytest.mark.parametrize("command", COMMANDS[:-1], ids=lambda command: command[0])
def test_formats_hold_the_same_rows(tunemul, command):
    header, *rows = csv.reader(tunemul(*command, "-o", "csv").stdout.splitlines())
    titles, rule, *marked = markdown_rows(tunemul(*command, "-o", "md").stdout)
    lines = tunemul(*command).stdout.split("\n\n")[-1].splitlines()
    first = next(value for value in tunemul.json(*command).values() if isinstance(value, list))[0]

    assert rows[0][0] == first[header[0]]
    assert [row[0] for row in rows] == [row[0] for row in marked]
    assert [row[0] for row in rows] == [line.split()[0] for line in lines[1:]]
    assert {len(row) for row in rows} == {len(header)}
    assert {len(row) for row in [rule, *marked]} == {len(titles)}
    assert all(re.fullmatch("-+:?", cell) for cell in rule)


def test_csv_has_plain_numbers_where_tables_have_units(tunemul):
    row = next(csv.DictReader(tunemul(*COMMANDS[0], "-o", "csv").stdout.splitlines()))
    assert row["bytes"] == str(64 * 11008 * 4096 * 18 // 32)
    assert "1.51 GiB" in tunemul(*COMMANDS[0]).stdout


def test_names_in_a_model_stay_text(tunemul, tmp_path):
    name = pair(b"general.name", Value.STRING, string(HOSTILE))
    (tmp_path / "named.gguf").write_bytes(raw_file([name]))
    assert tunemul.json("inspect", "named.gguf")["name"] == HOSTILE[:-8].decode() + "?" * 8
    for form in ["table", "md", "csv", "json"]:
        assert is_harmless(tunemul("inspect", "named.gguf", "-o", form).stdout)
    assert "\\|\\<b\\>\\`\u00e9" in tunemul("inspect", "named.gguf", "-o", "md").stdout


def test_messages_stay_text(tunemul, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(raw_file(tensors=[tensor(HOSTILE, [1, 1], 2)]))
    for model in ["bad.gguf", HOSTILE + b".gguf"]:
        message = tunemul.error("inspect", model)
        assert is_harmless(message) and message.count("\n") == 1


def test_a_cell_cannot_break_its_table(tunemul):
    settings = {"TUNEMUL_BLAS": './a|b,"c'}
    marked = markdown_rows(tunemul("devices", "-o", "md", env=settings).stdout)
    rows = list(csv.reader(tunemul("devices", "-o", "csv", env=settings).stdout.splitlines()))
    assert {len(row) for row in marked + rows} == {3}
    assert './a|b,"c' in rows[2][2]


def test_a_cell_cannot_be_a_formula(tunemul, tmp_path):
    source = 'void cblas_sgemm(void) {} const char *openblas_get_config(void) { return "=1+1"; }'
    library = tmp_path / "blas.so"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compiler, input=source, text=True, check=True)
    result = tunemul("devices", "-o", "csv", env={"TUNEMUL_BLAS": library})
    assert "blas,true,'=1+1\n" in result.stdout


@pytest.mark.parametrize("command", [*COMMANDS, ["--help"], ["devices", "-o", "json"]])
def test_output_that_cannot_be_written_is_a_failure(tunemul, command):
    with open("/dev/full", "w") as full:
        message = tunemul(*command, stdout=full, status=1).stderr
    assert "cannot write the output: No space left" in message
