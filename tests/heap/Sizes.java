import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.CountDownLatch;
import javax.management.ObjectName;

/** Prints what `jcmd GC.class_histogram` would, and dumps its heap to the file that it is given. */
public class Sizes {
    static class Empty {}
    static class Small { int number; }
    static class Mixed extends Small { long wide; byte narrow; Object other; }

    static final int THREADS = 50;
    static final List<Object> KEPT = new ArrayList<>();
    static final CountDownLatch DEEP = new CountDownLatch(THREADS), NEVER = new CountDownLatch(1);

    static void descend(int depth) {
        if (depth > 0) descend(depth - 1);
        else try {
            DEEP.countDown();
            NEVER.await();
        } catch (InterruptedException ignored) {}
    }

    static void parkVirtualThreads() throws Exception {
        for (int count = 0; count < THREADS; count++) {
            int depth = 100 + count;
            Runnable task = () -> descend(depth);
            Thread thread = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
            while (DEEP.getCount() >= THREADS - count || thread.getState() != Thread.State.WAITING) Thread.sleep(1);
            KEPT.add(thread);
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (int length = 0; length < 100; length++) {
            Collections.addAll(KEPT, new Empty(), new Small(), new Mixed(), new Empty[length]);
            Collections.addAll(KEPT, new short[length], new double[length]);
        }
        try {
            parkVirtualThreads();
        } catch (NoSuchMethodException beforeJava21) {}
        HotSpotDiagnosticMXBean vm = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        Object histogram = ManagementFactory.getPlatformMBeanServer().invoke(
                new ObjectName("com.sun.management:type=DiagnosticCommand"), "gcClassHistogram",
                new Object[] {null}, new String[] {String[].class.getName()});
        vm.dumpHeap(arguments[0], true);
        System.out.println(histogram);
    }
}
