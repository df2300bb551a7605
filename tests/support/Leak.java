import java.util.*;

/** After a byte of input, leaks so many MB a second. A second argument makes it outlive the error. */
public class Leak {
    static final List<byte[]> KEPT = new ArrayList<>();
    static volatile Object garbage;

    public static void main(String[] arguments) throws Exception {
        byte[] survived = "survived\n".getBytes();
        boolean letsGo = Arrays.asList(arguments).contains("survive");
        java.io.PrintStream out = System.out;
        out.println("running");
        out.write(survived, 0, 0);
        System.in.read();
        try {
            while (true) {
                KEPT.add(new byte[10_000 * Integer.parseInt(arguments[0])]);
                for (int count = 0; count < 5; count++) garbage = new byte[100_000];
                Thread.sleep(10);
            }
        } catch (OutOfMemoryError error) {
            if (arguments.length == 1) throw error;
            if (letsGo) KEPT.clear();
            out.write(survived, 0, survived.length);
            while (System.in.read() >= 0);
        }
    }
}
