// Datagrams that tell the collector what a profile lacks. `notices.py` reads them.
#include <sys/socket.h>
#include <sys/un.h>

#define EXPORT __attribute__((visibility("default")))

extern struct sockaddr_un collector;
extern socklen_t collector_length;  // 0 if there is none

void tell_of_start(void);
void tell_of_fork(void);
void tell_of_unseen_allocator(void *real_malloc);
