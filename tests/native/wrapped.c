// wrapped ORDERS: two callers of one wrapper of malloc, of which one grows with ORDERS.
#include <stdlib.h>

static void *volatile sink;

__attribute__((noipa)) void *xmalloc(size_t size) { return sink = malloc(size); }

__attribute__((noipa)) void load_settings(void) { sink = xmalloc(5000000); }

static inline void take_order(void) {
    sink = xmalloc(1000);  // the leak
}

int main(int count, char **words) {
    load_settings();
    for (int orders = atoi(words[1]); orders--;) take_order();
}
