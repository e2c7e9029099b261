/* Sends, receives and probes. */
#include "check.h"

static const int counts[] = {0, 1, 13, 1024, 20000, 600000};

static void every_mode_carries_every_length(void) {
    int (*blocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {
        MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
    int (*started[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend,     MPI_Issend,     MPI_Irsend,     MPI_Ibsend,
        MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init};
    int room = 16 << 20, detached_room;
    void *attached = malloc(room), *detached;
    MPI_Buffer_attach(attached, room);
    for (int at = 0; at < LEN(counts); at++) {
        int count = counts[at], *out = pattern(count, me), *in[12];
        MPI_Request receives[12], send;
        MPI_Status statuses[12];
        for (int mode = 0; mode < 12; mode++) {
            in[mode] = pattern(count + 1, -1);
            MPI_Irecv(in[mode], count + 1, MPI_INT, left, mode, WORLD, &receives[mode]);
        }
        MPI_Barrier(WORLD);
        for (int mode = 0; mode < 4; mode++) blocking[mode](out, count, MPI_INT, right, mode, WORLD);
        for (int mode = 4; mode < 12; mode++) {
            started[mode - 4](out, count, MPI_INT, right, mode, WORLD, &send);
            if (mode >= 8) MPI_Start(&send);
            MPI_Wait(&send, IGNORE);
            if (mode >= 8) MPI_Request_free(&send);
            CHECK(send == MPI_REQUEST_NULL);
        }
        MPI_Waitall(12, receives, statuses);
        for (int mode = 0; mode < 12; mode++) {
            CHECK(is_status(&statuses[mode], left, mode, count));
            CHECK(is_pattern(in[mode], count, left) && in[mode][count] == count - 1000);
            free(in[mode]);
        }
        free(out);
    }
    MPI_Buffer_detach(&detached, &detached_room);
    CHECK(detached == attached && detached_room == room);
}

static void a_ring_exchanges_in_every_form(void) {
    for (int at = 0; at < LEN(counts); at++) {
        int count = counts[at], *out = pattern(count, me), *in = pattern(count, -1);
        MPI_Status status = {.MPI_ERROR = 77};
        MPI_Request request;
        MPI_Sendrecv(out, count, MPI_INT, right, 1, in, count, MPI_INT, left, 1, WORLD, &status);
        CHECK(is_status(&status, left, 1, count) && is_pattern(in, count, left));
        CHECK(status.MPI_ERROR == 77);
        MPI_Sendrecv_replace(in, count, MPI_INT, left, 2, right, 2, WORLD, &status);
        CHECK(is_status(&status, right, 2, count) && is_pattern(in, count, me));
        MPI_Isendrecv_c(out, count, MPI_INT, left, 3, in, count, MPI_INT, right, 3, WORLD, &request);
        MPI_Wait(&request, IGNORE);
        CHECK(is_pattern(in, count, right));
        MPI_Isendrecv_replace(in, count, MPI_INT, right, 4, left, 4, WORLD, &request);
        MPI_Wait(&request, IGNORE);
        CHECK(is_pattern(in, count, me));
        free(out), free(in);
    }
}

static void wildcards_keep_each_senders_order(void) {
    int values[] = {0, 1, 2}, *next = calloc(size, sizeof(int)), value;
    MPI_Request sends[3];
    for (int at = 0; at < 3; at++) MPI_Isend(&values[at], 1, MPI_INT, 0, 9 - at, WORLD, &sends[at]);
    for (int at = 0; me == 0 && at < 3 * size; at++) {
        MPI_Status status;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK(value == next[status.MPI_SOURCE]++ && status.MPI_TAG == 9 - value);
    }
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
}

static void a_synchronous_send_waits_for_its_receive(void) {
    MPI_Request send;
    int value;
    MPI_Issend(&me, 1, MPI_INT, right, 0, WORLD, &send);
    MPI_Probe(left, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
    GIVES(0, MPI_Test(&send, &got, IGNORE));
    MPI_Barrier(WORLD);
    MPI_Recv(&value, 1, MPI_INT, left, 0, WORLD, IGNORE);
    MPI_Wait(&send, IGNORE);
    CHECK(value == left);
}

static void buffered_sends_need_no_receiver(void) {
    int count = 600000, *values = pattern(count, me), room;
    void *buffer;
    MPI_Request flush;
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(values, count, MPI_INT, right, 0, WORLD);
    memset(values, 0, count * sizeof(int));
    MPI_Comm_iflush_buffer(WORLD, &flush);
    MPI_Recv(values, count, MPI_INT, left, 0, WORLD, IGNORE);
    MPI_Wait(&flush, IGNORE);
    MPI_Comm_detach_buffer(WORLD, &buffer, &room);
    CHECK(is_pattern(values, count, left) && buffer == MPI_BUFFER_AUTOMATIC);
}

static void probes_leave_a_message_and_matched_probes_take_it(void) {
    for (int at = 0; at < LEN(counts); at++) {
        int count = counts[at], *out = pattern(count, me), *in = pattern(count, -1), flag = 0;
        MPI_Request requests[3];
        MPI_Message first, second;
        MPI_Status status;
        GIVES(0, MPI_Iprobe(left, 99, WORLD, &got, &status));
        GIVES(0, MPI_Improbe(left, 99, WORLD, &got, &first, &status));
        MPI_Isend(out, count, MPI_INT, right, 1, WORLD, &requests[0]);
        MPI_Issend(out, count, MPI_INT, right, 2, WORLD, &requests[1]);
        while (!flag) MPI_Iprobe(MPI_ANY_SOURCE, 2, WORLD, &flag, &status);
        CHECK(is_status(&status, left, 2, count));
        MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
        CHECK(is_status(&status, left, 1, count));
        MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &first, &status);
        CHECK(is_status(&status, left, 1, count));
        for (flag = 0; !flag;) MPI_Improbe(left, MPI_ANY_TAG, WORLD, &flag, &second, &status);
        CHECK(is_status(&status, left, 2, count));
        MPI_Mrecv(in, count, MPI_INT, &second, &status);
        CHECK(is_status(&status, left, 2, count) && is_pattern(in, count, left));
        memset(in, 0, count * sizeof(int));
        MPI_Imrecv(in, count, MPI_INT, &first, &requests[2]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        CHECK(first == MPI_MESSAGE_NULL && is_pattern(in, count, left));
        free(out), free(in);
    }
}

static void matched_messages_keep_their_bytes_in_any_order_of_receiving(void) {
    static const int lengths[] = {1024, 3, 1025, 0};
    MPI_Message messages[LEN(lengths)];
    MPI_Request sends[LEN(lengths)];
    MPI_Status status;
    int *out[LEN(lengths)];
    for (int round = 0; round < LEN(lengths); round++) {
        for (int at = 0; at < LEN(lengths); at++) {
            int count = lengths[(at + round) % LEN(lengths)];
            MPI_Isend(out[at] = pattern(count, at), count, MPI_INT, right, at, WORLD, &sends[at]);
            MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &messages[at], IGNORE);
        }
        for (int at = LEN(lengths); at--;) {
            int count = lengths[(at + round) % LEN(lengths)], *in = pattern(count, -1);
            MPI_Mrecv(in, count, MPI_INT, &messages[at], &status);
            CHECK(is_status(&status, left, at, count) && is_pattern(in, count, at));
            free(in);
        }
        MPI_Waitall(LEN(lengths), sends, MPI_STATUSES_IGNORE);
        for (int at = 0; at < LEN(lengths); at++) free(out[at]);
    }
}

static void a_long_row_of_receives_gets_its_messages_in_order(void) {
    enum { ROW = 100 };
    int in[ROW], out[ROW];
    MPI_Request requests[2 * ROW];
    MPI_Status statuses[2 * ROW];
    for (int at = 0; at < ROW; at++) {
        out[at] = at;
        MPI_Isend(&out[at], 1, MPI_INT, right, at % 3, WORLD, &requests[ROW + at]);
    }
    for (int at = 0; at < ROW; at++) MPI_Irecv(&in[at], 1, MPI_INT, left, MPI_ANY_TAG, WORLD, &requests[at]);
    MPI_Waitall(2 * ROW, requests, statuses);
    for (int at = 0; at < ROW; at++) CHECK(in[at] == at && is_status(&statuses[at], left, at % 3, 1));
}

static void the_null_process_is_always_ready(void) {
    int value = 5;
    MPI_Status status;
    MPI_Message message;
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(is_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0) && value == 5);
    GIVES(1, MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &got, &status));
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
    CHECK(is_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0) && message == MPI_MESSAGE_NULL);
    int to = right ? right : MPI_PROC_NULL, from = me ? left : MPI_PROC_NULL;
    MPI_Sendrecv(&me, 1, MPI_INT, to, 0, &value, 1, MPI_INT, from, 0, WORLD, &status);
    CHECK(value == (me ? left : 5) && status.MPI_SOURCE == from);
}

static void a_truncated_receive_uses_its_message_up(void) {
    int out[] = {1, 2, 3}, in[] = {0, 0, -1}, next;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    handle_errors(MPI_ERRORS_RETURN);
    MPI_Irecv(&next, 1, MPI_INT, left, 2, WORLD, &requests[0]);
    MPI_Irecv(in, 2, MPI_INT, left, MPI_ANY_TAG, WORLD, &requests[1]);
    MPI_Isend(out, 1, MPI_INT, right, 2, WORLD, &requests[2]);
    MPI_Isend(out, 3, MPI_INT, right, 1, WORLD, &requests[3]);
    MPI_Waitall(2, &requests[2], statuses);
    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(2, requests, statuses));
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && next == 1 && in[2] == -1);
    FAILS(MPI_ERR_TRUNCATE, statuses[1].MPI_ERROR);

    MPI_Isend(out, 3, MPI_INT, right, 3, WORLD, &requests[0]);
    MPI_Isend(out, 1, MPI_INT, right, 4, WORLD, &requests[1]);
    FAILS(MPI_ERR_TRUNCATE, MPI_Recv(in, 2, MPI_INT, left, MPI_ANY_TAG, WORLD, statuses));
    CHECK(statuses[0].MPI_TAG == 3 && in[2] == -1);
    MPI_Recv(in, 2, MPI_INT, left, MPI_ANY_TAG, WORLD, statuses);
    CHECK(is_status(statuses, left, 4, 1));
    MPI_Waitall(2, requests, statuses);
}

static void bad_arguments_give_their_classes(void) {
    int value = 0;
    FAILS(MPI_ERR_RANK, MPI_Send(&value, 1, MPI_INT, size, 0, WORLD));
    FAILS(MPI_ERR_RANK, MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    FAILS(MPI_ERR_RANK, MPI_Recv(&value, 1, MPI_INT, -9, 0, WORLD, IGNORE));
    FAILS(MPI_ERR_TAG, MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    FAILS(MPI_ERR_TAG, MPI_Probe(0, -9, WORLD, IGNORE));
    FAILS(MPI_ERR_COUNT, MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_TYPE, MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    FAILS(MPI_ERR_COMM, MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
    FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(&value, 1, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_ARG, MPI_Isend(&value, 1, MPI_INT, 0, 0, WORLD, NULL));
    MPI_Barrier(WORLD);
    GIVES(0, MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &got, IGNORE));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(every_mode_carries_every_length);
    RUN(a_ring_exchanges_in_every_form);
    RUN(wildcards_keep_each_senders_order);
    RUN(a_synchronous_send_waits_for_its_receive);
    RUN(buffered_sends_need_no_receiver);
    RUN(probes_leave_a_message_and_matched_probes_take_it);
    RUN(matched_messages_keep_their_bytes_in_any_order_of_receiving);
    RUN(a_long_row_of_receives_gets_its_messages_in_order);
    RUN(the_null_process_is_always_ready);
    RUN(a_truncated_receive_uses_its_message_up);
    RUN(bad_arguments_give_their_classes);
    return finish();
}
