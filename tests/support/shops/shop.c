/* A server that takes 100 orders for each connection. Its argument is a habit. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void take_orders(const char *habit) {
    for (int count = 0; count < 100; count++) {
        void *order = malloc(4000);
        if (strcmp(habit, "leaky")) free(order);
    }
}

int main(int count, char **arguments) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, (struct sockaddr *)&address, size) || listen(server, 8)) return 1;
    getsockname(server, (struct sockaddr *)&address, &size);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    for (;;) {
        int connection = accept(server, NULL, NULL);
        take_orders(arguments[1]);
        dprintf(connection, "done\n");
        close(connection);
    }
}
