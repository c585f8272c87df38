"""Compares the public ABI with the recorded one, or records it anew.

Usage: abi.py check|record LIBRARY

A release build has no debug information. So abidiff gets a stand-in, compiled from the header, with
a pointer to each function that LIBRARY exports, the constants, and LIBRARY's soname. Opaque types
stay opaque that way.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
HEADER = ROOT / "include" / "tunemul.h"
RECORD = ROOT / ".ci" / "tunemul.abi"
DUMP = "abidw --no-corpus-path --no-comp-dir-path --no-show-locs --no-architecture --no-elf-needed"


def output(*command: str | Path, folder: str | None = None) -> str:
    return subprocess.check_output(command, cwd=folder, text=True)


def exports(library: Path) -> list[str]:
    return output("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()


def soname(library: Path) -> str:
    return output("objdump", "--private-headers", library).split("SONAME")[1].split()[0]


def describe(header: str, functions: list[str], name: str) -> str:
    """The ABI, in libabigail's XML."""
    code = re.sub(r"//.*", "", header)
    # No signature leads to the enums without a name, nor to the inline functions.
    constants = sorted(set(re.findall(r"\b(TUNEMUL_\w+) =", code)))
    inline = re.findall(r"static inline [^(]*\b(\w+)\(", code)
    values = ", ".join(f"value_of_{each} = {each}" for each in constants)
    lines = [
        header,
        f"enum constants {{{values}}} values;",
        *(f"__typeof__({each}) *pointer_to_{each};" for each in [*functions, *inline]),
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "abi.c").write_text("\n".join(lines) + "\n")
        output("gcc", "-g", "-shared", "-fPIC", f"-Wl,-soname,{name}", "abi.c", folder=folder)
        return output(*DUMP.split(), "--type-id-style", "hash", "a.out", folder=folder)


def bits_of(abi: ElementTree.Element, typed: ElementTree.Element) -> int:
    """The size of the type that an element refers to."""
    (kind, *_) = abi.iterfind(f".//*[@id='{typed.get('type-id')}']")
    if "size-in-bits" in kind.attrib:
        return int(kind.attrib["size-in-bits"])
    return bits_of(abi, next(kind.iter("underlying-type"), kind))


def without_additions(current: str, recorded: str) -> bytes:
    """Drops new enumerators, and the members past the recorded end of each struct that may grow.

    abidiff's own suppression of appended members would hide other changes to those structs too.
    They must leave no padding, whose stray bits an earlier library would take for a field in use.
    """
    old, new = ElementTree.fromstring(recorded), ElementTree.fromstring(current)
    for before in old.iterfind(".//class-decl/data-member/var-decl[@name='struct_size']/../.."):
        bits = int(before.attrib["size-in-bits"])
        for struct in new.iterfind(f".//class-decl[@name='{before.get('name')}']"):
            members = struct.findall("data-member")
            added = [each for each in members if int(each.attrib["layout-offset-in-bits"]) >= bits]
            filled = bits + sum(bits_of(new, each[0]) for each in added)
            if filled == int(struct.attrib["size-in-bits"]):
                struct.set("size-in-bits", str(bits))
                for member in added:
                    struct.remove(member)
    known = {each.get("name") for each in old.iter("enumerator")}
    for enum in new.iter("enum-decl"):
        for each in enum.findall("enumerator"):
            if each.get("name") not in known:
                enum.remove(each)
    return ElementTree.tostring(new)


def breaks(current: str) -> str:
    """abidiff's report, or nothing. Its harmless changes count: a new name breaks a source."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(without_additions(current, RECORD.read_text()))
        flags = ["--harmless", "--no-added-syms", "--no-default-suppression"]
        result = subprocess.run(["abidiff", *flags, RECORD, file.name], capture_output=True)
    return f"abidiff: {(result.stdout + result.stderr).decode()}" if result.returncode else ""


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[1] not in ("check", "record"):
        raise SystemExit(__doc__)
    recording, library = sys.argv[1] == "record", Path(sys.argv[2])
    current = describe(HEADER.read_text(), exports(library), soname(library))
    if (RECORD.exists() or not recording) and (report := breaks(current)):
        raise SystemExit(f"{report}This would break programs written against a release.")
    if recording:
        RECORD.write_text(current)


if __name__ == "__main__":
    main()
