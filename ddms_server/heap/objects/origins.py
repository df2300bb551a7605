"""Whose code something is: the program's, a library's, or the platform's."""

import re
import sys
from enum import IntEnum
from functools import cache


class Origin(IntEnum):
    """A programmer knows the higher ones better."""

    PLATFORM = 0
    LIBRARY = 1
    OWN = 2


def _prefixes(packages: str) -> tuple[str, ...]:
    return tuple(f"{package}." for package in packages.split())


_JAVA_PLATFORM = _prefixes(
    "java javax jdk sun com.sun kotlin scala clojure.lang groovy.lang "
    "android com.android.internal com.android.okhttp com.android.org dalvik libcore"
)
_JAVA_LIBRARIES = _prefixes(
    "akka androidx ch.qos com.amazonaws com.bumptech com.facebook com.fasterxml "
    "com.github.benmanes com.google.android com.google.common com.google.gson com.google.inject "
    "com.google.protobuf com.mysql com.squareup com.zaxxer dagger gnu.trove io.grpc io.ktor "
    "io.lettuce io.micrometer io.micronaut io.netty io.opentelemetry io.prometheus io.quarkus "
    "io.reactivex io.undertow io.vertx it.unimi jakarta kotlinx leakcanary net.bytebuddy net.sf "
    "okhttp3 okio org.agrona org.apache org.codehaus org.eclipse org.ehcache org.glassfish "
    "org.gradle org.h2 org.hibernate org.jboss org.jctools org.junit org.mockito org.postgresql "
    "org.slf4j org.springframework org.xnio reactor retrofit2 software.amazon"
)
_JAVA_BUILT_IN = re.compile(r"(boolean|char|float|double|byte|short|int|long)\[|<(class|unknown) ")
_PYTHON_LIBRARY = re.compile(r"[/\\](site|dist)-packages[/\\]")
_PYTHON_PLATFORM = re.compile(r"<frozen |.*[/\\](lib(64)?/python3[.\dt]*|Python\d+\\Lib)[/\\]")
_SCRIPT_LIBRARY = re.compile(r"(^|[/\\])(node_modules|oh_modules)[/\\]")
_SCRIPT_PLATFORM = re.compile(r"$|node:|internal/|native |extensions::|v8/|evalmachine")


@cache
def of_java_class(name: str) -> Origin:
    """What is in no well-known package is taken to be the program's."""
    if name.startswith(_JAVA_PLATFORM) or _JAVA_BUILT_IN.match(name):
        return Origin.PLATFORM
    return Origin.LIBRARY if name.startswith(_JAVA_LIBRARIES) else Origin.OWN


def of_python_file(path: str) -> Origin:
    if _PYTHON_LIBRARY.search(path):
        return Origin.LIBRARY
    return Origin.PLATFORM if _PYTHON_PLATFORM.match(path) else Origin.OWN


def of_python_module(name: str, path: str | None) -> Origin:
    """One with no file is built in, or made by a library."""
    if path:
        return of_python_file(path)
    if name.partition(".")[0] in (*sys.stdlib_module_names, "java", "ddms", "byte[]", "char[]"):
        return Origin.PLATFORM
    return Origin.OWN if name == "__main__" else Origin.LIBRARY


def of_script(name: str) -> Origin:
    if _SCRIPT_PLATFORM.match(name):
        return Origin.PLATFORM
    return Origin.LIBRARY if _SCRIPT_LIBRARY.search(name) else Origin.OWN
