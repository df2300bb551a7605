import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.annotation.*;
import java.lang.management.ManagementFactory;
import java.util.*;

/** Puts a marker in every kind of place, and dumps its own heap to the file that it is given. */
public class Secrets {
    @Retention(RetentionPolicy.RUNTIME) @interface Note { String value(); }

    static final long NUMBER = 0x4855534845442121L; // "HUSHED!!"
    static final String CONSTANT = "HUSHED constant";
    static String literal = "HUSHED_like_a_name";
    static double real = Double.longBitsToDouble(NUMBER);
    static final List<Object> KEPT = new ArrayList<>();

    @Note("HUSHED annotation") long field = NUMBER;

    static String neverCalled() { return "HUSHED unused literal"; }

    public static void main(String[] arguments) throws Exception {
        String local = "HUSHED \u4e16\u754c " + arguments.length;
        boolean[] bits = new boolean[4096];
        Arrays.fill(bits, true);
        Collections.addAll(KEPT, new Secrets(), bits, local.toCharArray(), local.getBytes("UTF-8"),
                new long[] {NUMBER}, NUMBER, new RuntimeException("HUSHED message"), new byte[1 << 22]);
        Thread.currentThread().setName("HUSHED thread");
        System.setProperty("HUSHED key", "HUSHED value");
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(arguments[0], false);
        KEPT.add(local);
    }
}
