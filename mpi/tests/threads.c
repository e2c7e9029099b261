/* MPI_THREAD_MULTIPLE. */
#include <pthread.h>
#include <threads.h>

#include "check.h"

enum { THREADS = 3, ROUNDS = 6 };
static MPI_Comm parents[THREADS];

/* Each thread makes a communicator while the others do, and waits in it while they wait. */
static void *work(void *argument) {
    int thread = (int)(intptr_t)argument, sum;
    MPI_Comm comm;
    GIVES(0, MPI_Is_thread_main(&got));
    MPI_Comm_dup(parents[thread], &comm);
    for (int round = 0; round < ROUNDS; round++) {
        int count = 1 << 3 * round, *out = pattern(count, me + thread), *in = pattern(count, -1);
        MPI_Request request;
        MPI_Issend(out, count, MPI_INT, right, 0, comm, &request);
        MPI_Recv(in, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, IGNORE);
        MPI_Wait(&request, IGNORE);
        MPI_Allreduce(&thread, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK(is_pattern(in, count, left + thread) && sum == thread * size);
        free(out), free(in);
    }
    MPI_Comm_free(&comm);
    return NULL;
}

/* It blocks until the main thread sends. */
static void *listen_to_self(void *value) {
    MPI_Recv(value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, IGNORE);
    return NULL;
}

static MPI_Request doomed;

static void *wait_in_vain(void *is_among_many) {
    MPI_Request request = doomed;
    MPI_Status status;
    int index;
    if (is_among_many) MPI_Waitany(1, &request, &index, &status);
    else MPI_Wait(&request, &status);
    GIVES(1, MPI_Test_cancelled(&status, &got));
    return NULL;
}

/* It holds in either order. The pause only makes it likely that the wait comes first. */
static void a_thread_cancels_what_another_waits_for(void *is_among_many) {
    pthread_t waiter;
    MPI_Irecv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, &doomed);
    pthread_create(&waiter, NULL, wait_in_vain, is_among_many);
    thrd_sleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
    MPI_Cancel(&doomed);
    pthread_join(waiter, NULL);
}

int main(void) {
    pthread_t threads[THREADS], listener;
    int value = 0;
    start(MPI_THREAD_MULTIPLE);
    GIVES(MPI_THREAD_MULTIPLE, MPI_Query_thread(&got));
    pthread_create(&listener, NULL, listen_to_self, &value);
    for (int at = 0; at < THREADS; at++) MPI_Comm_dup(WORLD, &parents[at]);
    for (intptr_t at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, work, (void *)at);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL), MPI_Comm_free(&parents[at]);
    MPI_Send(&size, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    pthread_join(listener, NULL);
    CHECK(value == size);
    a_thread_cancels_what_another_waits_for(NULL);
    a_thread_cancels_what_another_waits_for(&value);
    return finish();
}
