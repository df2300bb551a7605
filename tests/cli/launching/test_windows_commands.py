"""What `ddms run` makes of the commands of Windows, which are simulated by their files."""

import zipfile

import pytest

from ddms_server.cli.launching.command_line import plan


@pytest.fixture
def command(tmp_path):
    def make(name, content=b"MZ\x90"):
        (path := tmp_path / name).write_bytes(content)
        path.chmod(0o755)
        return str(path)

    return make


def test_a_batch_file_is_no_python_script(command):
    launch = plan([command("gradlew.bat", b"@echo off\r\n")], as_module=False, python=None)
    assert (launch.name, launch.is_python) == ("gradlew", False)


def test_a_console_script_is_a_python(command):
    with zipfile.ZipFile(script := command("pytest.EXE"), "a") as tail:
        tail.writestr("__main__.py", "")
    launch = plan([script, "-x"], as_module=False, python=None)
    assert (launch.name, launch.starts_agent) == ("pytest", True)


@pytest.mark.parametrize(("flag", "starts_agent"), [("-u", True), ("-I", False), ("-BS", False)])
def test_a_python_starts_the_agent_unless_a_flag_skips_it(command, flag, starts_agent):
    launch = plan([command("python.EXE"), flag, "app.py", "-S"], as_module=False, python=None)
    assert (launch.name, launch.starts_agent) == ("app.py", starts_agent)
