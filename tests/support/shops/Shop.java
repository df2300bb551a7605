import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A server that takes 100 orders for each connection. Its arguments: a habit, and healthy MB. */
public class Shop {
    static final List<Object> ORDERS = new ArrayList<>();
    static final Map<Integer, byte[]> CATALOG = new HashMap<>();

    static class Order {
        final byte[] note = new byte[400];
    }

    static void takeOrders(String habit) {
        List<Order> orders = new ArrayList<>();
        while (orders.size() < 100) orders.add(new Order());
        if (habit.equals("leaky")) ORDERS.addAll(orders);
        if (habit.equals("tiny")) ORDERS.add(new Object());
    }

    public static void main(String[] arguments) throws Exception {
        int products = Integer.parseInt(arguments[1]) * 1000;
        while (CATALOG.size() < products) CATALOG.put(CATALOG.size(), new byte[930]);
        ServerSocket server = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
        System.out.println(server.getLocalPort());
        while (true) {
            try (Socket connection = server.accept()) {
                takeOrders(arguments[0]);
                connection.getOutputStream().write("done\n".getBytes());
            }
        }
    }
}
