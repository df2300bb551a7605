import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.ref.SoftReference;
import java.time.Instant;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Fills a heap as a booking system would, and dumps it: `java Airline.java SCALE FILE`.
 *
 * At scale 1 the dump has 1 GB and about 18.6 million objects. It has what makes analysis slow: small
 * objects, references that lead anywhere, objects with several holders, and a list two million deep.
 */
public class Airline {
    record Flight(String number, String route, byte[] seatMap) {}

    record Leg(Flight flight, int seat, long fareCents) {}

    record Booking(long number, Passenger passenger, Leg[] legs, Instant made) {}

    /** No record, since a record's hash would go round through its bookings for ever. */
    static class Passenger {
        long number;
        String name, phone;
        Map<String, String> wishes;
        final List<Booking> bookings = new ArrayList<>();
    }

    record Change(Change previous, long serial, Passenger passenger) {}

    static final List<String> WISHES = List.of("meal", "seat", "language");

    static Airline airline;

    final Map<String, Flight> flights = new ConcurrentHashMap<>();
    final Map<Long, Passenger> passengers = new HashMap<>();
    final List<Passenger> mailingList = new ArrayList<>();
    final Map<Passenger, Integer> sessions = new WeakHashMap<>();
    final SortedMap<Long, Booking> unpaid = new TreeMap<>();
    final Deque<String> searches = new LinkedList<>();
    final List<SoftReference<byte[]>> boardingPasses = new ArrayList<>();
    final List<Object> fareTables = new ArrayList<>();
    Change lastChange;

    private final Random random = new Random(1);
    private final double scale;
    private long bookingCount;

    Airline(double scale) {
        this.scale = scale;
        List<Flight> timetable = new ArrayList<>();
        for (int number = 0; number < scaled(100_000); number++) timetable.add(addFlight(number));
        for (int number = 0; number < scaled(515_000); number++) addPassenger(number, timetable);
        for (int serial = 0; serial < scaled(2_050_000); serial++) {
            Passenger passenger = serial % 4 == 0 ? anyOf(mailingList) : null;
            lastChange = new Change(lastChange, serial, passenger);
        }
        for (int i = 0; i < scaled(300_000); i++) searches.add("to=" + word() + "&adults=1");
        for (int i = 0; i < scaled(2_000); i++) boardingPasses.add(new SoftReference<>(noise(4096)));
        for (int i = 0; i < scaled(40); i++) {
            fareTables.add(noise(1_300_000));
            fareTables.add(new long[160_000]);
        }
    }

    private Flight addFlight(int number) {
        String route = word() + (number % 10 == 0 ? " \u2192 " : " to ") + word();
        Flight flight = new Flight("DD" + number, route, noise(random.nextInt(40, 220)));
        flights.put(flight.number(), flight);
        return flight;
    }

    private void addPassenger(long number, List<Flight> timetable) {
        Passenger passenger = new Passenger();
        passenger.number = number;
        passenger.name = word() + " " + word();
        passenger.phone = "+44 20 7946 " + number;
        if (number % 2 == 0) passenger.wishes = someWishes();
        for (int left = random.nextInt(6); left > 0; left--) book(passenger, timetable);
        passengers.put(number, passenger);
        mailingList.add(passenger);
        if (number % 10 == 0) sessions.put(passenger, random.nextInt(100));
    }

    private Map<String, String> someWishes() {
        Map<String, String> wishes = new HashMap<>(4);
        for (String wish : WISHES) wishes.put(wish, "option" + random.nextInt(40));
        return wishes;
    }

    private void book(Passenger passenger, List<Flight> timetable) {
        Leg[] legs = new Leg[random.nextInt(1, 5)];
        Arrays.setAll(legs, i -> new Leg(anyOf(timetable), random.nextInt(300), random.nextInt(90_000)));
        Instant made = Instant.ofEpochSecond(1_700_000_000L + random.nextInt(10_000_000));
        Booking booking = new Booking(bookingCount++, passenger, legs, made);
        passenger.bookings.add(booking);
        if (booking.number() % 8 == 0) unpaid.put(booking.number(), booking);
    }

    private int scaled(int count) {
        return (int) (count * scale);
    }

    private <T> T anyOf(List<T> list) {
        return list.get(random.nextInt(list.size()));
    }

    private String word() {
        return Integer.toString(random.nextInt(Integer.MAX_VALUE), Character.MAX_RADIX);
    }

    private byte[] noise(int length) {
        byte[] bytes = new byte[length];
        random.nextBytes(bytes);
        return bytes;
    }

    public static void main(String[] arguments) throws IOException {
        airline = new Airline(Double.parseDouble(arguments[0]));
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(arguments[1], true);
    }
}
