/* Files: what the standard promises. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <unistd.h>

#include "check.h"
#include "scratch.h"

static void opening_and_deleting_give_the_classes_of_their_errors(void) {
    MPI_File file;
    int create = MPI_MODE_CREATE | MPI_MODE_RDWR;
    FAILS(MPI_ERR_NO_SUCH_FILE, MPI_File_open(WORLD, path, MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    FAILS(MPI_ERR_NO_SUCH_FILE, MPI_File_delete(path, MPI_INFO_NULL));
    FAILS(MPI_ERR_AMODE, MPI_File_open(WORLD, path, MPI_MODE_CREATE, MPI_INFO_NULL, &file));
    MPI_Barrier(WORLD);
    CHECK(!MPI_File_open(WORLD, path, create | MPI_MODE_EXCL, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_set_size(file, 12) && !MPI_File_close(&file) && file == MPI_FILE_NULL);
    FAILS(MPI_ERR_FILE_EXISTS, MPI_File_open(WORLD, path, create | MPI_MODE_EXCL, MPI_INFO_NULL, &file));

    int append = MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(!MPI_File_open(WORLD, path, append, MPI_INFO_NULL, &file));
    IS_AT(12, MPI_File_get_position(file, &got));
    IS_AT(12, MPI_File_get_position_shared(file, &got));
    GIVES(append, MPI_File_get_amode(file, &got));
    FAILS(MPI_ERR_READ_ONLY, MPI_File_write(file, &me, 1, MPI_INT, IGNORE));
    CHECK(!MPI_File_close(&file));
    MPI_Barrier(WORLD);
    CHECK(access(path, F_OK));
}

static void sizes_change_for_all(void) {
    MPI_File file = scratch();
    CHECK(!MPI_File_preallocate(file, 100) && !MPI_File_preallocate(file, 10));
    IS_AT(100, MPI_File_get_size(file, &got));
    MPI_Barrier(WORLD);
    CHECK(!MPI_File_set_size(file, 7));
    IS_AT(7, MPI_File_get_size(file, &got));
    MPI_File_close(&file);
}

/* Every `size + 1` blocks, one is nobody's. The larger count fills several rounds of a collective
 * write, and the staging memory several times. */
static void write_interleaved(int block, int blocks, int is_collective) {
    int count = block * blocks, all = count * (size + 1);
    int *own = pattern(2 * count, 0), *whole = malloc(all * sizeof(int));
    MPI_File file = scratch();
    memset(whole, 0xff, all * sizeof(int));
    if (me == 0) MPI_File_write_at(file, 0, whole, all, MPI_INT, IGNORE);
    settle(file);

    MPI_Datatype filetype = every(size + 1, block), gapped = every(2, 1);
    for (int at = 0; at < count; at++) own[2 * at] = (at / block * (size + 1) + me) * block + at % block;
    MPI_File_set_view(file, me * block * sizeof(int), MPI_INT, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&filetype);
    MPI_Status status;
    CHECK(!(is_collective ? MPI_File_write_all : MPI_File_write)(file, own, count, gapped, &status));
    GIVES(count, MPI_Get_count(&status, MPI_INT, &got));
    IS_AT(count, MPI_File_get_position(file, &got));
    settle(file);

    CHECK(!MPI_File_read_at_all(file, 0, whole, count, gapped, IGNORE));
    for (int at = 0; at < 2 * count; at++) CHECK(whole[at] == (at % 2 ? -1 : own[at]));
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    CHECK(!MPI_File_read(file, whole, all, MPI_INT, IGNORE));
    for (int at = 0; at < all; at++) CHECK(whole[at] == (at / block % (size + 1) == size ? -1 : at));
    MPI_File_close(&file), MPI_Type_free(&gapped), free(own), free(whole);
}

static void views_interleave_and_their_gaps_stay(void) {
    write_interleaved(1, 5, 1);
    write_interleaved(3, 200, 0);
    write_interleaved(3, 200, 1);
    write_interleaved(333, 1000, 1);
    write_interleaved(5000, 3, 1);
}

static void offsets_count_in_the_view_and_reads_end_with_the_file(void) {
    MPI_File file = scratch();
    int *values = pattern(10, 0), in[8] = {0};
    if (me == 0) MPI_File_write(file, values, 10, MPI_INT, IGNORE);
    settle(file);
    MPI_Datatype filetype = every(2, 2);
    MPI_File_set_view(file, sizeof(int), MPI_INT, filetype, "native", MPI_INFO_NULL);
    IS_AT(6 * sizeof(int), MPI_File_get_byte_offset(file, 3, &got));
    CHECK(!MPI_File_seek(file, -2, MPI_SEEK_END) && !MPI_File_seek(file, -1, MPI_SEEK_CUR));
    IS_AT(2, MPI_File_get_position(file, &got));
    CHECK(!MPI_File_read(file, in, 3, MPI_INT, IGNORE));
    HOLDS(in, 5, 6, 9, 0);
    FAILS(MPI_ERR_ARG, MPI_File_seek(file, -1, MPI_SEEK_SET));

    MPI_Status status;
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    CHECK(!MPI_File_read_at(file, 8, in, 8, MPI_INT, &status));
    GIVES(2, MPI_Get_count(&status, MPI_INT, &got));
    HOLDS(in, 8, 9, 9, 0);
    MPI_File_close(&file), MPI_Type_free(&filetype), free(values);
}

enum { RECORDS = 20, THREADS = 2 };
static int threads;

static void *append_records(void *file) {
    for (int at = 0; at < RECORDS; at++)
        CHECK(!MPI_File_write_shared(file, (int[]){me, at}, 2, MPI_INT, IGNORE));
    return NULL;
}

static void the_shared_pointer_gives_each_record_a_place(void) {
    MPI_File file = scratch();
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    pthread_t other;
    if (threads > 1) pthread_create(&other, NULL, append_records, file);
    append_records(file);
    if (threads > 1) pthread_join(other, NULL);
    settle(file);
    int records = size * threads * RECORDS, (*all)[2] = calloc(records, sizeof *all);
    IS_AT(2 * records, MPI_File_get_position_shared(file, &got));
    MPI_File_read_at_all(file, 0, all, 2 * records, MPI_INT, IGNORE);
    for (int at = 0; at < RECORDS; at++) {
        int copies = 0;
        for (int record = 0; record < records; record++) copies += all[record][0] == me && all[record][1] == at;
        CHECK(copies == threads);
    }
    MPI_File_close(&file), free(all);
}

static void ordered_calls_follow_the_ranks(void) {
    MPI_File file = scratch();
    int *own = pattern(me, me), *in = pattern(me, -1), total = size * (size - 1) / 2;
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    CHECK(!MPI_File_write_ordered(file, own, me, MPI_INT, IGNORE));
    CHECK(!MPI_File_write_ordered_begin(file, own, me, MPI_INT));
    CHECK(!MPI_File_write_ordered_end(file, own, IGNORE));
    settle(file);
    CHECK(!MPI_File_read_at(file, me * (me - 1) / 2, in, me, MPI_INT, IGNORE) && is_pattern(in, me, me));
    memset(in, 0, me * sizeof(int));
    CHECK(!MPI_File_seek_shared(file, -total, MPI_SEEK_CUR));
    CHECK(!MPI_File_read_ordered(file, in, me, MPI_INT, IGNORE) && is_pattern(in, me, me));
    MPI_Barrier(WORLD);
    IS_AT(2 * total, MPI_File_get_position_shared(file, &got));
    MPI_File_close(&file), free(own), free(in);
}

static void started_and_split_calls_give_their_status_at_the_end(void) {
    MPI_File file = scratch();
    int *own = pattern(4, me), in[4];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_File_set_view(file, me * sizeof in, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    CHECK(!MPI_File_iwrite(file, own, 1, MPI_INT, &requests[0]));
    CHECK(!MPI_File_iwrite_all(file, own + 1, 3, MPI_INT, &requests[1]));
    CHECK(!MPI_Waitall(2, requests, statuses));
    GIVES(3, MPI_Get_count(&statuses[1], MPI_INT, &got));
    CHECK(!MPI_File_read_at_all_begin(file, 0, in, 4, MPI_INT));
    CHECK(!MPI_File_read_at_all_end(file, in, statuses) && is_pattern(in, 4, me));
    GIVES(4, MPI_Get_count(statuses, MPI_INT, &got));
    CHECK(MPI_File_read_at_all_end(file, in, IGNORE));
    MPI_File_close(&file), free(own);
}

static void atomic_accesses_never_mix(void) {
    enum { COUNT = 400 };
    MPI_File file = scratch();
    MPI_Datatype filetype = every(2, 1);
    MPI_File_set_view(file, 0, MPI_INT, filetype, "native", MPI_INFO_NULL);
    CHECK(!MPI_File_set_atomicity(file, 1));
    GIVES(1, MPI_File_get_atomicity(file, &got));
    for (int round = 0, values[COUNT]; round < 20; round++) {
        for (int at = 0; at < COUNT; at++) values[at] = round * size + me;
        CHECK(!MPI_File_write_at(file, 0, values, COUNT, MPI_INT, IGNORE));
        CHECK(!MPI_File_read_at(file, 0, values, COUNT, MPI_INT, IGNORE));
        for (int at = 0; at < COUNT; at++) CHECK(values[at] == values[0]);
    }
    MPI_File_close(&file), MPI_Type_free(&filetype);
}

static MPI_File heard_from;
static int heard;

static void listen(MPI_File *file, int *code, ...) {
    heard_from = *file, heard = class_of(*code);
}

static void a_file_inherits_the_handler_of_the_null_file(void) {
    MPI_Errhandler handler;
    MPI_File_create_errhandler(listen, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_File_delete(path, MPI_INFO_NULL);
    CHECK(heard == MPI_ERR_NO_SUCH_FILE && heard_from == MPI_FILE_NULL);
    MPI_Barrier(WORLD);
    MPI_File file = scratch();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    CHECK(!MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
    CHECK(heard == MPI_ERR_QUOTA && heard_from == file);
    MPI_File_close(&file), MPI_Errhandler_free(&handler);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    threads = getenv("TEST_THREADS") ? THREADS : 1;
    make_directory();
    RUN(opening_and_deleting_give_the_classes_of_their_errors);
    RUN(sizes_change_for_all);
    RUN(views_interleave_and_their_gaps_stay);
    RUN(offsets_count_in_the_view_and_reads_end_with_the_file);
    RUN(the_shared_pointer_gives_each_record_a_place);
    RUN(ordered_calls_follow_the_ranks);
    RUN(started_and_split_calls_give_their_status_at_the_end);
    RUN(atomic_accesses_never_mix);
    RUN(a_file_inherits_the_handler_of_the_null_file);
    remove_directory();
    return finish();
}
