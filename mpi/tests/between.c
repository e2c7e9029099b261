/* Intercommunicators: how they are made, their messages and their collective calls. The ranks below
 * `cut` are one side, and the sides differ in size. */
#include "check.h"

#define MOST 16
/* More than one record of a reduction, and no multiple of it. */
#define LONG 5001

static MPI_Comm side, inter;
static int cut, is_low, rank, local, remote, first_remote;

static void a_message_names_the_ranks_of_the_other_side(MPI_Comm comm) {
    GIVES(1, MPI_Comm_test_inter(comm, &got));
    GIVES(rank, MPI_Comm_rank(comm, &got));
    GIVES(local, MPI_Comm_size(comm, &got));
    GIVES(remote, MPI_Comm_remote_size(comm, &got));
    MPI_Request sends[MOST];
    for (int to = 0; to < remote; to++) MPI_Isend(&me, 1, MPI_INT, to, rank, comm, &sends[to]);
    for (int count = 0, value; count < remote; count++) {
        MPI_Status status;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        CHECK(is_status(&status, value - first_remote, value - first_remote, 1));
    }
    MPI_Waitall(remote, sends, MPI_STATUSES_IGNORE);
}

static void copies_and_parts_keep_the_sides(void) {
    MPI_Comm copy, later, part, merged;
    MPI_Request request;
    MPI_Comm_idup(inter, &later, &request);
    MPI_Comm_dup(inter, &copy);
    MPI_Wait(&request, IGNORE);
    GIVES(MPI_CONGRUENT, MPI_Comm_compare(inter, later, &got));
    GIVES(MPI_UNEQUAL, MPI_Comm_compare(inter, side, &got));
    a_message_names_the_ranks_of_the_other_side(copy);
    a_message_names_the_ranks_of_the_other_side(later);

    MPI_Comm_split(inter, rank, 0, &part);
    CHECK((part == MPI_COMM_NULL) == (rank >= remote));
    if (rank < remote) {
        GIVES(first_remote + rank, MPI_Allreduce(&me, &got, 1, MPI_INT, MPI_SUM, part));
        MPI_Comm_free(&part);
    }
    MPI_Intercomm_merge(inter, is_low, &merged);
    GIVES(is_low ? remote + rank : rank, MPI_Comm_rank(merged, &got));
    GIVES(size - 1, MPI_Allreduce(&me, &got, 1, MPI_INT, MPI_MAX, merged));
    MPI_Comm_free(&copy), MPI_Comm_free(&later), MPI_Comm_free(&merged);
}

static void rooted_calls_go_from_one_side_to_the_other(void) {
    int root = !is_low ? cut - 1 : rank == cut - 1 ? MPI_ROOT : MPI_PROC_NULL;
    int value = me, all[MOST], sum = -1;
    MPI_Bcast(&value, 1, MPI_INT, root, inter);
    CHECK(value == (is_low ? me : cut - 1));
    MPI_Gather(&me, 1, MPI_INT, all, 1, MPI_INT, root, inter);
    for (int at = 0; root == MPI_ROOT && at < remote; at++) CHECK(all[at]++ == cut + at);
    MPI_Scatter(all, 1, MPI_INT, &value, 1, MPI_INT, root, inter);
    CHECK(value == me + !is_low);
    MPI_Reduce(&me, &sum, 1, MPI_INT, MPI_SUM, root, inter);
    CHECK(sum == (root == MPI_ROOT ? (cut + size - 1) * remote / 2 : -1));
}

static void each_member_hears_from_all_of_the_other_side(void) {
    int out[MOST], in[2 * MOST] = {0};
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced), MPI_Type_commit(&spaced);
    MPI_Allgather(&me, 1, MPI_INT, in, 1, spaced, inter);
    for (int at = 0; at < remote; at++) CHECK(in[2 * at] == first_remote + at && !in[2 * at + 1]);
    MPI_Type_free(&spaced);

    MPI_Request both[2];
    MPI_Alltoall_init(out, 1, MPI_INT, in, 1, MPI_INT, inter, MPI_INFO_NULL, &both[0]);
    MPI_Barrier_init(inter, MPI_INFO_NULL, &both[1]);
    for (int round = 0; round < 3; round++) {
        for (int at = 0; at < remote; at++) out[at] = 100 * round + 10 * rank + at;
        MPI_Startall(2, both), MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
        for (int at = 0; at < remote; at++) CHECK(in[at] == 100 * round + 10 * at + rank);
    }
    MPI_Request_free(&both[0]), MPI_Request_free(&both[1]);
}

static void keep_lower(void *lower, void *upper, int *count, MPI_Datatype *type) {
    (void)type, memcpy(upper, lower, *count * sizeof(int));
}

static void a_reduction_gives_the_other_side_in_order(void) {
    MPI_Op op;
    MPI_Op_create(keep_lower, 0, &op);
    int total = LONG * local * remote, *own = pattern(total, me), *result = pattern(total + 1, 0);
    MPI_Request request;
    MPI_Iallreduce(own, result, LONG, MPI_INT, op, inter, &request), MPI_Wait(&request, IGNORE);
    CHECK(is_pattern(result, LONG, first_remote) && result[LONG] == LONG);

    int share = total / local, root = !is_low ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Reduce_scatter_block(own, result, share, MPI_INT, MPI_MAX, inter);
    for (int at = 0; at < share; at++)
        CHECK(result[at] == (first_remote + remote - 1) * 1000 + rank * share + at);
    MPI_Reduce(own, result, LONG, MPI_INT, op, root, inter);
    CHECK(root != MPI_ROOT || is_pattern(result, LONG, cut));
    free(own), free(result), MPI_Op_free(&op);
}

static void calls_for_the_other_kind_fail(void) {
    int value;
    MPI_Comm made;
    handle_errors(MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_COMM, MPI_Comm_remote_size(WORLD, &value));
    FAILS(MPI_ERR_COMM, MPI_Intercomm_merge(WORLD, 0, &made));
    FAILS(MPI_ERR_COMM, MPI_Scan(&me, &value, 1, MPI_INT, MPI_SUM, inter));
    FAILS(MPI_ERR_RANK, MPI_Send(&me, 1, MPI_INT, remote, 0, inter));
    FAILS(MPI_ERR_ROOT, MPI_Bcast(&value, 1, MPI_INT, remote, inter));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    GIVES(0, MPI_Comm_test_inter(WORLD, &got));
    if (size == 1) return finish();
    CHECK(size <= MOST);
    /* No two ranks have made as many communicators. */
    for (int count = 0; count < me; count++) MPI_Comm_dup(MPI_COMM_SELF, &side), MPI_Comm_free(&side);
    cut = size / 2, is_low = me < cut, rank = is_low ? me : me - cut;
    local = is_low ? cut : size - cut, remote = size - local, first_remote = is_low ? cut : 0;
    MPI_Comm_split(WORLD, is_low, 0, &side);
    MPI_Intercomm_create(side, local - 1, WORLD, first_remote + remote - 1, 7, &inter);
    a_message_names_the_ranks_of_the_other_side(inter);
    RUN(copies_and_parts_keep_the_sides);
    RUN(rooted_calls_go_from_one_side_to_the_other);
    RUN(each_member_hears_from_all_of_the_other_side);
    RUN(a_reduction_gives_the_other_side_in_order);
    if (is_shmlink()) RUN(calls_for_the_other_kind_fail);
    MPI_Comm_free(&inter), MPI_Comm_free(&side);
    return finish();
}
