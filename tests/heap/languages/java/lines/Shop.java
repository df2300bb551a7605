package com.acme;

import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import javax.naming.Context;
import javax.naming.NamingException;
import javax.naming.spi.InitialContextFactory;
import org.apache.tiny.Bus;

/** Fills holders of several kinds, between two dumps. A comment names each line of interest. */
public class Shop {
    static final int COUNT = 400, SIZE = 4000;

    static class Order {
        final byte[] data = new byte[SIZE];
    }

    static class Banner {}

    static class Note {
        final Order about;

        Note(Order about) {
            this.about = about; // refers to the key
        }
    }

    static class Store {
        private static final Map<Integer, Order> CACHE = new HashMap<>();
        private static final Map<Integer, Order> OTHER = new HashMap<>();

        static Map<Integer, Order> cache() {
            return CACHE;
        }
    }

    static final List<Order> HANDED = new ArrayList<>();
    static final List<Order> REFERRED = new ArrayList<>();
    static final Order[] SLOTS = new Order[COUNT];
    static final ThreadLocal<StringBuilder> LOG = ThreadLocal.withInitial(StringBuilder::new);
    static final Bus BUS = Bus.open();
    static final Map<Order, Note> NOTES = new WeakHashMap<>();
    static final CompletableFuture<Object> STOP = new CompletableFuture<>();
    static final Bus.Meters METERS = new Bus.Meters();
    static final InitialContextFactory DRIVER = new Bus.Driver();
    static final ThreadLocal<Consumer<Object>> SYMBOLS = ThreadLocal.withInitial(Bus.Symbols::new);
    static final List<Runnable> TASKS = new ArrayList<>();
    static Order[] copied = {};

    static void remember(int key, boolean isOther) {
        Map<Integer, Order> chosen = Store.cache();
        Store.OTHER.put(0, null);
        chosen.put(key, isOther ? null : new Order()); // fills the cache
    }

    static void expire(int key) {
        Store.CACHE.remove(key); // empties the cache
    }

    static void fill(long unused, List<Order> list) {
        list.add(new Order()); // fills what it is handed
    }

    static void connect() throws NamingException {
        Context closed = DRIVER.getInitialContext(null);
        try {
            closed.hashCode();
        } finally {
            closed.close();
        }
        DRIVER.getInitialContext(null); // never closes
    }

    static void plan(Banner banner, Order order) {
        if (banner != null) {
            TASKS.add(() -> banner.hashCode());
        }
        TASKS.add(() -> order.hashCode()); // captures what piles up
    }

    static void work(int number) throws NamingException {
        connect();
        plan(null, new Order());
        SYMBOLS.get().accept(new Order()); // feeds its thread's library
        remember(number, false);
        fill(0, HANDED); // hands a list over
        Consumer<Order> sink = REFERRED::add; // refers to a method
        sink.accept(new Order());
        SLOTS[number] = new Order(); // fills a slot
        LOG.get().append(new char[SIZE]); // appends for its thread
        copied = Arrays.copyOf(copied, number + 1); // makes a longer copy
        copied[number] = new Order(); // fills the copy
        if (number == 0) {
            BUS.subscribe(new Banner());
        }
        BUS.subscribe(new Order()); // subscribes
        METERS.count("all".trim());
        METERS.timer(Integer.toString(number)); // asks for a timer
        Order key = new Order();
        NOTES.put(key, new Note(key)); // fills a weak map
        Order awaited = new Order();
        CompletableFuture.anyOf(STOP, new CompletableFuture<>()) // waits for either
                .thenRun(awaited::hashCode);
        Order order = new Order();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> order.hashCode())); // adds a hook
    }

    public static void main(String[] args) throws Exception {
        List<Order> local = new LinkedList<>();
        List<Order> innocent = new ArrayList<>();
        HotSpotDiagnosticMXBean vm = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        for (int number = 0; number < COUNT; number++) {
            if (number == 2) {
                vm.dumpHeap(args[0], true);
            }
            work(number);
            innocent.add(null);
            local.add(new Order()); // fills a local
        }
        vm.dumpHeap(args[1], true);
        Runtime.getRuntime().halt(COUNT - local.size());
    }
}
