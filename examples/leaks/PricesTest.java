import java.util.ArrayList;
import java.util.List;
import org.junit.Test;

/** The second test fails, and names `PricesTest.LISTENERS`. */
public class PricesTest {
    static final List<Object> LISTENERS = new ArrayList<>();

    static AutoCloseable watchPrices() {
        Object listener = new Object();
        LISTENERS.add(listener);
        return () -> LISTENERS.remove(listener);
    }

    @Test
    public void aClosedWatchLeavesNothing() throws Exception {
        NoLeaks.assertNoLeaks(() -> watchPrices().close(), "--rounds", "200");
    }

    @Test
    public void aForgottenWatchLeavesNothing() throws Exception {
        NoLeaks.assertNoLeaks(() -> watchPrices(), "--rounds", "200");
    }
}
