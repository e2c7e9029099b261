/* Faults for `mpiexec --check` to find, each with its repair: `faults NAME` and `faults NAME mended`.
 *
 * `.ci/check` reads this file. FAULT gives a case's name, its ranks, and what the report
 * must say. The report must also name each line that ends in the comment "here". */
#include "../check.h"

#define FAULT(name, ranks, words) static void name(void)
#define NO_STATUSES MPI_STATUSES_IGNORE

static int wrong, one, other, four[4];
static MPI_Request requests[2];
static MPI_Win window;

static void send(int value, int to) { MPI_Send(&value, 1, MPI_INT, to, 0, WORLD); }

static int receive(int from) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, from, 0, WORLD, IGNORE);
    return value;
}

static void expose(void) { MPI_Win_create(four, sizeof four, sizeof(int), MPI_INFO_NULL, WORLD, &window); }

/* Deadlocks */

FAULT(both_receive, 2, "deadlock: no rank can go on") {
    if (!wrong && me == 0) send(1, 1);
    MPI_Recv(&one, 1, MPI_INT, left, 0, WORLD, IGNORE); /* here */
    if (wrong || me == 1) send(1, right);
}

FAULT(needs_buffering, 3, "It takes 3 unusual choices") {
    if (!wrong && me == 0) receive(left);
    MPI_Send(&one, 1, MPI_INT, right, 0, WORLD); /* here */
    if (wrong || me > 0) receive(left);
}

FAULT(needs_an_early_root, 2, "It takes 1 unusual choice") {
    if (wrong && me == 1) receive(0);
    MPI_Bcast(&one, 1, MPI_INT, 0, WORLD); /* here */
    if (me == 0) send(1, 1);
    if (!wrong && me == 1) receive(0);
}

FAULT(needs_one_sender, 3, "gets the message of rank 2, and not that of rank 1") {
    if (me > 0) return send(me, 0);
    MPI_Recv(&one, 1, MPI_INT, wrong ? MPI_ANY_SOURCE : 1, 0, WORLD, IGNORE); /* here */
    MPI_Recv(&one, 1, MPI_INT, 2, 0, WORLD, IGNORE); /* here */
}

/* Races */

FAULT(trusts_waitany, 3, "race: rank 0 exited with status 1") {
    if (me > 0) return send(me, 0);
    for (int i = 0; i < 2; i++) MPI_Irecv(four + i, 1, MPI_INT, i + 1, 0, WORLD, requests + i);
    MPI_Waitany(2, requests, &one, IGNORE); /* here */
    CHECK(four[wrong ? 0 : one] > 0);
    MPI_Waitall(2, requests, NO_STATUSES);
}

FAULT(long_chain, 6, "gets the message of rank 5, and not that of rank 1") {
    if (me == 1) send(me, 0);
    if (me > 1) receive(MPI_ANY_SOURCE);
    if (me > 0) return send(me, right);
    one = receive(MPI_ANY_SOURCE), other = receive(MPI_ANY_SOURCE);
    CHECK(wrong ? one == 1 : one + other == 6);
}

FAULT(trusts_one_test, 2, "is told \"not yet\"") {
    if (me == 0) MPI_Irecv(&one, 1, MPI_INT, 1, 0, WORLD, requests);
    if (me == 1) (wrong ? MPI_Send : MPI_Ssend)(&me, 1, MPI_INT, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    if (me == 0) GIVES(1, MPI_Test(requests, &got, IGNORE)); /* here */
}

FAULT(aborts, 4, "rank 2 has last called MPI_Abort") {
    if (wrong && me == 2) MPI_Abort(WORLD, 5); /* here */
}

FAULT(reads_early, 2, "crash: rank 0 exited with status 1") {
    if (me == 1) return send(7, 0);
    MPI_Irecv(&one, 1, MPI_INT, 1, 0, WORLD, requests); /* here */
    if (!wrong) MPI_Wait(requests, IGNORE);
    CHECK(one == 0 || one == 7);
}

/* Mismatches */

FAULT(other_type, 2, "is sent as MPI_FLOAT, and received as MPI_INT") {
    float real = 1;
    if (me == 1) MPI_Recv(&one, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
    else if (wrong) MPI_Send(&real, 1, MPI_FLOAT, 1, 0, WORLD); /* here */
    else send(1, 1);
}

FAULT(other_root, 2, "mismatch: the ranks disagree on the root") {
    MPI_Bcast(&one, 1, MPI_INT, wrong ? me : 0, WORLD); /* here */
}

FAULT(other_operator, 3, "mismatch: the ranks disagree on the operator") {
    MPI_Allreduce(&one, &other, 1, MPI_INT, wrong && me == 2 ? MPI_MAX : MPI_SUM, WORLD); /* here */
}

FAULT(other_place, 2, "the ranks disagree on the use of MPI_IN_PLACE") {
    MPI_Allreduce(wrong && me ? &one : MPI_IN_PLACE, &other, 1, MPI_INT, MPI_SUM, WORLD); /* here */
}

FAULT(other_count, 2, "4 bytes are sent, and 8 are expected") {
    MPI_Bcast(four, wrong ? me + 1 : 2, MPI_INT, 0, WORLD); /* here */
}

FAULT(other_order, 2, "mismatch: MPI_Barrier meets MPI_Allreduce") {
    if (!wrong || me == 0) MPI_Barrier(WORLD); /* here */
    MPI_Allreduce(&one, &other, 1, MPI_INT, MPI_SUM, WORLD); /* here */
}

FAULT(other_communicator, 2, "deadlock: no rank can go on") {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    if (me == 0) MPI_Comm_free(&copy);
    MPI_Barrier(wrong && me == 1 ? copy : WORLD); /* here */
    if (me == 1) MPI_Comm_free(&copy);
}

FAULT(other_member, 1, "`pair` has the type `char` at byte 4") {
    struct { int number; char letter; } pair = {0};
    MPI_Bcast(&pair, wrong ? 2 : 1, MPI_INT, 0, WORLD); /* here */
}

FAULT(unready, 2, "nothing ensures that the receive of a ready send is posted") {
    if (me == 0) MPI_Irecv(&one, 1, MPI_INT, 1, 0, WORLD, requests); /* here */
    if (!wrong) MPI_Barrier(WORLD);
    if (me == 1) MPI_Rsend(&one, 1, MPI_INT, 0, 0, WORLD); /* here */
    if (me == 0) MPI_Wait(requests, IGNORE);
}

/* Buffers */

FAULT(changes_a_send, 2, "buffer: a buffer is changed") {
    MPI_Isend(four, 3, MPI_INT, right, 0, WORLD, requests); /* here */
    four[wrong ? 2 : 3]++;
    MPI_Recv((int[3]){0}, 3, MPI_INT, left, 0, WORLD, IGNORE);
    MPI_Wait(requests, IGNORE); /* here */
}

FAULT(writes_a_receive, 2, "buffer: a buffer is written") {
    MPI_Irecv(&one, 1, MPI_INT, left, 0, WORLD, requests); /* here */
    *(wrong ? &one : &other) = 0;
    send(1, right);
    MPI_Wait(requests, IGNORE); /* here */
}

FAULT(overlap, 2, "buffer: two buffers overlap") {
    MPI_Irecv(four, 2, MPI_INT, left, 0, WORLD, requests); /* here */
    MPI_Isend(four + (wrong ? 1 : 2), 2, MPI_INT, right, 0, WORLD, requests + 1); /* here */
    MPI_Waitall(2, requests, NO_STATUSES);
}

FAULT(beyond_a_variable, 1, "bytes 0..20 of `local`, which has 16") {
    int local[4] = {0};
    MPI_Bcast(local, 4 + wrong, MPI_INT, 0, WORLD); /* here */
}

FAULT(beyond_a_block, 1, "bytes 4..20 of a block on the heap, which has 16") {
    int *block = realloc(calloc(1, sizeof(int)), 4 * sizeof(int));
    MPI_Bcast(block + 1, 3 + wrong, MPI_INT, 0, WORLD); /* here */
    free(block);
}

FAULT(frees_a_buffer, 1, "buffer: a buffer is gone") {
    int *block = calloc(99, sizeof(int));
    MPI_Ibcast(block + 50, 1, MPI_INT, 0, WORLD, requests); /* here */
    if (!wrong) MPI_Wait(requests, IGNORE);
    free(block); /* here */
}

FAULT(outruns_its_buffer, 2, "do not fit the attached") {
    static char room[sizeof(int) + MPI_BSEND_OVERHEAD];
    MPI_Buffer_attach(room, sizeof room);
    for (int i = 0; i < 10; i++) {
        if (me == 0) MPI_Bsend(&one, 1, MPI_INT, 1, 0, WORLD); /* here */
        else receive(0);
        if (!wrong) MPI_Barrier(WORLD);
    }
    MPI_Buffer_detach(&(void *){NULL}, &one);
}

/* Windows */

FAULT(no_epoch, 2, "window: an access is outside any epoch") {
    expose();
    if (!wrong) MPI_Win_fence(0, window);
    MPI_Put(&one, 1, MPI_INT, right, 0, 1, MPI_INT, window); /* here */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

FAULT(out_of_bounds, 2, "window: bytes 16..20 are outside the window") {
    expose();
    MPI_Win_fence(0, window);
    MPI_Get(&one, 1, MPI_INT, right, 3 + wrong, 1, MPI_INT, window); /* here */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

FAULT(not_attached, 1, "are outside the window of rank 0") {
    MPI_Aint address;
    MPI_Get_address(four, &address);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, four, sizeof(int));
    MPI_Win_attach(window, four + 1 + wrong, sizeof(int));
    MPI_Win_lock_all(0, window);
    MPI_Put((int[2]){0}, 2, MPI_INT, 0, address, 2, MPI_INT, window); /* here */
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

FAULT(nested_epochs, 2, "window: ") {
    expose();
    MPI_Win_lock_all(0, window);
    if (!wrong) MPI_Win_unlock_all(window);
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window); /* here */
    MPI_Win_unlock(right, window);
    MPI_Win_free(&window);
}

FAULT(conflict, 3, "window: nothing orders two accesses to bytes 0..4") {
    expose();
    MPI_Win_lock(wrong ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window);
    if (me == 1) MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window); /* here */
    if (me == 2) MPI_Get(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window); /* here */
    MPI_Win_unlock(0, window);
    MPI_Win_free(&window);
}

FAULT(conflicting_store, 2, "window: nothing orders") {
    expose();
    MPI_Win_fence(0, window);
    if (me == 0) four[wrong ? 0 : 1] = 5;
    if (me == 1) MPI_Get(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window); /* here */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

FAULT(conflicting_buffer, 2, "gives them as a buffer to") {
    expose();
    MPI_Win_fence(0, window);
    MPI_Put(four + !wrong, 1, MPI_INT, right, 0, 1, MPI_INT, window); /* here */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

FAULT(conflicting_operators, 2, "window: nothing orders") {
    expose();
    MPI_Win_fence(0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, wrong && me ? MPI_PROD : MPI_SUM, window); /* here */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

FAULT(false_no_store, 1, "MPI_MODE_NOSTORE is asserted after a store") {
    expose();
    four[0] = 1;
    if (!wrong) MPI_Win_fence(0, window);
    MPI_Win_fence(MPI_MODE_NOSTORE, window); /* here */
    MPI_Win_free(&window);
}

FAULT(false_no_check, 2, "MPI_MODE_NOCHECK needs a post") {
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    expose();
    MPI_Win_post(all, MPI_MODE_NOCHECK, window); /* here */
    if (!wrong) MPI_Barrier(WORLD);
    MPI_Win_start(all, MPI_MODE_NOCHECK, window); /* here */
    MPI_Win_complete(window), MPI_Win_wait(window), MPI_Win_free(&window), MPI_Group_free(&all);
}

FAULT(other_type_in_a_window, 2, "mismatch: ") {
    expose();
    MPI_Win_fence(0, window);
    MPI_Put(&one, 1, MPI_INT, right, 0, 1, wrong ? MPI_FLOAT : MPI_INT, window); /* here */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

/* Loose ends, leaks and arguments */

FAULT(never_received, 2, "loose-end: a message is never received") {
    if (me == 0) MPI_Send(&one, 1, MPI_INT, 1, 0, WORLD); /* here */
    else if (!wrong) receive(0);
}

FAULT(never_completed, 2, "loose-end: a request is never completed") {
    if (me == 1) return (void)receive(0);
    MPI_Isend(&one, 1, MPI_INT, 1, 0, WORLD, requests); /* here */
    if (!wrong) MPI_Wait(requests, IGNORE);
}

FAULT(freed_receive, 2, "loose-end: nothing tells a rank that a receive is complete") {
    if (me == 0) MPI_Irecv(&one, 1, MPI_INT, 1, 0, WORLD, requests); /* here */
    if (me == 0) MPI_Request_free(requests);
    if (me == 1) send(1, 0);
    if (!wrong) MPI_Barrier(WORLD);
}

FAULT(leaks, 1, "leak: objects are left") {
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Group group;
    MPI_Op op;
    MPI_Comm_dup(WORLD, &comm); /* here */
    MPI_Type_contiguous(2, MPI_INT, &type); /* here */
    MPI_Comm_group(WORLD, &group); /* here */
    MPI_Op_create((MPI_User_function *)expose, 1, &op); /* here */
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window); /* here */
    if (wrong) return;
    MPI_Comm_free(&comm), MPI_Type_free(&type), MPI_Group_free(&group), MPI_Op_free(&op), MPI_Win_free(&window);
}

FAULT(ignored_error, 1, "argument: there is no rank 1 among 1") {
    handle_errors(MPI_ERRORS_RETURN);
    MPI_Send(&one, 1, MPI_INT, wrong ? 1 : MPI_PROC_NULL, 0, WORLD); /* here */
}

FAULT(frees_a_barrier, 2, "argument: this request cannot be freed while it is active") {
    MPI_Ibarrier(WORLD, requests);
    while (!wrong && !one) MPI_Request_get_status(requests[0], &one, IGNORE);
    MPI_Request_free(requests); /* here */
}

/* These need options, or get no verdict, so `.ci/check` has a line for each. */

static void prints_the_winner(void) {
    if (me > 0) return send(me, 0);
    printf("first %d\n", receive(MPI_ANY_SOURCE));
    receive(MPI_ANY_SOURCE);
}

static void frees_a_window_early(void) {
    void *memory = malloc(8);
    MPI_Win_create(memory, 8, 1, MPI_INFO_NULL, WORLD, &window);
    free(memory);
    MPI_Win_free(&window);
}

static void reads_input(void) {
    if (me == 0) CHECK(scanf("%d", &one) == 1 && one == 42);
    prints_the_winner();
}

static void opens_a_port(void) { MPI_Open_port(MPI_INFO_NULL, (char[MPI_MAX_PORT_NAME]){0}); }

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    wrong = argc == 2;
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), finish();
    FAULTS CASE(prints_the_winner) CASE(frees_a_window_early) CASE(reads_input) CASE(opens_a_port)
    return 2;
}
