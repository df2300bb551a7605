"""Where adb is looked for. Other systems are simulated, by `sys.platform`."""

from types import SimpleNamespace

import pytest

from ddms_server.link import adb


@pytest.fixture
def sdk_in(tmp_path, monkeypatch):
    """Puts an adb in an SDK under a new home folder, and returns its path."""
    for name in ("ANDROID_HOME", "ANDROID_SDK_ROOT", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))

    def install(folder):
        program = tmp_path / folder / "platform-tools/adb"
        program.parent.mkdir(parents=True)
        program.touch(0o755)
        return str(program)

    return install


@pytest.mark.parametrize(
    ("platform", "folder"),
    [
        ("linux", "Android/Sdk"),
        ("darwin", "Library/Android/sdk"),
        ("win32", "AppData/Local/Android/Sdk"),
    ],
)
def test_it_is_found_where_android_studio_puts_it(sdk_in, monkeypatch, platform, folder):
    monkeypatch.setattr(adb, "sys", SimpleNamespace(platform=platform))
    program = sdk_in(folder)
    assert adb.find_adb() == program


@pytest.mark.parametrize("variable", ["ANDROID_HOME", "ANDROID_SDK_ROOT"])
def test_a_named_sdk_comes_before_the_usual_one(sdk_in, monkeypatch, tmp_path, variable):
    sdk_in("Android/Sdk")
    monkeypatch.setenv(variable, str(tmp_path / "named"))
    program = sdk_in("named")
    assert adb.find_adb() == program
