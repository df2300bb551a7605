import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Twelve of a pool's workers each have a buffer, and the last fills the heap with a local. */
public class OneWorker {
    static final CountDownLatch READY = new CountDownLatch(12);

    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(13);
        for (int i = 0; i < 12; i++) {
            pool.submit(OneWorker::serve);
        }
        READY.await();
        try {
            pool.submit(OneWorker::export).get();
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    static int serve() throws InterruptedException {
        byte[] buffer = new byte[450_000];
        READY.countDown();
        new CountDownLatch(1).await();
        return buffer.length;
    }

    static void export() {
        List<byte[]> rows = new ArrayList<>();
        while (true) {
            rows.add(new byte[10_000]);
        }
    }
}
