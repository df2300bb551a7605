// Shows the hooks the blocks of CPython's own allocator, which takes small ones from mapped arenas.
//
// The allocator is wrapped, as tracemalloc wraps it. PYTHONMALLOC=malloc would be simpler, but the
// program would see it, `python -I` ignores it, and a free-threaded Python will not start with it.
#include "hooks.h"

// CPython's PyMemAllocatorDomain, PyMemAllocatorEx and PyObjectArenaAllocator.
enum domain { MEMORY = 1, OBJECTS = 2 };
struct allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *old, size_t size);
    void (*free)(void *context, void *block);
};
struct arena_allocator {
    void *context;
    void *(*map)(void *context, size_t size);
    void (*unmap)(void *context, void *arena, size_t size);
};

#define NULL_UNLESS_PYTHON __attribute__((weak, visibility("default")))
NULL_UNLESS_PYTHON void PyMem_GetAllocator(enum domain, struct allocator *);
NULL_UNLESS_PYTHON void PyMem_SetAllocator(enum domain, struct allocator *);
NULL_UNLESS_PYTHON void PyObject_GetArenaAllocator(struct arena_allocator *);
NULL_UNLESS_PYTHON void PyObject_SetArenaAllocator(struct arena_allocator *);
NULL_UNLESS_PYTHON void *PyMem_RawCalloc(size_t, size_t);  // new in 3.5, as `allocator.calloc` is

static struct allocator wrapped[OBJECTS + 1];
static struct arena_allocator arenas;

static void *watched_malloc(void *context, size_t size) {
    struct allocator *real = context;
    struct paused_sampling paused = before_own_allocation();
    return after_own_allocation(paused, real->malloc(real->context, size), size);
}

static void *watched_calloc(void *context, size_t count, size_t size) {
    struct allocator *real = context;
    struct paused_sampling paused = before_own_allocation();
    return after_own_allocation(paused, real->calloc(real->context, count, size), count * size);
}

// The old block is reported first, since another thread may get its address at once.
static void *watched_realloc(void *context, void *old, size_t size) {
    struct allocator *real = context;
    before_own_free(old);
    struct paused_sampling paused = before_own_allocation();
    return after_own_allocation(paused, real->realloc(real->context, old, size), size);
}

static void watched_free(void *context, void *block) {
    struct allocator *real = context;
    before_own_free(block);
    real->free(real->context, block);
}

static void wrap(enum domain domain) {
    struct allocator *real = &wrapped[domain];
    struct allocator watched = {real, watched_malloc, watched_calloc, watched_realloc, watched_free};
    PyMem_GetAllocator(domain, real);
    PyMem_SetAllocator(domain, &watched);
}

// Python chooses its allocator as it starts, by PYTHONMALLOC or -X dev, which would undo an earlier
// wrapping. By the time that it maps its first arena it has chosen, and it still has one thread.
static void *map_first_arena(void *context, size_t size) {
    PyObject_SetArenaAllocator(&arenas);
    wrap(MEMORY);
    wrap(OBJECTS);
    return arenas.map(context, size);
}

void watch_python(void) {
    if (!PyMem_RawCalloc || !PyObject_SetArenaAllocator) return;
    PyObject_GetArenaAllocator(&arenas);
    struct arena_allocator waiting = {arenas.context, map_first_arena, arenas.unmap};
    PyObject_SetArenaAllocator(&waiting);
}
