/* The recorded run of recorded.h, as numbers in the variable RUN. It reports how far a search got. */

#include <stdio.h>
#include <stdlib.h>

#define MAX_EVENTS 4096

static int events[MAX_EVENTS], len, followed;

__attribute__((constructor)) static void read_run(void) {
    for (char *text = getenv("RUN"); *text;) {
        if (len == MAX_EVENTS)
            abort();
        events[len++] = strtol(text, &text, 10);
    }
}

__attribute__((destructor)) static void report(void) {
    printf("\nfollowed %d\n", followed);
}

int is_recorded(int place, int event) {
    if (place >= len || events[place] != event)
        return 0;
    if (place >= followed)
        followed = place + 1;
    if (followed == len)
        exit(0);
    return 1;
}
