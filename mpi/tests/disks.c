/* Files: failures, the number of system calls, and representations. Not every library passes. */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"
#include "scratch.h"

static int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    return !MPI_Error_string(code, text, &(int){0}) && strstr(text, words);
}

static void an_open_fails_at_all_ranks_and_leaves_no_file(void) {
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR, is_last = me == size - 1;
    int code = MPI_File_open(WORLD, is_last ? directory : path, mode, MPI_INFO_NULL, &file);
    CHECK(class_of(code) == MPI_ERR_BAD_FILE && says(code, directory) && file == MPI_FILE_NULL);
    FAILS(MPI_ERR_AMODE, MPI_File_open(WORLD, path, is_last ? 0 : mode, MPI_INFO_NULL, &file));
    int differing = mode | (is_last ? MPI_MODE_APPEND : 0);
    if (size > 1) FAILS(MPI_ERR_NOT_SAME, MPI_File_open(WORLD, path, differing, MPI_INFO_NULL, &file));
    CHECK(access(path, F_OK));
}

static void a_new_file_has_the_permissions_of_its_hint(void) {
    MPI_File file, stale;
    MPI_Info hints;
    struct stat facts;
    MPI_Info_create(&hints), MPI_Info_set(hints, "file_perm", "0600");
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(!MPI_File_open(WORLD, path, mode, hints, &file));
    CHECK(!stat(path, &facts) && (facts.st_mode & 0777) == 0600);
    FAILS(MPI_ERR_ACCESS, MPI_File_read(file, &mode, 1, MPI_INT, IGNORE));
    stale = file;
    MPI_File_close(&file), MPI_Info_free(&hints);
    FAILS(MPI_ERR_FILE, MPI_File_sync(stale));
}

static void a_full_disk_is_an_error_in_every_form(void) {
    MPI_File file;
    MPI_Request request;
    int *values = pattern(100, me);
    CHECK(!MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write(file, values, 1, MPI_INT, IGNORE));
    IS_AT(0, MPI_File_get_position(file, &got));
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write_shared(file, values, 1, MPI_INT, IGNORE));
    FAILS(MPI_ERR_NO_SPACE, MPI_File_iwrite(file, values, 1, MPI_INT, &request));
    CHECK(request == MPI_REQUEST_NULL);
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write_ordered(file, values, me == 0, MPI_INT, IGNORE));
    MPI_Datatype filetype = every(size, 1);
    MPI_File_set_view(file, me * sizeof(int), MPI_INT, filetype, "native", MPI_INFO_NULL);
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write_all(file, values, 100, MPI_INT, IGNORE));
    CHECK(!MPI_File_close(&file));
    MPI_Type_free(&filetype), free(values);
}

static void a_short_write_fails_and_says_how_far_it_got(void) {
    MPI_File file = scratch();
    MPI_Status status;
    struct rlimit before;
    /* The limit also holds for shared memory, and so must be far above that. */
    MPI_Offset limit = 1ll << 36;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, before.rlim_max}));
    FAILS(MPI_ERR_IO, MPI_File_write_at(file, limit - 3, "12345", 5, MPI_CHAR, &status));
    GIVES(3, MPI_Get_count(&status, MPI_CHAR, &got));
    FAILS(MPI_ERR_IO, MPI_File_set_size(file, limit + 1));
    setrlimit(RLIMIT_FSIZE, &before);
    MPI_File_close(&file);
}

static void wrong_arguments_at_one_rank_hold_up_nobody(void) {
    MPI_File file = scratch();
    int is_last = me == size - 1;
    const char *name = is_last ? "unheard of" : "native";
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, MPI_File_set_view(file, 8, MPI_INT, MPI_INT, name, MPI_INFO_NULL));
    IS_AT(1, MPI_File_get_byte_offset(file, 1, &got));
    FAILS(MPI_ERR_COUNT, MPI_File_write_all(file, &me, is_last ? -1 : 0, MPI_INT, IGNORE));
    FAILS(MPI_ERR_ARG, MPI_File_write_at(file, 0x7ffffffffffffffe, &me, 1, MPI_INT, IGNORE));
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    FAILS(MPI_ERR_TYPE, MPI_File_write(file, "ab", 2, MPI_CHAR, IGNORE));
    CHECK(!MPI_File_write_all_begin(file, &me, 0, MPI_INT));
    FAILS(MPI_ERR_IO, MPI_File_close(&file));
    CHECK(!MPI_File_write_all_end(file, &me, IGNORE) && !MPI_File_close(&file));
}

static void a_sequential_file_goes_on_where_it_is(void) {
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(!MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file));
    FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_write(file, "abc", 3, MPI_CHAR, IGNORE));
    CHECK(!MPI_File_write_shared(file, "abc", 3, MPI_CHAR, IGNORE));
    CHECK(!MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    IS_AT(3 * size, MPI_File_get_byte_offset(file, 0, &got));
    MPI_File_close(&file);
}

/* How many reads or writes this process has made. */
static long calls(const char *kind) {
    char text[500] = {0};
    FILE *counts = fopen("/proc/self/io", "r");
    CHECK(counts && fread(text, 1, sizeof text - 1, counts) && !fclose(counts));
    return atol(strstr(text, kind) + strlen(kind));
}

static void short_runs_take_few_system_calls(void) {
    enum { COUNT = 20000 };
    MPI_File file = scratch();
    MPI_Datatype filetype = every(size, 1), gapped = every(2, 1);
    int *values = pattern(2 * COUNT, me), *in = calloc(COUNT + 1, sizeof(int));
    MPI_File_set_view(file, me * sizeof(int), MPI_INT, filetype, "native", MPI_INFO_NULL);
    long writes = calls("syscw:"), reads = calls("syscr:");
    MPI_Status status;
    CHECK(!MPI_File_write_all(file, values, COUNT, gapped, IGNORE));
    CHECK(!MPI_File_read_at(file, 0, in, COUNT + 1, MPI_INT, &status));
    CHECK(calls("syscw:") - writes < COUNT / 100 && calls("syscr:") - reads < COUNT / 100);
    GIVES(COUNT, MPI_Get_count(&status, MPI_INT, &got));
    for (int at = 0; at < COUNT; at++) CHECK(in[at] == values[2 * at]);
    MPI_File_close(&file), MPI_Type_free(&filetype), MPI_Type_free(&gapped), free(values), free(in);
}

static MPI_Aint extent_in(MPI_File file, MPI_Datatype type) {
    MPI_Aint extent;
    CHECK(!MPI_File_get_type_extent(file, type, &extent));
    return extent;
}

static void external32_has_its_own_sizes_and_byte_order(void) {
    MPI_File file = scratch();
    MPI_Datatype in_items, in_bytes, row;
    MPI_Type_vector(2, 1, 2, MPI_LONG, &in_items), MPI_Type_commit(&in_items);
    MPI_Type_create_hvector(2, 1, 16, MPI_LONG, &in_bytes);
    MPI_Type_create_subarray(2, (int[]){3, 5}, (int[]){1, 5}, (int[]){1, 0}, MPI_ORDER_C, MPI_LONG, &row);
    CHECK(!MPI_File_set_view(file, 12 * me, MPI_LONG, in_items, "external32", MPI_INFO_NULL));
    CHECK(extent_in(file, in_items) == 12 && extent_in(file, in_bytes) == 20);
    CHECK(extent_in(file, row) == 60 && extent_in(file, MPI_DOUBLE_INT) == 12);
    long values[] = {0x01020304, -2}, in[2];
    CHECK(!MPI_File_write_all(file, values, 2, MPI_LONG, IGNORE));
    MPI_Status status;
    CHECK(!MPI_File_read_at(file, 0, in, 2, MPI_LONG, &status) && !memcmp(in, values, sizeof in));
    GIVES(2, MPI_Get_count(&status, MPI_LONG, &got));
    char bytes[12];
    MPI_File_set_view(file, 12 * me, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read(file, bytes, 12, MPI_BYTE, IGNORE);
    CHECK(!memcmp(bytes, "\1\2\3\4\0\0\0\0\xff\xff\xff\xfe", 12));
    MPI_File_close(&file), MPI_Type_free(&in_items), MPI_Type_free(&in_bytes), MPI_Type_free(&row);
}

/* A representation that stores each int as a double. Its state counts the conversions. */
static int extent_of(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)state;
    *extent = sizeof(double);
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int widen(void *ints, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state) {
    for (int at = 0; at < count; at++) ((double *)stored)[at] = ((int *)ints)[first + at];
    return ++*(int *)state, type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int narrow(void *ints, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state) {
    for (int at = 0; at < count; at++) ((int *)ints)[first + at] = ((double *)stored)[at];
    return ++*(int *)state, type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static void a_registered_representation_converts_piece_by_piece(void) {
    enum { COUNT = 150000 };
    static int conversions;
    CHECK(!MPI_Register_datarep("wide", narrow, widen, extent_of, &conversions));
    FAILS(MPI_ERR_DUP_DATAREP, MPI_Register_datarep("wide", narrow, widen, extent_of, NULL));
    MPI_File file = scratch();
    int *values = pattern(COUNT, me), *in = calloc(COUNT + 9, sizeof(int));
    MPI_Offset own = me * COUNT * sizeof(double);
    CHECK(!MPI_File_set_view(file, own, MPI_INT, MPI_INT, "wide", MPI_INFO_NULL));
    CHECK(!MPI_File_write_all(file, values, COUNT, MPI_INT, IGNORE) && conversions > 1);
    IS_AT(size * COUNT * sizeof(double), MPI_File_get_size(file, &got));
    MPI_Status status;
    CHECK(!MPI_File_read_at(file, 0, in, COUNT + 9, MPI_INT, &status) && is_pattern(in, COUNT, me));
    GIVES(me == size - 1 ? COUNT : COUNT + 9, MPI_Get_count(&status, MPI_INT, &got));
    FAILS(MPI_ERR_CONVERSION, MPI_File_write(file, &own, 1, MPI_OFFSET, IGNORE));
    double second;
    MPI_File_set_view(file, own, MPI_DOUBLE, MPI_DOUBLE, "internal", MPI_INFO_NULL);
    CHECK(!MPI_File_read_at(file, 1, &second, 1, MPI_DOUBLE, IGNORE) && second == values[1]);
    MPI_File_close(&file), free(values), free(in);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    make_directory();
    RUN(an_open_fails_at_all_ranks_and_leaves_no_file);
    RUN(a_new_file_has_the_permissions_of_its_hint);
    RUN(a_full_disk_is_an_error_in_every_form);
    RUN(a_short_write_fails_and_says_how_far_it_got);
    RUN(wrong_arguments_at_one_rank_hold_up_nobody);
    RUN(a_sequential_file_goes_on_where_it_is);
    RUN(short_runs_take_few_system_calls);
    RUN(a_registered_representation_converts_piece_by_piece);
    RUN(external32_has_its_own_sizes_and_byte_order);
    remove_directory();
    return finish();
}
