"""Writes the man page's COMMANDS section from what each command prints for --help.

Usage: manual.py PROGRAM PAGE

The page is kept in the repository, since a cross build cannot run its program.
"""

import re
import subprocess
import sys
from pathlib import Path

SECTION = re.compile(r"(?<=^\.SH COMMANDS\n).*?(?=^\.SH )", re.MULTILINE | re.DOTALL)
NOTE = '.\\" This section is written by .ci/manual.py.'


def help_of(program: Path, *command: str) -> str:
    return subprocess.check_output([program, *command, "--help"], text=True)


def escape(line: str) -> str:
    for plain, escaped in [("\\", "\\e"), ("-", "\\-"), ("'", "\\(aq"), ("~", "\\(ti")]:
        line = line.replace(plain, escaped)
    return "\\&" + line if line.startswith(".") else line


def option(line: str) -> list[str]:
    match = re.fullmatch(r"((?:-\w, )?--\S+)( [^a-z ]\S*)? +(.*)", line)
    if not match:
        raise SystemExit(f"this is not an option and its help: {line}")
    names, value, text = match.groups("")
    return [".TP", f"\\fB{escape(names)}\\fI{escape(value)}\\fR", escape(text)]


def paragraph(text: str) -> list[str]:
    heading, *lines = [line.strip() for line in text.splitlines()]
    if heading == "Options:":
        return [part for line in lines if "--help" not in line for part in option(line)]
    if heading.endswith(":") and " " not in heading:
        return [".PP", heading, ".RS 4", ".EX", *map(escape, lines), ".EE", ".RE"]
    return [".PP", *map(escape, [heading, *lines])]


def updated(page: str, program: Path) -> str:
    listed = help_of(program).split("Commands:\n")[1].split("\n\n")[0]
    lines = [NOTE]
    for command, *_ in map(str.split, listed.splitlines()):
        lines.append(f".SS {command}")
        for text in help_of(program, command).split("\n\n"):
            lines += paragraph(text)
    before, after = SECTION.split(page, maxsplit=1)
    return before + "\n".join(lines) + "\n" + after


if __name__ == "__main__":
    path = Path(sys.argv[2])
    path.write_text(updated(path.read_text(), Path(sys.argv[1]).resolve()))
