/* Ends in the way that its argument names. `.ci/mpi` checks what the launcher makes of that. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

static const char *way;

static int is(const char *name) { return !strcmp(way, name); }

static void *stay_idle(void *unused) {
    pause();
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    way = argv[1];
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (is("descriptors")) setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100});
    start(is("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    if (is("threads")) {
        pthread_t idle;
        pthread_create(&idle, NULL, stay_idle, NULL);
        way = "deadlock";
    }
    if (is("usage")) {
        MPI_Finalize();
        if (me == 0) puts("the usage line");
        return 1;
    }
    MPI_Barrier(WORLD);
    if (is("descriptors") && me > 0) MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
    for (int from = 1; is("descriptors") && me == 0 && from < size; from++)
        MPI_Recv(NULL, 0, MPI_INT, from, 0, WORLD, IGNORE);
    if (is("crash")) printf("rank %d has printed\n", me);
    MPI_Barrier(WORLD);
    if (is("crash") && me == 2) raise(SIGSEGV);
    if (is("exit") && me == 2) return 0;
    if (is("deadlock") && me == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 9, WORLD, IGNORE);
    if (!is("deadlock")) MPI_Barrier(WORLD);
    return finish();
}
