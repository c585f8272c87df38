#!/bin/sh
# Usage: venv.sh FOLDER REQUIREMENTS
#
# Makes a Python environment with these requirements. Needs no network once they are installed.
set -eu

# A folder that was moved, half made or left behind by another Python starts again.
"$1/bin/python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear "$1"
echo "Python packages in $1: $2" >&2
"$1/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$2"
