// Datagrams that tell the collector what a profile lacks. `notices.py` reads them.
#include <sys/socket.h>
#include <sys/un.h>

#define EXPORT __attribute__((visibility("default")))

extern struct sockaddr_un collector;
extern socklen_t collector_length;  // 0 if there is none

void tell_of_start(void);
void tell_of_fork(void);
void tell_of_unseen_allocator(void *real_malloc);
void tell_of_unseen_new(void);  // again, once more libraries have been loaded
void tell_of_deeply_bound_malloc(const char *library);
void tell_of_unchecked_openings(int change, const char *allocator);
void tell_of_namespace(const char *library);
void tell_of_inherited_losses(void);  // in a forked child
