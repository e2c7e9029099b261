/* Each kind of thing that a layer converts. It keeps to what MPICH and Open MPI both have. */
#include "check.h"
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static void ranks_tags_and_statuses(void) {
    MPI_Status status = {.MPI_ERROR = 777};
    int got[3];
    MPI_Sendrecv(pattern(3, me), 3, MPI_INT, right, 5, got, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(is_status(&status, left, 5, 3) && is_pattern(got, 3, left) && status.MPI_ERROR == 777);
    MPI_Recv(got, 3, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(is_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0));

    MPI_Count count;
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements_x(&status, MPI_BYTE, 5000000000);
    GIVES(1, MPI_Test_cancelled(&status, &got));
    MPI_Status_set_cancelled(&status, 0);
    MPI_Get_elements_x(&status, MPI_BYTE, &count);
    CHECK(count == 5000000000 && status.MPI_SOURCE == MPI_PROC_NULL);

    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_translate_ranks(all, 2, (int[]){MPI_PROC_NULL, me}, all, got);
    HOLDS(got, MPI_PROC_NULL, me);
    GIVES(MPI_UNEQUAL, MPI_Group_compare(all, MPI_GROUP_EMPTY, &got));
    MPI_Group_free(&all);
    CHECK(all == MPI_GROUP_NULL);
}

static void more_requests_than_fit_on_the_stack(void) {
    enum { COUNT = 1000 };
    static MPI_Request requests[COUNT];
    static MPI_Status statuses[COUNT];
    static int got[COUNT];
    for (int tag = 0; tag < COUNT; tag++) MPI_Irecv(&got[tag], 1, MPI_INT, left, tag, WORLD, &requests[tag]);
    for (int tag = 0; tag < COUNT; tag++) MPI_Send(&tag, 1, MPI_INT, right, tag, WORLD);
    MPI_Waitall(COUNT, requests, statuses);
    for (int tag = 0; tag < COUNT; tag++)
        CHECK(got[tag] == tag && requests[tag] == MPI_REQUEST_NULL && is_status(&statuses[tag], left, tag, 1));
    GIVES(MPI_UNDEFINED, MPI_Waitany(COUNT, requests, &got, IGNORE));
}

static MPI_Comm heard_on;
static int heard;
static void hear(MPI_Comm *comm, int *code, ...) { heard_on = *comm, heard = *code; }

static void errors_and_handlers(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Send(pattern(2, 0), 2, MPI_INT, right, 0, WORLD);
    MPI_Recv(&(int){0}, 1, MPI_INT, left, 0, WORLD, IGNORE);
    CHECK(heard_on == WORLD && class_of(heard) == MPI_ERR_TRUNCATE);
    /* These mean something in the standard ABI, and must not come to mean it here. MPICH may not check. */
    if (!getenv("TEST_UNCHECKED") && MPI_ANY_TAG != -2) {
        FAILS(MPI_ERR_RANK, MPI_Send(NULL, 0, MPI_INT, -3, 0, WORLD));
        FAILS(MPI_ERR_TAG, MPI_Iprobe(me, -2, WORLD, &(int){0}, IGNORE));
    }

    int class, code, *last, len;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&class), MPI_Add_error_code(class, &code), MPI_Add_error_string(code, "mine");
    MPI_Comm_call_errhandler(WORLD, code);
    MPI_Error_string(code, text, &len);
    CHECK(heard == code && class_of(code) == class && !strcmp(text, "mine") && len == 4);
    GIVES(1, MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &got));
    CHECK(class > MPI_ERR_LASTCODE && *last >= class);
    handle_errors(MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
}

static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int at = 0; at < *count; at++) ((int *)to)[at] += ((int *)from)[at];
}

static int forget(MPI_Comm comm, int key, void *value, void *state) {
    CHECK(comm != WORLD && key != MPI_KEYVAL_INVALID && value == (void *)-1);
    return ++*(int *)state, MPI_SUCCESS;
}

static int query(void *state, MPI_Status *status) {
    status->MPI_SOURCE = MPI_PROC_NULL, status->MPI_TAG = *(int *)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_INT, 2);
}
static int count_up(void *state) { return ++*(int *)state, MPI_SUCCESS; }
static int never(void *state, int is_complete) { return (void)state, (void)is_complete, MPI_ERR_OTHER; }

static void callbacks(void) {
    MPI_Op op;
    int sum = 1, key, calls = 0, *source;
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD);
    CHECK(sum == size && !MPI_Op_free(&op));

    MPI_Comm first, second;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, forget, &key, &calls);
    MPI_Comm_dup(WORLD, &first), MPI_Comm_set_attr(first, key, (void *)-1), MPI_Comm_dup(first, &second);
    MPI_Comm_free(&first), MPI_Comm_free(&second), MPI_Comm_free_keyval(&key);
    CHECK(calls == 2 && key == MPI_KEYVAL_INVALID);
    GIVES(1, MPI_Comm_get_attr(WORLD, MPI_IO, &source, &got));
    CHECK(*source == MPI_ANY_SOURCE);

    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(query, count_up, never, &calls, &request);
    MPI_Grequest_complete(request), MPI_Wait(&request, &status);
    CHECK(is_status(&status, MPI_PROC_NULL, 2, 2) && calls == 3);
}

static void datatypes_tell_how_they_were_made(void) {
    MPI_Datatype type, base;
    int integers[12], count, other, ways[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE};
    MPI_Type_create_darray(2, 1, 2, (int[]){6, 4}, ways, (int[]){2, MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2, 1},
                           MPI_ORDER_FORTRAN, MPI_DOUBLE_INT, &type);
    GIVES(MPI_COMBINER_DARRAY, MPI_Type_get_envelope(type, &count, &other, &other, &got));
    MPI_Type_get_contents(type, count, 0, 1, integers, &(MPI_Aint){0}, &base);
    HOLDS(integers, 2, 1, 2, 6, 4, ways[0], ways[1], 2, MPI_DISTRIBUTE_DFLT_DARG, 2, 1, MPI_ORDER_FORTRAN);
    CHECK(base == MPI_DOUBLE_INT && MPI_Type_f2c(MPI_Type_c2f(type)) == type && MPI_Type_f2c(MPI_Type_c2f(base)) == base);
    MPI_Type_free(&type);
#ifdef MPIX_C_FLOAT16
    MPI_Type_contiguous(3, MPIX_C_FLOAT16, &type);
    MPI_Type_get_contents(type, 1, 0, 1, integers, &(MPI_Aint){0}, &base);
    CHECK(base == MPIX_C_FLOAT16);
    GIVES(6, MPI_Type_size(type, &got));
    MPI_Type_free(&type);
#endif
}

static void arrays_as_long_as_the_communicator_says(void) {
    MPI_Comm line;
    int before, after, got[] = {-7, -7}, ones[] = {1, 1};
    MPI_Aint places[] = {0, sizeof(int)};
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    GIVES(MPI_CART, MPI_Topo_test(line, &got));
    MPI_Cart_shift(line, 0, 1, &before, &after);
    CHECK(before == (me ? left : MPI_PROC_NULL) && after == (right ? right : MPI_PROC_NULL));
    MPI_Neighbor_alltoallw((int[]){me, me}, ones, places, types, got, ones, places, types, line);
    HOLDS(got, me ? left : -7, right ? right : -7);
    MPI_Comm_free(&line);

    MPI_Dist_graph_create_adjacent(WORLD, 1, &left, MPI_UNWEIGHTED, 1, &right, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &line);
    GIVES(0, MPI_Dist_graph_neighbors_count(line, &before, &after, &got));
    MPI_Comm_free(&line);
}

static void windows_and_files(void) {
    MPI_Win window;
    int *cell, *flavor, amode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cell, &window);
    GIVES(1, MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &flavor, &got));
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(&me, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    MPI_Put(&me, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(*flavor == MPI_WIN_FLAVOR_ALLOCATE && *cell == left);
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window), MPI_Win_unlock(right, window), MPI_Win_free(&window);

    MPI_File file;
    MPI_Offset end;
    CHECK(!MPI_File_open(WORLD, "layers.data", amode, MPI_INFO_NULL, &file));
    GIVES(amode, MPI_File_get_amode(MPI_File_f2c(MPI_File_c2f(file)), &got));
    MPI_File_write_at_all(file, me * sizeof(int), &me, 1, MPI_INT, IGNORE);
    MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
    MPI_File_seek(file, 0, MPI_SEEK_END), MPI_File_get_position(file, &end), MPI_File_close(&file);
    CHECK(end == size * (int)sizeof(int) && file == MPI_FILE_NULL);
}

/* The child is this program, so it reaches its parent only if it too has been given this library. */
static void a_spawned_program_gets_the_same_library(char *program) {
    MPI_Comm child;
    int *codes = pattern(2, 1), got = 0;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &child, codes);
    MPI_Reduce(NULL, &got, 1, MPI_INT, MPI_SUM, me ? MPI_PROC_NULL : MPI_ROOT, child);
    CHECK(me || (got == 2 && codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS));
    MPI_Comm_disconnect(&child);
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    start(MPI_THREAD_FUNNELED);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Reduce(&(int){1}, NULL, 1, MPI_INT, MPI_SUM, 0, parent);
        return MPI_Comm_disconnect(&parent), MPI_Finalize();
    }
    RUN(ranks_tags_and_statuses);
    RUN(more_requests_than_fit_on_the_stack);
    RUN(errors_and_handlers);
    RUN(callbacks);
    RUN(datatypes_tell_how_they_were_made);
    RUN(arrays_as_long_as_the_communicator_says);
    RUN(windows_and_files);
    if (argc > 1) a_spawned_program_gets_the_same_library(argv[0]);
    return finish();
}
