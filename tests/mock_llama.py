"""A llama-bench whose speeds a test decides, and a clock that does not depend on the machine."""

import json
import subprocess
import sys

from conftest import ASAN_OPTIONS

# `speed` is an expression of the names that the loop sets. `loads` is how the plug-in gets in.
BENCH = """\
import json, os, sys

here = os.path.dirname(os.path.abspath(__file__))
mock = json.load(open(here + "/mock.json"))
words = sys.argv[1:]
loaded = {"run": "tunemul-preload" in os.environ.get("LD_PRELOAD", ""), "never": False}
is_off = "TUNEMUL_DISABLE" in os.environ and mock["loads"] != "stubborn"
active = loaded.get(mock["loads"], True) and not is_off
if active:
    print("tunemul: active: mock kernels in ggml 1.0.0", file=sys.stderr)
    print("tunemul: left to ggml: some weights", file=sys.stderr)
if words == ["--help"]:
    print("  -fa, --flash-attn", "<0|1>" if mock["old"] else "<on|off|auto>")
    sys.exit()
with open(here + "/runs", "a+") as runs:
    runs.write(json.dumps({"active": active, "words": words}) + "\\n")
    runs.seek(0)
    lines = runs.readlines()
    run, repeat = len(lines), lines.count(lines[-1])
words = [word for word in words if word != "--no-warmup"]
flags = dict(zip(words[::2], words[1::2]))
t, ub = int(flags.get("-t", mock["threads"])), int(flags.get("-ub", 512))
mask, fa = flags.get("-C"), flags.get("-fa", "0" if mock["old"] else "auto") != "0"
tuned = os.path.exists(os.environ["TUNEMUL_STORE"])
memory = b"x" * (eval(mock["mebibytes"]) << 20)
print("a backend's own line")
for d in map(int, flags.get("-d", "0").split(",")):
    tests = [(int(p), 0) for p in flags["-p"].split(",")]
    for p, n in tests + [(0, int(n)) for n in flags["-n"].split(",")]:
        if p or n:
            test = dict(n_prompt=p, n_gen=n, n_depth=d, n_threads=t, avg_ts=eval(mock["speed"]))
            test.update(type_k=flags.get("-ctk", "f16"), type_v=flags.get("-ctv", "f16"))
            print(json.dumps(test | dict(build_number=1234, model_type="llama <1B>")))
"""

# Each reading is STEP nanoseconds after the thread's last. tunemul takes a long step for time that
# another program had.
CLOCK = """\
#include <stdlib.h>
#include <time.h>
// It is not for tunemul's children, in which a sanitizer that is loaded after it would crash.
__attribute__((constructor)) static void leave(void) { unsetenv("LD_PRELOAD"); }
int clock_gettime(clockid_t clock, struct timespec *time) {
    static _Thread_local long long now = 1000000000;
    now += STEP;
    *time = (struct timespec){now / 1000000000, now % 1000000000};
    return 0;
}
"""


class MockLlama:
    def __init__(self, folder, speed, *, loads="run", threads=2, old=False, mebibytes="0"):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        settings = {"speed": speed, "loads": loads, "threads": threads, "old": old}
        (folder / "mock.json").write_text(json.dumps(settings | {"mebibytes": mebibytes}))
        (folder / "llama-bench").write_text(f"#!{sys.executable} -IS\n{BENCH}")
        (folder / "llama-server").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        for program in ("llama-bench", "llama-server"):
            (folder / program).chmod(0o755)

    def __fspath__(self):
        return str(self.folder)

    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines()]


def steady_clock(folder, busy=False):
    """Variables under which the machine seems idle, or else busy."""
    library = folder / f"clock-{busy}.so"
    step = f"-DSTEP={1_000_000 if busy else 100_000}"
    compiler = ["cc", "-shared", "-fPIC", step, "-x", "c", "-", "-o", library]
    subprocess.run(compiler, input=CLOCK, text=True, check=True)
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": f"{ASAN_OPTIONS}:verify_asan_link_order=0"}
