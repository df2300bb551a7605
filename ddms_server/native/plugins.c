// Follows the libraries that a program loads and unloads as it runs.
//
// A plugin opened with RTLD_DEEPBIND searches its own dependencies first, so it finds libc's malloc
// and not the preloaded one. So does dlsym with a handle. We therefore point libc's own symbols at
// hooks that call the functions which they named. Every search still ends in the same file as it
// would without us, and every block goes to the same allocator.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "exports.h"
#include "hooks.h"
#include "notices.h"

static struct link_map *own_file, *allocator_file;

// libc's allocator, in a program that has another, such as jemalloc. A plugin may still use libc's.

static struct malloc_family libc;

// A file's code lies between its start and its dynamic section. Unlike dladdr, this takes no lock.
static bool is_code_of(const struct link_map *file, const void *address) {
    return file->l_addr <= (uintptr_t)address && address < (void *)file->l_ld;
}

// Say whether a call comes from the program's allocator, which then only wraps libc's. The hooks
// above it count that block. After a tail call, the caller is ours.
static bool is_passed_on(const void *caller) {
    return is_code_of(allocator_file, caller) || is_code_of(own_file, caller);
}

#define RETURN_SAMPLED(call, size)                                  \
    if (is_passed_on(__builtin_return_address(0))) return call;     \
    struct paused_sampling paused = before_own_allocation();        \
    return after_own_allocation(paused, call, size)

static void *libc_malloc(size_t size) { RETURN_SAMPLED(libc.malloc(size), size); }

static void *libc_calloc(size_t count, size_t size) {
    RETURN_SAMPLED(libc.calloc(count, size), count * size);
}

static void *libc_memalign(size_t alignment, size_t size) {
    RETURN_SAMPLED(libc.memalign(alignment, size), size);
}

static void *libc_aligned_alloc(size_t alignment, size_t size) {
    RETURN_SAMPLED(libc.aligned_alloc(alignment, size), size);
}

static void *libc_valloc(size_t size) { RETURN_SAMPLED(libc.valloc(size), size); }

static void *libc_pvalloc(size_t size) { RETURN_SAMPLED(libc.pvalloc(size), size); }

static void *libc_realloc(void *old, size_t size) {
    if (is_passed_on(__builtin_return_address(0))) return libc.realloc(old, size);
    void *block = resize_with(libc.realloc, old, size);
    return after_own_allocation(before_own_allocation(), block, size);
}

static int libc_posix_memalign(void **block, size_t alignment, size_t size) {
    if (is_passed_on(__builtin_return_address(0))) return libc.posix_memalign(block, alignment, size);
    struct paused_sampling paused = before_own_allocation();
    int error = libc.posix_memalign(block, alignment, size);
    after_own_allocation(paused, error ? NULL : *block, size);
    return error;
}

static void libc_free(void *block) {
    before_own_free(block);
    libc.free(block);
}

// Loading and unloading. The collector finds names through our memory map and the files in it. So it
// must open a library before the program can delete it, and be done with it before it is replaced.

static struct {
    __typeof__(dlopen) *dlopen;
    __typeof__(dlmopen) *dlmopen;
    __typeof__(dlclose) *dlclose;
} real;

static THREAD_LOCAL bool is_opening, is_opening_deeply;

static void find_loader(void) {
#define FIND(name) real.name = real.name ? real.name : dlsym(RTLD_NEXT, #name)
    FIND(dlopen), FIND(dlmopen), FIND(dlclose);
}

// Tell of each library whose malloc a deeply bound plugin could call with no hook in between.
static void tell_of_unhooked_mallocs(void) {
    for (struct link_map *file = _r_debug.r_map->l_next; file; file = file->l_next) {
        void *its_malloc = exported_by(file, "malloc");
        bool is_loader = file->l_addr == getauxval(AT_BASE);  // it had one until glibc 2.32
        if (its_malloc && !is_loader && !is_code_of(own_file, its_malloc))
            tell_of_deeply_bound_malloc(file->l_name);
    }
}

// A plugin that was linked with -nostartfiles does not call `__gmon_start__`. The collector then
// looks for it in our map; as it may be gone soon, it is also checked at a dlclose and at the exit.
// The count is of the deep openings that have not been checked.
static atomic_int unchecked_openings;
static _Atomic pid_t last_opener;

static void count_unchecked(int change) {
    unchecked_openings += change;
    if (allocator_file) tell_of_unchecked_openings(change, allocator_file->l_name);
}

void tell_of_inherited_plugins(void) {
    if (unchecked_openings > 0) count_unchecked(atomic_exchange(&unchecked_openings, 0));
}

// For dl_iterate_phdr, which holds the list of files still meanwhile. One call is enough.
static int check_all_files(struct dl_phdr_info *file, size_t size, void *unused) {
    tell_of_unhooked_mallocs();
    return 1;
}

__attribute__((destructor)) static void check_silent_plugins(void) {
    // A fork may have inherited the list's lock from a thread that it does not have.
    if (own_file && unchecked_openings > 0 && last_opener == getpid())
        dl_iterate_phdr(check_all_files, NULL);
}

static void before_opening(int flags) {
    find_loader();
    is_opening = true;
    is_opening_deeply = flags & RTLD_DEEPBIND;
    if (is_opening_deeply) {
        count_unchecked(+1);
        last_opener = getpid();
    }
}

// These two must end in tail calls: the return address decides whose RUNPATH and $ORIGIN apply.

EXPORT void *dlopen(const char *path, int flags) {
    before_opening(flags);
    return real.dlopen(path, flags);
}

EXPORT void *dlmopen(Lmid_t namespace, const char *path, int flags) {
    before_opening(flags);
    if (namespace != LM_ID_BASE && path) tell_of_namespace(path);
    return real.dlmopen(namespace, path, flags);
}

EXPORT int dlclose(void *library) {
    find_loader();
    check_silent_plugins();
    let_collector_catch_up();
    int result = real.dlclose(library);
    let_collector_read_map();
    return result;
}

// A library's start-up code calls this, if it is defined, before any constructor; it is meant for
// gprof. By then dlopen has mapped every new file, and it still holds the loader's lock.
EXPORT void __gmon_start__(void) {
    if (!is_opening || !own_file) return;
    is_opening = false;
    if (is_opening_deeply) {
        tell_of_unhooked_mallocs();
        count_unchecked(-1);
    }
    tell_of_unseen_new();
    let_collector_read_map();
}

// Point the export that a preloaded hook calls at that hook, and return the file that has it.
static struct link_map *redirect_to_hook(const char *name) {
    struct link_map *file = file_at(dlsym(RTLD_NEXT, name));
    if (file) redirect_export(file, name, exported_by(own_file, name));
    return file;
}

void watch_plugins(void) {
    find_loader();
    own_file = file_at(watch_plugins);
    allocator_file = file_at(dlsym(RTLD_NEXT, "malloc"));
    redirect_to_hook("dlopen"), redirect_to_hook("dlmopen"), redirect_to_hook("dlclose");

    struct link_map *libc_file = file_at(dlsym(RTLD_NEXT, "gnu_get_libc_version"));
#define WATCH(name)                                             \
    if (redirect_to_hook(#name) != libc_file && libc_file) {    \
        libc.name = exported_by(libc_file, #name);              \
        redirect_export(libc_file, #name, libc_##name);         \
    }
    WATCH(free) WATCH(realloc) WATCH(malloc) WATCH(calloc) WATCH(memalign)
    WATCH(aligned_alloc) WATCH(posix_memalign) WATCH(valloc) WATCH(pvalloc)
}
