import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.*;

/** Caches that fill, and leaks that look like them. It dumps to each argument after a batch. */
public class Bounds {
    static final int BATCH = 40, MOST = 1000;

    static class Recent extends LinkedHashMap<Object, Object> {
        final int maxEntries = MOST;
    }

    static class RecentWithLog extends Recent {
        final List<Object> log = new ArrayList<>();
    }

    static class PageCache {
        final int capacity = MOST;
        final Map<Object, Object> pages = new HashMap<>();
    }

    static class Bus {
        final int maxListeners = MOST, capacity = MOST;
        final Map<Object, Object> listeners = new LinkedHashMap<>();
    }

    static final Queue<Object> array = new ArrayBlockingQueue<>(MOST);
    static final Queue<Object> linked = new LinkedBlockingQueue<>(MOST);
    static final Queue<Object> endless = new LinkedBlockingQueue<>();
    static final Recent recent = new Recent(), ofTexts = new Recent();
    static final RecentWithLog withLog = new RecentWithLog();
    static final PageCache own = new PageCache();
    static final Bus bus = new Bus();

    public static void main(String[] dumps) throws Exception {
        for (String dump : dumps) {
            for (int count = 0; count < BATCH; count++) {
                for (Queue<Object> each : Arrays.asList(array, linked, endless)) {
                    each.add(new byte[500]);
                }
                for (Map<Object, Object> each : Arrays.asList(recent, withLog, own.pages)) {
                    each.put(new Object(), new byte[500]);
                }
                bus.listeners.put(new Object(), new byte[500]);
                withLog.log.add(new byte[500]);
                ofTexts.put(new Object(), new StringBuilder());
            }
            for (Object text : ofTexts.values()) {
                ((StringBuilder) text).append(new char[500]);
            }
            ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(dump, true);
        }
    }
}
