/* What only shmlink promises of windows, on one machine. With the argument `death`, a rank dies. */
#define _POSIX_C_SOURCE 200809L
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

#include "check.h"

static MPI_Win win;

/* The last rank calls MPI only after all others have locked, accumulated on an element that has no
 * instruction, and unlocked. */
static void a_target_need_not_call_mpi(void) {
    struct data { long double sum; atomic_int done; } *own;
    int last = size - 1, one = 1;
    long double half = 0.5;
    MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, WORLD, &own, &win);
    if (me < last) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, last, 0, win);
        MPI_Accumulate(&half, 1, MPI_LONG_DOUBLE, last, 0, 1, MPI_LONG_DOUBLE, MPI_SUM, win);
        MPI_Win_unlock(last, win);
        MPI_Win_lock_all(0, win);
        MPI_Accumulate(&one, 1, MPI_INT, last, sizeof(long double), 1, MPI_INT, MPI_SUM, win);
        MPI_Win_unlock_all(win);
    } else {
        while (own->done < last) sched_yield();
        CHECK(own->sum == last / 2.0);
    }
    MPI_Win_free(&win);
}

static void a_bad_access_is_an_error_and_touches_nothing(void) {
    int own[4] = {0}, out[3] = {1, 2, 3};
    MPI_Win_create(own, 2 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Put(out, 1, MPI_INT, right, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_complete(win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(right, win));
    FAILS(MPI_ERR_LOCKTYPE, MPI_Win_lock(0, right, 0, win));
    FAILS(MPI_ERR_ASSERT, MPI_Win_fence(1, win));
    FAILS(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(win, out, sizeof out));
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_free(&win));
    FAILS(MPI_ERR_RANK, MPI_Put(out, 1, MPI_INT, size, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_DISP, MPI_Put(out, 1, MPI_INT, right, -1, 1, MPI_INT, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(out, 3, MPI_INT, right, 0, 3, MPI_INT, win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(out, 1, MPI_INT, right, INTPTR_MAX, 4, MPI_BYTE, win));
    FAILS(MPI_ERR_TRUNCATE, MPI_Put(out, 2, MPI_INT, right, 0, 1, MPI_INT, win));
    FAILS(MPI_ERR_OP, MPI_Accumulate(out, 1, MPI_FLOAT, right, 0, 1, MPI_FLOAT, MPI_BOR, win));
    FAILS(MPI_ERR_TYPE, MPI_Compare_and_swap(out, out + 1, out + 2, MPI_FLOAT, right, 0, win));
    MPI_Win_unlock(right, win);
    MPI_Win stale = win;
    MPI_Win_free(&win);
    HOLDS(own, 0, 0, 0, 0);
    FAILS(MPI_ERR_WIN, MPI_Win_sync(stale));
}

/* There are more ranges than a rank shows to its peers. */
static void only_attached_memory_is_reached(void) {
    enum { RANGES = 100 };
    int own[2 * RANGES] = {0}, one = 1;
    MPI_Aint start, theirs;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int i = 0; i < RANGES; i++) CHECK(!MPI_Win_attach(win, &own[2 * i], sizeof(int)));
    FAILS(MPI_ERR_RMA_ATTACH, MPI_Win_attach(win, &own[1], 2 * sizeof(int)));
    FAILS(MPI_ERR_RMA_ATTACH, MPI_Win_detach(win, &own[1]));
    CHECK(!MPI_Win_detach(win, own));
    MPI_Get_address(own, &start);
    MPI_Sendrecv(&start, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, WORLD, IGNORE);
    MPI_Win_fence(0, win);
    for (int i = 0; i < 2 * RANGES; i++) {
        int class = i % 2 || i == 0 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS;
        MPI_Aint place = theirs + i * sizeof(int);
        FAILS(class, MPI_Accumulate(&one, 1, MPI_INT, right, place, 1, MPI_INT, MPI_SUM, win));
        if (class) FAILS(class, MPI_Put(&one, 1, MPI_INT, right, place, 1, MPI_INT, win));
    }
    MPI_Win_free(&win);
    for (int i = 0; i < 2 * RANGES; i++) CHECK(own[i] == (i % 2 == 0 && i > 0));
}

static void a_window_that_one_rank_cannot_make_fails_at_all(void) {
    char *own;
    int code = MPI_Win_allocate(me ? 1 : INTPTR_MAX, 1, MPI_INFO_NULL, WORLD, &own, &win);
    CHECK(class_of(code) == (me ? MPI_ERR_OTHER : MPI_ERR_NO_MEM));
    MPI_Info hints;
    MPI_Info_create(&hints), MPI_Info_set(hints, "mpi_minimum_memory_alignment", "1048576");
    CHECK(!MPI_Win_allocate(1, 1, hints, WORLD, &own, &win) && (uintptr_t)own % (1 << 20) == 0);
    MPI_Win_fence(0, win);
    MPI_Put("x", 1, MPI_CHAR, right, 0, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    CHECK(*own == 'x');
    MPI_Win_free(&win), MPI_Info_free(&hints);
}

/* The last rank dies with the lock of rank 0, which stays until all others have had their errors. */
static int a_dead_holder_gives_the_others_an_error(void) {
    int *own, last = size - 1;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &own, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (me == last) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(WORLD);
    if (me == last) raise(SIGKILL);
    FAILS(MPI_ERR_PROC_ABORTED, MPI_Win_lock(me % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, win));
    CHECK(!MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, win) == (me > 0));
    if (me > 0) CHECK(!MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD));
    for (int from = 1; me == 0 && from < last; from++) CHECK(!MPI_Recv(NULL, 0, MPI_INT, from, 0, WORLD, IGNORE));
    if (me == 0) printf("%d survivors got an error\n", last);
    return 0;
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    handle_errors(MPI_ERRORS_RETURN);
    if (argc > 1 && !strcmp(argv[1], "death")) return a_dead_holder_gives_the_others_an_error();
    RUN(a_target_need_not_call_mpi);
    RUN(a_bad_access_is_an_error_and_touches_nothing);
    RUN(only_attached_memory_is_reached);
    RUN(a_window_that_one_rank_cannot_make_fails_at_all);
    return finish();
}
