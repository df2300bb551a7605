import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Timer;
import java.util.WeakHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/** Leaks in several ways at once, and dumps after each of three rounds: java Outside FOLDER */
public class Outside {
    static final List<Deflater> OPEN = new ArrayList<>();
    static final List<Deflater> ENDED = new ArrayList<>();
    static final List<Inflater> READERS = new ArrayList<>();
    static final List<Class<?>> PLUGINS = new ArrayList<>();
    static final List<Object> PROXIES = new ArrayList<>();
    static final Map<Class<?>, byte[]> METADATA = new WeakHashMap<>();
    static final List<Timer> TIMERS = new ArrayList<>();
    static final ThreadLocal<byte[]> SCRATCH = ThreadLocal.withInitial(() -> new byte[500_000]);
    static final ThreadLocal<List<byte[]>> TRAIL = ThreadLocal.withInitial(ArrayList::new);
    static final ExecutorService FIXED = Executors.newFixedThreadPool(2, t -> new Thread(t, "fix"));

    public static class Plugin {}

    static class Loader extends ClassLoader {
        Class<?> define(byte[] code) {
            return defineClass(null, code, 0, code.length);
        }
    }

    public static void main(String[] args) throws Exception {
        byte[] code = read("Outside$Plugin.class");
        for (int round = 0; round < 3; round++) {
            for (int i = 0; i < 10; i++) {
                leakStreams();
                leakClasses(code);
                leakThreads("reader-" + (char) ('x' + round) + (char) ('g' + i));
            }
            awaitIdleThreads();
            ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
                .dumpHeap(args[0] + "/" + round + ".hprof", true);
        }
        Runtime.getRuntime().halt(0);
    }

    static void awaitIdleThreads() throws Exception {
        for (Thread thread : Thread.getAllStackTraces().keySet()) {
            boolean isLeaked = !thread.isDaemon() && thread != Thread.currentThread();
            while (isLeaked && thread.isAlive() && thread.getState() != Thread.State.WAITING) {
                Thread.sleep(5);
            }
        }
    }

    static void leakStreams() throws Exception {
        Deflater open = new Deflater();
        byte[] packed = new byte[100];
        open.setInput(new byte[10]);
        open.deflate(packed, 0, packed.length, Deflater.SYNC_FLUSH);
        OPEN.add(open);
        Inflater reader = new Inflater();
        reader.setInput(packed);
        reader.inflate(new byte[5]);
        READERS.add(reader);
        Deflater ended = new Deflater();
        ended.end();
        ENDED.add(ended);
    }

    static void leakClasses(byte[] code) {
        Class<?> plugin = new Loader().define(code);
        PLUGINS.add(plugin);
        METADATA.put(plugin, new byte[20_000]);
        Class<?>[] interfaces = {Runnable.class};
        PROXIES.add(Proxy.newProxyInstance(new Loader(), interfaces, (self, method, with) -> null));
    }

    static void leakThreads(String name) throws Exception {
        Executors.newFixedThreadPool(1).submit(() -> SCRATCH.get().length).get();
        FIXED.submit(() -> TRAIL.get().add(new byte[50_000])).get();
        TIMERS.add(new Timer());
        new Thread(LockSupport::park, name + "-in").start();
        new Thread(LockSupport::park, name + "-out").start();
    }

    static byte[] read(String resource) throws Exception {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (InputStream in = Outside.class.getResourceAsStream(resource)) {
            for (int next = in.read(); next >= 0; next = in.read()) {
                bytes.write(next);
            }
        }
        return bytes.toByteArray();
    }
}
