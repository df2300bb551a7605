"""The first finding must name each planted leak, with most of its size."""

import json
import re

import pytest

from ddms_server import heap
from tests.support import needs
from tests.support.planted import ANSWERS

CASES = [(runtime, case) for runtime, cases in ANSWERS.items() for case in cases]
SAMPLE = [("python", case) for case in ANSWERS["python"]][::5]  # for a run that must be short
JAVA_WORDS = re.compile(r"java\.lang|byte\[\]|char\[\]|JNI")
INSIDES = re.compile(r"\$Node|\$Entry|elementData|<loader>")


def test_the_collection_is_large_and_has_clean_programs():
    clean = [case for runtime, case in CASES if ANSWERS[runtime][case].get("clean")]
    assert len(CASES) - len(clean) >= 60 and len(clean) >= 6


@pytest.mark.parametrize(("runtime", "case"), CASES)
def test_the_first_finding(dumper, runtime, case):
    if (runtime, case) not in SAMPLE:
        needs.time_to_spare()
    answer, dump = ANSWERS[runtime][case], getattr(dumper, runtime)(case)
    with heap.Heap(dump) as opened:
        result = opened.analyze()
    dump.unlink()
    assert sum(leak.instances for leak in result.leaks) == answer.get("certain", 0)
    if answer.get("clean"):
        assert all(each.retained_bytes + each.native_bytes < 4_000_000 for each in result.suspects)
        return
    first = result.suspects[0]
    told = json.dumps(first.to_json())
    assert [name for name in answer["names"] if name.lower() not in first.name.lower()] == []
    assert [word for word in answer.get("mentions", []) if word not in told] == []
    assert 0.9 < (first.retained_bytes + first.native_bytes) / answer["bytes"] < 2
    assert not INSIDES.search(told)
    assert runtime != "python" or not JAVA_WORDS.search(told)
