"""Joins compile databases into one for clang-tidy, which checks a file once for each command.

Usage: tidy_commands.py NATIVE_DATABASE CROSS_DATABASE... > compile_commands.json
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

Command = dict[str, str]

# Between them, these reach each header of the vector layer, and each branch of the tile products.
CHOSEN_SETS = {
    "matmul/sums32/tile_blocks.c": ["i8mm"],
    "matmul/sums32/tile_groups.c": ["dotprod", "avx512vnni"],
    "matmul/sums16/tile_q4_k.c": ["avx512"],
    "matmul/floats/dot.c": ["avx512bf16"],
}
FOR_EACH_ARCHITECTURE = "src/machine/features.c"


def instruction_set(command: Command) -> str | None:
    match = re.search(r"-DTM_TARGET=(\w+)", command["command"])
    return match[1] if match else None


def choose(file: str, commands: list[Command]) -> list[Command]:
    commands = [each for each in commands if "mingw32" not in each["command"]] or commands
    if file.endswith(FOR_EACH_ARCHITECTURE):
        return commands
    for ending, sets in CHOSEN_SETS.items():
        if file.endswith(ending):
            return [command for command in commands if instruction_set(command) in sets]
    if "/src/types/" in file:  # its decoder, and its reader if it has one
        return [command for command in commands if instruction_set(command) in (None, "avx2")]
    return commands[:1]


def for_clang(command: Command) -> Command:
    """Without what only GCC understands: its precompiled header, and flags for its own passes."""
    text = re.sub(r"-include \S+/cmake_pch\.h", "-include immintrin.h", command["command"])
    if instruction_set(command):
        text += " -D__SCE__"  # immintrin.h then has only the enabled sets, for far less to search
    return {**command, "command": re.sub(r" (-fno-(schedule|tree)-|-Wa,)\S+", "", text)}


def main() -> None:
    by_file: dict[str, list[Command]] = defaultdict(list)
    for database in sys.argv[1:]:
        for command in json.loads(Path(database).read_text()):
            if not (instruction_set(command) and "-DTM_EMULATED" in command["command"]):
                by_file[command["file"]].append(command)
    for ending in [*CHOSEN_SETS, FOR_EACH_ARCHITECTURE]:
        if not any(file.endswith(ending) for file in by_file):
            raise SystemExit(f"{ending} is no longer compiled: choose another file in its place")
    chosen = [command for file, commands in by_file.items() for command in choose(file, commands)]
    json.dump([for_clang(command) for command in chosen], sys.stdout, indent=1)


if __name__ == "__main__":
    main()
