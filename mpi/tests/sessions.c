/* Sessions before, beside and after the world, and partitioned sends. */
#include "check.h"

static MPI_Comm of_set(MPI_Session session, const char *set, const char *tag) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static void a_session_communicates(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Comm all = of_set(session, "mpi://WORLD", "all"), alone = of_set(session, "mpi://SELF", "one");
    MPI_Comm_rank(all, &me), MPI_Comm_size(all, &size);
    GIVES(size * (size - 1) / 2, MPI_Allreduce(&me, &got, 1, MPI_INT, MPI_SUM, all));
    GIVES(1, MPI_Comm_size(alone, &got));
    MPI_Group none;
    CHECK(MPI_Group_from_session_pset(session, "mpi://NOBODY", &none) != MPI_SUCCESS);

    char room[100 + MPI_BSEND_OVERHEAD], *back;
    MPI_Session_attach_buffer(session, room, sizeof room);
    MPI_Bsend(&me, 1, MPI_INT, (me + 1) % size, 0, all);
    GIVES((me + size - 1) % size, MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, all, IGNORE));
    GIVES((int)sizeof room, MPI_Session_detach_buffer(session, &back, &got));
    MPI_Comm_free(&all), MPI_Comm_free(&alone), MPI_Session_finalize(&session);
    CHECK(back == room && session == MPI_SESSION_NULL);
}

/* Both have one tag, and the two ends divide them differently. */
static void partitioned_calls_match_in_the_order_of_their_making(void) {
    enum { COUNT = 60000 };
    int *out[] = {pattern(COUNT, 0), pattern(COUNT, 0)}, *in[] = {pattern(COUNT, 99), pattern(COUNT, 99)};
    MPI_Request sends[2], receives[2];
    for (int at = 0; at < 2; at++) {
        MPI_Psend_init(out[at], 4, COUNT / 4, MPI_INT, right, 9, WORLD, MPI_INFO_NULL, &sends[at]);
        MPI_Precv_init(in[at], 3, COUNT / 3, MPI_INT, left, 9, WORLD, MPI_INFO_NULL, &receives[at]);
    }
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, receives), MPI_Start(&sends[1]), MPI_Start(&sends[0]);
        GIVES(0, MPI_Parrived(receives[0], 2, &got));
        MPI_Barrier(WORLD);
        for (int at = 1; at >= 0; at--) {
            int *values = pattern(COUNT, me + 10 * at + round);
            memcpy(out[at], values, COUNT * sizeof(int)), free(values);
            MPI_Pready(3, sends[at]), MPI_Pready_range(1, 2, sends[at]);
            GIVES(0, MPI_Test(&sends[at], &got, IGNORE));
            MPI_Pready_list(1, (int[]){0}, sends[at]);
        }
        for (int has_arrived = 0; !has_arrived;) MPI_Parrived(receives[1], 0, &has_arrived);
        CHECK(is_pattern(in[1], COUNT / 3, left + 10 + round));
        MPI_Status statuses[2];
        MPI_Waitall(2, receives, statuses), MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
        CHECK(is_pattern(in[0], COUNT, left + round) && is_status(statuses, left, 9, COUNT));
    }
    for (int at = 0; at < 2; at++)
        MPI_Request_free(&sends[at]), MPI_Request_free(&receives[at]), free(in[at]), free(out[at]);
}

int main(void) {
    MPI_Session outer;
    /* The library starts again after its last session has ended. MPICH 5.0 then hangs in some runs. */
    if (is_shmlink()) a_session_communicates();
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &outer);
    a_session_communicates();
    GIVES(0, MPI_Initialized(&got));
    start(MPI_THREAD_SINGLE);
    RUN(a_session_communicates);
    RUN(partitioned_calls_match_in_the_order_of_their_making);
    finish();
    GIVES(1, MPI_Finalized(&got));
    a_session_communicates();
    return MPI_Session_finalize(&outer);
}
