"""ddms as a user of Windows installs it, under Wine.

`.ci/install-windows-python` makes the Python, and has one more of the allowances that Wine needs.
"""

import os
import subprocess
from pathlib import Path

from tests.support import needs

PROJECT = Path(__file__).parents[2]
TIMEOUT = 400  # seconds for one command, on a machine that is busy with other tests
TRIES = 4
# Without these, Wine neither downloads .NET and Gecko, nor makes menus, nor waits in a debugger.
DISABLED = "mscoree,mshtml,winemenubuilder.exe,winedbg.exe="
OWN_C_LIBRARY = "ucrtbase=native,builtin"  # Wine's lacks functions that NumPy calls
# Wine does not say whose a socket is, and searches all of Linux's processes before it fails to.
EVERY_SOCKET_IS_OURS = """
assert _search_processes
_search_processes = lambda connection, or_listener: own_user()
"""


class Wine:
    """A Windows of its own in a folder. `close` ends all of its processes.

    The streams of its programs are pipes, since Python cannot use a file that Linux has opened.
    """

    def __init__(self, folder):
        self._python = needs.folder("DDMS_PYTHON_WINDOWS", "python.exe") / "python.exe"
        self._wine, self._server = needs.program("wine"), needs.program("wineserver")
        self._started = []
        self.drive = folder / "drive_c"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",  # in which the names of files are spelt
            "WINEPREFIX": str(folder),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": f"{DISABLED};{OWN_C_LIBRARY}",
        }

    def boot(self):
        """Start Windows' own services, with no pipe that they could keep open."""
        self._quietly(self._server, "--persistent")
        self._quietly(self._wine, "wineboot", "--init")
        self._quietly(self._wine, "winecfg", "-v", "win10")

    def install(self):
        """Install this project in a new virtual environment, and return the path of `ddms`."""
        self.run(self._python, "-m", "venv", "--without-pip", "--system-site-packages", "venv")
        scripts = self.drive / "venv/Scripts"
        offline = ("--no-index", "--no-build-isolation", "--disable-pip-version-check")
        project = f"Z:{PROJECT}"
        self.run(scripts / "python.exe", "-m", "pip", "install", "--no-compile", *offline, project)
        with (self.drive / "venv/Lib/site-packages/ddms_server/system/users.py").open("a") as users:
            users.write(EVERY_SOCKET_IS_OURS)
        return scripts / "ddms.exe"

    def start(self, *command):
        """Start a program in C:\\, and return its process. Its output is in Windows' code page."""
        process = subprocess.Popen(
            [self._wine, *map(str, command)],
            cwd=self.drive,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="cp1252",
            errors="replace",
        )
        self._started.append(process)
        return process

    def run(self, *command, status=0):
        """Run a program to its end, and return what it has printed.

        It is run again if a busy machine has made it give up a dump, as it should.
        """
        for _ in range(TRIES):
            process = self.start(*command)
            out, err = process.communicate(timeout=TIMEOUT)
            if "it would have paused the program for over" not in err:
                break
        assert process.returncode == status and "Traceback" not in err, out + err
        return subprocess.CompletedProcess(command, status, out, err)

    def close(self):
        self._quietly(self._server, "--kill", check=False)
        self._quietly(self._server, "--wait", check=False)
        for process in self._started:
            with process:
                process.kill()

    def _quietly(self, *command, check=True):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(command, env=self.env, timeout=TIMEOUT, check=check, **streams)
