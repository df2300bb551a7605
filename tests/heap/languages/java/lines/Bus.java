package org.apache.tiny;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.Hashtable;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import javax.naming.*;
import javax.naming.spi.InitialContextFactory;

/** A library, whose list is reached through an interface and a subclass. */
public interface Bus {
    void subscribe(Object listener);

    static Bus open() {
        return new LocalBus();
    }

    class Timer {
        final byte[] buckets = new byte[4000];
    }

    /** It is used through an interface of the JDK's, as a JDBC driver is. */
    class Driver implements InitialContextFactory {
        private static final List<Timer> OPENED = new ArrayList<>();

        @Override
        public Context getInitialContext(Hashtable<?, ?> terms) throws NamingException {
            OPENED.add(new Timer());
            return new InitialContext();
        }
    }

    /** Anything may be a Consumer, so the calls of one cannot be told by their type. */
    class Symbols implements Consumer<Object> {
        private final List<Object> met = new ArrayList<>();

        @Override
        public void accept(Object symbol) {
            met.add(symbol);
        }
    }

    class Meters {
        private final Map<String, Object> byName = new HashMap<>();

        public void count(String name) {
            register(name, null);
        }

        public Timer timer(String name) {
            return (Timer) register(name, Timer.class);
        }

        private Object register(String name, Class<?> kind) {
            return byName.computeIfAbsent(name, absent -> kind == null ? 1 : new Timer());
        }
    }
}

abstract class BaseBus implements Bus {
    private final List<Object> listeners = new ArrayList<>();

    void keep(Object listener) {
        listeners.add(listener); // keeps a listener
    }
}

class LocalBus extends BaseBus {
    @Override
    public void subscribe(Object listener) {
        keep(listener); // relays a listener
    }
}
