"""What lines add to `analyze`, for a JVM with many jars."""

import os
import subprocess
import time
from pathlib import Path
from unittest.mock import patch

from ddms_server.heap.answers.findings.lines import LineFinder
from ddms_server.heap.heap import Heap
from tests.benchmarks.figures import MIB, Figure
from tests.support.jvm import java_program, javac

JARS = Path("/usr/share/java")  # Debian's, with those of the real leaks
LEAKING = JARS / "groovy-all.jar"
JAR_BYTES, LOADED_OF_EACH = 100 * MIB, 60

PROGRAM = """
import com.sun.management.HotSpotDiagnosticMXBean;
import java.util.zip.*;

public class Large {
    static final groovy.lang.GroovyClassLoader FORMULAS = new groovy.lang.GroovyClassLoader();

    static void load(String entry) {
        try {
            String name = entry.replace(".class", "").replace('/', '.');
            Class.forName(name, false, Large.class.getClassLoader());
        } catch (Throwable needsAnotherJar) {
        }
    }

    public static void main(String[] args) throws Exception {
        for (String path : System.getProperty("java.class.path").split(":")) {
            if (path.endsWith(".jar")) {
                try (ZipFile jar = new ZipFile(path)) {
                    jar.stream().map(ZipEntry::getName).filter(name -> name.endsWith(".class"))
                        .limit(Integer.parseInt(args[1])).forEach(Large::load);
                }
            }
        }
        for (int number = 0; number < 150; number++) {
            FORMULAS.parseClass("1 + " + number).getDeclaredConstructor().newInstance();
        }
        java.lang.management.ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
            .dumpHeap(args[0], true);
    }
}
"""


def large_jars():
    """Return the leaking library, and then the largest others, up to `JAR_BYTES`."""
    others = {path.resolve() for path in JARS.glob("*.jar") if "groovy" not in path.name}
    chosen = [LEAKING]
    for path in sorted(others, key=lambda path: -path.stat().st_size):
        is_ordinary = path.stat().st_size < 2 * MIB
        if is_ordinary and sum(each.stat().st_size for each in chosen) < JAR_BYTES:
            chosen.append(path)
    return chosen


def jvm_lines(folder):
    """a leak inside a library, among 100 MiB of jars; processor time"""
    jars, dump = large_jars(), folder / "large.hprof"
    (folder / "Large.java").write_text(PROGRAM)
    javac(folder, "-cp", LEAKING, folder / "Large.java")
    class_path = os.pathsep.join(map(str, [folder, *jars]))
    subprocess.run(
        [java_program(), "-cp", class_path, "Large", dump, str(LOADED_OF_EACH)], check=True
    )
    spent, find_lines = [], LineFinder.lines

    def timed(finder, lead):
        start = time.process_time()
        lines = find_lines(finder, lead)
        spent.append(time.process_time() - start)
        return lines

    with patch.object(LineFinder, "lines", timed), Heap(dump) as heap:
        findings = heap.analyze().suspects
    assert any(line.function == "Large.main" for each in findings for line in each.lines)
    yield Figure(f"lines of {len(findings)} findings, {len(jars)} jars", sum(spent), "s", at_most=1)


BENCHMARKS = [jvm_lines]
