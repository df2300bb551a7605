import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;

/** Has `ddms leaks` check this JVM, for any test framework. It needs Java 11, ddms and curl. */
public final class NoLeaks {
    public interface Work {
        void run() throws Exception;
    }

    /** Repeats the work, and fails unless the JVM is steady. The options are for `ddms leaks`. */
    public static void assertNoLeaks(Work work, String... options) throws Exception {
        AtomicReference<Throwable> failure = new AtomicReference<>();
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        server.createContext("/", exchange -> {
            try {
                work.run();
            } catch (Throwable thrown) {
                failure.set(thrown);
            }
            exchange.sendResponseHeaders(failure.get() == null ? 204 : 500, -1);
            exchange.close();
        });
        server.start();
        try {
            String url = "http://127.0.0.1:" + server.getAddress().getPort();
            List<String> command = new ArrayList<>(List.of("ddms", "leaks"));
            command.add("pid:" + ProcessHandle.current().pid());
            command.addAll(List.of(options));
            command.addAll(List.of("--", "curl", "-fsS", "--noproxy", "*", url));
            Process ddms = new ProcessBuilder(command).redirectErrorStream(true).start();
            String report = new String(ddms.getInputStream().readAllBytes());
            if (ddms.waitFor() != 0) throw new AssertionError(report, failure.get());
        } finally {
            server.stop(0);
        }
    }
}
