"""Coverage-guided fuzzing: `python -m tests.fuzz SECONDS [TARGET]...`, with atheris installed.

Each target runs in a process of its own, under caps on time and memory. The input of a finding is
left in build/fuzz. Compiled loops give no coverage, so changes reach them blindly.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ddms_server", "protocol"]):
    from tests.fuzz.targets import TARGETS

FINDINGS = Path("build/fuzz")
CAPS = ["-timeout=10", "-rss_limit_mb=1500", "-max_len=8192"]


def fuzz(name, seconds):
    check, make_seeds = TARGETS[name]
    (corpus := FINDINGS / name).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DDMS_CACHE_DIR"] = folder
        for number, seed in enumerate(make_seeds(Path(folder))):
            (corpus / f"seed-{number}").write_bytes(seed)
            check(seed, Path(folder))  # compiles
        options = [f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", str(corpus)]
        atheris.Setup([name, *CAPS, *options], lambda data: check(data, Path(folder)))
        atheris.Fuzz()


def main(seconds, *names):
    if len(names) == 1:
        fuzz(*names, seconds)
    failed = False
    for name in names or TARGETS:
        command = [sys.executable, "-m", "tests.fuzz", seconds, name]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        lines = done.stdout.decode(errors="replace").splitlines()
        print(f"{name}:", *lines[-30 if done.returncode else -1 :], sep="\n  ", flush=True)
        failed |= bool(done.returncode)
    sys.exit(3 if failed else 0)


main(*sys.argv[1:])
