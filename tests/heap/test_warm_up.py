"""What the second core compiles must be just what a real build then asks for."""

import pytest

from ddms_server import heap
from ddms_server.heap.index.building import (
    class_totals,
    dominators,
    paths,
    referrers,
    routes,
    warm_up,
)
from tests.support.pages import shop_heap


@pytest.fixture
def calls(monkeypatch):
    """The kernels that are called from Python, each with the types of its arguments."""
    seen = set()

    def noting(kernel):
        def call(*arguments):
            seen.add((kernel, *map(kernel.typeof_pyval, arguments)))
            return kernel(*arguments)

        return call

    for module in (class_totals, dominators, paths, referrers, routes):
        for name, each in list(vars(module).items()):
            if getattr(each, "targetoptions", {}).get("nogil"):
                monkeypatch.setattr(module, name, noting(each))
    return seen


def test_the_kernels_get_the_types_of_a_real_dump(calls, tmp_path):
    warm_up.warm_up()
    warmed = set(calls)
    calls.clear()
    heap.Heap(shop_heap(tmp_path / "dump", 3)).close()
    assert calls == warmed and len(calls) > 10
