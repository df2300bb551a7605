package org.apache.tiny;

import java.util.ArrayList;
import java.util.List;

/** A library, whose list is reached through an interface and a subclass. */
public interface Bus {
    void subscribe(Object listener);

    static Bus open() {
        return new LocalBus();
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
