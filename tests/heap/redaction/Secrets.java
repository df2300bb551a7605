import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.annotation.*;
import java.lang.management.ManagementFactory;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.Semaphore;

/** Puts a marker in every kind of place, and dumps its own heap to the file that it is given. */
public class Secrets {
    @Retention(RetentionPolicy.RUNTIME) @interface Note { String value(); }

    static final long NUMBER = 0x4855534845442121L; // "HUSHED!!"
    static final String CONSTANT = "HUSHED constant";
    static String literal = "HUSHED_like_a_name";
    static double real = Double.longBitsToDouble(NUMBER);
    static final List<Object> KEPT = new ArrayList<>();

    public static final Semaphore STARTED = new Semaphore(0);

    enum Suit { HEARTS, SPADES { } }

    // These spell their data by which shared objects they hold.
    static final List<Object> CHARS = new ArrayList<>(), BYTES = new LinkedList<>(),
            INTS = new ArrayList<>(), LONGS = new ArrayList<>(), BITS = new ArrayList<>(),
            SUITS = new ArrayList<>(), LETTERS = new ArrayList<>(), MANY = new ArrayList<>();
    static final Map<Integer, Object> BY_DIGIT = new HashMap<>();
    static final byte[] SHORT = new byte[10], LONGER = new byte[12];

    @Note("HUSHED annotation") long field = NUMBER;

    static String neverCalled() { return "HUSHED unused literal"; }

    /** The template of a class that is made from data, as a script's is. */
    public static class Tenant implements Runnable {
        static final Object TenantStatic = new Tenant[1];
        Runnable TenantField = () -> {};

        public void run() { TenantMethod(this); }

        void TenantMethod(Tenant self) {
            STARTED.release();
            new Semaphore(0).acquireUninterruptibly();
        }
    }

    public static class Plugin { int pluginField; }

    static class Loader extends ClassLoader {
        /** Returns an object of a class of ours, which is loaded anew with "Tenant" replaced. */
        Object make(String name) throws Exception {
            byte[] file = Files.readAllBytes(Paths.get(Secrets.class.getResource(name + ".class").toURI()));
            String text = new String(file, "ISO-8859-1").replace("Tenant", "HUSHED");
            byte[] made = text.replace("Secrets.java", "HUSHED1.java").getBytes("ISO-8859-1");
            return defineClass(null, made, 0, made.length).getConstructor().newInstance();
        }
    }

    public static void main(String[] arguments) throws Exception {
        String local = "HUSHED \u4e16\u754c " + arguments.length;
        boolean[] bits = new boolean[4096];
        Arrays.fill(bits, true);
        Collections.addAll(KEPT, new Secrets(), bits, local.toCharArray(), local.getBytes("UTF-8"),
                new long[] {NUMBER}, NUMBER, new RuntimeException("HUSHED message"), new byte[1 << 22]);
        for (char each : "hunter2hunter2".toCharArray()) {
            CHARS.add(each);
            BYTES.add((byte) each);
            INTS.add((int) each);
            LONGS.add((long) each);
            BITS.add(each < 'o');
            SUITS.add(Suit.values()[each % 2]);
            LETTERS.add(String.valueOf(each).intern());
        }
        for (int n = 0; n < 200_000; n++) MANY.add(n % 100);
        for (int digit : new int[] {4, 7, 9}) BY_DIGIT.put(digit, KEPT);
        KEPT.add(new Loader().make("Secrets$Plugin"));
        Thread script = new Thread((Runnable) new Loader().make("Secrets$Tenant"));
        script.setDaemon(true);
        script.start();
        STARTED.acquire();
        Thread.currentThread().setName("HUSHED thread");
        System.setProperty("HUSHED key", "HUSHED value");
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(arguments[0], false);
        KEPT.add(local);
    }
}
