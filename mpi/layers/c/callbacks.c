/* Lets the library call functions that expect another ABI.
 *
 * An operator or an error handler gets no state, so only the address by which it was called can tell
 * whose it is. Each of the program's functions therefore gets a stand-in of its own, for good. Every
 * callback has at most six integers or pointers, which a 64-bit system passes a word each, so one
 * kind of stand-in serves them all.
 */
#include "layer.h"

#include <pthread.h>

#define LIMIT 512

static struct {
    void *theirs;
    Relay *relay;
} slots[LIMIT];

#define WORDS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f
__attribute__((noinline)) static intptr_t enter(WORDS, int at) {
    return slots[at].relay(slots[at].theirs, (intptr_t[]){a, b, c, d, e, f});
}

/* These count in octal. */
#define EIGHT(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7)
#define SIXTY_FOUR(DO, n) \
    EIGHT(DO, n##0) EIGHT(DO, n##1) EIGHT(DO, n##2) EIGHT(DO, n##3) EIGHT(DO, n##4) EIGHT(DO, n##5) EIGHT(DO, n##6) EIGHT(DO, n##7)
#define EACH_SLOT(DO)                                                               \
    SIXTY_FOUR(DO, 00) SIXTY_FOUR(DO, 01) SIXTY_FOUR(DO, 02) SIXTY_FOUR(DO, 03)     \
    SIXTY_FOUR(DO, 04) SIXTY_FOUR(DO, 05) SIXTY_FOUR(DO, 06) SIXTY_FOUR(DO, 07)
#define STAND_IN(at) static intptr_t stand_in_##at(WORDS) { return enter(a, b, c, d, e, f, at); }
#define ADDRESS(at) stand_in_##at,
EACH_SLOT(STAND_IN)
static void *const stand_ins[LIMIT] = {EACH_SLOT(ADDRESS)};

EXPORT void mpi_conversion_fn_null_(void) {}

void *stand_in(void *theirs, Relay *relay) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!theirs || theirs == mpi_conversion_fn_null_) return NULL;
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < LIMIT && slots[at].theirs && (slots[at].theirs != theirs || slots[at].relay != relay)) at++;
    if (at < LIMIT && !slots[at].theirs) slots[at].theirs = theirs, slots[at].relay = relay;
    pthread_mutex_unlock(&lock);
    return at < LIMIT ? stand_ins[at] : NO_ROOM;
}

int too_many_callbacks(void) {
    lacks("room for more than 512 different callback functions", MPI_COMM_SELF);
    return MPI_ERR_UNSUPPORTED_OPERATION;
}

#define RELAY(name) intptr_t name(intptr_t (*theirs)(), intptr_t *a)
/* Fortran takes each argument by its address, and gives its error code through a last one. */
#define AT(type, value) &(type){value}
#define FORTRAN(...) ({ int error = 0; theirs(__VA_ARGS__, &error); in_error(error); })

RELAY(c_User_function) { return theirs(a[0], a[1], a[2], AT(c_Datatype, c_out_Datatype(*(MPI_Datatype *)a[3]))); }
RELAY(f_User_function) { return theirs(a[0], a[1], a[2], AT(int, f_out_Datatype(*(MPI_Datatype *)a[3]))); }

#define HANDLER(language, kind)                                                            \
    RELAY(language##_##kind##_errhandler_function) {                                       \
        language##_##kind handle = language##_out_##kind(*(MPI_##kind *)a[0]);             \
        return ((void (*)(void *, int *, ...))(void *)theirs)(&handle, AT(int, out_error(*(int *)a[1])), NULL), 0; \
    }
HANDLER(c, Comm) HANDLER(c, File) HANDLER(c, Session) HANDLER(c, Win)
HANDLER(f, Comm) HANDLER(f, File) HANDLER(f, Session) HANDLER(f, Win)

/* In Fortran, a value and the state are of the type `Value`. */
#define ATTRIBUTES(copy, delete, kind, Value)                                                                   \
    RELAY(c_##copy) { return in_error(theirs(c_out_##kind((void *)a[0]), (int)a[1], a[2], a[3], a[4], a[5])); } \
    RELAY(c_##delete) { return in_error(theirs(c_out_##kind((void *)a[0]), (int)a[1], a[2], a[3])); }           \
    RELAY(f_##copy) {                                                                                           \
        Value value = 0;                                                                                        \
        int holder = f_out_##kind((void *)a[0]);                                                                \
        int code = FORTRAN(&holder, AT(int, a[1]), AT(Value, a[2]), AT(Value, a[3]), &value, a[5]);             \
        *(intptr_t *)a[4] = value;                                                                              \
        return code;                                                                                            \
    }                                                                                                           \
    RELAY(f_##delete) {                                                                                         \
        return FORTRAN(AT(int, f_out_##kind((void *)a[0])), AT(int, a[1]), AT(Value, a[2]), AT(Value, a[3]));   \
    }
ATTRIBUTES(Copy_function, Delete_function, Comm, int)
ATTRIBUTES(Comm_copy_attr_function, Comm_delete_attr_function, Comm, MPI_Aint)
ATTRIBUTES(Type_copy_attr_function, Type_delete_attr_function, Datatype, MPI_Aint)
ATTRIBUTES(Win_copy_attr_function, Win_delete_attr_function, Win, MPI_Aint)

static int end_query(int code, const int *theirs, MPI_Status *status) {
    take_status(theirs, status);
    status->MPI_SOURCE = c_in_rank(status->MPI_SOURCE), status->MPI_TAG = c_in_tag(status->MPI_TAG);
    status->MPI_ERROR = in_error(status->MPI_ERROR);
    return code;
}
#define QUERY(name, call)                                   \
    RELAY(name) {                                           \
        _Alignas(8) int status[THEIR_F_STATUS_SIZE] = {0};  \
        put_status(status, (MPI_Status *)a[1]);             \
        return end_query(call, status, (MPI_Status *)a[1]); \
    }
QUERY(c_Grequest_query_function, in_error(theirs(a[0], status)))
QUERY(f_Grequest_query_function, FORTRAN(a[0], status))
RELAY(c_Grequest_free_function) { return in_error(theirs(a[0])); }
RELAY(f_Grequest_free_function) { return FORTRAN(a[0]); }
RELAY(c_Grequest_cancel_function) { return in_error(theirs(a[0], (int)a[1])); }
RELAY(f_Grequest_cancel_function) { return FORTRAN(a[0], AT(int, a[1])); }

RELAY(c_Datarep_conversion_function) {
    return in_error(theirs(a[0], c_out_Datatype((void *)a[1]), (int)a[2], a[3], a[4], a[5]));
}
RELAY(c_Datarep_conversion_function_c) {
    return in_error(theirs(a[0], c_out_Datatype((void *)a[1]), a[2], a[3], a[4], a[5]));
}
RELAY(f_Datarep_conversion_function) {
    return FORTRAN(a[0], AT(int, f_out_Datatype((void *)a[1])), AT(int, a[2]), a[3], &a[4], &a[5]);
}
RELAY(c_Datarep_extent_function) { return in_error(theirs(c_out_Datatype((void *)a[0]), a[1], a[2])); }
RELAY(f_Datarep_extent_function) { return FORTRAN(AT(int, f_out_Datatype((void *)a[0])), a[1], &a[2]); }

RELAY(c_T_event_cb_function) { return theirs(a[0], a[1], c_out_T_cb_safety((int)a[2]), a[3]); }
RELAY(c_T_event_free_cb_function) { return theirs(a[0], c_out_T_cb_safety((int)a[1]), a[2]); }
RELAY(c_T_event_dropped_cb_function) { return theirs(a[0], a[1], (int)a[2], c_out_T_cb_safety((int)a[3]), a[4]); }
