/* Waits, tests, persistent requests and cancellation. */
#include "check.h"

static void each_wait_and_test_completes_what_has_ended_and_no_more(void) {
    int in[4], indices[4], count = 0, flag = 0, index;
    MPI_Request requests[4];
    MPI_Status status, statuses[4];
    for (int at = 0; at < 4; at++) MPI_Irecv(&in[at], 1, MPI_INT, left, at, WORLD, &requests[at]);
    GIVES(0, MPI_Testany(4, requests, &index, &got, &status));
    CHECK(index == MPI_UNDEFINED);
    GIVES(0, MPI_Testsome(4, requests, &got, indices, statuses));
    MPI_Barrier(WORLD);

    MPI_Send(&me, 1, MPI_INT, right, 2, WORLD);
    while (!flag) MPI_Request_get_status(requests[2], &flag, &status);
    CHECK(is_status(&status, left, 2, 1));
    GIVES(1, MPI_Request_get_status_some(4, requests, &got, indices, statuses));
    GIVES(2, MPI_Request_get_status_any(4, requests, &got, &flag, &status));
    GIVES(0, MPI_Request_get_status_all(4, requests, &got, statuses));
    GIVES(0, MPI_Testall(4, requests, &got, statuses));
    CHECK(requests[2] != MPI_REQUEST_NULL);
    GIVES(2, MPI_Waitany(4, requests, &got, &status));
    CHECK(requests[2] == MPI_REQUEST_NULL && in[2] == left);
    MPI_Barrier(WORLD);

    MPI_Send(&me, 1, MPI_INT, right, 3, WORLD);
    GIVES(1, MPI_Waitsome(4, requests, &got, indices, statuses));
    CHECK(indices[0] == 3 && is_status(&statuses[0], left, 3, 1));
    MPI_Barrier(WORLD);

    MPI_Send(&me, 1, MPI_INT, right, 1, WORLD);
    while (!count) MPI_Testsome(4, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == 1);
    MPI_Barrier(WORLD);

    MPI_Send(&me, 1, MPI_INT, right, 0, WORLD);
    for (flag = 0; !flag;) MPI_Testall(4, requests, &flag, statuses);
    CHECK(is_status(&statuses[0], left, 0, 1));
    CHECK(is_status(&statuses[1], MPI_ANY_SOURCE, MPI_ANY_TAG, 0));

    GIVES(MPI_UNDEFINED, MPI_Waitany(4, requests, &got, &status));
    GIVES(MPI_UNDEFINED, MPI_Waitsome(4, requests, &got, indices, statuses));
    GIVES(1, MPI_Testany(4, requests, &index, &got, &status));
    GIVES(1, MPI_Test(requests, &got, &status));
}

static void wait_any_reports_each_request_once(void) {
    enum { COUNT = 100 };
    int values[2 * COUNT], seen[2 * COUNT] = {0}, index;
    MPI_Request requests[2 * COUNT];
    for (int at = 0; at < COUNT; at++) {
        values[COUNT + at] = at;
        MPI_Irecv(&values[at], 1, MPI_INT, left, COUNT - 1 - at, WORLD, &requests[at]);
        MPI_Issend(&values[COUNT + at], 1, MPI_INT, right, at, WORLD, &requests[COUNT + at]);
    }
    for (int at = 0; at < 2 * COUNT; at++) {
        MPI_Waitany(2 * COUNT, requests, &index, IGNORE);
        CHECK(!seen[index]++ && (index >= COUNT || values[index] == COUNT - 1 - index));
    }
}

static void a_persistent_request_reads_its_buffer_at_each_start(void) {
    int out, in;
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Recv_init(&in, 1, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Send_init(&out, 1, MPI_INT, right, 0, WORLD, &requests[1]);
    for (int round = 0; round < 3; round++) {
        out = 10 * me + round;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in == 10 * left + round && requests[0] != MPI_REQUEST_NULL);
    }
    MPI_Wait(&requests[0], &status);
    CHECK(is_status(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0));
    GIVES(MPI_UNDEFINED, MPI_Waitany(2, requests, &got, IGNORE));
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static void the_next_test_tells_that_a_send_to_oneself_is_cancelled(void) {
    MPI_Request request;
    MPI_Status status;
    if (!is_shmlink()) return;
    MPI_Issend(&me, 1, MPI_INT, me, 0, WORLD, &request);
    MPI_Cancel(&request);
    GIVES(1, MPI_Test(&request, &got, &status));
    GIVES(1, MPI_Test_cancelled(&status, &got));
    GIVES(0, MPI_Iprobe(me, 0, WORLD, &got, IGNORE));
}

static void a_cancelled_receive_leaves_its_message_to_the_next(void) {
    int in = -1;
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    GIVES(1, MPI_Test_cancelled(&status, &got));
    MPI_Barrier(WORLD);
    CHECK(in == -1);

    MPI_Irecv(&in, 1, MPI_INT, left, 0, WORLD, &request);
    MPI_Ssend(&me, 1, MPI_INT, right, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    GIVES(0, MPI_Test_cancelled(&status, &got));
    CHECK(in == left);
}

static void a_freed_send_goes_on(void) {
    int count = 600000, *out = pattern(count, me), *in = pattern(count, -1);
    MPI_Request request;
    for (int at = 0; at < 4; at++) {
        MPI_Isend(out, count, MPI_INT, right, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    for (int at = 0; at < 4; at++) {
        MPI_Recv(in, count, MPI_INT, left, 0, WORLD, IGNORE);
        CHECK(is_pattern(in, count, left));
    }
}

static void a_status_keeps_what_it_is_given(void) {
    MPI_Status status = {0};
    MPI_Count count;
    MPI_Status_set_source(&status, 3), MPI_Status_set_tag(&status, 4);
    MPI_Status_set_error(&status, 5), MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements_x(&status, MPI_INT, 5000000000);
    GIVES(3, MPI_Status_get_source(&status, &got));
    GIVES(4, MPI_Status_get_tag(&status, &got));
    GIVES(5, MPI_Status_get_error(&status, &got));
    GIVES(1, MPI_Test_cancelled(&status, &got));
    GIVES(MPI_UNDEFINED, MPI_Get_count(&status, MPI_INT, &got));
    MPI_Get_count_c(&status, MPI_INT, &count);
    CHECK(count == 5000000000);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(each_wait_and_test_completes_what_has_ended_and_no_more);
    RUN(wait_any_reports_each_request_once);
    RUN(a_persistent_request_reads_its_buffer_at_each_start);
    RUN(the_next_test_tells_that_a_send_to_oneself_is_cancelled);
    RUN(a_cancelled_receive_leaves_its_message_to_the_next);
    RUN(a_freed_send_goes_on);
    RUN(a_status_keeps_what_it_is_given);
    return finish();
}
