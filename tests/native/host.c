// Uses plugins as its arguments say. Each step is a word and then its argument, such as `open a.so`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void *plugin, *volatile kept;

static void opened(void *library) {
    if (!(plugin = library)) fputs(dlerror(), stderr), exit(1);
}

static void open_from_memory(const char *path) {
    char name[32];
    int fd = memfd_create("plugin", 0);
    sendfile(fd, open(path, O_RDONLY), NULL, 1 << 20);
    sprintf(name, "/proc/self/fd/%d", fd);
    opened(dlopen(name, RTLD_NOW));
    close(fd);
}

__attribute__((noipa)) void lend(const char *function) {
    ((void (*)(void *))dlsym(plugin, function))(malloc(777));
}

__attribute__((noipa)) void call_by_handle(const char *library) {
    kept = ((void *(*)(size_t))dlsym(dlopen(library, RTLD_NOW), "malloc"))(55);
}

int main(int count, char **words) {
    for (int at = 1; at + 1 < count; at += 2) {
        const char *step = words[at], *argument = words[at + 1];
        if (!strcmp(step, "open")) opened(dlopen(argument, RTLD_NOW));
        if (!strcmp(step, "deep")) opened(dlopen(argument, RTLD_LAZY | RTLD_DEEPBIND));
        if (!strcmp(step, "apart")) opened(dlmopen(LM_ID_NEWLM, argument, RTLD_NOW));
        if (!strcmp(step, "memory")) open_from_memory(argument);
        if (!strcmp(step, "close")) dlclose(plugin);
        if (!strcmp(step, "call")) ((void (*)(void))dlsym(plugin, argument))();
        if (!strcmp(step, "lend")) lend(argument);
        if (!strcmp(step, "handle")) call_by_handle(argument);
        if (!strcmp(step, "delete")) unlink(argument);
        if (!strcmp(step, "shell") && system(argument)) return 1;
        if (!strcmp(step, "wait")) puts(argument), fflush(stdout), getchar();
    }
}
