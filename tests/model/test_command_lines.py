import shlex

import pytest

from ddms_server.model.command_lines import without_secrets


@pytest.mark.parametrize(
    ("kind", "given", "shown"),
    [
        ("python", "/bin/python3 /srv/app.py --port 80", "python3 /srv/app.py --port 80"),
        ("python", "python -m shop hunter2 hunter2 -v", "python -m shop … -v"),
        ("python", "python a.py --password=hunter2 -phunter2", "python a.py --password=… -p…"),
        ("python", "python a.py --token --hunter2 --pin 1234", "python a.py --token … --pin …"),
        ("python", "python a.py --config pg://me:hunter2@db", "python a.py --config …"),
        ("python", "python a.py --passport hunter2", "python a.py --passport …"),
        ("python", "python -c 'log_in(\"hunter2\")'", "python -c …"),
        ("python", "python a.py --auth-config=hunter2", "python a.py --auth-config=…"),
        ("node", "node --eval=hunter2", "node --eval=…"),
        ("node", "'worker --key /a/hunter2'", "worker …"),
        ("jvm", "java -Xmx2g -Ddb.url=hunter2 -jar a.jar", "java -Xmx2g -Ddb.url=… -jar a.jar"),
        ("jvm", "java -Dserver.port=80 -javaagent:x=hunter2 A", "java -Dserver.port=80 -j… A"),
    ],
)
def test_only_what_is_known_to_be_harmless_is_shown(kind, given, shown):
    assert without_secrets(shlex.split(given), kind) == shown
