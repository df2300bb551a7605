// Tells the collector what goes unprofiled: allocators that bypass the hooks, and programs that are
// started but never load them. What may follow a vfork here must allocate nothing.
#define _GNU_SOURCE
#include "notices.h"

#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "exports.h"

enum kind {
    STARTED, FORKED, WILL_EXEC, EXEC_FAILED, SPAWNED,
    OWN_MALLOC, OWN_NEW, DEEP_MALLOC, NAMESPACE,  // the losses
    UNCHECKED,  // in place of a child, it has the change in the number of unchecked openings
    KIND_COUNT,
};
enum { PATIENCE_SECONDS = 1, NAME_SIZE = 64 };

struct sockaddr_un collector = {AF_UNIX, ""};
socklen_t collector_length;

static void copy_file_name(char name[NAME_SIZE], const char *path) {
    const char *slash = strrchr(path, '/');
    strncpy(name, slash ? slash + 1 : path, NAME_SIZE - 1);
}

// Raw system calls are used where libc's are cancellation points.
static void tell(enum kind kind, pid_t child, const char *path) {
    if (!collector_length) return;
    struct {
        int32_t kind, child;
        char name[NAME_SIZE];
    } notice = {kind, child, ""};
    copy_file_name(notice.name, path);
    int saved_errno = errno, fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct timeval limit = {PATIENCE_SECONDS, 0};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    TEMP_FAILURE_RETRY(
        syscall(SYS_sendto, fd, &notice, sizeof notice, MSG_NOSIGNAL, &collector, collector_length));
    syscall(SYS_close, fd);
    errno = saved_errno;
}

void tell_of_start(void) { tell(STARTED, 0, ""); }

void tell_of_fork(void) { tell(FORKED, 0, ""); }

// For each kind of loss, the file that last caused it, or "".
static char losses[KIND_COUNT][NAME_SIZE];

static void tell_of_loss(enum kind kind, const char *path) {
    copy_file_name(losses[kind], path);
    tell(kind, 0, path);
}

void tell_of_inherited_losses(void) {
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        if (*losses[kind]) tell(kind, 0, losses[kind]);
}

void tell_of_deeply_bound_malloc(const char *library) { tell_of_loss(DEEP_MALLOC, library); }

void tell_of_unchecked_openings(int change, const char *allocator) {
    tell(UNCHECKED, change, allocator);
}

void tell_of_namespace(const char *library) { tell_of_loss(NAMESPACE, library); }

// The file that defines a function. A program's stub for another file's function does not count.
static struct link_map *file_of(void *function) {
    Dl_info unused;
    ElfW(Sym) *symbol = NULL;
    dladdr1(function, &unused, (void **)&symbol, RTLD_DL_SYMENT);
    return symbol && symbol->st_shndx != SHN_UNDEF ? file_at(function) : NULL;
}

static bool is_cxx(const struct link_map *file) {
    const char *names = table_of(file, DT_STRTAB);
    for (const ElfW(Dyn) *each = file->l_ld; each && each->d_tag; each++)
        if (each->d_tag == DT_NEEDED && strstr(names + each->d_un.d_val, "c++.so")) return true;
    return false;
}

// jemalloc's operator new does not call its malloc. That is no loss until C++ code is loaded.
static struct link_map *allocator_with_new;

void tell_of_unseen_new(void) {
    if (!allocator_with_new || *losses[OWN_NEW]) return;
    struct link_map *user = _r_debug.r_map;
    while (user && (user == allocator_with_new || !is_cxx(user))) user = user->l_next;
    if (user) tell_of_loss(OWN_NEW, allocator_with_new->l_name);
}

void tell_of_unseen_allocator(void *real_malloc) {
    struct link_map *allocator = file_of(real_malloc), *program = _r_debug.r_map;
    if (file_of(dlsym(RTLD_DEFAULT, "malloc")) == program) {
        tell_of_loss(OWN_MALLOC, program_invocation_name);
    } else if (file_of(dlsym(RTLD_DEFAULT, "_Znwm")) == allocator) {
        allocator_with_new = allocator;
        tell_of_unseen_new();
    }
    dlerror(), dlerror();  // the first takes the message of a failed search, and the second frees it
}

// libc's ways to start a program do not call each other through the linker, so each is replaced.
// It passes on to its namesake, since a program or another library may define the others in its terms.

static struct {
    __typeof__(execve) *execve, *execvpe;
    __typeof__(execv) *execv, *execvp;
    __typeof__(fexecve) *fexecve;
    __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
} real;

// Another library's constructor may start a program before this has run.
__attribute__((constructor)) static void resolve(void) {
#define FIND(name) real.name = real.name ? real.name : dlsym(RTLD_NEXT, #name)
    FIND(execve), FIND(execvpe), FIND(execv), FIND(execvp), FIND(fexecve);
    FIND(posix_spawn), FIND(posix_spawnp);
}

static void before_exec(const char *path) {
    resolve();
    tell(WILL_EXEC, 0, path);
}

static int after_exec(int failure) {
    tell(EXEC_FAILED, 0, "");
    return failure;
}

EXPORT int execve(const char *path, char *const words[], char *const variables[]) {
    before_exec(path);
    return after_exec(real.execve(path, words, variables));
}

EXPORT int execvpe(const char *name, char *const words[], char *const variables[]) {
    before_exec(name);
    return after_exec(real.execvpe(name, words, variables));
}

EXPORT int fexecve(int fd, char *const words[], char *const variables[]) {
    before_exec(words[0] ? words[0] : "");
    return after_exec(real.fexecve(fd, words, variables));
}

EXPORT int execv(const char *path, char *const words[]) {
    before_exec(path);
    return after_exec(real.execv(path, words));
}

EXPORT int execvp(const char *name, char *const words[]) {
    before_exec(name);
    return after_exec(real.execvp(name, words));
}

// A list of arguments cannot be passed on, so it becomes `words`. For execle, the variables follow.

static size_t count_with_null(const char *first, va_list rest) {
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, const char *)) count++;
    va_end(counted);
    return count;
}

#define LISTED(name, call)                                                      \
    EXPORT int name(const char *path, const char *first, ...) {                 \
        va_list rest;                                                           \
        va_start(rest, first);                                                  \
        size_t count = count_with_null(first, rest);                            \
        char *words[count];                                                     \
        words[0] = (char *)first;                                               \
        for (size_t at = 1; at < count; at++) words[at] = va_arg(rest, char *); \
        before_exec(path);                                                      \
        int failure = call;                                                     \
        va_end(rest);                                                           \
        return after_exec(failure);                                             \
    }
LISTED(execl, real.execv(path, words))
LISTED(execlp, real.execvp(path, words))
LISTED(execle, real.execve(path, words, va_arg(rest, char **)))

// `versions.map` keeps these from programs built for an older posix_spawn, which also ran scripts.
#define SPAWNING(name)                                                                       \
    EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, \
                    const posix_spawnattr_t *attributes, char *const words[],                \
                    char *const variables[]) {                                               \
        pid_t unwanted, *child = pid ? pid : &unwanted;                                      \
        resolve();                                                                           \
        int error = real.name(child, path, actions, attributes, words, variables);           \
        if (!error) tell(SPAWNED, *child, path);                                             \
        return error;                                                                        \
    }
SPAWNING(posix_spawn)
SPAWNING(posix_spawnp)
