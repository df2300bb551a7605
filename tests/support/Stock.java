import java.io.*;
import java.lang.management.ManagementFactory;
import java.util.*;

/** Keeps as many items as each line of its input says. Tests find its lines by their comments. */
public class Stock {
    static final class Item { byte[] label; }

    static final Map<Integer, Item> ITEMS = new HashMap<>();
    static volatile Object garbage;
    static volatile long chores;

    static void remember(Item item) {
        ITEMS.put(ITEMS.size(), item); // adds
    }

    static void expire(int key) {
        if (key < 0) ITEMS.remove(key); // removes
    }

    static void deliver() {
        Item item = new Item(); // makes an item
        item.label = new byte[500]; // makes a label
        remember(item); // calls
        expire(ITEMS.size());
        garbage = new byte[5000];
    }

    /** Other work, which allocates as a service does. */
    static void doChore() {
        Map<String, Integer> counts = new TreeMap<>();
        for (int number = 0; number < 200; number++) counts.merge("k" + number % 50, 1, Integer::sum);
        garbage = counts;
        chores++;
    }

    public static void main(String[] arguments) throws Exception {
        Thread other = new Thread(() -> { while (true) doChore(); });
        other.setDaemon(true);
        if (arguments[0].equals("busy")) other.start();
        System.out.println("running");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            if (line.equals("chores")) {
                long nanoseconds = ManagementFactory.getThreadMXBean().getThreadCpuTime(other.getId());
                System.out.println(chores + " " + nanoseconds);
                continue;
            }
            for (int count = Integer.parseInt(line); count > 0; count--) deliver();
            System.out.println(ITEMS.size());
        }
    }
}
