import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Of a pool's thirteen workers, the last fills the heap with a local. */
public class OneWorker {
    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(13);
        for (int i = 0; i < 12; i++) {
            pool.submit(() -> {}).get();
        }
        try {
            pool.submit(OneWorker::export).get();
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    static void export() {
        List<byte[]> rows = new ArrayList<>();
        while (true) {
            rows.add(new byte[10_000]);
        }
    }
}
