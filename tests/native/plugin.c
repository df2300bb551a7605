// `run` leaks SIZE bytes in a function that is called NAME, and that only the file can name.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static void *volatile kept;

__attribute__((noipa)) static void NAME(void) { kept = malloc(SIZE); }

void run(void) { NAME(), kept = NULL; }

void release(void *block) { free(block); }

#ifdef OWN_MALLOC
void *malloc(size_t size) {
    static char pool[SIZE];
    return pool;
}
#endif

#ifdef EVERY_WAY
__attribute__((constructor)) static void at_load(void) { kept = malloc(33); }

// It holds 1,111,111 bytes, and prints whether they came from libc's allocator.
void every_way(void) {
    void *aligned;
    mallopt(M_MMAP_MAX, 0);
    int before = mallinfo().uordblks;
    free(malloc(5));
    kept = calloc(1, 1), kept = realloc(malloc(7), 10), kept = memalign(64, 100);
    kept = aligned_alloc(8, 1000), kept = valloc(10000), kept = pvalloc(100000);
    posix_memalign(&aligned, 64, 1000000);
    dprintf(1, "%s\n", mallinfo().uordblks - before > 1111111 ? "libc" : "another");
}
#endif
