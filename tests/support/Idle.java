/** Says "running", then echoes its input. */
public class Idle {
    public static void main(String[] arguments) throws Exception {
        System.out.println("running");
        for (int next; (next = System.in.read()) >= 0; ) {
            System.out.write(next);
            System.out.flush();
        }
    }
}
