/* What only Open MPI's interface has. */
#include "layer.h"

#define PREDEFINED(prefix)                                                                                \
    EXPORT int prefix##NULL_COPY_FN(void *holder, int key, void *state, void *value, void **copy, int *flag) { \
        return *flag = 0, MPI_SUCCESS;                                                                    \
    }                                                                                                     \
    EXPORT int prefix##DUP_FN(void *holder, int key, void *state, void *value, void **copy, int *flag) {  \
        return *copy = value, *flag = 1, MPI_SUCCESS;                                                     \
    }                                                                                                     \
    EXPORT int prefix##NULL_DELETE_FN(void) { return MPI_SUCCESS; }
PREDEFINED(OMPI_C_MPI_)
PREDEFINED(OMPI_C_MPI_COMM_)
PREDEFINED(OMPI_C_MPI_TYPE_)
PREDEFINED(OMPI_C_MPI_WIN_)

/* Handles that the standard does not have. A program that names them loads, and one that uses them gets an error. */
EXPORT void *ompi_mpi_lb, *ompi_mpi_ub, *ompi_mpi_2cplex, *ompi_mpi_2dblcplex, *ompi_mpi_errors_throw_exceptions;

/* Open MPI 4's own library for C++ works on this one, but for callbacks, which need these. */
EXPORT int ompi_errcode_intern_lastused;
EXPORT void *ompi_errcodes_intern[15], *ompi_registered_datareps[8];
LACKS(ompi_attr_create_keyval) LACKS(ompi_errhandler_create) LACKS(ompi_errhandler_invoke) LACKS(ompi_op_set_cxx_callback)

/* Fortran's MPI_SIZEOF, for each type and each number of dimensions. */
#define SIZEOF(name, bytes) EXPORT void mpi_sizeof_##name##_(void *it, int *size, int *error) { *size = bytes, *error = 0; }
#define FOUR(type, bytes, a, b, c, d) SIZEOF(type##_##a, bytes) SIZEOF(type##_##b, bytes) SIZEOF(type##_##c, bytes) SIZEOF(type##_##d, bytes)
#define SHAPES(type, bytes)                                                   \
    FOUR(type, bytes, scalar, r1, r2, r3) FOUR(type, bytes, r4, r5, r6, r7)   \
    FOUR(type, bytes, r8, r9, r10, r11) FOUR(type, bytes, r12, r13, r14, r15)
SHAPES(character, 1) SHAPES(logical, 4) SHAPES(int8, 1) SHAPES(int16, 2) SHAPES(int32, 4) SHAPES(int64, 8)
SHAPES(real32, 4) SHAPES(real64, 8) SHAPES(real128, 16) SHAPES(complex32, 8) SHAPES(complex64, 16) SHAPES(complex128, 32)
