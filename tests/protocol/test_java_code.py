"""Reading jars, class files and Kotlin's source maps."""

import io
import zipfile

import pytest

from protocol.errors import ProtocolError
from protocol.java_code.jars import jar_in
from protocol.java_code.source_maps import CALLED, WRITTEN, SourceLine, source_line

SOURCE_MAP = """SMAP
Main.kt
Kotlin
*S Kotlin
*F
+ 1 Main.kt
shop/MainKt
+ 2 Maps.kt
kotlin/collections/MapsKt
*L
1#1,40:1
355#2,7:41
*E
*S KotlinDebug
*F
+ 1 Main.kt
shop/MainKt
*L
12#1,7:41
*E
"""


def test_an_inlined_line_is_written_in_one_file_and_called_from_another():
    written = SourceLine("Maps.kt", "kotlin/collections/MapsKt", 358)
    assert source_line(SOURCE_MAP, 44, stratum=WRITTEN) == written
    assert source_line(SOURCE_MAP, 44, stratum=CALLED) == SourceLine("Main.kt", "shop/MainKt", 12)
    assert source_line(SOURCE_MAP, 9, stratum=CALLED) is None


def test_an_entry_is_unpacked_no_further_than_its_limit_and_its_stated_size():
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("A.class", bytes(1 << 20))
    jar = jar_in(data.getvalue())
    entry = jar.directory.entry(b"A.class")
    assert jar.read(entry, most=1 << 20) == bytes(1 << 20)
    with pytest.raises(ProtocolError, match="too large"):
        jar.read(entry, most=1 << 19)
    with pytest.raises(ProtocolError, match="damaged"):
        jar.read(entry._replace(size=10), most=1 << 19)
