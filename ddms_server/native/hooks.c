// Preloaded into a program: samples its allocations, and sends them by heapprofd's protocol.
//
// An allocation that is not sampled costs a thread-local subtraction, and its free one load.
// All else happens under one lock, so records enter the ring whole and in order. A forked child
// starts afresh, with a lock and a ring of its own, or else is not profiled.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "hooks.h"
#include "notices.h"

#define OUT_OF_LINE __attribute__((noinline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define relaxed(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

enum {
    HEAP_ID = 1,
    LONGEST_STACK = 128 << 10,
    MAIN_STACK_REACH = 8 << 20,
    FILTER_BITS = 18,
    SAMPLES_PER_DOUBLING = 8192,  // keeps a burst from costing the profile its accuracy
    SAMPLES_PER_IDLE_DOUBLING = 1024,  // if none of them has stayed live
    ENOUGH_LIVE_SAMPLES = 12000,       // for a standard error of 1% or so
    STEEPNESS = 4,                     // growth is steep if one sample in this many stays live
    WAIT_MICROSECONDS = 200,
    HANDSHAKE_SECONDS = 10,
    HIGH_DESCRIPTOR = 900,  // out of the way of the numbers that a program expects
    IDLE_COUNTDOWN = 1 << 24,
};

// The protocol. Each record begins with its type.

enum { FREE, MALLOC, HEAP_NAME };
enum { RING_FULL = 1 };

struct malloc_record {
    uint64_t type, sequence, size, sample_size, address, stack_pointer, time_ns, registers[34];
    uint32_t heap;
    uint8_t arch;
};
struct free_record {
    uint64_t type, sequence, address;
    uint32_t heap;
};
struct name_record {
    uint64_t type, interval;
    uint32_t heap;
    char name[64];
};
struct configuration {
    uint64_t default_interval, block_timeout_us, heap_count, adapt_below, adapt_up_to;
    struct {
        char name[64];
        uint64_t interval;
    } heaps[64];
    bool block, keep_after_fork, ignore_vfork, all_heaps;
};
struct ring {
    _Atomic uint64_t lock, read_pos, write_pos, blocked_us, failed_locks, error;
    _Atomic uint64_t shutting_down, reader_paused;
};
_Static_assert(sizeof(struct malloc_record) == 8 + 328, "Malloc");
_Static_assert(sizeof(struct free_record) == 8 + 24, "Free");
_Static_assert(sizeof(struct name_record) == 8 + 80, "HeapName");
_Static_assert(sizeof(struct configuration) == 4656, "ClientConfiguration");

extern void *__libc_stack_end;

static _Atomic enum { NEW, STARTING, ON, OFF } state;
static _Atomic uint64_t interval;  // 0 until the start, so that the first allocation brings it on
static _Atomic bool through_tcmalloc;
static pid_t owner;

// Kept from the start, since a server may write over its environment before it forks.
static bool follows_children;
static const char *heap_name;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct configuration config;
static struct ring *ring;
static char *ring_data;
static uint64_t ring_size, sequence;
static int socket_fd = -1;
static ino_t socket_inode;

static THREAD_LOCAL int64_t countdown;
static THREAD_LOCAL uint64_t random_state;
static THREAD_LOCAL bool in_hook;

// The sampled addresses: an open-addressed set, behind counters that need no lock to read.

static uintptr_t *slots;
static size_t slot_count, slots_used;
static _Alignas(4096) _Atomic uint32_t filter[1 << FILTER_BITS];

static inline uint64_t hash(uintptr_t address) { return address * 0x9e3779b97f4a7c15u; }

static inline _Atomic uint32_t *counter_of(uintptr_t address) {
    return &filter[hash(address) >> (64 - FILTER_BITS)];
}

static size_t home_of(uintptr_t address) { return (hash(address) >> 24) & (slot_count - 1); }

static size_t slot_of(uintptr_t address) {
    size_t at = home_of(address);
    while (slots[at] && slots[at] != address) at = (at + 1) & (slot_count - 1);
    return at;
}

static bool grow_set(void) {
    uintptr_t *old = slots;
    size_t old_count = slot_count, count = old ? 2 * old_count : 4096;
    void *fresh = mmap(NULL, count * sizeof *slots, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED) return false;
    madvise(fresh, count * sizeof *slots, MADV_DONTFORK);
    slots = fresh;
    slot_count = count;
    for (size_t at = 0; at < old_count; at++)
        if (old[at]) slots[slot_of(old[at])] = old[at];
    if (old) munmap(old, old_count * sizeof *slots);
    return true;
}

static bool remember(uintptr_t address) {
    if (2 * slots_used >= slot_count && !grow_set()) return false;
    size_t at = slot_of(address);
    if (!slots[at]) {
        slots[at] = address;
        slots_used++;
        ++*counter_of(address);
    }
    return true;
}

static bool forget(uintptr_t address) {
    size_t mask = slot_count - 1, hole = slot_of(address);
    if (!slots[hole]) return false;
    for (size_t at = (hole + 1) & mask; slots[at]; at = (at + 1) & mask) {
        if (((at - home_of(slots[at])) & mask) >= ((at - hole) & mask)) {
            slots[hole] = slots[at];
            hole = at;
        }
    }
    slots[hole] = 0;
    slots_used--;
    --*counter_of(address);
    return true;
}

static void forget_all(void) {
    slots = NULL;
    slot_count = slots_used = 0;
    if (madvise(filter, sizeof filter, MADV_DONTNEED)) memset(filter, 0, sizeof filter);
}

// The ring. Raw system calls are used where libc's are cancellation points.

static void stop(void) {
    state = OFF;
    interval = INT64_MAX;
}

// A program may close every descriptor, and get our number back for something of its own.
static bool socket_is_ours(void) {
    struct stat status;
    return !fstat(socket_fd, &status) && S_ISSOCK(status.st_mode) && status.st_ino == socket_inode;
}

// False if the collector has gone.
static bool wake_collector(void) {
    if (!socket_is_ours()) return true;
    long sent = syscall(SYS_sendto, socket_fd, "w", 1, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0);
    return sent == 1 || errno == EAGAIN || errno == EINTR;
}

static uint64_t room(void) { return ring_size - (ring->write_pos - ring->read_pos); }

// The timeout counts only the time in which the collector gets nowhere.
static bool wait_for_room(uint64_t wanted) {
    for (uint64_t waited = 0, before = room(), now; (now = room()) < wanted; before = now) {
        waited = now == before ? waited + WAIT_MICROSECONDS : 0;
        bool is_late = config.block_timeout_us && waited > config.block_timeout_us;
        if (!config.block || is_late || ring->shutting_down || !wake_collector()) {
            ring->error = RING_FULL;
            stop();
            return false;
        }
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = WAIT_MICROSECONDS * 1000}, NULL);
    }
    return true;
}

static void *reserve(size_t most) {
    if (state != ON || !wait_for_room(most + 16)) return NULL;
    return ring_data + (ring->write_pos & (ring_size - 1)) + 8;
}

static void commit(void *record, size_t length) {
    ((uint64_t *)record)[-1] = length;
    ring->write_pos += 8 + (length + 7) / 8 * 8;
    if (room() < ring_size / 4 * 3 && atomic_exchange(&ring->reader_paused, 0)) wake_collector();
}

static void send_name(const char *name) {
    struct name_record *record = reserve(sizeof *record);
    if (!record) return;
    *record = (struct name_record){HEAP_NAME, interval, HEAP_ID, ""};
    strcpy(record->name, name);
    commit(record, sizeof *record);
}

static void send_free_if_sampled(uintptr_t address) {
    struct free_record *record = forget(address) ? reserve(sizeof *record) : NULL;
    if (!record) return;
    *record = (struct free_record){FREE, ++sequence, address, HEAP_ID};
    commit(record, sizeof *record);
}

// The main stack is copied up to argv, and so without the environment. A thread's ends at its
// descriptor; but this may be a coroutine's stack, so the kernel copies it, and cannot fault.
static size_t copy_stack(void *to, uintptr_t from) {
    uintptr_t on_main = (uintptr_t)__libc_stack_end - from;
    uintptr_t length = on_main < MAIN_STACK_REACH ? on_main : (uintptr_t)pthread_self() - from;
    if (length > LONGEST_STACK) length = LONGEST_STACK;
    if (on_main >= MAIN_STACK_REACH) {
        struct iovec ours = {to, length}, theirs = {(void *)from, length};
        ssize_t copied = process_vm_readv(owner, &ours, 1, &theirs, 1, 0);
        if (copied > 0) return copied;
        length = 4096 - from % 4096;
    }
    memcpy(to, (void *)from, length);
    return length;
}

static OUT_OF_LINE void send_malloc(uintptr_t address, size_t size, uint64_t sample_size) {
    if (!remember(address)) return;
    struct malloc_record *record = reserve(sizeof *record + LONGEST_STACK);
    if (!record) return;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    *record = (struct malloc_record){MALLOC, ++sequence, size, sample_size, address, .heap = HEAP_ID,
                                     .time_ns = now.tv_sec * 1000000000ull + now.tv_nsec};
    // In DWARF's order; only those that a call preserves matter to an unwinder.
#if defined(__x86_64__)
    __asm__ volatile("movq %%rbx, 24(%0); movq %%rbp, 48(%0); movq %%rsp, 56(%0);"
                     "movq %%r12, 96(%0); movq %%r13, 104(%0); movq %%r14, 112(%0);"
                     "movq %%r15, 120(%0); 1: leaq 1b(%%rip), %%rax; movq %%rax, 128(%0)"
                     :: "r"(record->registers) : "rax", "memory");
    record->arch = 4;
    record->stack_pointer = record->registers[7];
#elif defined(__aarch64__)
    __asm__ volatile("stp x29, x30, [%0, #232]\n mov x9, sp\n 1: adr x10, 1b\n"
                     "stp x9, x10, [%0, #248]"
                     :: "r"(record->registers) : "x9", "x10", "memory");
    record->arch = 2;
    record->stack_pointer = record->registers[31];
#else
#error "only x86-64 and arm64 are supported"
#endif
    commit(record, sizeof *record + copy_stack(record + 1, record->stack_pointer));
}

// Adapting the interval. It doubles while the collector is behind. But what stays live makes up the
// peak and the leaks, so until there are enough live samples, those do not count towards a doubling,
// and steep growth brings back the first interval. It must be longer each time, which bounds the cost.

static struct {
    uint64_t first_interval, samples, live_at_change, last_live, most_live;
    int64_t growth, growth_wanted;
} adapting;

static int64_t bytes_to_next_sample(uint64_t mean);

static void change_interval(uint64_t changed) {
    adapting.samples = adapting.growth = 0;
    adapting.live_at_change = slots_used;
    interval = changed;
    if (changed > 1) countdown = bytes_to_next_sample(changed);
    send_name("");
}

static void adapt(void) {
    bool wants_more = slots_used < ENOUGH_LIVE_SAMPLES, is_new_high = slots_used > adapting.most_live;
    adapting.growth += STEEPNESS * (int64_t)(slots_used - adapting.last_live) - 1;
    if (adapting.growth < 0) adapting.growth = 0;
    if (is_new_high) adapting.most_live = slots_used;
    adapting.samples += !(wants_more && is_new_high);
    adapting.last_live = slots_used;

    bool is_idle = slots_used <= adapting.live_at_change + 1;
    bool is_due = adapting.samples >= (is_idle ? SAMPLES_PER_IDLE_DOUBLING : SAMPLES_PER_DOUBLING);
    bool may_grow = !config.adapt_up_to || interval < config.adapt_up_to;
    if (wants_more && interval > adapting.first_interval && adapting.growth >= adapting.growth_wanted) {
        adapting.growth_wanted *= 4;
        change_interval(adapting.first_interval);
    } else if (is_due && may_grow && room() < config.adapt_below) {
        change_interval(2 * interval);
    }
}

// The handshake.

static int exchange_with_collector(void) {
    socket_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval limit = {HANDSHAKE_SECONDS, 0};
    setsockopt(socket_fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(socket_fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    struct ucred peer;  // once our collector has died, another user could take its name
    if (connect(socket_fd, (void *)&collector, collector_length) ||
        getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ||
        peer.uid != geteuid())
        return -1;

    int fds[] = {open("/proc/self/maps", O_RDONLY), open("/proc/self/mem", O_RDONLY)};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fds)];
    } control = {{.cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), fds, sizeof fds);
    struct iovec body = {"x", 1};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1,
                             .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t done = sendmsg(socket_fd, &message, MSG_NOSIGNAL);
    close(fds[0]);
    close(fds[1]);
    if (done != 1) return -1;

    body = (struct iovec){&config, sizeof config};
    done = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC));
    if (done != sizeof config || !message.msg_controllen) return -1;
    memcpy(fds, CMSG_DATA(&control.header), sizeof *fds);
    return fds[0];
}

// The data is mapped twice in a row, so that a record can run over its end.
static bool map_ring(int fd) {
    struct stat status;
    size_t page = getpagesize();
    if (fstat(fd, &status)) return false;
    ring_size = status.st_size - page;
    char *base = mmap(NULL, page + 2 * ring_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int access = PROT_READ | PROT_WRITE, sharing = MAP_SHARED | MAP_FIXED;
    if (base == MAP_FAILED || mmap(base, page + ring_size, access, sharing, fd, 0) == MAP_FAILED ||
        mmap(base + page + ring_size, ring_size, access, sharing, fd, page) == MAP_FAILED)
        return false;
    madvise(base, page + 2 * ring_size, MADV_DONTFORK);
    ring = (struct ring *)base;
    ring_data = base + page;
    return true;
}

static bool connect_to_collector(void) {
    int ring_fd = exchange_with_collector();
    bool is_mapped = map_ring(ring_fd);
    close(ring_fd);
    int high = is_mapped ? fcntl(socket_fd, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR) : -1;
    if (high >= 0 || !is_mapped) {
        close(socket_fd);
        socket_fd = high;
    }
    struct stat status;
    if (!fstat(socket_fd, &status)) socket_inode = status.st_ino;
    return is_mapped;
}

static uint64_t interval_of(const char *heap) {
    for (size_t at = 0; at < config.heap_count && at < 64; at++)
        if (!strncmp(config.heaps[at].name, heap, 64)) return config.heaps[at].interval;
    return config.all_heaps ? config.default_interval : 0;
}

static bool begin_profile(void) {
    owner = getpid();
    if (!connect_to_collector() || !interval_of(heap_name)) return false;
    pthread_mutex_lock(&lock);
    interval = interval_of(heap_name);
    adapting = (__typeof__(adapting)){.first_interval = interval, .growth_wanted = 5 * STEEPNESS};
    state = ON;
    send_name(heap_name);
    pthread_mutex_unlock(&lock);
    return true;
}

static void after_fork_in_parent(void) {
    static _Atomic bool has_told;
    if (state == ON && !atomic_exchange(&has_told, true)) tell_of_fork();
}

// It connects at once, since a worker's next step is often to become another user. What it has
// inherited stays in its parent's profile.
static void after_fork_in_child(void) {
    int saved_errno = errno, cancel_state;
    bool is_followed = follows_children && state == ON && !in_hook;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    stop();
    if (socket_is_ours()) close(socket_fd);
    if (is_followed) {
        lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        forget_all();
        sequence = random_state = countdown = 0;
        if (begin_profile()) {
            tell_of_inherited_losses();
            tell_of_inherited_plugins();
        }
    }
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

static bool hook_into_tcmalloc(void);
static bool uses_tcmalloc(void);
static inline bool ready(void);

static void start(void) {
    __typeof__(relaxed(state)) expected = NEW;
    if (!environ || !atomic_compare_exchange_strong(&state, &expected, STARTING)) return;
    const char *name = getenv("DDMS_NATIVE_SOCKET"), *parent = getenv("DDMS_NATIVE_PARENT");
    if (name) {
        size_t length = strnlen(name, sizeof collector.sun_path - 1);
        memcpy(collector.sun_path + 1, name, length);
        collector_length = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    }
    tell_of_start();
    follows_children = !parent;
    heap_name = uses_tcmalloc() ? "tcmalloc" : "libc.malloc";
    if (name && (follows_children || atoi(parent) == getppid()) && begin_profile()) {
        through_tcmalloc = uses_tcmalloc() && hook_into_tcmalloc();
        if (!through_tcmalloc) tell_of_unseen_allocator(dlsym(RTLD_NEXT, "malloc"));
        watch_python();
        if (ready()) watch_plugins();
    } else {
        stop();
    }
}

// Sampling.

static int64_t bytes_to_next_sample(uint64_t mean) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15u;  // splitmix64
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    double uniform = (((bits ^ bits >> 31) >> 11) + 1) * 0x1p-53;
    return (int64_t)(log(uniform) / log1p(-1.0 / mean)) + 1;
}

// The bytes that an allocation stands for, which `countdown` has already been lowered by.
static uint64_t sample_size_of(size_t size, uint64_t mean) {
    if (size >= mean || mean == 1) return size;
    if (!random_state) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        random_state = hash(now.tv_nsec) ^ (uintptr_t)&countdown;
        countdown += bytes_to_next_sample(mean);
    }
    uint64_t hits = 0;
    for (; countdown <= 0; hits++) countdown += bytes_to_next_sample(mean);
    return hits * mean;
}

// The pid is checked because vfork and a raw clone run no fork handler.
static bool enter(void) {
    if (in_hook || state != ON || getpid() != owner) return false;
    in_hook = true;
    pthread_mutex_lock(&lock);
    return true;
}

static void leave(int saved_errno) {
    pthread_mutex_unlock(&lock);
    in_hook = false;
    errno = saved_errno;
}

__attribute__((constructor)) static void start_once(void) {
    int saved_errno = errno;
    in_hook = true;
    start();
    in_hook = false;
    errno = saved_errno;
}

// Apart from `start`, which may run inside an allocation that another handler's registration makes.
__attribute__((constructor)) static void handle_forks(void) {
    pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child);
}

static OUT_OF_LINE void consider(const void *block, size_t size) {
    if (in_hook) return;
    if (state == NEW) start_once();
    if (state != ON) {
        if (state == OFF) countdown = IDLE_COUNTDOWN;
        return;
    }
    int saved_errno = errno;
    uint64_t mean = interval, sample_size = sample_size_of(size, mean);
    if ((sample_size || mean == 1) && enter()) {
        send_malloc((uintptr_t)block, size, sample_size);
        if (state == ON) adapt();
        leave(saved_errno);
    }
}

static OUT_OF_LINE void report_free(const void *block) {
    int saved_errno = errno;
    if (!enter()) return;
    send_free_if_sampled((uintptr_t)block);
    leave(saved_errno);
}

static inline void on_allocation(const void *block, size_t size) {
    if (!block || likely(size < relaxed(interval) && (countdown -= size) > 0)) return;
    consider(block, size);
}

static inline bool may_be_sampled(const void *block) {
    return block && relaxed(*counter_of((uintptr_t)block));
}

// It comes before the real free, after which another thread may be given the address.
static inline void on_free(const void *block) {
    if (!likely(!may_be_sampled(block))) report_free(block);
}

// An allocator above malloc, as Python's is. It passes large blocks on, which must count only once.

struct paused_sampling before_own_allocation(void) {
    struct paused_sampling paused = {countdown, in_hook};
    in_hook = true;
    return paused;
}

void *after_own_allocation(struct paused_sampling paused, void *block, size_t size) {
    countdown = paused.countdown;
    in_hook = paused.was_in_hook;
    on_allocation(block, size);
    return block;
}

void before_own_free(const void *block) { on_free(block); }

// The lock keeps whoever is given the old address from reporting it before we have.
void *resize_with(void *(*reallocate)(void *, size_t), void *old, size_t size) {
    if (!may_be_sampled(old) || !enter()) return reallocate(old, size);
    void *block = reallocate(old, size);
    int saved_errno = errno;
    if (block || !size) send_free_if_sampled((uintptr_t)old);
    leave(saved_errno);
    return block;
}

// The program's allocator, whichever it is.

static struct malloc_family real;
static _Atomic bool is_resolved;

// dlsym may allocate while it looks for the allocator.
static _Alignas(16) char early_heap[4096];

static bool is_early(const void *block) {
    return (uintptr_t)block - (uintptr_t)early_heap < sizeof early_heap;
}

static void *early_allocation(size_t size) {
    static _Atomic size_t used;
    if (size >= sizeof early_heap) return NULL;
    size_t rounded = (size | 15) + 1, at = atomic_fetch_add(&used, rounded);
    return at + rounded <= sizeof early_heap ? early_heap + at : NULL;
}

static OUT_OF_LINE bool resolve(void) {
    static THREAD_LOCAL volatile bool is_resolving;
    if (is_resolving) return false;
    is_resolving = true;
#define FIND(name) real.name = dlsym(RTLD_NEXT, #name)
    FIND(malloc), FIND(calloc), FIND(realloc), FIND(free), FIND(memalign);
    FIND(aligned_alloc), FIND(posix_memalign), FIND(valloc), FIND(pvalloc);
    is_resolving = false;
    return is_resolved = true;
}

static inline bool ready(void) { return likely(is_resolved) || resolve(); }

static inline void *seen(void *block, size_t size) {
    if (!relaxed(through_tcmalloc)) on_allocation(block, size);
    return block;
}

EXPORT void *malloc(size_t size) {
    return ready() ? seen(real.malloc(size), size) : early_allocation(size);
}

EXPORT void *calloc(size_t count, size_t size) {
    return ready() ? seen(real.calloc(count, size), count * size) : early_allocation(count * size);
}

EXPORT void free(void *block) {
    if (is_early(block) || !ready()) return;
    if (!relaxed(through_tcmalloc)) on_free(block);
    real.free(block);
}

EXPORT void *realloc(void *old, size_t size) {
    if (is_early(old) || !ready()) {
        void *block = malloc(size);
        size_t most = old ? (size_t)(early_heap + sizeof early_heap - (char *)old) : 0;
        return block && old ? memmove(block, old, size < most ? size : most) : block;
    }
    if (relaxed(through_tcmalloc)) return real.realloc(old, size);
    return seen(resize_with(real.realloc, old, size), size);
}

EXPORT void *reallocarray(void *old, size_t count, size_t size) {
    if (!__builtin_mul_overflow(count, size, &size)) return realloc(old, size);
    errno = ENOMEM;
    return NULL;
}

EXPORT void *memalign(size_t alignment, size_t size) {
    return ready() ? seen(real.memalign(alignment, size), size) : NULL;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    return ready() ? seen(real.aligned_alloc(alignment, size), size) : NULL;
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size) {
    int error = ready() ? real.posix_memalign(block, alignment, size) : ENOMEM;
    if (!error) seen(*block, size);
    return error;
}

EXPORT void *valloc(size_t size) { return ready() ? seen(real.valloc(size), size) : NULL; }

EXPORT void *pvalloc(size_t size) { return ready() ? seen(real.pvalloc(size), size) : NULL; }

// tcmalloc has entry points that bypass malloc, such as its operator new. Its hooks see them all.

static bool uses_tcmalloc(void) {
    void *theirs = dlsym(RTLD_DEFAULT, "tc_malloc");
    if (!theirs) {
        dlerror(), dlerror();  // the first takes the message, and the second frees it
        return false;
    }
    return ready() && (theirs == real.malloc || theirs == dlsym(RTLD_DEFAULT, "malloc"));
}

static bool hook_into_tcmalloc(void) {
    int (*add_new)(void (*)(const void *, size_t)) = dlsym(RTLD_DEFAULT, "MallocHook_AddNewHook");
    int (*add_delete)(void (*)(const void *)) = dlsym(RTLD_DEFAULT, "MallocHook_AddDeleteHook");
    return add_new && add_delete && add_delete(on_free) && add_new(on_allocation);
}

// The collector finds names through our memory map, so it must catch up before code leaves that.

__attribute__((destructor)) void let_collector_catch_up(void) {
    int saved_errno = errno;
    if (!enter()) return;
    wait_for_room(ring_size);
    leave(saved_errno);
}

void let_collector_read_map(void) {
    int saved_errno = errno;
    if (!enter()) return;
    send_name("");  // at which it reads the map again
    if (state == ON) wait_for_room(ring_size);
    leave(saved_errno);
}
