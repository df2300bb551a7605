"""Whose a class is: the program's, a library's, or the platform's."""

import re
from functools import lru_cache

from ddms_server.heap.objects.origins import Origin


def _prefixes(packages: str) -> tuple[str, ...]:
    return tuple(f"{package}." for package in packages.split())


_JAVA_PLATFORM = _prefixes(
    "java javax jdk sun com.sun kotlin scala clojure groovy.lang "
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
    "org.slf4j org.springframework org.xnio reactor retrofit2 software.amazon "
    "aleph cats cheshire compojure fs2 hiccup malli manifold next.jdbc nrepl play.api play.core "
    "reitit ring taoensso zio"
)
_JAVA_BUILT_IN = re.compile(r"(boolean|char|float|double|byte|short|int|long)\[|<(class|unknown) ")


@lru_cache(maxsize=1 << 16)  # which is more than a usual program has classes
def of_java_class(name: str) -> Origin:
    """Return whose a class or a method is. One in no well-known package is the program's."""
    if name.startswith(_JAVA_PLATFORM) or _JAVA_BUILT_IN.match(name):
        return Origin.PLATFORM
    return Origin.LIBRARY if name.startswith(_JAVA_LIBRARIES) else Origin.OWN
