/* What both MPICH's and Open MPI's interface have beyond the functions of mpi.h. */
#include "layer.h"

EXPORT void *MPI_F_STATUS_IGNORE = FORTRAN_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
EXPORT void *MPI_F08_STATUS_IGNORE = FORTRAN_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;

/* A status has one layout in every language. */
#define COPY(name)                                          \
    C_CALL(int, Status_##name, (const int *from, int *to)) { \
        if (!f_status(c_status(from)) || !f_status(c_status(to))) \
            return ours.Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_ARG), THEIR_ERR_ARG; \
        memmove(to, from, sizeof(int[THEIR_F_STATUS_SIZE])); \
        return MPI_SUCCESS;                                 \
    }
COPY(c2f) COPY(f2c) COPY(c2f08) COPY(f082c) COPY(f2f08) COPY(f082f)

/* This is how a library says that it is not of the standard ABI. */
C_CALL(int, Abi_get_version, (int *major, int *minor)) {
    int code = ours.Abi_get_version(major, minor);
    if (code == MPI_SUCCESS) *major = *minor = -1;
    return out_error(code);
}

/* No call takes memory of a GPU. */
EXPORT int MPIX_Query_cuda_support(void) { return 0; }
EXPORT int MPIX_Query_hip_support(void) { return 0; }
EXPORT int MPIX_Query_rocm_support(void) { return 0; }
EXPORT int MPIX_Query_ze_support(void) { return 0; }
