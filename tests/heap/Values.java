import java.lang.ref.WeakReference;
import java.math.*;
import java.time.*;
import java.util.*;
import java.util.concurrent.*;

/** Prints what its statics hold, as Java sees it; then fills the heap in a thread of its own. */
public class Values {
    enum Status { NEW, PAID }

    static class Base { int id = 1; }

    static class Order extends Base {
        long id;
        Status status;
        String note = "n\u00e9e \u5546\ud83d\ude00";
        float share = 0.1f;
        double ratio = Double.NaN;
        char grade = 'A';
        boolean paid = true;
        Object nothing;

        Order(long id) {
            this.id = id;
            status = id % 3 == 0 ? Status.PAID : Status.NEW;
        }
    }

    /** Keys that collide, so that hash tables grow trees. */
    static class Key implements Comparable<Key> {
        final String name;
        Key(String name) { this.name = name; }
        public int hashCode() { return 7; }
        public int compareTo(Key other) { return name.compareTo(other.name); }
    }

    /** Its field hides the one in which HashMap counts. */
    static class Sized extends HashMap<Object, Object> { int size = -5; }

    static final List<Object> TEXTS = Arrays.asList(
        "plain", new StringBuilder("built"), 42, -7L, 1.5, true, 'c', Status.PAID,
        new BigInteger("-123456789012345678901234567890"), new BigDecimal("19.99"),
        new UUID(-1, 2), new java.io.File("/a/b"), LocalDate.of(2024, 2, 29), LocalTime.NOON,
        LocalDateTime.of(2024, 2, 29, 1, 2, 3, 4000), OffsetDateTime.parse("2024-02-29T01:02-03:30"),
        ZonedDateTime.parse("2024-02-29T01:02:03+01:00[Europe/Paris]"),
        ZonedDateTime.parse("2024-02-29T01:02Z"), Duration.ofMillis(-3_661_500), Duration.ZERO);
    static final byte[][] BYTES = {{'n', (byte) 0xC3, (byte) 0xA9, 'e', 0}, {'n', (byte) 0xC3}, {1, 2}};
    static final List<Object> COLLECTIONS = new ArrayList<>();
    static final List<Order> ORDERS = new ArrayList<>();
    static final List<Exception> ERRORS = new ArrayList<>();
    static final Map<Key, String> CACHE = new ConcurrentHashMap<>();
    static final int[] NUMBERS = {3, -1, 4};
    static final List<String> KEYS = new ArrayList<>();
    static WeakReference<Order> weak;
    static final Map<String, String> SESSION = Collections.singletonMap("coupon", "X");
    static int count = 12;

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 50; i++) KEYS.add("k" + i);
        for (int i = 0; i < 30; i++) ORDERS.add(new Order(i));
        for (String key : KEYS) CACHE.put(new Key(key), key);
        ERRORS.add(new IllegalStateException("no stock"));
        ERRORS.add(new java.io.IOException("\u001b[31m=1+1"));
        weak = new WeakReference<>(ORDERS.get(0));
        addCollections();
        for (Object each : TEXTS) System.out.println("text " + each);
        for (Object each : COLLECTIONS) {
            List<String> items = new ArrayList<>();
            Collection<?> all = each instanceof Map ? ((Map<?, ?>) each).entrySet() : (Collection<?>) each;
            for (Object item : all) items.add(String.valueOf(item));
            System.out.println("collection " + String.join(" ", items));
        }
        Thread worker = new Thread(Values::fill, "report-worker");
        worker.start();
        worker.join();
    }

    static void fill() {
        List<long[]> rows = new LinkedList<>();
        while (rows.add(new long[1 << 16]));
    }

    static void addCollections() {
        List<Collection<Object>> lists = Arrays.asList(
            new ArrayList<>(), new LinkedList<>(), new Vector<>(), new ArrayDeque<>(),
            new PriorityQueue<>(), new HashSet<>(), new LinkedHashSet<>(), new TreeSet<>(),
            new CopyOnWriteArrayList<>(), new CopyOnWriteArraySet<>(), new ArrayBlockingQueue<>(50),
            new LinkedBlockingQueue<>(), new LinkedBlockingDeque<>(), new ConcurrentLinkedQueue<>(),
            new ConcurrentLinkedDeque<>(), new PriorityBlockingQueue<>(), new LinkedTransferQueue<>(),
            new ConcurrentSkipListSet<>(), ConcurrentHashMap.newKeySet(),
            Collections.synchronizedList(new ArrayList<>()),
            Collections.newSetFromMap(new WeakHashMap<>()));
        for (Collection<Object> each : lists) {
            each.addAll(KEYS);
            if (each instanceof Queue) {  // so that rings wrap round
                for (int i = 0; i < 40; i++) each.add(((Queue<Object>) each).remove());
            }
            each.remove("k7");
        }
        List<Map<Object, Object>> maps = Arrays.asList(
            new HashMap<>(), new LinkedHashMap<>(), new TreeMap<>(), new Hashtable<>(),
            new Properties(), new WeakHashMap<>(), new IdentityHashMap<>(), new ConcurrentHashMap<>(),
            new ConcurrentSkipListMap<>(), Collections.synchronizedMap(new HashMap<>()), new Sized());
        for (Map<Object, Object> each : maps) {
            for (String key : KEYS) each.put(key, key.length());
            each.remove(KEYS.get(7));
        }
        COLLECTIONS.addAll(lists);
        COLLECTIONS.addAll(maps);
        for (Map<Object, Object> each : maps) {
            COLLECTIONS.addAll(Arrays.asList(each.keySet(), each.values(), each.entrySet()));
        }
        COLLECTIONS.addAll(Arrays.asList(
            Collections.nCopies(7, "a"), EnumSet.of(Status.PAID), KEYS.subList(3, 30).subList(2, 12),
            EnumSet.of(Character.UnicodeScript.LATIN, Character.UnicodeScript.UNKNOWN),
            new LinkedList<>(KEYS).subList(3, 30).subList(2, 12),
            new CopyOnWriteArrayList<>(KEYS).subList(3, 30)));
        COLLECTIONS.addAll(Arrays.asList(
            Arrays.asList("a", null), new LinkedList<>(Arrays.asList(null, "b")), new HashMap<>(),
            Collections.emptyList(), Collections.singleton("one"), Collections.singletonMap("k", "v"),
            Collections.unmodifiableSet(maps.get(0).keySet()),
            new EnumMap<>(Collections.singletonMap(Status.PAID, 3))));
        try {  // Java 9's, which this source level lacks
            for (Object[] items : new Object[][] {{"a"}, {"a", "b"}, {"a", "b", "c"}}) {
                for (Class<?> kind : Arrays.asList(List.class, Set.class)) {
                    COLLECTIONS.add(kind.getMethod("of", Object[].class).invoke(null, (Object) items));
                }
            }
            COLLECTIONS.add(Map.class.getMethod("copyOf", Map.class).invoke(null, maps.get(0)));
        } catch (ReflectiveOperationException onJava8) {
            return;
        }
    }
}
