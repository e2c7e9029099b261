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

LACKS(MPIX_Allreduce_enqueue) LACKS(MPIX_Allreduce_enqueue_c) LACKS(MPIX_Async_get_state) LACKS(MPIX_Async_spawn)
LACKS(MPIX_Async_start) LACKS(MPIX_Comm_get_stream) LACKS(MPIX_Comm_test_threadcomm) LACKS(MPIX_Delete_error_class)
LACKS(MPIX_Delete_error_code) LACKS(MPIX_Delete_error_string) LACKS(MPIX_Grequest_class_allocate)
LACKS(MPIX_Grequest_class_create) LACKS(MPIX_Grequest_start) LACKS(MPIX_Info_set_hex) LACKS(MPIX_Irecv_enqueue)
LACKS(MPIX_Irecv_enqueue_c) LACKS(MPIX_Isend_enqueue) LACKS(MPIX_Isend_enqueue_c) LACKS(MPIX_Recv_enqueue)
LACKS(MPIX_Recv_enqueue_c) LACKS(MPIX_Request_is_complete) LACKS(MPIX_Send_enqueue) LACKS(MPIX_Send_enqueue_c)
LACKS(MPIX_Session_create_errhandler_x) LACKS(MPIX_Start_progress_thread) LACKS(MPIX_Stop_progress_thread)
LACKS(MPIX_Stream_comm_create) LACKS(MPIX_Stream_comm_create_multiplex) LACKS(MPIX_Stream_create)
LACKS(MPIX_Stream_free) LACKS(MPIX_Stream_irecv) LACKS(MPIX_Stream_irecv_c) LACKS(MPIX_Stream_isend)
LACKS(MPIX_Stream_isend_c) LACKS(MPIX_Stream_progress) LACKS(MPIX_Stream_recv) LACKS(MPIX_Stream_recv_c)
LACKS(MPIX_Stream_send) LACKS(MPIX_Stream_send_c) LACKS(MPIX_Threadcomm_finish) LACKS(MPIX_Threadcomm_free)
LACKS(MPIX_Threadcomm_init) LACKS(MPIX_Threadcomm_start) LACKS(MPIX_Type_iov) LACKS(MPIX_Type_iov_len)
LACKS(MPIX_Wait_enqueue) LACKS(MPIX_Waitall_enqueue)

/* MPICH's own library for C++ works on this one, but for callbacks, which need these. */
LACKS(MPII_Errhandler_set_cxx) LACKS(MPII_Keyval_set_proxy) LACKS(MPII_Op_set_cxx) LACKS(MPIX_Op_create_x)
LACKS(MPIX_Comm_create_errhandler_x) LACKS(MPIX_File_create_errhandler_x) LACKS(MPIX_Win_create_errhandler_x)

/* Fortran's MPI_SIZEOF for a scalar and for a vector, as MPICH 4 and then MPICH 5 call the types. */
#define SIZEOF(name, bytes) \
    EXPORT void __mpi_sizeofs_MOD_mpi_sizeof_##name(void *it, int *size, int *error) { *size = bytes, *error = 0; }
#define SHAPES(type, bytes) SIZEOF(type, bytes) SIZEOF(type##v, bytes)
SHAPES(ch, 1) SHAPES(l, 4) SHAPES(i, 4) SHAPES(r, 4) SHAPES(d, 8) SHAPES(cx, 8) SHAPES(i1, 1) SHAPES(i2, 2) SHAPES(i8, 8)
SHAPES(ch1, 1) SHAPES(l4, 4) SHAPES(i4, 4) SHAPES(r4, 4) SHAPES(r8, 8) SHAPES(cx8, 8) SHAPES(cx16, 16)
