"""No call reveals what a program holds, unless the user has allowed that."""

import re
import sys
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.child import needs_linux
from tests.support.jvm import java_program, javac

PROGRAMS = Path(__file__).with_name("programs")
WORD, NUMBER = "Zanzibar", "73915824"
SOURCES = {"python": "vault.py", "node": "vault.js", "jvm": "Vault.java"}
QUERIES = [
    "select text from strings order by length(text) desc",
    "select text from strings where text ilike 'zanz%'",
    "select number from scalars where number between 73000000 and 74000000",
    "select distinct name from refs where name ilike '%zanz%'",
    "select name from classes where name ilike '%zanz%'",
    'select * from "{session}"',
]


@pytest.fixture
def vault(child, tmp_path):
    def start(runtime):
        needs_linux()
        source = PROGRAMS / SOURCES[runtime]
        if runtime == "jvm":
            javac(tmp_path, "-g", source)
            command = [java_program(), "-cp", tmp_path, "Vault"]
        elif runtime == "node":
            command = [needs.program("node"), "--inspect-port=0", source]
        else:
            needs.time_to_spare()
            command = [sys.executable, source]
        program = child(*command, f"--tenant={WORD}")
        program.tell(f"{WORD} {NUMBER}")
        return program.wait_until_running()

    return start


def leaking_line(runtime):
    lines = (PROGRAMS / SOURCES[runtime]).read_text().splitlines()
    [number] = (number for number, line in enumerate(lines, 1) if line.endswith(" leaks"))
    return f"{SOURCES[runtime]}:{number}"


def reveals(texts):
    heard = "\n".join(texts).replace(",", "")
    return [secret for secret in (WORD, NUMBER) if secret in heard]


@pytest.mark.parametrize("runtime", SOURCES)
async def test_no_tool_and_no_report_reveals_them(assistant, ddms, vault, runtime, tmp_path):
    program = vault(runtime)
    session = {"jvm": "Vault$Session", "python": "__main__.Session", "node": "Session"}[runtime]
    async with assistant() as helper:
        assert program.target in await helper.call("ps")
        dumps = []
        for _ in range(3):
            assert program.ask() == "done"
            dumps.append(await helper.dump(program.target))
        growth = await helper.call("diff", dumps=dumps)
        assert "Growing" in growth and "TENANTS" in growth and leaking_line(runtime) in growth

        dump = dumps[-1]
        assert leaking_line(runtime) in await helper.call("analyze", dump=dump)
        assert "TENANTS" in await helper.call("why", dump=dump, what=session)
        reply = growth
        for _ in range(3):  # from the holder down to a text
            suggested = re.search(r'"object": "(\w+)"', reply)[1]
            reply = await helper.call("show", dump=dump, object=suggested)
        await helper.call("threads", dump=dump)
        for query in QUERIES:
            await helper.call("sql", dump=dump, query=query.format(session=session))
        await helper.call("why", dump=dump, what=WORD[:-1] + "x", fails=True)  # names near it

        (no_dump := tmp_path / "key.txt").write_text(f"{WORD} {NUMBER}\n" * 10)
        await helper.call("analyze", dump=str(no_dump), fails=True)
        await helper.call("sql", dump=str(no_dump), query="select 1", fails=True)
    assert not reveals(helper.heard)
    assert "partial" not in "".join(helper.heard)

    async with assistant("--with-values") as helper:  # which shows that they were there to find
        await helper.call("sql", dump=dump, query=QUERIES[-1].format(session=session))
    assert reveals(helper.heard) == [WORD, NUMBER]

    ddms("analyze", dump, "--html", page := tmp_path / "report.html")
    assert "TENANTS" in page.read_text() and not reveals([page.read_text()])
