/* What the tests share. Each is a program for any number of ranks, and for any MPI library. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define LEN(array) ((int)(sizeof(array) / sizeof *(array)))

/* The ranks form a ring. */
static int me, size, left, right;

#define CHECK(condition)                                                                   \
    do {                                                                                   \
        if (!(condition)) {                                                                \
            fprintf(stderr, "%s:%d: rank %d: not %s\n", __FILE__, __LINE__, me, #condition); \
            exit(1);                                                                       \
        }                                                                                  \
    } while (0)

#define FAILS(class, call) CHECK(class_of(call) == (class))
/* Checks the int that a call stores in `got`. */
#define GIVES(expected, call)                               \
    do {                                                    \
        int got = -12345;                                   \
        CHECK((call) == MPI_SUCCESS && got == (expected));  \
    } while (0)
#define HOLDS(array, ...) CHECK(!memcmp(array, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})))
#define RUN(test) (test(), MPI_Barrier(WORLD))

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static inline void handle_errors(MPI_Errhandler handler) {
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

/* With TEST_THREADS set, the library is asked to lock. */
static inline void start(int level) {
    level = getenv("TEST_THREADS") ? MPI_THREAD_MULTIPLE : level;
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &size);
    CHECK(provided >= level);
    left = (me + size - 1) % size, right = (me + 1) % size;
}

/* Says which library has passed, so that a test cannot run on the wrong one unnoticed. */
static inline int finish(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int len;
    MPI_Get_library_version(library, &len);
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    if (me == 0) printf("%d passed on %s\n", size, strtok(library, " "));
    return 0;
}

/* For the few checks of what another library does otherwise. */
static inline int is_shmlink(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(library, &(int){0});
    return !strncmp(library, "shmlink", 7);
}

/* Keeps the library busy with what arrives for so long, and takes no message. */
static inline void poll_for(int milliseconds) {
    double end = MPI_Wtime() + milliseconds * 1e-3;
    for (int flag; MPI_Wtime() < end;) MPI_Iprobe(MPI_ANY_SOURCE, 32767, WORLD, &flag, IGNORE);
}

/* `count` ints that depend on `seed` and on their place. */
static inline int *pattern(int count, int seed) {
    int *values = malloc((count + 1) * sizeof(int));
    for (int at = 0; at < count; at++) values[at] = seed * 1000 + at;
    return values;
}

static inline int is_pattern(const int *values, int count, int seed) {
    for (int at = 0; at < count; at++)
        if (values[at] != seed * 1000 + at) return 0;
    return 1;
}

static inline int is_status(const MPI_Status *status, int source, int tag, int ints) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    return status->MPI_SOURCE == source && status->MPI_TAG == tag && count == ints;
}
