"""What a programmer would print for the objects of well-known classes, and of their subclasses."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from ddms_server.heap.objects.byte_texts import text_of_bytes
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import Ref, Value, spelt

Reader = Callable[[HprofObjects, Ref, int], str | None]  # the last is the length that is wanted
LONGEST_NUMBER = 400  # in words of 32 bits

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def string(objects: HprofObjects, node: Ref, most: int) -> str | None:
    """Return a String's or StringBuilder's text. Old JDKs have `offset`, and new ones `coder`."""
    if (array := objects.field(node, "value")) is None:
        return None
    count = objects.field(node, "count")
    length = count if type(count) is int else None
    encoding = "utf-16-le" if objects.field(node, "coder") else "latin-1"
    return objects.characters(array, most, encoding, objects.number(node, "offset"), length)


def _filled_part(array: str, length: str) -> Reader:
    """Return a reader of the start of a field's bytes."""

    def read(objects: HprofObjects, node: Ref, most: int) -> str | None:
        data, end = objects.field(node, array), max(objects.number(node, length), 0)
        return text_of_bytes(objects.elements(data)[:end], most) if type(data) is Ref else None

    return read


def _number(objects: HprofObjects, node: Ref, most: int) -> str | None:
    return spelt(objects.field(node, "value"))


def _flag(objects: HprofObjects, node: Ref, most: int) -> str | None:
    return spelt(bool(objects.field(node, "value")))


def _text_of(*fields: str) -> Reader:
    """Return a reader of the text of the first of these fields that has one."""

    def read(objects: HprofObjects, node: Ref, most: int) -> str | None:
        values = (objects.field(node, name) for name in fields)
        texts = (objects.text(value, most) for value in values if type(value) is Ref)
        return next((text for text in texts if text is not None), None)

    return read


def _whole_number(objects: HprofObjects, node: Value) -> int | None:
    words = objects.field(node, "mag")
    if type(words) is not Ref or len(objects.elements(words)) > LONGEST_NUMBER:
        return None
    return objects.number(node, "signum") * int.from_bytes(objects.elements(words).tobytes())


def _big_integer(objects: HprofObjects, node: Ref, most: int) -> str | None:
    number = _whole_number(objects, node)
    return None if number is None else str(number)


def _big_decimal(objects: HprofObjects, node: Ref, most: int) -> str | None:
    digits = objects.field(node, "intCompact")
    if digits in (None, -(2**63)):  # it does not fit in a long
        digits = _whole_number(objects, objects.field(node, "intVal"))
    with suppress(ArithmeticError):
        return str(Decimal(f"{digits}E{-objects.number(node, 'scale')}"))
    return None


def _uuid(objects: HprofObjects, node: Ref, most: int) -> str | None:
    high, low = (objects.number(node, name) % 2**64 for name in ("mostSigBits", "leastSigBits"))
    return str(uuid.UUID(int=high << 64 | low))


def _moment(**nanos_in: int) -> Reader:
    """Return a reader of a time since 1970, which is the sum of fields in these units."""

    def read(objects: HprofObjects, node: Ref, most: int) -> str | None:
        since = sum(objects.number(node, name) * unit for name, unit in nanos_in.items())
        seconds, nanos = divmod(since, 10**9)
        with suppress(OverflowError):
            whole = (_EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")
            return f"{whole}{_fraction(nanos)}Z"
        return None

    return read


def _date(objects: HprofObjects, node: Ref, most: int) -> str | None:
    year, month, day = (objects.number(node, name) for name in ("year", "month", "day"))
    sign = "-" if year < 0 else ""
    return f"{sign}{abs(year):04}-{month:02}-{day:02}"


def _fraction(nanos: int) -> str:
    """Return the fraction of a second, in groups of three digits; nothing if there is none."""
    return f".{nanos:09}".removesuffix("000").removesuffix("000") if nanos else ""


def _time(objects: HprofObjects, node: Ref, most: int) -> str | None:
    names = ("hour", "minute", "second", "nano")
    hour, minute, second, nanos = (objects.number(node, name) for name in names)
    seconds = f":{second:02}{_fraction(nanos)}" if second or nanos else ""
    return f"{hour:02}:{minute:02}{seconds}"


def _duration(objects: HprofObjects, node: Ref, most: int) -> str | None:
    total = objects.number(node, "seconds") * 10**9 + objects.number(node, "nanos")
    whole, nanos = divmod(abs(total), 10**9)
    minutes, seconds = divmod(whole, 60)
    hours, minutes = divmod(minutes, 60)
    amounts = {"H": f"{hours}", "M": f"{minutes}", "S": f"{seconds}{_fraction(nanos).rstrip('0')}"}
    sign = "-" if total < 0 else ""
    parts = [f"{sign}{amount}{unit}" for unit, amount in amounts.items() if amount != "0"]
    return f"PT{''.join(parts) or '0S'}"


def _joined(form: str, *fields: str) -> Reader:
    """Return a reader that puts the texts of all these fields in a form."""

    def read(objects: HprofObjects, node: Ref, most: int) -> str | None:
        parts = [_text_of(name)(objects, node, most) for name in fields]
        return None if None in parts else form.format(*parts)

    return read


def _zoned(objects: HprofObjects, node: Ref, most: int) -> str | None:
    has_region = objects.field(node, "zone") != objects.field(node, "offset")
    form = "{}{}[{}]" if has_region else "{}{}"
    return _joined(form, "dateTime", "offset", "zone")(objects, node, most)


def _symbol(objects: HprofObjects, node: Ref, most: int) -> str | None:
    has_namespace = objects.field(node, "ns") is not None
    read = _joined("{}/{}", "ns", "name") if has_namespace else _text_of("name")
    return read(objects, node, most)


def _tomcat_chunk(objects: HprofObjects, node: Ref, most: int) -> str | None:
    start, end = objects.number(node, "start"), objects.number(node, "end")
    return (
        objects.characters(objects.field(node, "buff"), most, start=start, count=end - start)
        or None
    )


def _tomcat_request(objects: HprofObjects, node: Ref, most: int) -> str | None:
    method, uri, query = (
        _text_of(*names)(objects, node, most)
        for names in (("methodMB", "method"), ("uriMB",), ("queryMB",))
    )
    return uri and f"{method or ''} {uri}{f'?{query}' if query else ''}".strip()


READERS: dict[str, Reader] = {
    "java.lang.String": string,
    "java.lang.AbstractStringBuilder": string,
    **{
        f"java.lang.{name}": _number
        for name in ("Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double")
    },
    "java.util.concurrent.atomic.AtomicInteger": _number,
    "java.util.concurrent.atomic.AtomicLong": _number,
    "java.util.concurrent.atomic.AtomicBoolean": _flag,
    "java.math.BigInteger": _big_integer,
    "java.math.BigDecimal": _big_decimal,
    "java.util.UUID": _uuid,
    "java.util.Date": _moment(fastTime=10**6, milliseconds=10**6),
    "java.time.Instant": _moment(seconds=10**9, nanos=1),
    "java.sql.Timestamp": _moment(fastTime=10**6, nanos=1),
    "java.time.LocalDate": _date,
    "java.time.LocalTime": _time,
    "java.time.LocalDateTime": _joined("{}T{}", "date", "time"),
    "java.time.OffsetDateTime": _joined("{}{}", "dateTime", "offset"),
    "java.time.OffsetTime": _joined("{}{}", "time", "offset"),
    "java.time.ZonedDateTime": _zoned,
    "java.time.ZoneId": _text_of("id"),
    "java.time.Duration": _duration,
    "java.io.ByteArrayOutputStream": _filled_part("buf", "count"),
    "java.lang.Enum": _text_of("java.lang.Enum#name"),
    "java.lang.Throwable": _text_of("java.lang.Throwable#detailMessage"),
    "java.lang.Thread": _text_of("java.lang.Thread#name"),
    "java.lang.ThreadGroup": _text_of("java.lang.ThreadGroup#name"),
    "java.lang.Module": _text_of("name"),
    "java.lang.ClassLoader": _text_of("java.lang.ClassLoader#name"),
    "java.io.File": _text_of("java.io.File#path"),
    "java.net.URI": _text_of("string"),
    "java.util.regex.Pattern": _text_of("pattern"),
    "clojure.lang.Symbol": _symbol,
    "clojure.lang.Keyword": _joined(":{}", "sym"),
    "scala.math.BigInt": _text_of("bigInteger"),
    "scala.math.BigDecimal": _text_of("bigDecimal"),
    "com.google.common.collect.Count": _number,
    "org.apache.tomcat.util.buf.AbstractChunk": _tomcat_chunk,
    "org.apache.tomcat.util.buf.MessageBytes": _text_of("strValue", "byteC", "charC"),
    "org.apache.coyote.Request": _tomcat_request,
    "org.apache.catalina.connector.Request": _text_of("coyoteRequest"),
    "org.apache.catalina.connector.RequestFacade": _text_of("request"),
    "org.apache.catalina.session.StandardSession": _text_of("id"),
}
