import json
from contextlib import closing

import pytest

from ddms_server.store.store import Store
from tests.support.shops import shop_command, visit_command


@pytest.fixture(scope="session")
def shop_classes(tmp_path_factory):
    return tmp_path_factory.mktemp("shop")


@pytest.fixture
def shop(child, shop_classes):
    """Starts a shop, whose `visit` is the end of a command line that checks it."""

    def start(runtime, habit, *flags, before=()):
        started = child(*before, *shop_command(runtime, shop_classes, *flags), habit, 0)
        started.visit = ["--", *visit_command(started)]
        return started

    return start


@pytest.fixture
def leaks(ddms):
    """Runs `ddms leaks --json`, and sees that the store has only the dumps that it names."""

    def run(*arguments, status, **how):
        done = ddms("leaks", "--json", *arguments, status=status, **how)
        answer = json.loads(done.stdout)
        assert answer["verdict"] == {0: "steady", 1: "unknown", 3: "growing"}[status]
        with closing(Store(ddms.data_dir)) as store:
            assert [dump.id for dump in store.dumps()] == answer["dumps"]
        return answer

    return run
