import re
import subprocess
from pathlib import Path

import pytest

from tests.support import needs


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return tmp_path_factory.mktemp("native")


@pytest.fixture(autouse=True)
def own_cache(built, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(built / "cache"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(scope="session")
def build(built):
    def build(name, *flags, source=None, compiler="gcc"):
        source = source or Path(__file__).with_name("subject.c").read_text()
        language = "c++" if compiler == "g++" else "c"
        command = [needs.program(compiler), "-x", language, "-", "-g", "-O2", "-fno-builtin", "-w"]
        subprocess.run([*command, "-o", built / name, *flags], input=source, text=True, check=True)
        return built / name

    return build


@pytest.fixture(scope="session")
def subject(build):
    return build("subject", "-pthread")


@pytest.fixture
def pprof():
    """Each function's own and cumulative figure, as Go's pprof reads them."""

    def read(path, kind="inuse_space"):
        options = ["-top", "-symbolize=none", "-nodefraction=0", f"-sample_index={kind}"]
        options += ["-unit=B"] * kind.endswith("space")
        text = subprocess.check_output(
            [needs.program("go"), "tool", "pprof", *options, path], text=True
        )
        rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B? +\S+% +(.*)$", text, re.MULTILINE)
        return {name: (int(own), int(cumulative)) for own, cumulative, name in rows}

    return read


@pytest.fixture
def profile(ddms, tmp_path, pprof):
    def run(*command, options=("--interval", 1), **how):
        done = ddms("native", *options, "-o", tmp_path / "heap.pb.gz", "--", *command, **how)
        assert "incomplete" not in done.stderr
        return pprof(tmp_path / "heap.pb.gz")

    return run
