// What `python.c` and `hooks.c` ask of each other.
#include <stddef.h>
#include <stdint.h>

// Does nothing unless the program is linked with CPython 3.5 or later.
void watch_python(void);

// Between these two, malloc's blocks go unsampled: the allocator above it has its own sampled.
struct paused_sampling {
    int64_t countdown;
    _Bool was_in_hook;
};
struct paused_sampling before_own_allocation(void);
void *after_own_allocation(struct paused_sampling paused, void *block, size_t size);

void before_own_free(const void *block);
