/* What the calls of a layer share. `values.h` is made from the ABI's table.
 *
 * A name that starts with `c_` or `f_` is for the calls of C or of Fortran. `in` converts one of
 * their values to ours, and `out` does the reverse.
 */
#include <limits.h>
#include <mpi.h>
#include <stddef.h>
#include <string.h>

_Static_assert(sizeof(void *) == 8 && sizeof(long) == 8, "the tables are those of 64-bit systems");

#define EXPORT __attribute__((visibility("default")))
/* Starts a definition under both of its names, which mpi.h has taken for our types. */
#define DEFINE(result, own, name, profiled, parameters)                                  \
    EXPORT result own parameters __asm__(profiled);                                      \
    EXPORT result own##_too parameters __asm__(name) __attribute__((weak, alias(profiled))); \
    result own parameters
#define C_CALL(result, name, parameters) DEFINE(result, c_call_##name, "MPI_" #name, "PMPI_" #name, parameters)
#define F_CALL(result, name, parameters) \
    DEFINE(result, f_call_##name, "mpi_" #name "_", "pmpi_" #name "_", parameters)

/* No argument allows this, so the library reports it. */
#define INVALID (-99999)
/* In what the library may write to, this shows that it has not. */
#define UNSET INT_MIN

/* A handle that is not predefined is a positive int. As an address, it is made odd. */
#define IN_ADDRESS(it) ((it) & 1 || !(it) ? (void *)((it) >> 1) : *(void **)(it))
#define OUT_ADDRESS(it) ((intptr_t)(it) << 1 | 1)
#define IN_INTEGER(it) ((unsigned)(it) < 0x100 ? NULL : (void *)(uintptr_t)((unsigned)(it) ^ MASK))
#define OUT_INTEGER(it) ((int)((unsigned)(uintptr_t)(it) ^ MASK))

#include "values.h"

_Static_assert(THEIR_UNDEFINED == MPI_UNDEFINED && THEIR_SUCCESS == MPI_SUCCESS, "they are passed as they are");

#define TO_AND_FROM_FORTRAN(kind, name)                                                 \
    C_CALL(int, name##_c2f, (c_##kind it)) { return f_out_##kind(c_in_##kind(it)); }    \
    C_CALL(c_##kind, name##_f2c, (int it)) { return c_out_##kind(f_in_##kind(it)); }

/* The functions of libmpi_abi. A call by name would come back to the layer. */
#define FIELD(name) __typeof__(PMPI_##name) *name;
extern __attribute__((visibility("hidden"))) struct ours { EACH_CALL(FIELD) } ours;

int in_error(int code), out_failure(int code);
static inline int out_error(int code) { return code == MPI_SUCCESS ? code : out_failure(code); }
/* These also know the classes that only they have, which no call gives. */
int layers_Error_class(int code, int *class), layers_Error_string(int code, char *text, int *len);
int layers_Abi_get_fortran_info(MPI_Info *info);
#define c_in_error in_error
#define f_in_error in_error
#define c_out_error out_error
#define f_out_error out_error
#define f_out_index(it) ((it) + ((it) >= 0))
#define f_in_small(it) (it)
#define f_out_small(it) (it)

/* Says what shmlink lacks, and raises that on `comm`. */
int lacks(const char *what, MPI_Comm comm);
/* An extension that programs may link without calling it. The second kind takes a communicator first. */
#define LACKS(name) EXPORT int name(void) { return lacks(#name, MPI_COMM_SELF); }
#define LACKS_ON_COMM(name) EXPORT int name(c_Comm comm) { return lacks(#name, c_in_Comm(comm)); }

/* Memory that lasts as long as a call, also if a handler throws. */
struct arena {
    size_t used;
    void **far;
    void *near[256];
};
#define ARENA(name) __attribute__((cleanup(release))) struct arena name; name.used = 0, name.far = NULL
void release(struct arena *);
/* Room for a copy of `theirs`. It is null if that is, or without memory, which the library reports. */
void *take(struct arena *, const void *theirs, long count, size_t size);

/* Their status is a row of ints. Ours has the low and the high half of its length, and then the flag. */
#define UNSET_STATUS ((MPI_Status){UNSET, UNSET, UNSET, {UNSET, UNSET, UNSET}})
/* Whether the flag is the lowest bit of the high half. */
#define IS_PACKED (THEIR_HIGH == THEIR_CANCELLED)
/* It does not convert the public fields, which may be uninitialised, and which a call only hands back. */
MPI_Status *take_status(const int *theirs, MPI_Status *);
MPI_Status *unset_statuses(struct arena *, const void *theirs, long count);
void put_statuses(int *theirs, const MPI_Status *, long count);

static inline void put_status(int *theirs, const MPI_Status *status) {
    const int *own = status->MPI_internal;
    if (status->MPI_SOURCE != UNSET) theirs[THEIR_F_SOURCE] = c_out_rank(status->MPI_SOURCE);
    if (status->MPI_TAG != UNSET) theirs[THEIR_F_TAG] = c_out_tag(status->MPI_TAG);
    if (status->MPI_ERROR != UNSET) theirs[THEIR_F_ERROR] = out_error(status->MPI_ERROR);
    if (own[1] != UNSET) {
        theirs[THEIR_LOW] = own[0];
        theirs[THEIR_HIGH] = IS_PACKED ? (int)((unsigned)own[1] << 1) | (theirs[THEIR_HIGH] & 1) : own[1];
    }
    if (own[2] != UNSET) theirs[THEIR_CANCELLED] = (IS_PACKED ? theirs[THEIR_HIGH] & ~1 : 0) | !!own[2];
}

/* Room for any string that the library writes. It has no terminator until then. */
#define TEXT(name) char name[MPI_MAX_LIBRARY_VERSION_STRING]; memset(name, ' ', sizeof name)
/* They cut the text to the room, and `len` with it. */
void put_text(char *theirs, size_t room, const char *text, int *len);
void put_padded(char *theirs, size_t room, const char *text, int *len);
/* Strings of Fortran, without the blanks at the end, or at both ends. */
char *take_string(struct arena *, const char *theirs, size_t len);
char *take_stripped(struct arena *, const char *theirs, size_t len);
char **take_commands(struct arena *, const char *theirs, size_t len, long count);
char **take_words(struct arena *, const char *theirs, size_t len, long stride);
char ***take_lists(struct arena *, const char *theirs, size_t len, long count);

void *c_attribute(int key, void *value);
MPI_Aint f_attribute(int key, void *value);
void put_detached(void **buffer);
void put_contents(MPI_Datatype, int *integers);

/* The lengths of arrays that no argument gives. */
int peers(MPI_Comm), neighbours(MPI_Comm, int are_targets), is_root(int root, MPI_Comm);

/* A function of our types, which has `relay` convert its arguments and call `theirs`. */
typedef intptr_t Relay(intptr_t (*theirs)(), intptr_t *arguments);
void *stand_in(void *theirs, Relay *relay);
#define NO_ROOM ((void *)-1)
int too_many_callbacks(void);

#define RELAYS(name) Relay c_##name, f_##name;
RELAYS(User_function) RELAYS(Copy_function) RELAYS(Delete_function)
RELAYS(Comm_copy_attr_function) RELAYS(Type_copy_attr_function) RELAYS(Win_copy_attr_function)
RELAYS(Comm_delete_attr_function) RELAYS(Type_delete_attr_function) RELAYS(Win_delete_attr_function)
RELAYS(Comm_errhandler_function) RELAYS(File_errhandler_function)
RELAYS(Session_errhandler_function) RELAYS(Win_errhandler_function)
RELAYS(Grequest_query_function) RELAYS(Grequest_free_function) RELAYS(Grequest_cancel_function)
RELAYS(Datarep_conversion_function) RELAYS(Datarep_extent_function)
Relay c_Datarep_conversion_function_c;
Relay c_T_event_cb_function, c_T_event_free_cb_function, c_T_event_dropped_cb_function;
#define c_User_function_c c_User_function
