"""The Java agent behind `--dump-at-exit`. It is this class, which needs no compiler:

public final class DdmsExitDump extends Thread {
    volatile String folder;

    public static void premain(String folder) {
        if (System.getProperty("sun.java.command", "").isEmpty()) return;  // `java -version`
        DdmsExitDump hook = new DdmsExitDump();
        hook.folder = folder;
        Runtime.getRuntime().addShutdownHook(hook);
    }

    public void run() {
        String pidAtHost = ManagementFactory.getRuntimeMXBean().getName();
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
            .dumpHeap(folder + "/exit.jvm." + pidAtHost + ".hprof", true);
    }
}
"""

import zipfile
from pathlib import Path

from ddms_server.files.writing import whole_file
from protocol.classfile import ClassFile

NAME = "DdmsExitDump"
JAR = "exit-dump-1.jar"  # it outlives its run, since a JVM that does not find it will not start

_THREAD, _STRING, _RUNTIME = "java/lang/Thread", "java/lang/String", "java/lang/Runtime"
_FACTORY = "java/lang/management/ManagementFactory"
_RUNTIME_BEAN = "java/lang/management/RuntimeMXBean"
_ANY_BEAN = "java/lang/management/PlatformManagedObject"
_DIAGNOSTIC_BEAN = "com/sun/management/HotSpotDiagnosticMXBean"


def jar_in(folder: Path) -> Path:
    if not (path := folder / JAR).exists():
        with whole_file(path) as file, zipfile.ZipFile(file, "w") as jar:
            jar.writestr("META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\nPremain-Class: {NAME}\n")
            jar.writestr(f"{NAME}.class", _class_file())
    return path


def _class_file() -> bytes:
    file, text = ClassFile(NAME, _THREAD), f"L{_STRING};"
    folder = file.add_field("folder", text)
    concat = "invokevirtual", file.method(_STRING, "concat", f"({text}){text}")
    file.add_method(
        "<init>",
        *("aload_0", ("ldc_w", file.string("ddms-exit-dump"))),
        ("invokespecial", file.method(_THREAD, "<init>", f"({text})V")),
        "return",
    )
    file.add_method(
        "premain",
        *(("ldc_w", file.string("sun.java.command")), ("ldc_w", file.string(""))),
        ("invokestatic", file.method("java/lang/System", "getProperty", f"({text}{text}){text}")),
        ("invokevirtual", file.method(_STRING, "length", "()I")),
        ("ifeq", "end:"),
        ("invokestatic", file.method(_RUNTIME, "getRuntime", f"()L{_RUNTIME};")),
        *(("new", file.type(NAME)), "dup", ("invokespecial", file.method(NAME, "<init>", "()V"))),
        *("dup", "aload_0", ("putfield", folder)),
        ("invokevirtual", file.method(_RUNTIME, "addShutdownHook", f"(L{_THREAD};)V")),
        "end:",
        "return",
        signature=f"({text})V",
        is_static=True,
    )
    get_bean = file.method(_FACTORY, "getPlatformMXBean", f"(Ljava/lang/Class;)L{_ANY_BEAN};")
    file.add_method(
        "run",
        *(("ldc_w", file.type(_DIAGNOSTIC_BEAN)), ("invokestatic", get_bean)),
        ("checkcast", file.type(_DIAGNOSTIC_BEAN)),
        *("aload_0", ("getfield", folder), ("ldc_w", file.string("/exit.jvm.")), concat),
        ("invokestatic", file.method(_FACTORY, "getRuntimeMXBean", f"()L{_RUNTIME_BEAN};")),
        file.interface_call(_RUNTIME_BEAN, "getName", f"(){text}", arguments=0),
        *(concat, ("ldc_w", file.string(".hprof")), concat, "iconst_1"),
        file.interface_call(_DIAGNOSTIC_BEAN, "dumpHeap", f"({text}Z)V", arguments=2),
        "return",
    )
    return file.encode()
