// subject MODE [NUMBER]: programs whose allocations are known.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noipa))

static void *volatile sink;
static atomic_bool done;

OWN_FRAME void leak(long count) { while (count--) sink = malloc(1000); }

OWN_FRAME void churn(long count) {
    for (long n = 0; n < count; n++) free(sink = malloc(16 + n % 32 * 8));
}

OWN_FRAME void every_entry(void) {
    void *block = NULL;
    sink = malloc(0), sink = malloc(1), sink = calloc(2, 5), sink = realloc(NULL, 100);
    sink = reallocarray(NULL, 10, 100), sink = memalign(64, 10000), sink = aligned_alloc(32, 100000);
    assert(!posix_memalign(&block, 64, 1000000));
    sink = valloc(10000000), sink = pvalloc(20000000);
}

OWN_FRAME void *first_owner(size_t size) { return sink = malloc(size); }

OWN_FRAME void reallocs(void) {
    volatile size_t huge = SIZE_MAX / 2;
    void *kept = first_owner(123);
    assert(!realloc(kept, huge) && errno == ENOMEM && !malloc(huge) && !reallocarray(sink, huge, 9));
    sink = realloc(first_owner(50), 5000000);
    sink = realloc(first_owner(4000), 7);
    assert(!realloc(first_owner(60), 0));
    free(NULL);
}

// Two callers with frames of one size, so that only a return address tells the stacks apart.
OWN_FRAME void left(void) { sink = first_owner(10); }
OWN_FRAME void right(void) { sink = first_owner(1000); }

OWN_FRAME void *worker(void *count) {
    void *ring[64] = {0};
    for (long n = 0; n < (long)count; n++) {
        ring[n % 64] = realloc(ring[n % 64], 1 + n * 37 % 3000);
        if (n % 100 == 0) leak(1);
    }
    for (int n = 0; n < 64; n++) free(ring[n]);
    return NULL;
}

void *load(void *unused) {
    while (!done) churn(100), usleep(100);
    return unused;
}

OWN_FRAME void in_coroutine(void) { leak(1), sink = NULL; }

void *run_coroutine(void *unused) {
    char *stack = mmap(NULL, 1 << 17, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, 1 << 16, PROT_READ | PROT_WRITE);
    ucontext_t back, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 1 << 16}, there.uc_link = &back;
    makecontext(&there, in_coroutine, 0);
    swapcontext(&back, &there);
    pthread_attr_t attributes;  // which allocates while it holds the thread's own lock
    pthread_getattr_np(pthread_self(), &attributes);
    return unused;
}

void in_threads(int count, void *(*work)(void *), long argument, void (*meanwhile)(void)) {
    pthread_t threads[64];
    for (int n = 0; n < count; n++) pthread_create(&threads[n], NULL, work, (void *)argument);
    if (meanwhile) meanwhile();
    for (int n = 0; n < count; n++) pthread_join(threads[n], NULL);
}

void forks(void) {
    for (int n = 0, status; n < 100; n++) {
        pid_t child = n % 10 ? fork() : _Fork();
        if (!child) {
            if (n % 10) leak(5);
            if (n % 2) execl("/proc/self/exe", "subject", "leak", "7", NULL);
            _exit(0);
        }
        assert(waitpid(child, &status, 0) == child && !status);
    }
    leak(3);
    done = 1;
}

// Runs `printenv X Y` in each way that libc has. A child whose exec fails prints the errno.
void start_in_every_way(char *path, char **variables) {
    char *words[] = {"printenv", "X", "Y", NULL};
    for (int way = 0; way < 10; way++) {
        pid_t child = 0;
        if (way == 0) posix_spawn(&child, path, NULL, NULL, words, variables);
        if (way == 1) posix_spawnp(NULL, path, NULL, NULL, words, variables);
        if (way > 1 && !fork()) {
            if (way == 2) execve(path, words, variables);
            if (way == 3) execvpe(path, words, variables);
            if (way == 4) execle(path, "printenv", "X", "Y", NULL, variables);
            if (way == 5) fexecve(open(path, O_RDONLY), words, variables);
            environ = variables;
            if (way == 6) execv(path, words);
            if (way == 7) execvp(path, words);
            if (way == 8) execl(path, "printenv", "X", "Y", NULL);
            if (way == 9) execlp(path, "printenv", "X", "Y", NULL);
            _exit(printf("%d\n", errno) + fflush(stdout));
        }
        wait(NULL);
    }
}

int main(int count, char **words) {
    long number = count > 2 ? atol(words[2]) : 0;
#define MODE(name) if (!strcmp(words[1], name))
    MODE("leak") churn(number), leak(number);
    MODE("churn") churn(number);
    MODE("entries") every_entry(), reallocs();
    MODE("callers") while (number--) left(), right();
    MODE("threads") in_threads(32, worker, number, NULL);
    MODE("forks") in_threads(4, load, 0, forks);
    MODE("coroutine") in_threads(1, run_coroutine, 0, NULL), run_coroutine(NULL);
    MODE("exec") leak(100), execl(words[0], words[0], "leak", "7", NULL);
    MODE("ways") start_in_every_way(words[2], count > 3 ? words + 3 : environ);
    MODE("crash") leak(7), abort();
    MODE("plugins") for (int n = 2; n < count; n++) {
        void *plugin = dlopen(words[n], RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "run"))();
        dlclose(plugin);
    }
    MODE("closes") {
        closefrom(3);
        for (int fd = open(words[2], O_WRONLY | O_CREAT, 0600), n = 4; n < 1000; n++) dup2(fd, n);
        churn(30000), leak(7);
    }
    MODE("serve") for (char line[99]; printf("%d\n", getpid()), fflush(stdout), fgets(line, 99, stdin);) {
        churn(100000 * (atol(line) < 0));
        leak(labs(atol(line)));
    }
    return 0;
}
