"""Which samples are taken for a holder's."""

from collections import Counter

from ddms_server.model.lines import Line
from ddms_server.model.probes import ArrayLengths, Bytecode, JvmProbe
from ddms_server.runtimes.jvm.sampled_lines import sampled_lines
from protocol.jfr_samples import Frame, Sample

ADDS = Line("Shop.java", 41, "a.Shop.remember", kind="adds")
PROBE = JvmProbe(
    bytecodes=[Bytecode(line=ADDS, offset=0, checksum=0)],
    classes=["a.Order", "byte[]", "a.Shop$$Lambda$4+0x01"],
    rare_classes=["a.Order"],
    arrays=[ArrayLengths("byte[]", least=90, most=300, telling=[300])],
)


def at(line, method="run"):
    return (Frame("a.Shop", method, line),)


def seen(samples):
    lines = sampled_lines(PROBE, Counter(samples))
    return [(line.kind, line.line, line.count) for line in lines]


def test_only_survivors_that_look_like_the_holders_objects_count():
    recorders = (Frame("java.util.Arrays", "copyOf", 1), Frame("jdk.jfr.Recording", "start", 2))
    samples = {
        Sample("byte[]", at(1), length=100): 900,
        Sample("int[]", at(2), has_survived=True, length=100): 50,
        Sample("byte[]", at(3), has_survived=True, length=8192): 50,
        Sample("byte[]", recorders, has_survived=True, length=100): 50,
        Sample("a.Order", at(4)): 50,
        Sample("byte[]", at(5), has_survived=True, length=100): 2,
        Sample("a.Shop$$Lambda$4+0x01.77", at(6), has_survived=True): 3,
    }
    assert seen(samples) == [("allocates", 6, 3), ("allocates", 5, 2)]


def test_with_few_survivors_telling_classes_and_lengths_serve():
    samples = {
        Sample("byte[]", at(1), length=100): 900,
        Sample("byte[]", at(2), length=304): 5,
        Sample("a.Order", at(3)): 2,
        Sample("a.Order", at(3), has_survived=True): 1,
    }
    assert seen(samples) == [("allocates", 2, 5), ("allocates", 3, 2)]


def test_a_stack_through_an_adding_line_gives_that_line_and_its_caller():
    stack = (Frame("java.util.HashMap", "put", 600), *at(41, "remember"), *at(9))
    samples = Counter([Sample("byte[]", stack, length=100), Sample("a.Garbage", stack)])
    [line] = sampled_lines(PROBE, samples)
    assert line.count == 1
    assert (line.kind, line.evidence, line.address) == ("adds", "sampled", "a/Shop.java:41")
    assert [caller.line for caller in line.callers] == [9]
