/* What only MPICH's interface has. */
#include "layer.h"

/* These are variables there, so they can have our values. */
EXPORT int *const unweighted __asm__("MPI_UNWEIGHTED") = MPI_UNWEIGHTED;
EXPORT int *const weights_empty __asm__("MPI_WEIGHTS_EMPTY") = MPI_WEIGHTS_EMPTY;
EXPORT void *const all_handles __asm__("MPI_T_PVAR_ALL_HANDLES") = MPI_T_PVAR_ALL_HANDLES;

EXPORT int MPIR_Dup_fn(int holder, int key, void *state, void *value, void **copy, int *flag) {
    *copy = value, *flag = 1;
    return MPI_SUCCESS;
}

EXPORT int MPIX_GPU_query_support(int kind, int *is_supported) { return *is_supported = 0, MPI_SUCCESS; }

LACKS_ON_COMM(MPIX_Comm_agree) LACKS_ON_COMM(MPIX_Comm_revoke) LACKS_ON_COMM(MPIX_Comm_shrink)
LACKS_ON_COMM(MPIX_Comm_failure_ack) LACKS_ON_COMM(MPIX_Comm_failure_get_acked) LACKS_ON_COMM(MPIX_Comm_get_failed)

/* MPICH's own library for C++ works on this one, but for callbacks, which need these. */
LACKS(MPII_Errhandler_set_cxx) LACKS(MPII_Keyval_set_proxy) LACKS(MPII_Op_set_cxx) LACKS(MPIX_Op_create_x)
LACKS(MPIX_Comm_create_errhandler_x) LACKS(MPIX_File_create_errhandler_x) LACKS(MPIX_Win_create_errhandler_x)

/* Fortran's MPI_SIZEOF for a scalar and for a vector, as MPICH 4 and then MPICH 5 call the types. */
#define SIZEOF(name, bytes) \
    EXPORT void __mpi_sizeofs_MOD_mpi_sizeof_##name(void *it, int *size, int *error) { *size = bytes, *error = 0; }
#define SHAPES(type, bytes) SIZEOF(type, bytes) SIZEOF(type##v, bytes)
SHAPES(ch, 1) SHAPES(l, 4) SHAPES(i, 4) SHAPES(r, 4) SHAPES(d, 8) SHAPES(cx, 8) SHAPES(i1, 1) SHAPES(i2, 2) SHAPES(i8, 8)
SHAPES(ch1, 1) SHAPES(l4, 4) SHAPES(i4, 4) SHAPES(r4, 4) SHAPES(r8, 8) SHAPES(cx8, 8) SHAPES(cx16, 16)
