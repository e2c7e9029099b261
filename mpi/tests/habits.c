/* What programs rely on, although the standard leaves it open or they seldom say so. */
#define _GNU_SOURCE
#include "check.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>

typedef struct {
    char note[24];
    double cost;
    int owner;
    char padding[4000];
} Bid;

static void keep_cheaper(void *in, void *inout, int *count, MPI_Datatype *type) {
    Bid *theirs = in, *ours = inout;
    (void)type;
    for (int at = 0; at < *count; at++)
        if (theirs[at].cost <= ours[at].cost) ours[at] = theirs[at];
}

static void an_operator_may_assign_whole_structures(void) {
    MPI_Datatype fields, type;
    MPI_Aint offsets[] = {offsetof(Bid, cost), offsetof(Bid, owner)};
    MPI_Op op;
    MPI_Type_create_struct(2, (int[]){1, 1}, offsets, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(Bid), &type);
    MPI_Type_commit(&type);
    MPI_Op_create(keep_cheaper, 1, &op);
    for (int count = 1; count <= 20; count++) {
        Bid *own = calloc(count, sizeof(Bid)), *best = calloc(count, sizeof(Bid));
        for (int at = 0; at < count; at++) own[at].cost = me, own[at].owner = me + 7;
        MPI_Allreduce(own, best, count, type, op, WORLD);
        CHECK(best[count - 1].owner == 7);
        free(own), free(best);
    }
}

static void add_all(void *in, void *inout, int *count, MPI_Datatype *type) {
    int bytes;
    CHECK(MPI_Type_size(*type, &bytes) == MPI_SUCCESS);
    for (long at = 0; at < (long)*count * (bytes / 4); at++) ((int *)inout)[at] += ((int *)in)[at];
}

static void a_reduction_keeps_its_type_and_takes_long_items(void) {
    int lens[] = {3, 400000, 5 << 20};
    for (int at = 0; at < LEN(lens); at++) {
        int *values = calloc(2 * lens[at], sizeof(int));
        MPI_Datatype type;
        MPI_Op op;
        MPI_Request request;
        MPI_Type_contiguous(lens[at], MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Op_create(add_all, 1, &op);
        values[0] = values[2 * lens[at] - 1] = 1;
        MPI_Iallreduce(MPI_IN_PLACE, values, 2, type, op, WORLD, &request);
        MPI_Type_free(&type);
        MPI_Op_free(&op);
        MPI_Wait(&request, IGNORE);
        CHECK(values[0] == size && values[2 * lens[at] - 1] == size);
        free(values);
    }
}

static void a_freed_key_lasts_as_long_as_its_values(void) {
    int key, kept, *value;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, kept = key, &me);
    MPI_Comm_free_keyval(&key);
    GIVES(1, MPI_Comm_get_attr(WORLD, kept, &value, &got));
    CHECK(value == &me && MPI_Comm_delete_attr(WORLD, kept) == MPI_SUCCESS);
}

static void a_freed_receive_with_gaps_is_there_once_a_later_one_is(void) {
    static int into[3] = {0, -1, 0};
    MPI_Datatype every_other;
    MPI_Request request;
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Irecv(into, 1, every_other, left, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Type_free(&every_other);
    MPI_Ssend((int[]){me, 8}, 2, MPI_INT, right, 0, WORLD);
    MPI_Sendrecv(NULL, 0, MPI_INT, right, 0, NULL, 0, MPI_INT, left, 0, WORLD, IGNORE);
    HOLDS(into, left, -1, 8);
}

static void a_duplicate_takes_a_handler_before_it_is_complete(void) {
    MPI_Comm copy;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Comm_idup(WORLD, &copy, &request);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    MPI_Wait(&request, IGNORE);
    MPI_Comm_get_errhandler(copy, &handler);
    CHECK(handler == MPI_ERRORS_RETURN && MPI_Barrier(copy) == MPI_SUCCESS);
    MPI_Comm_free(&copy);
}

static void thousands_of_collective_calls_are_outstanding(void) {
    enum { CALLS = 1500 };
    static int values[CALLS];
    static MPI_Request requests[CALLS];
    for (int at = 0; at < CALLS; at++) {
        values[at] = me + at;
        MPI_Ibcast(&values[at], 1, MPI_INT, at % size, WORLD, &requests[at]);
    }
    MPI_Wait(&requests[CALLS - 1], IGNORE);
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    for (int at = 0; at < CALLS; at++) CHECK(values[at] == at % size + at);
}

static void no_items_need_no_type(void) {
    MPI_Datatype none = MPI_DATATYPE_NULL;
    CHECK(MPI_Sendrecv(NULL, 0, none, right, 0, NULL, 0, none, left, 0, WORLD, IGNORE) == MPI_SUCCESS);
}

static void a_request_that_is_not_active_has_a_whole_status(void) {
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status status = {.MPI_ERROR = 99};
    MPI_Wait(&requests[0], &status);
    CHECK(status.MPI_ERROR == MPI_SUCCESS && is_status(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0));
    status.MPI_ERROR = 99;
    GIVES(MPI_UNDEFINED, MPI_Waitany(2, requests, &got, &status));
    CHECK(status.MPI_ERROR == MPI_SUCCESS);
}

static void the_handler_of_the_world_hears_of_errors_with_no_communicator(void) {
    int value;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_TYPE, MPI_Type_size(MPI_DATATYPE_NULL, &value));
    CHECK(MPI_Error_class(MPI_ERR_LASTCODE, &value) == MPI_SUCCESS);
    int class, code;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "words");
    CHECK(MPI_Remove_error_code(code) != MPI_SUCCESS && MPI_Remove_error_string(code) == MPI_SUCCESS);
    CHECK(MPI_Remove_error_code(code) == MPI_SUCCESS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static MPI_Comm asked_comm;
static MPI_Datatype asked_type;
static atomic_int is_done;

static void *keep_asking(void *unused) {
    while (!is_done) {
        GIVES(me, MPI_Comm_rank(asked_comm, &got));
        GIVES(8, MPI_Type_size(asked_type, &got));
    }
    return unused;
}

static void other_threads_may_ask_for_ranks_and_sizes(void) {
    enum { TYPES = 20000 };
    static MPI_Datatype types[TYPES];
    pthread_t thread;
    MPI_Comm_dup(WORLD, &asked_comm);
    MPI_Type_contiguous(2, MPI_INT, &asked_type);
    pthread_create(&thread, NULL, keep_asking, NULL);
    for (int at = 0; at < TYPES; at++) {
        MPI_Type_contiguous(1, asked_type, &types[at]);
        MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, asked_comm);
    }
    for (int at = 0; at < TYPES; at++) MPI_Type_free(&types[at]);
    is_done = 1;
    pthread_join(thread, NULL);
}

static int keys_of_environment(void) {
    MPI_Info info;
    int count;
    MPI_Info_create_env(0, NULL, &info);
    MPI_Info_get_nkeys(info, &count);
    return count;
}

static void a_communicator_names_its_kinds_of_memory(void) {
    MPI_Info info;
    char kinds[100];
    MPI_Comm_get_info(WORLD, &info);
    GIVES(1, MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &(int){sizeof kinds}, kinds, &got));
    CHECK(strstr(kinds, "system"));
}

static void blocking_calls_are_not_ordered_with_the_others(void) {
    int one = 1, sum = 0;
    MPI_Request request;
    if (me == 0) MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Barrier(WORLD);
    if (me != 0) MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == size);
}

int main(void) {
    int keys = keys_of_environment();
    start(MPI_THREAD_FUNNELED);
    CHECK(keys_of_environment() == keys);
    RUN(an_operator_may_assign_whole_structures);
    RUN(a_reduction_keeps_its_type_and_takes_long_items);
    RUN(a_freed_key_lasts_as_long_as_its_values);
    RUN(a_freed_receive_with_gaps_is_there_once_a_later_one_is);
    RUN(a_duplicate_takes_a_handler_before_it_is_complete);
    RUN(thousands_of_collective_calls_are_outstanding);
    RUN(blocking_calls_are_not_ordered_with_the_others);
    RUN(no_items_need_no_type);
    RUN(a_request_that_is_not_active_has_a_whole_status);
    RUN(the_handler_of_the_world_hears_of_errors_with_no_communicator);
    RUN(other_threads_may_ask_for_ranks_and_sizes);
    RUN(a_communicator_names_its_kinds_of_memory);
    return finish();
}
