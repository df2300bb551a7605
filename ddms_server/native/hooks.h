// What `hooks.c` and the files that watch other ways to allocate ask of each other.
#include <stddef.h>
#include <stdint.h>

// Any other model may allocate at a thread's first use.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

// The functions of one allocator, to which hooks pass their calls on.
struct malloc_family {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t), *(*aligned_alloc)(size_t, size_t);
    void *(*valloc)(size_t), *(*pvalloc)(size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void (*free)(void *);
};

// Does nothing unless the program is linked with CPython 3.5 or later.
void watch_python(void);

// Makes the loader give the hooks to every plugin. The hooks must have found the allocator first.
void watch_plugins(void);

// In a forked child: have the collector check the plugins that the parent could not.
void tell_of_inherited_plugins(void);

// Between these two, malloc's blocks go unsampled: the allocator above it has its own sampled.
struct paused_sampling {
    int64_t countdown;
    _Bool was_in_hook;
};
struct paused_sampling before_own_allocation(void);
void *after_own_allocation(struct paused_sampling paused, void *block, size_t size);

void before_own_free(const void *block);

// Return what `reallocate` does, and report the old block as freed unless that fails.
void *resize_with(void *(*reallocate)(void *, size_t), void *old, size_t size);

// Wait until the collector has read every record.
void let_collector_catch_up(void);

// Wait until the collector has read every record, and then the memory map.
void let_collector_read_map(void);
