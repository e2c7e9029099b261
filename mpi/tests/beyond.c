/* What shmlink promises beyond the standard, so that no other library need pass it. */
#include "check.h"

static int says(int code, const char *part) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    return strstr(text, part) != NULL;
}

static void a_stale_or_invented_handle_is_an_error(void) {
    MPI_Comm comm, stale;
    MPI_Request requests[2];
    int value;
    MPI_Comm_dup(WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    FAILS(MPI_ERR_COMM, MPI_Comm_rank(stale, &value));
    MPI_Comm_dup(WORLD, &comm);
    FAILS(MPI_ERR_COMM, MPI_Comm_rank(stale, &value));
    FAILS(MPI_ERR_TYPE, MPI_Type_size((MPI_Datatype)comm, &value));
    FAILS(MPI_ERR_GROUP, MPI_Group_size((MPI_Group)&value, &value));
    FAILS(MPI_ERR_OP, MPI_Op_commutative(NULL, &value));
    FAILS(MPI_ERR_ERRHANDLER, MPI_Comm_set_errhandler(comm, MPI_ERRHANDLER_NULL));

    /* A send that has gone at once would not do, since all of those share one handle. */
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    requests[1] = requests[0];
    FAILS(MPI_ERR_REQUEST, MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(MPI_Wait(&requests[0], IGNORE) == MPI_SUCCESS);
    FAILS(MPI_ERR_REQUEST, MPI_Wait(&requests[1], IGNORE));
}

static void sizes_that_cannot_be_are_errors(void) {
    MPI_Datatype big, bigger;
    int values[2] = {0}, position = 0;
    MPI_Type_contiguous_c(1LL << 40, MPI_INT, &big);
    MPI_Type_commit(&big);
    FAILS(MPI_ERR_ARG, MPI_Type_vector(1 << 30, 1, 1, big, &bigger));
    FAILS(MPI_ERR_ARG, MPI_Type_create_hvector(3, 1, INTPTR_MAX, MPI_INT, &bigger));
    int len = 2, start = 1;
    FAILS(MPI_ERR_ARG, MPI_Type_create_subarray(1, &len, &len, &start, MPI_ORDER_C, big, &bigger));
    FAILS(MPI_ERR_COUNT, MPI_Send(values, 1 << 30, big, me, 0, WORLD));
    FAILS(MPI_ERR_TRUNCATE, MPI_Pack(&me, 1, MPI_INT, values, 3, &position, WORLD));
    CHECK(position == 0);
}

static void a_truncated_receive_keeps_the_start_of_a_long_message(void) {
    int count = 600000, *out = pattern(count, me), *in = pattern(count, -1);
    MPI_Status status;
    FAILS(MPI_ERR_TRUNCATE, MPI_Sendrecv(out, count, MPI_INT, right, 0, in, 9, MPI_INT, left, 0, WORLD, &status));
    CHECK(is_status(&status, left, 0, 9) && is_pattern(in, 9, left) && in[9] == 9 - 1000);
}

static void a_cancelled_synchronous_send_ends_and_leaves_no_message(void) {
    int counts[] = {0, 1, 20000, 600000}, *out = pattern(600000, me);
    MPI_Request request;
    MPI_Status status;
    for (int at = 0; at < 2 * LEN(counts); at++) {
        MPI_Issend(out, counts[at / 2], MPI_INT, right, 0, WORLD, &request);
        if (at % 2) MPI_Barrier(WORLD);
        MPI_Cancel(&request);
        CHECK(MPI_Wait(&request, &status) == MPI_SUCCESS);
        GIVES(1, MPI_Test_cancelled(&status, &got));
        MPI_Barrier(WORLD);
        GIVES(0, MPI_Iprobe(left, 0, WORLD, &got, IGNORE));
        MPI_Barrier(WORLD);
    }
}

static void a_send_that_has_been_probed_is_not_cancelled(void) {
    MPI_Request request;
    MPI_Status status;
    MPI_Issend(&me, 1, MPI_INT, right, 0, WORLD, &request);
    MPI_Probe(left, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
    MPI_Cancel(&request);
    MPI_Barrier(WORLD);
    GIVES(left, MPI_Recv(&got, 1, MPI_INT, left, 0, WORLD, IGNORE));
    MPI_Wait(&request, &status);
    GIVES(0, MPI_Test_cancelled(&status, &got));
}

static void a_wait_that_could_never_end_fails(void) {
    int value;
    if (getenv("TEST_THREADS")) return;
    CHECK(says(MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, IGNORE), "no other rank"));
    CHECK(says(MPI_Ssend(&me, 1, MPI_INT, me, 0, WORLD), "no receive is posted"));
}

/* Each level adds an int behind a gap. */
static void a_type_may_be_nested_to_any_depth(void) {
    enum { DEPTH = 100000 };
    int *values = pattern(2 * DEPTH + 1, 0), *packed = pattern(DEPTH + 1, -1);
    MPI_Datatype type = MPI_INT;
    MPI_Status status;
    for (int level = 1; level <= DEPTH; level++) {
        MPI_Datatype parts[] = {type, MPI_INT};
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8 * level}, parts, &type);
        if (level > 1) MPI_Type_free(&parts[0]);
    }
    MPI_Type_commit(&type);
    MPI_Sendrecv(values, 1, type, me, 2, packed, DEPTH + 1, MPI_INT, me, 2, WORLD, IGNORE);
    for (int at = 0; at <= DEPTH; at++) CHECK(packed[at] == 2 * at);
    MPI_Sendrecv(packed, 2, MPI_INT, me, 2, values, 1, type, me, 2, WORLD, &status);
    GIVES(2, MPI_Get_elements(&status, type, &got));
    MPI_Type_free(&type);
}

static void a_duplicate_sends_nothing_before_it_is_complete(void) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(WORLD, &copy, &request);
    GIVES(me, MPI_Comm_rank(copy, &got));
    CHECK(says(MPI_Barrier(copy), "is not complete"));
    MPI_Wait(&request, IGNORE);
}

static void say_who_shares_a_machine(void) {
    MPI_Comm machine;
    int count;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &count);
    printf("rank %d is among %d on its machine\n", me, count);
}

/* Nobody waits for the receives or the sends, so all that is left to MPI_Finalize. */
static int a_freed_receive_is_whole_after_the_end(void) {
    int count = 600000, *in = pattern(count, -1);
    MPI_Request request;
    MPI_Irecv(in, count, MPI_INT, left, 1, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Isend(pattern(count, me), count, MPI_INT, right, 1, WORLD, &request);
    MPI_Request_free(&request);
    int status = finish();
    CHECK(is_pattern(in, count, left));
    return status;
}

/* With an argument, the last rank ends the job in that way while the others wait. */
int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "early")) MPI_Comm_rank(WORLD, &me);
    start(MPI_THREAD_SINGLE);
    if (argc > 1 && me == size - 1) {
        printf("last words");
        if (!strcmp(argv[1], "abort")) MPI_Abort(WORLD, 42);
        CHECK(!strcmp(argv[1], "a way that exists"));
    }
    MPI_Barrier(WORLD);
    handle_errors(MPI_ERRORS_RETURN);
    RUN(a_stale_or_invented_handle_is_an_error);
    RUN(sizes_that_cannot_be_are_errors);
    RUN(a_truncated_receive_keeps_the_start_of_a_long_message);
    RUN(a_cancelled_synchronous_send_ends_and_leaves_no_message);
    RUN(a_send_that_has_been_probed_is_not_cancelled);
    RUN(a_wait_that_could_never_end_fails);
    RUN(a_type_may_be_nested_to_any_depth);
    RUN(a_duplicate_sends_nothing_before_it_is_complete);
    say_who_shares_a_machine();
    return a_freed_receive_is_whole_after_the_end();
}
