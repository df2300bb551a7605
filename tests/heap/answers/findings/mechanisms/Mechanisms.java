import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.*;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.*;
import java.util.logging.Logger;
import java.util.logging.StreamHandler;
import java.util.zip.Deflater;

/** Each mechanism of a leak, and after it something that only looks like it. */
public class Mechanisms {
    static final int MANY = 300;

    static ScheduledThreadPoolExecutor cancelledTasks = new ScheduledThreadPoolExecutor(1);
    static ScheduledThreadPoolExecutor liveTasks = new ScheduledThreadPoolExecutor(1);
    static Timer cancelledTimer = new Timer();
    static Timer liveTimer = new Timer();
    static CompletableFuture<Object> pending = new CompletableFuture<>();
    static List<CompletableFuture<Object>> eachWithOneCallback = new ArrayList<>();
    static Map<Object, Object> keyInValue = new WeakHashMap<>();
    static Map<Object, Object> keyWeaklyInValue = new WeakHashMap<>();
    static List<Object> keys = new ArrayList<>();
    static ObjectOutputStream neverReset;
    static ObjectInputStream reader;
    static ObjectOutputStream wasReset;
    static List<Deflater> open = new ArrayList<>();
    static List<Deflater> ended = new ArrayList<>();
    static List<ExecutorService> idlePools = new ArrayList<>();
    static List<ExecutorService> closedPools = new ArrayList<>();
    static Logger audit = Logger.getAnonymousLogger();

    static class Parcel implements Serializable {
        final Object[] notes = new Object[500];
        final Object owner;

        Parcel(Object owner) {
            this.owner = owner;
        }
    }

    static class Job extends TimerTask {
        final byte[] data = new byte[1000];

        public void run() {}
    }

    static class Parser {
        final ThreadLocal<Scratch> scratch = new ThreadLocal<>();
    }

    static class Scratch {
        final byte[] data = new byte[1000];
        Parser parser;
    }

    static class HarmlessScratch extends Scratch {}

    public static void main(String[] args) throws Exception {
        // A cancelled task at the head of a queue would be taken out.
        cancelledTasks.schedule(new Job(), 1, TimeUnit.HOURS);
        cancelledTimer.schedule(new Job(), 3_600_000);
        for (int i = 0; i < MANY; i++) {
            queues();
            futures();
            weakKeys();
            Runtime.getRuntime().addShutdownHook(new Thread(new Job()));
            new File(args[0] + ".absent" + i).deleteOnExit();
            audit.addHandler(new StreamHandler());
        }
        streams();
        for (int i = 0; i < 40; i++) {
            resources();
        }
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[0], true);
        Runtime.getRuntime().halt(0);
    }

    static void queues() {
        cancelledTasks.schedule(new Job(), 2, TimeUnit.HOURS).cancel(false);
        liveTasks.schedule(new Job(), 2, TimeUnit.HOURS);
        Job job = new Job();
        cancelledTimer.schedule(job, 7_200_000);
        job.cancel();
        liveTimer.schedule(new Job(), 7_200_000);
    }

    static void futures() {
        pending.thenRun(new Job());
        CompletableFuture<Object> single = new CompletableFuture<>();
        single.thenRun(new Job());
        eachWithOneCallback.add(single);
    }

    static void weakKeys() {
        Object key = new Object();
        keyInValue.put(key, new Parcel(new Object[] {key}));
        Object held = new Object();
        keys.add(held);
        keyWeaklyInValue.put(held, new Parcel(new java.lang.ref.WeakReference<>(held)));
        Parser parser = new Parser();
        parser.scratch.set(new Scratch());
        parser.scratch.get().parser = parser;
        ThreadLocal<Scratch> harmless = new ThreadLocal<>();
        harmless.set(new HarmlessScratch());
        keys.add(harmless);
    }

    static void streams() throws Exception {
        ByteArrayOutputStream written = new ByteArrayOutputStream();
        neverReset = new ObjectOutputStream(written);
        wasReset = new ObjectOutputStream(new ByteArrayOutputStream());
        for (int i = 0; i < MANY; i++) {
            neverReset.writeObject(new Parcel(null));
            wasReset.writeObject(new Parcel(null));
            wasReset.reset();
        }
        neverReset.flush();
        reader = new ObjectInputStream(new ByteArrayInputStream(written.toByteArray()));
        for (int i = 0; i < MANY; i++) {
            reader.readObject();
        }
    }

    static void resources() throws Exception {
        open.add(new Deflater());
        Deflater deflater = new Deflater();
        deflater.end();
        ended.add(deflater);
        for (List<ExecutorService> pools : Arrays.asList(idlePools, closedPools)) {
            ExecutorService pool = Executors.newFixedThreadPool(1);
            pool.submit(new Job()).get();
            pools.add(pool);
        }
        closedPools.get(closedPools.size() - 1).shutdown();
    }
}
