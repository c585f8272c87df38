"""Writes what the commands print for --help into the man page and the reference.

Usage: manual.py PROGRAM

The pages are kept in the repository, since a cross build cannot run its program.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SECTION = re.compile(r"(?<=^\.SH COMMANDS\n).*?(?=^\.SH )", re.MULTILINE | re.DOTALL)
TABLES = re.compile(
    r"(?<=^<!-- Written by \.ci/manual\.py -->\n).*?(?=^<!--)", re.MULTILINE | re.DOTALL
)
DOCS = Path(__file__).resolve().parent.parent / "docs"
NOTE = '.\\" This section is written by .ci/manual.py.'


def help_of(program: Path, *command: str) -> str:
    return subprocess.check_output([program, *command, "--help"], text=True)


def escape(line: str) -> str:
    for plain, escaped in [("\\", "\\e"), ("-", "\\-"), ("'", "\\(aq"), ("~", "\\(ti")]:
        line = line.replace(plain, escaped)
    return "\\&" + line if line.startswith(".") else line


def lines_under(heading: str, text: str) -> list[str]:
    return [line.strip() for line in text.split(f"{heading}:\n")[1].split("\n\n")[0].splitlines()]


def commands(program: Path) -> list[str]:
    return [line.split()[0] for line in lines_under("Commands", help_of(program))]


def split_option(line: str) -> tuple[str, ...]:
    match = re.fullmatch(r"((?:-\w, )?--\S+)( [^a-z ]\S*)? +(.*)", line)
    if not match:
        raise SystemExit(f"this is not an option and its help: {line}")
    return match.groups("")


def option(line: str) -> list[str]:
    names, value, text = split_option(line)
    return [".TP", f"\\fB{escape(names)}\\fI{escape(value)}\\fR", escape(text)]


def paragraph(text: str) -> list[str]:
    heading, *lines = [line.strip() for line in text.splitlines()]
    if heading == "Options:":
        return [part for line in lines if "--help" not in line for part in option(line)]
    if heading.endswith(":") and " " not in heading:
        return [".PP", heading, ".RS 4", ".EX", *map(escape, lines), ".EE", ".RE"]
    return [".PP", *map(escape, [heading, *lines])]


def man_page(page: str, program: Path) -> str:
    lines = [NOTE]
    for command in commands(program):
        lines.append(f".SS {command}")
        for text in help_of(program, command).split("\n\n"):
            lines += paragraph(text)
    before, after = SECTION.split(page, maxsplit=1)
    return before + "\n".join(lines) + "\n" + after


def reference(page: str, program: Path) -> str:
    """With a table of the commands, and one that has each option once."""
    lines = ["| Usage | Job |", "|---|---|"]
    takers = defaultdict(list)
    for command in commands(program):
        text = help_of(program, command)
        usages = "<br>".join(f"`{line}`" for line in lines_under("Usage", text))
        lines.append(f"| {usages} | {text.splitlines()[0]} |")
        for line in lines_under("Options", text):
            if "--help" not in line:
                takers[split_option(line)].append(command)
    lines += ["", "| Option | Meaning | Commands |", "|---|---|---|"]
    for (names, value, text), taking in takers.items():
        plain = text.replace("~", "\\~")
        lines.append(f"| `{names}{value}` | {plain} | {', '.join(taking)} |")
    before, after = TABLES.split(page, maxsplit=1)
    return before + "\n".join(["", *lines, "", ""]) + after


def current_pages(program: Path) -> dict[Path, str]:
    writers = {DOCS / "tunemul.1": man_page, DOCS / "reference.md": reference}
    return {path: write(path.read_text(), program) for path, write in writers.items()}


if __name__ == "__main__":
    for path, page in current_pages(Path(sys.argv[1]).resolve()).items():
        path.write_text(page)
