import java.io.*;
import java.util.*;

/** Holds a planted heap, and answers each line of its input. Arguments: idle or busy, and MiB. */
public class Workload {
    static final class Planted { byte[] payload; }

    static final List<Planted> KEPT = new ArrayList<>();
    static volatile Object garbage;
    static volatile boolean disturbed;

    public static void main(String[] arguments) throws Exception {
        Random random = new Random(1);
        for (int count = 0; count < 1024; count++) {
            Planted planted = new Planted();
            random.nextBytes(planted.payload = new byte[1024 * Integer.parseInt(arguments[1])]);
            KEPT.add(planted);
        }
        for (int count = arguments[0].equals("busy") ? 2 : 0; count > 0; count--) {
            Thread churner = new Thread(() -> {
                while (!Thread.interrupted()) garbage = new byte[20_000];
                disturbed = true;
            });
            churner.setDaemon(true);
            churner.start();
        }
        for (int count = Integer.getInteger("threads", 0); count > 0; count--) {
            Runnable rest = () -> { while (true) java.util.concurrent.locks.LockSupport.park(); };
            Thread thread = new Thread(rest, count == 1 ? "Finalizer" : "worker-" + count);
            thread.setDaemon(true);
            thread.start();
            if (Boolean.getBoolean("virtual")) {
                Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, rest);
            }
        }
        System.out.println("running");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            if (line.equals("litter")) garbage = new Planted();
            if (line.equals("grow")) KEPT.get(0).payload = new byte[30 << 20];
            if (line.equals("leave")) {
                Runtime.getRuntime().addShutdownHook(new Thread(() -> {
                    System.out.println("leaving");
                    input.lines().count();
                }));
                return;
            }
            if (line.equals("halt")) Runtime.getRuntime().halt(7);
            garbage = null;
            long ours = Thread.getAllStackTraces().keySet().stream()
                    .filter(thread -> thread.getName().equals("ddms-server")).count();
            System.out.println(disturbed || Thread.interrupted() ? "disturbed" : "fine " + ours);
        }
    }
}
