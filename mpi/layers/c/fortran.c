/* Fortran's strings, and the procedures that only Fortran has. */
#include "layer.h"

#include <stdio.h>
#include <unistd.h>

static size_t trimmed(const char *text, size_t len) {
    while (len && text[len - 1] == ' ') len--;
    return len;
}

void put_padded(char *theirs, size_t room, const char *text, int *len) {
    const char *end = memchr(text, 0, MPI_MAX_LIBRARY_VERSION_STRING);
    if (!end) return;
    size_t kept = (size_t)(end - text) < room ? (size_t)(end - text) : room;
    memcpy(theirs, text, kept);
    memset(theirs + kept, ' ', room - kept);
    if (len) *len = kept;
}

char *take_string(struct arena *arena, const char *theirs, size_t len) {
    len = trimmed(theirs, len);
    char *text = take(arena, theirs, len + 1, 1);
    if (text) memcpy(text, theirs, len), text[len] = 0;
    return text;
}

char *take_stripped(struct arena *arena, const char *theirs, size_t len) {
    char *text = take_string(arena, theirs, len);
    return text ? text + strspn(text, " ") : NULL;
}

static char **take_strings(struct arena *arena, const char *theirs, size_t len, long count, long stride) {
    char **all = take(arena, theirs, count + 1, sizeof *all);
    for (long at = 0; all && at <= count; at++)
        all[at] = at < count ? take_stripped(arena, theirs + at * stride * len, len) : NULL;
    return all;
}

char **take_commands(struct arena *arena, const char *theirs, size_t len, long count) {
    return take_strings(arena, theirs, len, count, 1);
}

/* A blank one ends them. */
char **take_words(struct arena *arena, const char *theirs, size_t len, long stride) {
    long count = 0;
    while (theirs && stride && trimmed(theirs + count * stride * len, len)) count++;
    return take_strings(arena, theirs, len, count, stride);
}

/* Each is a row of a matrix. */
char ***take_lists(struct arena *arena, const char *theirs, size_t len, long count) {
    char ***all = take(arena, theirs, count, sizeof *all);
    for (long at = 0; all && at < count; at++) all[at] = take_words(arena, theirs + at * len, len, count);
    return all;
}

#define PREDEFINED(prefix, Value)                                                                                  \
    EXPORT void prefix##null_copy_fn_(int *holder, int *key, Value *state, Value *in, Value *out, int *flag, int *error) { \
        *flag = 0, *error = MPI_SUCCESS;                                                                           \
    }                                                                                                              \
    EXPORT void prefix##dup_fn_(int *holder, int *key, Value *state, Value *in, Value *out, int *flag, int *error) { \
        *out = *in, *flag = 1, *error = MPI_SUCCESS;                                                               \
    }                                                                                                              \
    EXPORT void prefix##null_delete_fn_(int *holder, int *key, Value *value, Value *state, int *error) { *error = MPI_SUCCESS; }
PREDEFINED(mpi_, int)
PREDEFINED(mpi_comm_, MPI_Aint)
PREDEFINED(mpi_type_, MPI_Aint)
PREDEFINED(mpi_win_, MPI_Aint)

/* The compiler must assume that it has changed the variable. */
F_CALL(void, f_sync_reg, (void *variable)) {}

static void refuse_f08(void) {
    dprintf(STDERR_FILENO, "shmlink: this program uses the module mpi_f08, but there are only mpi and mpif.h\n");
    _exit(127);
}
F_CALL(void, init_f08, (void)) { refuse_f08(); }
F_CALL(void, init_thread_f08, (void)) { refuse_f08(); }
F_CALL(void, session_init_f08, (void)) { refuse_f08(); }
