"""The objects of a JVM or an Android app as columns."""

from ddms_server.heap.objects.hprof.columns import HprofColumns


class JavaColumns(HprofColumns):
    plain_classes = ("java.lang.Number", "java.lang.Boolean")
    word_classes = ("java.lang.Character", "java.lang.Enum")
