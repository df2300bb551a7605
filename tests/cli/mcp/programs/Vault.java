import java.util.*;

/** It reads a secret word and a secret number, and then leaks them for each further line. */
public class Vault {
    static final Map<String, List<Session>> TENANTS = new HashMap<>();

    static class Session {
        String token;
        long pin;
    }

    public static void main(String[] arguments) {
        Scanner input = new Scanner(System.in);
        String[] secrets = input.nextLine().split(" ");
        Thread.currentThread().setName(secrets[0]);
        TENANTS.put(secrets[0], new ArrayList<>());
        TENANTS.put("other", new ArrayList<>());
        System.out.println("running");
        while (input.hasNextLine()) {
            input.nextLine();
            for (int count = 0; count < 2000; count++) {
                Session session = new Session();
                session.token = String.join("-", Collections.nCopies(20, secrets[0] + count));
                session.pin = Long.parseLong(secrets[1]);
                TENANTS.get(secrets[0]).add(session); // leaks
            }
            System.out.println("done");
        }
    }
}
