"""The Java agent behind `--dump-at-exit`. It is this class, which needs no compiler:

public final class DdmsExitDump extends Thread {
    volatile String folder;

    public static void premain(String folder) {
        try {
            if (System.getProperty("sun.java.command", "").isEmpty()) return;  // `java -version`
            DdmsExitDump hook = new DdmsExitDump();
            hook.folder = folder;
            Runtime.getRuntime().addShutdownHook(hook);
            String pid = new File("/proc/self").getCanonicalFile().getName();  // or else `self`
            new File(folder + "/exit.jvm." + pid + ".owed").createNewFile();
            if (new File("/proc/self").exists()) return;
            pid = String.valueOf(ManagementFactory.getRuntimeMXBean().getPid());  // from Java 10
            new File(folder + "/exit.jvm." + pid + ".owed").createNewFile();
        } catch (Throwable forbidden) {}
    }

    String pathFor(String suffix) {
        return folder + "/exit.jvm." + ManagementFactory.getRuntimeMXBean().getName() + suffix;
    }

    void noteMemory() {  // for `service/runs/exit_facts.py`
        try {
            DataOutputStream note = new DataOutputStream(new FileOutputStream(pathFor(".memory")));
            note.writeLong(Runtime.getRuntime().maxMemory());  // and totalMemory and freeMemory
            Files.copy(new File("/proc/self/smaps").toPath(), note);
            note.close();
        } catch (Throwable notOnLinux) {}
    }

    public void run() {
        try {
            if (!new File(folder).canWrite()) folder = System.getenv("DDMS_AGENT_DROP_BOX");
            noteMemory();
            ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
                .dumpHeap(pathFor(".hprof"), true);
        } catch (Throwable failure) {
            try {
                File note = File.createTempFile("exit.jvm.", ".failed", new File(folder));
                new FileOutputStream(note).write(failure.toString().getBytes());
            } catch (Throwable nowhereToSaySo) {}
        }
    }
}
"""

import io
import zipfile
from itertools import chain

from ddms_server.files.runs import DROP_BOX_VARIABLE, FAILURE_SUFFIX, MEMORY_SUFFIX
from protocol.classfile import ClassFile, Instruction

NAME = "DdmsExitDump"
JAR = "exit-dump.jar"
OWN_PROCESS = "/proc/self"

_THREAD, _STRING, _RUNTIME = "java/lang/Thread", "java/lang/String", "java/lang/Runtime"
_SYSTEM, _FILE, _STREAM = "java/lang/System", "java/io/File", "java/io/FileOutputStream"
_DATA_STREAM, _ANY_STREAM = "java/io/DataOutputStream", "java/io/OutputStream"
_PATH = "java/nio/file/Path"
_FACTORY = "java/lang/management/ManagementFactory"
_RUNTIME_BEAN = "java/lang/management/RuntimeMXBean"
_ANY_BEAN = "java/lang/management/PlatformManagedObject"
_DIAGNOSTIC_BEAN = "com/sun/management/HotSpotDiagnosticMXBean"
_TEXT = f"L{_STRING};"


def jar() -> bytes:
    """Return the agent's jar, which is the same each time."""
    members = {
        "META-INF/MANIFEST.MF": f"Manifest-Version: 1.0\nPremain-Class: {NAME}\n".encode(),
        f"{NAME}.class": _class_file(),
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # with no date
    return packed.getvalue()


def _class_file() -> bytes:
    file = ClassFile(NAME, _THREAD)
    folder = file.add_field("folder", _TEXT)
    file.add_method(
        "<init>",
        *("aload_0", ("ldc_w", file.string("ddms-exit-dump"))),
        ("invokespecial", file.method(_THREAD, "<init>", f"({_TEXT})V")),
        "return",
    )
    file.add_method(
        "premain",
        *("try:", *_add_hook(file, folder), "return"),
        *("forbidden:", "return"),
        signature=f"({_TEXT})V",
        is_static=True,
        catches=[("try:", "forbidden:")],
    )
    file.add_method("pathFor", *_path_for(file, folder), signature=f"({_TEXT}){_TEXT}")
    file.add_method(
        "noteMemory",
        *("try:", *_note_memory(file), "return"),
        *("not on Linux:", "return"),
        catches=[("try:", "not on Linux:")],
    )
    file.add_method(
        "run",
        *("try:", *_choose_folder(file, folder)),
        *("aload_0", ("invokevirtual", file.method(NAME, "noteMemory", "()V"))),
        *(*_dump(file), "return"),
        *("failure:", *_note_failure(file, folder), "return"),
        *("nowhere:", "return"),
        catches=[("try:", "failure:"), ("failure:", "nowhere:")],
    )
    return file.encode()


def _add_hook(file: ClassFile, folder: int) -> list[Instruction]:
    return [
        *(("ldc_w", file.string("sun.java.command")), ("ldc_w", file.string(""))),
        ("invokestatic", file.method(_SYSTEM, "getProperty", f"({_TEXT}{_TEXT}){_TEXT}")),
        ("invokevirtual", file.method(_STRING, "length", "()I")),
        ("ifeq", "done:"),
        ("invokestatic", file.method(_RUNTIME, "getRuntime", f"()L{_RUNTIME};")),
        *(("new", file.type(NAME)), "dup", ("invokespecial", file.method(NAME, "<init>", "()V"))),
        *("dup", "aload_0", ("putfield", folder)),
        ("invokevirtual", file.method(_RUNTIME, "addShutdownHook", f"(L{_THREAD};)V")),
        *_note_debt(file, _pid_from_proc(file)),
        *_own_process(file),
        *(("invokevirtual", file.method(_FILE, "exists", "()Z")), ("ifne", "done:")),
        *_note_debt(file, _pid_from_bean(file)),
        "done:",
    ]


def _own_process(file: ClassFile) -> list[Instruction]:
    return [
        *(("new", file.type(_FILE)), "dup", ("ldc_w", file.string(OWN_PROCESS))),
        ("invokespecial", file.method(_FILE, "<init>", f"({_TEXT})V")),
    ]


def _pid_from_proc(file: ClassFile) -> list[Instruction]:
    return [
        *_own_process(file),
        ("invokevirtual", file.method(_FILE, "getCanonicalFile", f"()L{_FILE};")),
        ("invokevirtual", file.method(_FILE, "getName", f"(){_TEXT}")),
    ]


def _pid_from_bean(file: ClassFile) -> list[Instruction]:
    """Not by `getName`, which would start the network before the program has set it up."""
    return [
        ("invokestatic", file.method(_FACTORY, "getRuntimeMXBean", f"()L{_RUNTIME_BEAN};")),
        file.interface_call(_RUNTIME_BEAN, "getPid", "()J", arguments=0),
        ("invokestatic", file.method(_STRING, "valueOf", f"(J){_TEXT}")),
    ]


def _note_debt(file: ClassFile, pid: list[Instruction]) -> list[Instruction]:
    concat = "invokevirtual", file.method(_STRING, "concat", f"({_TEXT}){_TEXT}")
    make_file = "invokespecial", file.method(_FILE, "<init>", f"({_TEXT})V")
    return [
        *(("new", file.type(_FILE)), "dup"),
        *("aload_0", ("ldc_w", file.string("/exit.jvm.")), concat),
        *pid,
        *(concat, ("ldc_w", file.string(".owed")), concat, make_file),
        ("invokevirtual", file.method(_FILE, "createNewFile", "()Z")),
        "pop",
    ]


def _choose_folder(file: ClassFile, folder: int) -> list[Instruction]:
    return [
        *_folder_as_file(file, folder),
        ("invokevirtual", file.method(_FILE, "canWrite", "()Z")),
        ("ifne", "chosen:"),
        *("aload_0", ("ldc_w", file.string(DROP_BOX_VARIABLE))),
        ("invokestatic", file.method(_SYSTEM, "getenv", f"({_TEXT}){_TEXT}")),
        ("putfield", folder),
        "chosen:",
    ]


def _path_for(file: ClassFile, folder: int) -> list[Instruction]:
    concat = "invokevirtual", file.method(_STRING, "concat", f"({_TEXT}){_TEXT}")
    return [
        *("aload_0", ("getfield", folder), ("ldc_w", file.string("/exit.jvm.")), concat),
        ("invokestatic", file.method(_FACTORY, "getRuntimeMXBean", f"()L{_RUNTIME_BEAN};")),
        file.interface_call(_RUNTIME_BEAN, "getName", f"(){_TEXT}", arguments=0),
        *(concat, "aload_1", concat, "areturn"),
    ]


def _path_with(file: ClassFile, suffix: str) -> list[Instruction]:
    path_for = file.method(NAME, "pathFor", f"({_TEXT}){_TEXT}")
    return ["aload_0", ("ldc_w", file.string(suffix)), ("invokevirtual", path_for)]


def _note_memory(file: ClassFile) -> list[Instruction]:
    copy = file.method("java/nio/file/Files", "copy", f"(L{_PATH};L{_ANY_STREAM};)J")
    figures = [_write_figure(file, name) for name in ("maxMemory", "totalMemory", "freeMemory")]
    return [
        *(("new", file.type(_DATA_STREAM)), "dup", ("new", file.type(_STREAM)), "dup"),
        *_path_with(file, MEMORY_SUFFIX),
        ("invokespecial", file.method(_STREAM, "<init>", f"({_TEXT})V")),
        ("invokespecial", file.method(_DATA_STREAM, "<init>", f"(L{_ANY_STREAM};)V")),
        "astore_1",
        *chain.from_iterable(figures),
        *(("new", file.type(_FILE)), "dup", ("ldc_w", file.string(f"{OWN_PROCESS}/smaps"))),
        ("invokespecial", file.method(_FILE, "<init>", f"({_TEXT})V")),
        ("invokevirtual", file.method(_FILE, "toPath", f"()L{_PATH};")),
        *("aload_1", ("invokestatic", copy)),
        *("aload_1", ("invokevirtual", file.method(_DATA_STREAM, "close", "()V"))),
    ]


def _write_figure(file: ClassFile, name: str) -> list[Instruction]:
    return [
        "aload_1",
        ("invokestatic", file.method(_RUNTIME, "getRuntime", f"()L{_RUNTIME};")),
        ("invokevirtual", file.method(_RUNTIME, name, "()J")),
        ("invokevirtual", file.method(_DATA_STREAM, "writeLong", "(J)V")),
    ]


def _dump(file: ClassFile) -> list[Instruction]:
    get_bean = file.method(_FACTORY, "getPlatformMXBean", f"(Ljava/lang/Class;)L{_ANY_BEAN};")
    return [
        *(("ldc_w", file.type(_DIAGNOSTIC_BEAN)), ("invokestatic", get_bean)),
        ("checkcast", file.type(_DIAGNOSTIC_BEAN)),
        *(*_path_with(file, ".hprof"), "iconst_1"),
        file.interface_call(_DIAGNOSTIC_BEAN, "dumpHeap", f"({_TEXT}Z)V", arguments=2),
    ]


def _note_failure(file: ClassFile, folder: int) -> list[Instruction]:
    create = file.method(_FILE, "createTempFile", f"({_TEXT}{_TEXT}L{_FILE};)L{_FILE};")
    return [
        *("astore_1", ("new", file.type(_STREAM)), "dup"),
        *(("ldc_w", file.string("exit.jvm.")), ("ldc_w", file.string(FAILURE_SUFFIX))),
        *(*_folder_as_file(file, folder), ("invokestatic", create)),
        ("invokespecial", file.method(_STREAM, "<init>", f"(L{_FILE};)V")),
        *("aload_1", ("invokevirtual", file.method("java/lang/Object", "toString", f"(){_TEXT}"))),
        ("invokevirtual", file.method(_STRING, "getBytes", "()[B")),
        ("invokevirtual", file.method(_STREAM, "write", "([B)V")),
    ]


def _folder_as_file(file: ClassFile, folder: int) -> list[Instruction]:
    return [
        *(("new", file.type(_FILE)), "dup", "aload_0", ("getfield", folder)),
        ("invokespecial", file.method(_FILE, "<init>", f"({_TEXT})V")),
    ]
