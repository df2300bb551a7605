package org.apache.tiny;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A library, whose list is reached through an interface and a subclass. */
public interface Bus {
    void subscribe(Object listener);

    static Bus open() {
        return new LocalBus();
    }

    class Timer {
        final byte[] buckets = new byte[4000];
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
