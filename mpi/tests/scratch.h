/* What the tests of files share. It comes after `check.h` and `unistd.h`. */

/* Checks the offset that a call stores in `got`. */
#define IS_AT(expected, call)                                           \
    do {                                                                \
        MPI_Offset got = -12345;                                        \
        CHECK((call) == MPI_SUCCESS && got == (MPI_Offset)(expected));  \
    } while (0)

static char directory[] = "/tmp/shmlink-files-XXXXXX", path[64];

static inline void make_directory(void) {
    CHECK(me > 0 || mkdtemp(directory));
    MPI_Bcast(directory, sizeof directory, MPI_CHAR, 0, WORLD);
    sprintf(path, "%s/a file", directory);
}

/* It fails if a test has left a file. */
static inline void remove_directory(void) {
    CHECK(me > 0 || !rmdir(directory));
}

static inline MPI_File scratch(void) {
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(!MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file));
    return file;
}

/* Lets each rank see what the others have written. */
static inline void settle(MPI_File file) {
    CHECK(!MPI_File_sync(file) && !MPI_Barrier(WORLD) && !MPI_File_sync(file));
}

/* The first of every `step` blocks of `len` ints. */
static inline MPI_Datatype every(int step, int len) {
    MPI_Datatype block, spaced;
    MPI_Type_contiguous(len, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, step * len * sizeof(int), &spaced);
    MPI_Type_commit(&spaced), MPI_Type_free(&block);
    return spaced;
}
