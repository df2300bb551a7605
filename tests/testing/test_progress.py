"""The lines that a long check prints, with a simulated clock and terminal."""

from unittest.mock import Mock

import pytest

from ddms_server.testing import progress


@pytest.mark.parametrize(
    ("is_verbose", "printed"), [(True, "\n  leak check, 12 s: late"), (False, "")]
)
def test_only_a_long_and_verbose_check_prints_its_steps(monkeypatch, capsys, is_verbose, printed):
    monkeypatch.setattr(progress, "monotonic", iter([100, 101, 112]).__next__)
    config, terminal = Mock(), Mock(showlongtestinfo=is_verbose)
    config.pluginmanager.get_plugin.return_value = terminal

    with progress.progress_lines(config) as announce:
        announce("early")
        announce("late")

    assert capsys.readouterr().out == printed
    assert (terminal.currentfspath is None) == is_verbose
