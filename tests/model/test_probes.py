import pytest

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.probes import JvmProbe, NodeProbe, PythonProbe, probe_from_json, probes_as

PROBES = [
    JvmProbe(classes=[]),
    PythonProbe(lines=[], container_ids=[], way_ids=[]),
    NodeProbe(lines=[]),
]


@pytest.mark.parametrize("probe", PROBES)
def test_a_probe_is_read_back_as_its_own_kind(probe):
    assert probe_from_json(probe.to_json()) == probe


def test_a_runtime_refuses_the_probe_of_another():
    with pytest.raises(InvalidRequest, match="another runtime"):
        probes_as(JvmProbe, PROBES)
