/* A master hands out tasks, and takes it that the first worker to report is not the slowest. That
 * holds for as long as the slow one sleeps, and nothing in MPI ensures it. */
#include <time.h>

#include "../check.h"

enum { TASKS = 12, STOP = -1 };

static void lead(void) {
    int next = 0, sum = 0, result;
    MPI_Status status;
    for (int worker = 1; worker < size; worker++, next++) MPI_Send(&next, 1, MPI_INT, worker, 0, WORLD);
    for (int done = 0; done < TASKS; done++) {
        MPI_Recv(&result, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        CHECK(done > 0 || status.MPI_SOURCE != size - 1);
        sum += result;
        MPI_Send(&(int){next < TASKS ? next++ : STOP}, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD);
    }
    CHECK(sum == 506);
}

static void work(void) {
    if (me == size - 1) nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
    for (int task; MPI_Recv(&task, 1, MPI_INT, 0, 0, WORLD, IGNORE), task != STOP;)
        MPI_Send(&(int){task * task}, 1, MPI_INT, 0, 0, WORLD);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    me == 0 ? lead() : work();
    return finish();
}
