/* Finds the library, and converts what takes more than a look at a table. */
#define _GNU_SOURCE
#include "layer.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LIBRARY "libmpi_abi.so.1"

struct ours ours;

/* The library stays out of the global scope, where the layer has the same names. */
__attribute__((constructor)) static void load(void) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    Dl_info self;
    char path[PATH_MAX + sizeof LIBRARY];
    if (!library && dladdr(&ours, &self) && realpath(self.dli_fname, path)) {
        strcpy(basename(path), LIBRARY);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
#define NAME(name) "PMPI_" #name,
    static const char *const names[] = {EACH_CALL(NAME)};
    void *found[sizeof names / sizeof *names];
    for (size_t at = 0; at < sizeof names / sizeof *names; at++) {
        if (library && (found[at] = dlsym(library, names[at]))) continue;
        dprintf(STDERR_FILENO, "shmlink: cannot load " LIBRARY ": %s\n", dlerror());
        _exit(127);
    }
    memcpy(&ours, found, sizeof ours);
}

/* The codes that a program adds come after the last class. */
int in_error(int code) {
    return code > THEIR_ERR_LASTCODE ? (long)code - THEIR_ERR_LASTCODE + MPI_ERR_LASTCODE : c_in_error_class(code);
}

int out_failure(int code) {
    return code > MPI_ERR_LASTCODE ? (long)code - MPI_ERR_LASTCODE + THEIR_ERR_LASTCODE : c_out_error_class(code);
}

/* Which of Fortran's types a program of another ABI can name depends on the header that it was built with. */
int layers_Abi_get_fortran_info(MPI_Info *info) {
    const int is_foreign = THEIR_ANY_TAG != MPI_ANY_TAG;
    if (!is_foreign || !info) return ours.Abi_get_fortran_info(info);
    return *info = MPI_INFO_NULL, MPI_SUCCESS;
}

int layers_Error_class(int code, int *class) {
    const char *name = NAME_OF_THEIR_CLASS(code);
    if (!name || !class) return ours.Error_class(code, class);
    return *class = code, MPI_SUCCESS;
}

int layers_Error_string(int code, char *text, int *len) {
    const char *name = NAME_OF_THEIR_CLASS(code);
    if (!name || !text || !len) return ours.Error_string(code, text, len);
    return *len = stpcpy(text, name) - text, MPI_SUCCESS;
}

int lacks(const char *what, MPI_Comm comm) {
    dprintf(STDERR_FILENO, "shmlink: there is no %s here\n", what);
    ours.Comm_call_errhandler(comm, MPI_ERR_UNSUPPORTED_OPERATION);
    return THEIR_ERR_UNSUPPORTED_OPERATION;
}

void *take(struct arena *arena, const void *theirs, long count, size_t size) {
    size_t bytes;
    if (!theirs || __builtin_mul_overflow(count < 0 ? 0 : count, size, &bytes)) return NULL;
    size_t words = bytes / sizeof(void *) + 1;
    if (words <= sizeof arena->near / sizeof(void *) - arena->used) return &arena->near[(arena->used += words) - words];
    void **block = reallocarray(NULL, words + 1, sizeof(void *));
    if (!block) return NULL;
    *block = arena->far, arena->far = block;
    return block + 1;
}

void release(struct arena *arena) {
    for (void **block; (block = arena->far); free(block)) arena->far = *block;
}

MPI_Status *take_status(const int *theirs, MPI_Status *status) {
    if (!theirs) return NULL;
    *status = (MPI_Status){
        theirs[THEIR_F_SOURCE], theirs[THEIR_F_TAG], theirs[THEIR_F_ERROR],
        {theirs[THEIR_LOW], (unsigned)theirs[THEIR_HIGH] >> IS_PACKED, theirs[THEIR_CANCELLED] & 1},
    };
    return status;
}

MPI_Status *unset_statuses(struct arena *arena, const void *theirs, long count) {
    MPI_Status *statuses = take(arena, theirs, count, sizeof *statuses);
    for (long at = 0; statuses && at < count; at++) statuses[at] = UNSET_STATUS;
    return statuses;
}

void put_statuses(int *theirs, const MPI_Status *statuses, long count) {
    for (long at = 0; statuses && at < count; at++) put_status(theirs + at * THEIR_F_STATUS_SIZE, &statuses[at]);
}

void put_text(char *theirs, size_t room, const char *text, int *len) {
    if (!memchr(text, 0, MPI_MAX_LIBRARY_VERSION_STRING)) return;
    int whole = snprintf(theirs, room, "%s", text);
    if (len && (size_t)whole >= room) *len = room - 1;
}

/* The predefined attributes that point to an int, converted. */
static int is_integer(int key, const int *value, int *converted) {
    switch (key) {
    case MPI_IO: case MPI_HOST: return *converted = c_out_rank(*value), 1;
    case MPI_LASTUSEDCODE: return *converted = out_error(*value), 1;
    case MPI_WIN_CREATE_FLAVOR: return *converted = c_out_flavor(*value), 1;
    case MPI_WIN_MODEL: return *converted = c_out_model(*value), 1;
    case MPI_TAG_UB: case MPI_WTIME_IS_GLOBAL: case MPI_APPNUM: case MPI_UNIVERSE_SIZE: case MPI_WIN_DISP_UNIT:
        return *converted = *value, 1;
    }
    return 0;
}

/* The program may keep the pointer. Apart from the last code, a converted value is a small constant. */
void *c_attribute(int key, void *value) {
    static int small[] = {-4, -3, -2, -1, 0, 1, 2, 3, 4};
    static _Atomic int last_code;
    int converted;
    if (!is_integer(key, value, &converted)) return value;
    if (key == MPI_LASTUSEDCODE) {
        last_code = converted;
        return (void *)&last_code;
    }
    return converted == *(int *)value ? value : &small[converted - small[0]];
}

MPI_Aint f_attribute(int key, void *value) {
    int converted;
    if (is_integer(key, value, &converted)) return converted;
    return key == MPI_WIN_SIZE ? *(MPI_Aint *)value : (MPI_Aint)value;
}

void put_detached(void **buffer) {
#ifdef THEIR_BUFFER_AUTOMATIC
    if (*buffer == MPI_BUFFER_AUTOMATIC) *buffer = (void *)THEIR_BUFFER_AUTOMATIC;
#endif
}

/* Those of an array end with its order. Before that, a distributed one has three for each dimension. */
void put_contents(MPI_Datatype type, int *integers) {
    MPI_Count count, other;
    int combiner;
    ours.Type_get_envelope_c(type, &count, &other, &other, &other, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) return;
    integers[count - 1] = c_out_order(integers[count - 1]);
    int dimensions = combiner == MPI_COMBINER_DARRAY ? integers[2] : 0;
    int *distributions = &integers[count - 1 - 3 * dimensions], *dargs = distributions + dimensions;
    for (int at = 0; at < dimensions; at++)
        distributions[at] = c_out_distribution(distributions[at]), dargs[at] = c_out_darg(dargs[at]);
}

/* These leave a null communicator for the call itself to report. */
int peers(MPI_Comm comm) {
    int is_inter, size = 0;
    if (comm == MPI_COMM_NULL || ours.Comm_test_inter(comm, &is_inter)) return 0;
    (is_inter ? ours.Comm_remote_size : ours.Comm_size)(comm, &size);
    return size;
}

int neighbours(MPI_Comm comm, int are_targets) {
    int topology, rank, sources = 0, targets = 0, is_weighted;
    if (comm == MPI_COMM_NULL || ours.Topo_test(comm, &topology)) return 0;
    switch (topology) {
    case MPI_CART: return ours.Cartdim_get(comm, &targets), 2 * targets;
    case MPI_GRAPH: return ours.Comm_rank(comm, &rank), ours.Graph_neighbors_count(comm, rank, &targets), targets;
    case MPI_DIST_GRAPH: ours.Dist_graph_neighbors_count(comm, &sources, &targets, &is_weighted);
    }
    return are_targets ? targets : sources;
}

int is_root(int root, MPI_Comm comm) {
    int rank;
    return comm != MPI_COMM_NULL && !ours.Comm_rank(comm, &rank) && rank == root;
}
