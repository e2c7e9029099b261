/* shmlink's MPI: the standard ABI of MPI 5.0.
 *
 * This file is also the library's one list of its functions. The build reads it, and makes the
 * entry points and the Rust constants from it.
 */
#ifndef SHMLINK_MPI_H
#define SHMLINK_MPI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset;
typedef int64_t MPI_Count;

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int MPI_internal[5];
} MPI_Status;

typedef struct MPI_ABI_Comm *MPI_Comm;
typedef struct MPI_ABI_Datatype *MPI_Datatype;
typedef struct MPI_ABI_Errhandler *MPI_Errhandler;
typedef struct MPI_ABI_File *MPI_File;
typedef struct MPI_ABI_Group *MPI_Group;
typedef struct MPI_ABI_Info *MPI_Info;
typedef struct MPI_ABI_Message *MPI_Message;
typedef struct MPI_ABI_Op *MPI_Op;
typedef struct MPI_ABI_Request *MPI_Request;
typedef struct MPI_ABI_Session *MPI_Session;
typedef struct MPI_ABI_Win *MPI_Win;

typedef struct MPI_T_cvar_handle_t *MPI_T_cvar_handle;
typedef struct MPI_T_enum_t *MPI_T_enum;
typedef struct MPI_T_event_instance_t *MPI_T_event_instance;
typedef struct MPI_T_event_registration_t *MPI_T_event_registration;
typedef struct MPI_T_pvar_handle_t *MPI_T_pvar_handle;
typedef struct MPI_T_pvar_session_t *MPI_T_pvar_session;

typedef enum MPI_T_cb_safety {
    MPI_T_CB_REQUIRE_NONE = 0,
    MPI_T_CB_REQUIRE_MPI_RESTRICTED = 3,
    MPI_T_CB_REQUIRE_THREAD_SAFE = 15,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE = 63
} MPI_T_cb_safety;

typedef enum MPI_T_source_order {
    MPI_T_SOURCE_ORDERED = 1,
    MPI_T_SOURCE_UNORDERED = 2
} MPI_T_source_order;

/* Callbacks */
typedef void MPI_User_function(void *, void *, int *, MPI_Datatype *);
typedef void MPI_User_function_c(void *, void *, MPI_Count *, MPI_Datatype *);
typedef int MPI_Grequest_query_function(void *, MPI_Status *);
typedef int MPI_Grequest_free_function(void *);
typedef int MPI_Grequest_cancel_function(void *, int);
typedef int MPI_Copy_function(MPI_Comm, int, void *, void *, void *, int *);
typedef int MPI_Delete_function(MPI_Comm, int, void *, void *);
typedef int MPI_Comm_copy_attr_function(MPI_Comm, int, void *, void *, void *, int *);
typedef int MPI_Comm_delete_attr_function(MPI_Comm, int, void *, void *);
typedef int MPI_Type_copy_attr_function(MPI_Datatype, int, void *, void *, void *, int *);
typedef int MPI_Type_delete_attr_function(MPI_Datatype, int, void *, void *);
typedef int MPI_Win_copy_attr_function(MPI_Win, int, void *, void *, void *, int *);
typedef int MPI_Win_delete_attr_function(MPI_Win, int, void *, void *);
typedef int MPI_Datarep_extent_function(MPI_Datatype, MPI_Aint *, void *);
typedef int MPI_Datarep_conversion_function(void *, MPI_Datatype, int, void *, MPI_Offset, void *);
typedef int MPI_Datarep_conversion_function_c(void *, MPI_Datatype, MPI_Count, void *, MPI_Offset,
    void *);
typedef void MPI_Comm_errhandler_function(MPI_Comm *, int *, ...);
typedef void MPI_File_errhandler_function(MPI_File *, int *, ...);
typedef void MPI_Win_errhandler_function(MPI_Win *, int *, ...);
typedef void MPI_Session_errhandler_function(MPI_Session *, int *, ...);
typedef void MPI_T_event_cb_function(MPI_T_event_instance, MPI_T_event_registration,
    MPI_T_cb_safety, void *);
typedef void MPI_T_event_free_cb_function(MPI_T_event_registration, MPI_T_cb_safety, void *);
typedef void MPI_T_event_dropped_cb_function(MPI_Count, MPI_T_event_registration, int,
    MPI_T_cb_safety, void *);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn;
typedef MPI_File_errhandler_function MPI_File_errhandler_fn;
typedef MPI_Session_errhandler_function MPI_Session_errhandler_fn;
typedef MPI_Win_errhandler_function MPI_Win_errhandler_fn;

/* Versions of the standard, and of its ABI */
#define MPI_VERSION 5
#define MPI_SUBVERSION 0
#define MPI_ABI_VERSION 1
#define MPI_ABI_SUBVERSION 0

/* Communicators, groups and other handles */
#define MPI_COMM_NULL ((MPI_Comm)0x100)
#define MPI_COMM_WORLD ((MPI_Comm)0x101)
#define MPI_COMM_SELF ((MPI_Comm)0x102)
#define MPI_GROUP_NULL ((MPI_Group)0x108)
#define MPI_GROUP_EMPTY ((MPI_Group)0x109)
#define MPI_WIN_NULL ((MPI_Win)0x110)
#define MPI_FILE_NULL ((MPI_File)0x118)
#define MPI_SESSION_NULL ((MPI_Session)0x120)
#define MPI_MESSAGE_NULL ((MPI_Message)0x128)
#define MPI_MESSAGE_NO_PROC ((MPI_Message)0x129)
#define MPI_INFO_NULL ((MPI_Info)0x130)
#define MPI_INFO_ENV ((MPI_Info)0x131)
#define MPI_ERRHANDLER_NULL ((MPI_Errhandler)0x140)
#define MPI_ERRORS_ARE_FATAL ((MPI_Errhandler)0x141)
#define MPI_ERRORS_ABORT ((MPI_Errhandler)0x142)
#define MPI_ERRORS_RETURN ((MPI_Errhandler)0x143)
#define MPI_REQUEST_NULL ((MPI_Request)0x180)

/* Operators */
#define MPI_OP_NULL ((MPI_Op)0x20)
#define MPI_SUM ((MPI_Op)0x21)
#define MPI_MIN ((MPI_Op)0x22)
#define MPI_MAX ((MPI_Op)0x23)
#define MPI_PROD ((MPI_Op)0x24)
#define MPI_BAND ((MPI_Op)0x28)
#define MPI_BOR ((MPI_Op)0x29)
#define MPI_BXOR ((MPI_Op)0x2a)
#define MPI_LAND ((MPI_Op)0x30)
#define MPI_LOR ((MPI_Op)0x31)
#define MPI_LXOR ((MPI_Op)0x32)
#define MPI_MINLOC ((MPI_Op)0x38)
#define MPI_MAXLOC ((MPI_Op)0x39)
#define MPI_REPLACE ((MPI_Op)0x3c)
#define MPI_NO_OP ((MPI_Op)0x3d)

/* Datatypes */
#define MPI_DATATYPE_NULL ((MPI_Datatype)0x200)
#define MPI_AINT ((MPI_Datatype)0x201)
#define MPI_COUNT ((MPI_Datatype)0x202)
#define MPI_OFFSET ((MPI_Datatype)0x203)
#define MPI_PACKED ((MPI_Datatype)0x207)
#define MPI_SHORT ((MPI_Datatype)0x208)
#define MPI_INT ((MPI_Datatype)0x209)
#define MPI_LONG ((MPI_Datatype)0x20a)
#define MPI_LONG_LONG ((MPI_Datatype)0x20b)
#define MPI_LONG_LONG_INT MPI_LONG_LONG
#define MPI_UNSIGNED_SHORT ((MPI_Datatype)0x20c)
#define MPI_UNSIGNED ((MPI_Datatype)0x20d)
#define MPI_UNSIGNED_LONG ((MPI_Datatype)0x20e)
#define MPI_UNSIGNED_LONG_LONG ((MPI_Datatype)0x20f)
#define MPI_FLOAT ((MPI_Datatype)0x210)
#define MPI_C_FLOAT_COMPLEX ((MPI_Datatype)0x212)
#define MPI_C_COMPLEX MPI_C_FLOAT_COMPLEX
#define MPI_CXX_FLOAT_COMPLEX ((MPI_Datatype)0x213)
#define MPI_DOUBLE ((MPI_Datatype)0x214)
#define MPI_C_DOUBLE_COMPLEX ((MPI_Datatype)0x216)
#define MPI_CXX_DOUBLE_COMPLEX ((MPI_Datatype)0x217)
#define MPI_LOGICAL ((MPI_Datatype)0x218)
#define MPI_INTEGER ((MPI_Datatype)0x219)
#define MPI_REAL ((MPI_Datatype)0x21a)
#define MPI_COMPLEX ((MPI_Datatype)0x21b)
#define MPI_DOUBLE_PRECISION ((MPI_Datatype)0x21c)
#define MPI_DOUBLE_COMPLEX ((MPI_Datatype)0x21d)
#define MPI_CHARACTER ((MPI_Datatype)0x21e)
#define MPI_LONG_DOUBLE ((MPI_Datatype)0x220)
#define MPI_C_LONG_DOUBLE_COMPLEX ((MPI_Datatype)0x224)
#define MPI_CXX_LONG_DOUBLE_COMPLEX ((MPI_Datatype)0x225)
#define MPI_FLOAT_INT ((MPI_Datatype)0x228)
#define MPI_DOUBLE_INT ((MPI_Datatype)0x229)
#define MPI_LONG_INT ((MPI_Datatype)0x22a)
#define MPI_2INT ((MPI_Datatype)0x22b)
#define MPI_SHORT_INT ((MPI_Datatype)0x22c)
#define MPI_LONG_DOUBLE_INT ((MPI_Datatype)0x22d)
#define MPI_2REAL ((MPI_Datatype)0x230)
#define MPI_2DOUBLE_PRECISION ((MPI_Datatype)0x231)
#define MPI_2INTEGER ((MPI_Datatype)0x232)
#define MPI_C_BOOL ((MPI_Datatype)0x238)
#define MPI_CXX_BOOL ((MPI_Datatype)0x239)
#define MPI_WCHAR ((MPI_Datatype)0x23c)
#define MPI_INT8_T ((MPI_Datatype)0x240)
#define MPI_UINT8_T ((MPI_Datatype)0x241)
#define MPI_CHAR ((MPI_Datatype)0x243)
#define MPI_SIGNED_CHAR ((MPI_Datatype)0x244)
#define MPI_UNSIGNED_CHAR ((MPI_Datatype)0x245)
#define MPI_BYTE ((MPI_Datatype)0x247)
#define MPI_INT16_T ((MPI_Datatype)0x248)
#define MPI_UINT16_T ((MPI_Datatype)0x249)
#define MPI_INT32_T ((MPI_Datatype)0x250)
#define MPI_UINT32_T ((MPI_Datatype)0x251)
#define MPI_INT64_T ((MPI_Datatype)0x258)
#define MPI_UINT64_T ((MPI_Datatype)0x259)
#define MPI_LOGICAL1 ((MPI_Datatype)0x2c0)
#define MPI_INTEGER1 ((MPI_Datatype)0x2c1)
#define MPI_LOGICAL2 ((MPI_Datatype)0x2c8)
#define MPI_INTEGER2 ((MPI_Datatype)0x2c9)
#define MPI_REAL2 ((MPI_Datatype)0x2ca)
#define MPI_LOGICAL4 ((MPI_Datatype)0x2d0)
#define MPI_INTEGER4 ((MPI_Datatype)0x2d1)
#define MPI_REAL4 ((MPI_Datatype)0x2d2)
#define MPI_COMPLEX4 ((MPI_Datatype)0x2d3)
#define MPI_LOGICAL8 ((MPI_Datatype)0x2d8)
#define MPI_INTEGER8 ((MPI_Datatype)0x2d9)
#define MPI_REAL8 ((MPI_Datatype)0x2da)
#define MPI_COMPLEX8 ((MPI_Datatype)0x2db)
#define MPI_LOGICAL16 ((MPI_Datatype)0x2e0)
#define MPI_INTEGER16 ((MPI_Datatype)0x2e1)
#define MPI_REAL16 ((MPI_Datatype)0x2e2)
#define MPI_COMPLEX16 ((MPI_Datatype)0x2e3)
#define MPI_COMPLEX32 ((MPI_Datatype)0x2eb)

/* The tool interface */
#define MPI_T_ERR_CANNOT_INIT 1001
#define MPI_T_ERR_NOT_ACCESSIBLE 1002
#define MPI_T_ERR_NOT_INITIALIZED 1003
#define MPI_T_ERR_NOT_SUPPORTED 1004
#define MPI_T_ERR_MEMORY 1005
#define MPI_T_ERR_INVALID 1006
#define MPI_T_ERR_INVALID_INDEX 1007
#define MPI_T_ERR_INVALID_ITEM 1008
#define MPI_T_ERR_INVALID_SESSION 1009
#define MPI_T_ERR_INVALID_HANDLE 1010
#define MPI_T_ERR_INVALID_NAME 1011
#define MPI_T_ERR_OUT_OF_HANDLES 1012
#define MPI_T_ERR_OUT_OF_SESSIONS 1013
#define MPI_T_ERR_CVAR_SET_NOT_NOW 1014
#define MPI_T_ERR_CVAR_SET_NEVER 1015
#define MPI_T_ERR_PVAR_NO_WRITE 1016
#define MPI_T_ERR_PVAR_NO_STARTSTOP 1017
#define MPI_T_ERR_PVAR_NO_ATOMIC 1018
#define MPI_T_ENUM_NULL ((MPI_T_enum)0)
#define MPI_T_CVAR_HANDLE_NULL ((MPI_T_cvar_handle)0)
#define MPI_T_PVAR_SESSION_NULL ((MPI_T_pvar_session)0)
#define MPI_T_PVAR_HANDLE_NULL ((MPI_T_pvar_handle)0)
#define MPI_T_PVAR_ALL_HANDLES ((MPI_T_pvar_handle)1)
#define MPI_T_VERBOSITY_USER_BASIC 9
#define MPI_T_VERBOSITY_USER_DETAIL 10
#define MPI_T_VERBOSITY_USER_ALL 12
#define MPI_T_VERBOSITY_TUNER_BASIC 17
#define MPI_T_VERBOSITY_TUNER_DETAIL 18
#define MPI_T_VERBOSITY_TUNER_ALL 20
#define MPI_T_VERBOSITY_MPIDEV_BASIC 33
#define MPI_T_VERBOSITY_MPIDEV_DETAIL 34
#define MPI_T_VERBOSITY_MPIDEV_ALL 36
#define MPI_T_BIND_NO_OBJECT 1
#define MPI_T_BIND_MPI_COMM 2
#define MPI_T_BIND_MPI_DATATYPE 3
#define MPI_T_BIND_MPI_ERRHANDLER 4
#define MPI_T_BIND_MPI_FILE 5
#define MPI_T_BIND_MPI_GROUP 6
#define MPI_T_BIND_MPI_OP 7
#define MPI_T_BIND_MPI_REQUEST 8
#define MPI_T_BIND_MPI_WIN 9
#define MPI_T_BIND_MPI_MESSAGE 10
#define MPI_T_BIND_MPI_INFO 11
#define MPI_T_BIND_MPI_SESSION 12
#define MPI_T_SCOPE_CONSTANT 1
#define MPI_T_SCOPE_READONLY 2
#define MPI_T_SCOPE_LOCAL 3
#define MPI_T_SCOPE_GROUP 4
#define MPI_T_SCOPE_GROUP_EQ 5
#define MPI_T_SCOPE_ALL 6
#define MPI_T_SCOPE_ALL_EQ 7
#define MPI_T_PVAR_CLASS_STATE 1
#define MPI_T_PVAR_CLASS_LEVEL 2
#define MPI_T_PVAR_CLASS_SIZE 3
#define MPI_T_PVAR_CLASS_PERCENTAGE 4
#define MPI_T_PVAR_CLASS_HIGHWATERMARK 5
#define MPI_T_PVAR_CLASS_LOWWATERMARK 6
#define MPI_T_PVAR_CLASS_COUNTER 7
#define MPI_T_PVAR_CLASS_AGGREGATE 8
#define MPI_T_PVAR_CLASS_TIMER 9
#define MPI_T_PVAR_CLASS_GENERIC 10

/* Error classes */
#define MPI_SUCCESS 0
#define MPI_ERR_BUFFER 1
#define MPI_ERR_COUNT 2
#define MPI_ERR_TYPE 3
#define MPI_ERR_TAG 4
#define MPI_ERR_COMM 5
#define MPI_ERR_RANK 6
#define MPI_ERR_REQUEST 7
#define MPI_ERR_ROOT 8
#define MPI_ERR_GROUP 9
#define MPI_ERR_OP 10
#define MPI_ERR_TOPOLOGY 11
#define MPI_ERR_DIMS 12
#define MPI_ERR_ARG 13
#define MPI_ERR_UNKNOWN 14
#define MPI_ERR_TRUNCATE 15
#define MPI_ERR_OTHER 16
#define MPI_ERR_INTERN 17
#define MPI_ERR_PENDING 18
#define MPI_ERR_IN_STATUS 19
#define MPI_ERR_ACCESS 20
#define MPI_ERR_AMODE 21
#define MPI_ERR_ASSERT 22
#define MPI_ERR_BAD_FILE 23
#define MPI_ERR_BASE 24
#define MPI_ERR_CONVERSION 25
#define MPI_ERR_DISP 26
#define MPI_ERR_DUP_DATAREP 27
#define MPI_ERR_FILE_EXISTS 28
#define MPI_ERR_FILE_IN_USE 29
#define MPI_ERR_FILE 30
#define MPI_ERR_INFO_KEY 31
#define MPI_ERR_INFO_NOKEY 32
#define MPI_ERR_INFO_VALUE 33
#define MPI_ERR_INFO 34
#define MPI_ERR_IO 35
#define MPI_ERR_KEYVAL 36
#define MPI_ERR_LOCKTYPE 37
#define MPI_ERR_NAME 38
#define MPI_ERR_NO_MEM 39
#define MPI_ERR_NOT_SAME 40
#define MPI_ERR_NO_SPACE 41
#define MPI_ERR_NO_SUCH_FILE 42
#define MPI_ERR_PORT 43
#define MPI_ERR_QUOTA 44
#define MPI_ERR_READ_ONLY 45
#define MPI_ERR_RMA_ATTACH 46
#define MPI_ERR_RMA_CONFLICT 47
#define MPI_ERR_RMA_RANGE 48
#define MPI_ERR_RMA_SHARED 49
#define MPI_ERR_RMA_SYNC 50
#define MPI_ERR_SERVICE 51
#define MPI_ERR_SIZE 52
#define MPI_ERR_SPAWN 53
#define MPI_ERR_UNSUPPORTED_DATAREP 54
#define MPI_ERR_UNSUPPORTED_OPERATION 55
#define MPI_ERR_WIN 56
#define MPI_ERR_RMA_FLAVOR 57
#define MPI_ERR_PROC_ABORTED 58
#define MPI_ERR_VALUE_TOO_LARGE 59
#define MPI_ERR_SESSION 60
#define MPI_ERR_ERRHANDLER 61
#define MPI_ERR_ABI 62
#define MPI_ERR_LASTCODE 16383

/* Addresses with a meaning of their own */
#define MPI_BOTTOM ((void *)0)
#define MPI_IN_PLACE ((void *)1)
#define MPI_BUFFER_AUTOMATIC ((void *)2)
#define MPI_ARGV_NULL ((char **)0)
#define MPI_ARGVS_NULL ((char ***)0)
#define MPI_ERRCODES_IGNORE ((int *)0)
#define MPI_STATUS_IGNORE ((MPI_Status *)0)
#define MPI_STATUSES_IGNORE ((MPI_Status *)0)
#define MPI_UNWEIGHTED ((int *)10)
#define MPI_WEIGHTS_EMPTY ((int *)11)
#define MPI_NULL_COPY_FN ((MPI_Copy_function *)0x0)
#define MPI_DUP_FN ((MPI_Copy_function *)0x1)
#define MPI_NULL_DELETE_FN ((MPI_Delete_function *)0x0)
#define MPI_COMM_NULL_COPY_FN ((MPI_Comm_copy_attr_function *)0x0)
#define MPI_COMM_DUP_FN ((MPI_Comm_copy_attr_function *)0x1)
#define MPI_COMM_NULL_DELETE_FN ((MPI_Comm_delete_attr_function *)0x0)
#define MPI_TYPE_NULL_COPY_FN ((MPI_Type_copy_attr_function *)0x0)
#define MPI_TYPE_DUP_FN ((MPI_Type_copy_attr_function *)0x1)
#define MPI_TYPE_NULL_DELETE_FN ((MPI_Type_delete_attr_function *)0x0)
#define MPI_WIN_NULL_COPY_FN ((MPI_Win_copy_attr_function *)0x0)
#define MPI_WIN_DUP_FN ((MPI_Win_copy_attr_function *)0x1)
#define MPI_WIN_NULL_DELETE_FN ((MPI_Win_delete_attr_function *)0x0)
#define MPI_CONVERSION_FN_NULL ((MPI_Datarep_conversion_function *)0x0)
#define MPI_CONVERSION_FN_NULL_C ((MPI_Datarep_conversion_function_c *)0x0)

/* Room for strings, with their terminators, and for a buffered message */
#define MPI_MAX_DATAREP_STRING 128
#define MPI_MAX_ERROR_STRING 512
#define MPI_MAX_INFO_KEY 256
#define MPI_MAX_INFO_VAL 1024
#define MPI_MAX_LIBRARY_VERSION_STRING 8192
#define MPI_MAX_OBJECT_NAME 128
#define MPI_MAX_PORT_NAME 1024
#define MPI_MAX_PROCESSOR_NAME 256
#define MPI_MAX_STRINGTAG_LEN 1024
#define MPI_MAX_PSET_NAME_LEN 1024
#define MPI_BSEND_OVERHEAD 512

/* Ranks and tags */
#define MPI_ANY_SOURCE (-1)
#define MPI_ANY_TAG (-2)
#define MPI_PROC_NULL (-3)
#define MPI_ROOT (-4)
#define MPI_UNDEFINED (-32766)

/* Thread levels */
#define MPI_THREAD_SINGLE 0
#define MPI_THREAD_FUNNELED 1024
#define MPI_THREAD_SERIALIZED 2048
#define MPI_THREAD_MULTIPLE 4096

/* How datatypes are made */
#define MPI_ORDER_C 12
#define MPI_ORDER_FORTRAN 15
#define MPI_DISTRIBUTE_NONE 16
#define MPI_DISTRIBUTE_BLOCK 17
#define MPI_DISTRIBUTE_CYCLIC 18
#define MPI_DISTRIBUTE_DFLT_DARG 19
#define MPI_COMBINER_NAMED 101
#define MPI_COMBINER_DUP 102
#define MPI_COMBINER_CONTIGUOUS 103
#define MPI_COMBINER_VECTOR 104
#define MPI_COMBINER_HVECTOR 105
#define MPI_COMBINER_INDEXED 106
#define MPI_COMBINER_HINDEXED 107
#define MPI_COMBINER_INDEXED_BLOCK 108
#define MPI_COMBINER_HINDEXED_BLOCK 109
#define MPI_COMBINER_STRUCT 110
#define MPI_COMBINER_SUBARRAY 111
#define MPI_COMBINER_DARRAY 112
#define MPI_COMBINER_F90_REAL 113
#define MPI_COMBINER_F90_COMPLEX 114
#define MPI_COMBINER_F90_INTEGER 115
#define MPI_COMBINER_RESIZED 116
#define MPI_COMBINER_VALUE_INDEX 117
#define MPI_TYPECLASS_INTEGER 192
#define MPI_TYPECLASS_REAL 193
#define MPI_TYPECLASS_COMPLEX 194

/* Windows, files and Fortran */
#define MPI_F_STATUS_SIZE 8
#define MPI_F_SOURCE 0
#define MPI_F_TAG 1
#define MPI_F_ERROR 2
#define MPI_MODE_APPEND 1
#define MPI_MODE_CREATE 2
#define MPI_MODE_DELETE_ON_CLOSE 4
#define MPI_MODE_EXCL 8
#define MPI_MODE_RDONLY 16
#define MPI_MODE_RDWR 32
#define MPI_MODE_SEQUENTIAL 64
#define MPI_MODE_UNIQUE_OPEN 128
#define MPI_MODE_WRONLY 256
#define MPI_MODE_NOCHECK 1024
#define MPI_MODE_NOPRECEDE 2048
#define MPI_MODE_NOPUT 4096
#define MPI_MODE_NOSTORE 8192
#define MPI_MODE_NOSUCCEED 16384
#define MPI_LOCK_EXCLUSIVE 301
#define MPI_LOCK_SHARED 302
#define MPI_WIN_FLAVOR_CREATE 311
#define MPI_WIN_FLAVOR_ALLOCATE 312
#define MPI_WIN_FLAVOR_DYNAMIC 313
#define MPI_WIN_FLAVOR_SHARED 314
#define MPI_WIN_UNIFIED 321
#define MPI_WIN_SEPARATE 322
#define MPI_SEEK_CUR 401
#define MPI_SEEK_END 402
#define MPI_SEEK_SET 403
#define MPI_DISPLACEMENT_CURRENT ((MPI_Offset)-1)
#define MPI_WIN_BASE 601
#define MPI_WIN_DISP_UNIT 602
#define MPI_WIN_SIZE 603
#define MPI_WIN_CREATE_FLAVOR 604
#define MPI_WIN_MODEL 605

/* Comparisons, topologies, splits and attribute keys */
#define MPI_IDENT 201
#define MPI_CONGRUENT 202
#define MPI_SIMILAR 203
#define MPI_UNEQUAL 204
#define MPI_CART 211
#define MPI_GRAPH 212
#define MPI_DIST_GRAPH 213
#define MPI_COMM_TYPE_SHARED 221
#define MPI_COMM_TYPE_HW_UNGUIDED 222
#define MPI_COMM_TYPE_HW_GUIDED 223
#define MPI_COMM_TYPE_RESOURCE_GUIDED 224
#define MPI_KEYVAL_INVALID 0
#define MPI_TAG_UB 501
#define MPI_IO 502
#define MPI_HOST 503
#define MPI_WTIME_IS_GLOBAL 504
#define MPI_APPNUM 505
#define MPI_LASTUSEDCODE 506
#define MPI_UNIVERSE_SIZE 507

/* Each line below declares a function twice: as MPI_name, and for profilers as PMPI_name. */
#define SHMLINK_CALL(result, name, arguments) \
    result MPI_##name arguments;             \
    result PMPI_##name arguments;

/* Start-up and the environment */
SHMLINK_CALL(int, Abi_get_info, (MPI_Info *))
SHMLINK_CALL(int, Abi_get_version, (int *, int *))
SHMLINK_CALL(int, Abort, (MPI_Comm, int))
SHMLINK_CALL(int, Alloc_mem, (MPI_Aint, MPI_Info, void *))
SHMLINK_CALL(int, Finalize, (void))
SHMLINK_CALL(int, Finalized, (int *))
SHMLINK_CALL(int, Free_mem, (void *))
SHMLINK_CALL(int, Get_library_version, (char *, int *))
SHMLINK_CALL(int, Get_processor_name, (char *, int *))
SHMLINK_CALL(int, Get_version, (int *, int *))
SHMLINK_CALL(int, Init, (int *, char ***))
SHMLINK_CALL(int, Init_thread, (int *, char ***, int, int *))
SHMLINK_CALL(int, Initialized, (int *))
SHMLINK_CALL(int, Is_thread_main, (int *))
SHMLINK_CALL(int, Pcontrol, (const int, ...))
SHMLINK_CALL(int, Query_thread, (int *))
SHMLINK_CALL(double, Wtick, (void))
SHMLINK_CALL(double, Wtime, (void))

/* Info objects */
SHMLINK_CALL(int, Info_create, (MPI_Info *))
SHMLINK_CALL(int, Info_create_env, (int, char *[], MPI_Info *))
SHMLINK_CALL(int, Info_delete, (MPI_Info, const char *))
SHMLINK_CALL(int, Info_dup, (MPI_Info, MPI_Info *))
SHMLINK_CALL(int, Info_free, (MPI_Info *))
SHMLINK_CALL(int, Info_get, (MPI_Info, const char *, int, char *, int *))
SHMLINK_CALL(int, Info_get_nkeys, (MPI_Info, int *))
SHMLINK_CALL(int, Info_get_nthkey, (MPI_Info, int, char *))
SHMLINK_CALL(int, Info_get_string, (MPI_Info, const char *, int *, char *, int *))
SHMLINK_CALL(int, Info_get_valuelen, (MPI_Info, const char *, int *, int *))
SHMLINK_CALL(int, Info_set, (MPI_Info, const char *, const char *))

/* Errors */
SHMLINK_CALL(int, Add_error_class, (int *))
SHMLINK_CALL(int, Add_error_code, (int, int *))
SHMLINK_CALL(int, Add_error_string, (int, const char *))
SHMLINK_CALL(int, Comm_call_errhandler, (MPI_Comm, int))
SHMLINK_CALL(int, Comm_create_errhandler, (MPI_Comm_errhandler_function *, MPI_Errhandler *))
SHMLINK_CALL(int, Comm_get_errhandler, (MPI_Comm, MPI_Errhandler *))
SHMLINK_CALL(int, Comm_set_errhandler, (MPI_Comm, MPI_Errhandler))
SHMLINK_CALL(int, Errhandler_free, (MPI_Errhandler *))
SHMLINK_CALL(int, Error_class, (int, int *))
SHMLINK_CALL(int, Error_string, (int, char *, int *))
SHMLINK_CALL(int, Remove_error_class, (int))
SHMLINK_CALL(int, Remove_error_code, (int))
SHMLINK_CALL(int, Remove_error_string, (int))

/* Point-to-point */
SHMLINK_CALL(int, Bsend, (const void *, int, MPI_Datatype, int, int, MPI_Comm))
SHMLINK_CALL(int, Bsend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm))
SHMLINK_CALL(int, Bsend_init, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Bsend_init_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Buffer_attach, (void *, int))
SHMLINK_CALL(int, Buffer_attach_c, (void *, MPI_Count))
SHMLINK_CALL(int, Buffer_detach, (void *, int *))
SHMLINK_CALL(int, Buffer_detach_c, (void *, MPI_Count *))
SHMLINK_CALL(int, Buffer_flush, (void))
SHMLINK_CALL(int, Buffer_iflush, (MPI_Request *))
SHMLINK_CALL(int, Comm_attach_buffer, (MPI_Comm, void *, int))
SHMLINK_CALL(int, Comm_attach_buffer_c, (MPI_Comm, void *, MPI_Count))
SHMLINK_CALL(int, Comm_detach_buffer, (MPI_Comm, void *, int *))
SHMLINK_CALL(int, Comm_detach_buffer_c, (MPI_Comm, void *, MPI_Count *))
SHMLINK_CALL(int, Comm_flush_buffer, (MPI_Comm))
SHMLINK_CALL(int, Comm_iflush_buffer, (MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ibsend, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ibsend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Improbe, (int, int, MPI_Comm, int *, MPI_Message *, MPI_Status *))
SHMLINK_CALL(int, Imrecv, (void *, int, MPI_Datatype, MPI_Message *, MPI_Request *))
SHMLINK_CALL(int, Imrecv_c, (void *, MPI_Count, MPI_Datatype, MPI_Message *, MPI_Request *))
SHMLINK_CALL(int, Iprobe, (int, int, MPI_Comm, int *, MPI_Status *))
SHMLINK_CALL(int, Irecv, (void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Irecv_c, (void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Irsend, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Irsend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Isend, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Isend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Isendrecv, (const void *, int, MPI_Datatype, int, int, void *, int, MPI_Datatype,
    int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Isendrecv_c, (const void *, MPI_Count, MPI_Datatype, int, int, void *, MPI_Count,
    MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Isendrecv_replace, (void *, int, MPI_Datatype, int, int, int, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Isendrecv_replace_c, (void *, MPI_Count, MPI_Datatype, int, int, int, int,
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Issend, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Issend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Mprobe, (int, int, MPI_Comm, MPI_Message *, MPI_Status *))
SHMLINK_CALL(int, Mrecv, (void *, int, MPI_Datatype, MPI_Message *, MPI_Status *))
SHMLINK_CALL(int, Mrecv_c, (void *, MPI_Count, MPI_Datatype, MPI_Message *, MPI_Status *))
SHMLINK_CALL(int, Probe, (int, int, MPI_Comm, MPI_Status *))
SHMLINK_CALL(int, Recv, (void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Status *))
SHMLINK_CALL(int, Recv_c, (void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Status *))
SHMLINK_CALL(int, Recv_init, (void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Recv_init_c, (void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Rsend, (const void *, int, MPI_Datatype, int, int, MPI_Comm))
SHMLINK_CALL(int, Rsend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm))
SHMLINK_CALL(int, Rsend_init, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Rsend_init_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Send, (const void *, int, MPI_Datatype, int, int, MPI_Comm))
SHMLINK_CALL(int, Send_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm))
SHMLINK_CALL(int, Send_init, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Send_init_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Sendrecv, (const void *, int, MPI_Datatype, int, int, void *, int, MPI_Datatype,
    int, int, MPI_Comm, MPI_Status *))
SHMLINK_CALL(int, Sendrecv_c, (const void *, MPI_Count, MPI_Datatype, int, int, void *, MPI_Count,
    MPI_Datatype, int, int, MPI_Comm, MPI_Status *))
SHMLINK_CALL(int, Sendrecv_replace, (void *, int, MPI_Datatype, int, int, int, int, MPI_Comm,
    MPI_Status *))
SHMLINK_CALL(int, Sendrecv_replace_c, (void *, MPI_Count, MPI_Datatype, int, int, int, int, MPI_Comm,
    MPI_Status *))
SHMLINK_CALL(int, Ssend, (const void *, int, MPI_Datatype, int, int, MPI_Comm))
SHMLINK_CALL(int, Ssend_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm))
SHMLINK_CALL(int, Ssend_init, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ssend_init_c, (const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Request *))

/* Requests and statuses */
SHMLINK_CALL(int, Cancel, (MPI_Request *))
SHMLINK_CALL(int, Get_count, (const MPI_Status *, MPI_Datatype, int *))
SHMLINK_CALL(int, Get_count_c, (const MPI_Status *, MPI_Datatype, MPI_Count *))
SHMLINK_CALL(int, Get_elements, (const MPI_Status *, MPI_Datatype, int *))
SHMLINK_CALL(int, Get_elements_c, (const MPI_Status *, MPI_Datatype, MPI_Count *))
SHMLINK_CALL(int, Get_elements_x, (const MPI_Status *, MPI_Datatype, MPI_Count *))
SHMLINK_CALL(int, Request_free, (MPI_Request *))
SHMLINK_CALL(int, Request_get_status, (MPI_Request, int *, MPI_Status *))
SHMLINK_CALL(int, Request_get_status_all, (int, const MPI_Request[], int *, MPI_Status *))
SHMLINK_CALL(int, Request_get_status_any, (int, const MPI_Request[], int *, int *, MPI_Status *))
SHMLINK_CALL(int, Request_get_status_some, (int, const MPI_Request[], int *, int[], MPI_Status *))
SHMLINK_CALL(int, Start, (MPI_Request *))
SHMLINK_CALL(int, Startall, (int, MPI_Request[]))
SHMLINK_CALL(int, Status_get_error, (const MPI_Status *, int *))
SHMLINK_CALL(int, Status_get_source, (const MPI_Status *, int *))
SHMLINK_CALL(int, Status_get_tag, (const MPI_Status *, int *))
SHMLINK_CALL(int, Status_set_cancelled, (MPI_Status *, int))
SHMLINK_CALL(int, Status_set_elements, (MPI_Status *, MPI_Datatype, int))
SHMLINK_CALL(int, Status_set_elements_c, (MPI_Status *, MPI_Datatype, MPI_Count))
SHMLINK_CALL(int, Status_set_elements_x, (MPI_Status *, MPI_Datatype, MPI_Count))
SHMLINK_CALL(int, Status_set_error, (MPI_Status *, int))
SHMLINK_CALL(int, Status_set_source, (MPI_Status *, int))
SHMLINK_CALL(int, Status_set_tag, (MPI_Status *, int))
SHMLINK_CALL(int, Test, (MPI_Request *, int *, MPI_Status *))
SHMLINK_CALL(int, Test_cancelled, (const MPI_Status *, int *))
SHMLINK_CALL(int, Testall, (int, MPI_Request[], int *, MPI_Status *))
SHMLINK_CALL(int, Testany, (int, MPI_Request[], int *, int *, MPI_Status *))
SHMLINK_CALL(int, Testsome, (int, MPI_Request[], int *, int[], MPI_Status *))
SHMLINK_CALL(int, Wait, (MPI_Request *, MPI_Status *))
SHMLINK_CALL(int, Waitall, (int, MPI_Request[], MPI_Status *))
SHMLINK_CALL(int, Waitany, (int, MPI_Request[], int *, MPI_Status *))
SHMLINK_CALL(int, Waitsome, (int, MPI_Request[], int *, int[], MPI_Status *))

/* Datatypes */
SHMLINK_CALL(int, Get_address, (const void *, MPI_Aint *))
SHMLINK_CALL(int, Pack, (const void *, int, MPI_Datatype, void *, int, int *, MPI_Comm))
SHMLINK_CALL(int, Pack_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Count *,
    MPI_Comm))
SHMLINK_CALL(int, Pack_size, (int, MPI_Datatype, MPI_Comm, int *))
SHMLINK_CALL(int, Pack_size_c, (MPI_Count, MPI_Datatype, MPI_Comm, MPI_Count *))
SHMLINK_CALL(int, Type_commit, (MPI_Datatype *))
SHMLINK_CALL(int, Type_contiguous, (int, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_contiguous_c, (MPI_Count, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_hindexed, (int, const int[], const MPI_Aint[], MPI_Datatype,
    MPI_Datatype *))
SHMLINK_CALL(int, Type_create_hindexed_c, (MPI_Count, const MPI_Count[], const MPI_Count[],
    MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_hindexed_block, (int, int, const MPI_Aint[], MPI_Datatype,
    MPI_Datatype *))
SHMLINK_CALL(int, Type_create_hindexed_block_c, (MPI_Count, MPI_Count, const MPI_Count[],
    MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_hvector, (int, int, MPI_Aint, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_hvector_c, (MPI_Count, MPI_Count, MPI_Count, MPI_Datatype,
    MPI_Datatype *))
SHMLINK_CALL(int, Type_create_indexed_block, (int, int, const int[], MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_indexed_block_c, (MPI_Count, MPI_Count, const MPI_Count[],
    MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_resized, (MPI_Datatype, MPI_Aint, MPI_Aint, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_resized_c, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_struct, (int, const int[], const MPI_Aint[], const MPI_Datatype[],
    MPI_Datatype *))
SHMLINK_CALL(int, Type_create_struct_c, (MPI_Count, const MPI_Count[], const MPI_Count[],
    const MPI_Datatype[], MPI_Datatype *))
SHMLINK_CALL(int, Type_create_subarray, (int, const int[], const int[], const int[], int,
    MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_subarray_c, (int, const MPI_Count[], const MPI_Count[],
    const MPI_Count[], int, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_dup, (MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_free, (MPI_Datatype *))
SHMLINK_CALL(int, Type_get_contents, (MPI_Datatype, int, int, int, int[], MPI_Aint[],
    MPI_Datatype[]))
SHMLINK_CALL(int, Type_get_contents_c, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count,
    int[], MPI_Aint[], MPI_Count[], MPI_Datatype[]))
SHMLINK_CALL(int, Type_get_envelope, (MPI_Datatype, int *, int *, int *, int *))
SHMLINK_CALL(int, Type_get_envelope_c, (MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *,
    MPI_Count *, int *))
SHMLINK_CALL(int, Type_get_extent, (MPI_Datatype, MPI_Aint *, MPI_Aint *))
SHMLINK_CALL(int, Type_get_extent_c, (MPI_Datatype, MPI_Count *, MPI_Count *))
SHMLINK_CALL(int, Type_get_extent_x, (MPI_Datatype, MPI_Count *, MPI_Count *))
SHMLINK_CALL(int, Type_get_name, (MPI_Datatype, char *, int *))
SHMLINK_CALL(int, Type_get_true_extent, (MPI_Datatype, MPI_Aint *, MPI_Aint *))
SHMLINK_CALL(int, Type_get_true_extent_c, (MPI_Datatype, MPI_Count *, MPI_Count *))
SHMLINK_CALL(int, Type_get_true_extent_x, (MPI_Datatype, MPI_Count *, MPI_Count *))
SHMLINK_CALL(int, Type_indexed, (int, const int[], const int[], MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_indexed_c, (MPI_Count, const MPI_Count[], const MPI_Count[], MPI_Datatype,
    MPI_Datatype *))
SHMLINK_CALL(int, Type_set_name, (MPI_Datatype, const char *))
SHMLINK_CALL(int, Type_size, (MPI_Datatype, int *))
SHMLINK_CALL(int, Type_size_c, (MPI_Datatype, MPI_Count *))
SHMLINK_CALL(int, Type_size_x, (MPI_Datatype, MPI_Count *))
SHMLINK_CALL(int, Type_vector, (int, int, int, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_vector_c, (MPI_Count, MPI_Count, MPI_Count, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Unpack, (const void *, int, int *, void *, int, MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Unpack_c, (const void *, MPI_Count, MPI_Count *, void *, MPI_Count, MPI_Datatype,
    MPI_Comm))
SHMLINK_CALL(MPI_Aint, Aint_add, (MPI_Aint, MPI_Aint))
SHMLINK_CALL(MPI_Aint, Aint_diff, (MPI_Aint, MPI_Aint))

/* Groups */
SHMLINK_CALL(int, Group_compare, (MPI_Group, MPI_Group, int *))
SHMLINK_CALL(int, Group_difference, (MPI_Group, MPI_Group, MPI_Group *))
SHMLINK_CALL(int, Group_excl, (MPI_Group, int, const int[], MPI_Group *))
SHMLINK_CALL(int, Group_free, (MPI_Group *))
SHMLINK_CALL(int, Group_incl, (MPI_Group, int, const int[], MPI_Group *))
SHMLINK_CALL(int, Group_intersection, (MPI_Group, MPI_Group, MPI_Group *))
SHMLINK_CALL(int, Group_range_excl, (MPI_Group, int, int[][3], MPI_Group *))
SHMLINK_CALL(int, Group_range_incl, (MPI_Group, int, int[][3], MPI_Group *))
SHMLINK_CALL(int, Group_rank, (MPI_Group, int *))
SHMLINK_CALL(int, Group_size, (MPI_Group, int *))
SHMLINK_CALL(int, Group_translate_ranks, (MPI_Group, int, const int[], MPI_Group, int[]))
SHMLINK_CALL(int, Group_union, (MPI_Group, MPI_Group, MPI_Group *))

/* Communicators */
SHMLINK_CALL(int, Comm_compare, (MPI_Comm, MPI_Comm, int *))
SHMLINK_CALL(int, Comm_create, (MPI_Comm, MPI_Group, MPI_Comm *))
SHMLINK_CALL(int, Comm_create_group, (MPI_Comm, MPI_Group, int, MPI_Comm *))
SHMLINK_CALL(int, Comm_dup, (MPI_Comm, MPI_Comm *))
SHMLINK_CALL(int, Comm_dup_with_info, (MPI_Comm, MPI_Info, MPI_Comm *))
SHMLINK_CALL(int, Comm_free, (MPI_Comm *))
SHMLINK_CALL(int, Comm_get_info, (MPI_Comm, MPI_Info *))
SHMLINK_CALL(int, Comm_get_name, (MPI_Comm, char *, int *))
SHMLINK_CALL(int, Comm_get_parent, (MPI_Comm *))
SHMLINK_CALL(int, Comm_group, (MPI_Comm, MPI_Group *))
SHMLINK_CALL(int, Comm_idup, (MPI_Comm, MPI_Comm *, MPI_Request *))
SHMLINK_CALL(int, Comm_idup_with_info, (MPI_Comm, MPI_Info, MPI_Comm *, MPI_Request *))
SHMLINK_CALL(int, Comm_rank, (MPI_Comm, int *))
SHMLINK_CALL(int, Comm_set_info, (MPI_Comm, MPI_Info))
SHMLINK_CALL(int, Comm_set_name, (MPI_Comm, const char *))
SHMLINK_CALL(int, Comm_size, (MPI_Comm, int *))
SHMLINK_CALL(int, Comm_split, (MPI_Comm, int, int, MPI_Comm *))
SHMLINK_CALL(int, Comm_split_type, (MPI_Comm, int, int, MPI_Info, MPI_Comm *))
SHMLINK_CALL(int, Comm_test_inter, (MPI_Comm, int *))

/* Attributes */
SHMLINK_CALL(int, Attr_delete, (MPI_Comm, int))
SHMLINK_CALL(int, Attr_get, (MPI_Comm, int, void *, int *))
SHMLINK_CALL(int, Attr_put, (MPI_Comm, int, void *))
SHMLINK_CALL(int, Comm_create_keyval, (MPI_Comm_copy_attr_function *,
    MPI_Comm_delete_attr_function *, int *, void *))
SHMLINK_CALL(int, Comm_delete_attr, (MPI_Comm, int))
SHMLINK_CALL(int, Comm_free_keyval, (int *))
SHMLINK_CALL(int, Comm_get_attr, (MPI_Comm, int, void *, int *))
SHMLINK_CALL(int, Comm_set_attr, (MPI_Comm, int, void *))
SHMLINK_CALL(int, Keyval_create, (MPI_Copy_function *, MPI_Delete_function *, int *, void *))
SHMLINK_CALL(int, Keyval_free, (int *))
SHMLINK_CALL(int, Type_create_keyval, (MPI_Type_copy_attr_function *,
    MPI_Type_delete_attr_function *, int *, void *))
SHMLINK_CALL(int, Type_delete_attr, (MPI_Datatype, int))
SHMLINK_CALL(int, Type_free_keyval, (int *))
SHMLINK_CALL(int, Type_get_attr, (MPI_Datatype, int, void *, int *))
SHMLINK_CALL(int, Type_set_attr, (MPI_Datatype, int, void *))

/* Cartesian topologies */
SHMLINK_CALL(int, Cart_coords, (MPI_Comm, int, int, int[]))
SHMLINK_CALL(int, Cart_create, (MPI_Comm, int, const int[], const int[], int, MPI_Comm *))
SHMLINK_CALL(int, Cart_get, (MPI_Comm, int, int[], int[], int[]))
SHMLINK_CALL(int, Cart_map, (MPI_Comm, int, const int[], const int[], int *))
SHMLINK_CALL(int, Cart_rank, (MPI_Comm, const int[], int *))
SHMLINK_CALL(int, Cart_shift, (MPI_Comm, int, int, int *, int *))
SHMLINK_CALL(int, Cart_sub, (MPI_Comm, const int[], MPI_Comm *))
SHMLINK_CALL(int, Cartdim_get, (MPI_Comm, int *))
SHMLINK_CALL(int, Dims_create, (int, int, int[]))
SHMLINK_CALL(int, Topo_test, (MPI_Comm, int *))

/* Handles as integers */
SHMLINK_CALL(MPI_Comm, Comm_fromint, (int))
SHMLINK_CALL(int, Comm_toint, (MPI_Comm))
SHMLINK_CALL(MPI_Errhandler, Errhandler_fromint, (int))
SHMLINK_CALL(int, Errhandler_toint, (MPI_Errhandler))
SHMLINK_CALL(MPI_File, File_fromint, (int))
SHMLINK_CALL(int, File_toint, (MPI_File))
SHMLINK_CALL(MPI_Group, Group_fromint, (int))
SHMLINK_CALL(int, Group_toint, (MPI_Group))
SHMLINK_CALL(MPI_Info, Info_fromint, (int))
SHMLINK_CALL(int, Info_toint, (MPI_Info))
SHMLINK_CALL(MPI_Message, Message_fromint, (int))
SHMLINK_CALL(int, Message_toint, (MPI_Message))
SHMLINK_CALL(MPI_Op, Op_fromint, (int))
SHMLINK_CALL(int, Op_toint, (MPI_Op))
SHMLINK_CALL(MPI_Request, Request_fromint, (int))
SHMLINK_CALL(int, Request_toint, (MPI_Request))
SHMLINK_CALL(MPI_Session, Session_fromint, (int))
SHMLINK_CALL(int, Session_toint, (MPI_Session))
SHMLINK_CALL(MPI_Datatype, Type_fromint, (int))
SHMLINK_CALL(int, Type_toint, (MPI_Datatype))
SHMLINK_CALL(MPI_Win, Win_fromint, (int))
SHMLINK_CALL(int, Win_toint, (MPI_Win))

/* Operators */
SHMLINK_CALL(int, Op_commutative, (MPI_Op, int *))
SHMLINK_CALL(int, Op_create, (MPI_User_function *, int, MPI_Op *))
SHMLINK_CALL(int, Op_create_c, (MPI_User_function_c *, int, MPI_Op *))
SHMLINK_CALL(int, Op_free, (MPI_Op *))
SHMLINK_CALL(int, Reduce_local, (const void *, void *, int, MPI_Datatype, MPI_Op))
SHMLINK_CALL(int, Reduce_local_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op))

/* Collectives */
SHMLINK_CALL(int, Allgather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Allgather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Allgatherv, (const void *, int, MPI_Datatype, void *, const int[], const int[],
    MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Allgatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count[],
    const MPI_Aint[], MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Allreduce, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm))
SHMLINK_CALL(int, Allreduce_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm))
SHMLINK_CALL(int, Alltoall, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Alltoall_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Alltoallv, (const void *, const int[], const int[], MPI_Datatype, void *,
    const int[], const int[], MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Alltoallv_c, (const void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype,
    void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Alltoallw, (const void *, const int[], const int[], const MPI_Datatype[], void *,
    const int[], const int[], const MPI_Datatype[], MPI_Comm))
SHMLINK_CALL(int, Alltoallw_c, (const void *, const MPI_Count[], const MPI_Aint[],
    const MPI_Datatype[], void *, const MPI_Count[], const MPI_Aint[], const MPI_Datatype[],
    MPI_Comm))
SHMLINK_CALL(int, Barrier, (MPI_Comm))
SHMLINK_CALL(int, Bcast, (void *, int, MPI_Datatype, int, MPI_Comm))
SHMLINK_CALL(int, Bcast_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Comm))
SHMLINK_CALL(int, Exscan, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm))
SHMLINK_CALL(int, Exscan_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm))
SHMLINK_CALL(int, Gather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int,
    MPI_Comm))
SHMLINK_CALL(int, Gather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    int, MPI_Comm))
SHMLINK_CALL(int, Gatherv, (const void *, int, MPI_Datatype, void *, const int[], const int[],
    MPI_Datatype, int, MPI_Comm))
SHMLINK_CALL(int, Gatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count[],
    const MPI_Aint[], MPI_Datatype, int, MPI_Comm))
SHMLINK_CALL(int, Iallgather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Iallgather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iallgatherv, (const void *, int, MPI_Datatype, void *, const int[], const int[],
    MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iallgatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count[],
    const MPI_Aint[], MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iallreduce, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Iallreduce_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Ialltoall, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Ialltoall_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ialltoallv, (const void *, const int[], const int[], MPI_Datatype, void *,
    const int[], const int[], MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ialltoallv_c, (const void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype,
    void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ialltoallw, (const void *, const int[], const int[], const MPI_Datatype[], void *,
    const int[], const int[], const MPI_Datatype[], MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ialltoallw_c, (const void *, const MPI_Count[], const MPI_Aint[],
    const MPI_Datatype[], void *, const MPI_Count[], const MPI_Aint[], const MPI_Datatype[],
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ibarrier, (MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ibcast, (void *, int, MPI_Datatype, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ibcast_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iexscan, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Iexscan_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Igather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int,
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Igather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Igatherv, (const void *, int, MPI_Datatype, void *, const int[], const int[],
    MPI_Datatype, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Igatherv_c, (const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count[],
    const MPI_Aint[], MPI_Datatype, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ireduce, (const void *, void *, int, MPI_Datatype, MPI_Op, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Ireduce_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Ireduce_scatter, (const void *, void *, const int[], MPI_Datatype, MPI_Op,
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ireduce_scatter_c, (const void *, void *, const MPI_Count[], MPI_Datatype, MPI_Op,
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ireduce_scatter_block, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Ireduce_scatter_block_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op,
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iscan, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iscan_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Iscatter, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int,
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iscatter_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iscatterv, (const void *, const int[], const int[], MPI_Datatype, void *, int,
    MPI_Datatype, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Iscatterv_c, (const void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype,
    void *, MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Reduce, (const void *, void *, int, MPI_Datatype, MPI_Op, int, MPI_Comm))
SHMLINK_CALL(int, Reduce_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm))
SHMLINK_CALL(int, Reduce_scatter, (const void *, void *, const int[], MPI_Datatype, MPI_Op,
    MPI_Comm))
SHMLINK_CALL(int, Reduce_scatter_c, (const void *, void *, const MPI_Count[], MPI_Datatype, MPI_Op,
    MPI_Comm))
SHMLINK_CALL(int, Reduce_scatter_block, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm))
SHMLINK_CALL(int, Reduce_scatter_block_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op,
    MPI_Comm))
SHMLINK_CALL(int, Scan, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm))
SHMLINK_CALL(int, Scan_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm))
SHMLINK_CALL(int, Scatter, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int,
    MPI_Comm))
SHMLINK_CALL(int, Scatter_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count, MPI_Datatype,
    int, MPI_Comm))
SHMLINK_CALL(int, Scatterv, (const void *, const int[], const int[], MPI_Datatype, void *, int,
    MPI_Datatype, int, MPI_Comm))
SHMLINK_CALL(int, Scatterv_c, (const void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype,
    void *, MPI_Count, MPI_Datatype, int, MPI_Comm))

/* Persistent collectives */
SHMLINK_CALL(int, Allgather_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Allgather_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Allgatherv_init, (const void *, int, MPI_Datatype, void *, const int[],
    const int[], MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Allgatherv_init_c, (const void *, MPI_Count, MPI_Datatype, void *,
    const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Allreduce_init, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Allreduce_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op,
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Alltoall_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Alltoall_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Alltoallv_init, (const void *, const int[], const int[], MPI_Datatype, void *,
    const int[], const int[], MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Alltoallv_init_c, (const void *, const MPI_Count[], const MPI_Aint[],
    MPI_Datatype, void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm, MPI_Info,
    MPI_Request *))
SHMLINK_CALL(int, Alltoallw_init, (const void *, const int[], const int[], const MPI_Datatype[],
    void *, const int[], const int[], const MPI_Datatype[], MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Alltoallw_init_c, (const void *, const MPI_Count[], const MPI_Aint[],
    const MPI_Datatype[], void *, const MPI_Count[], const MPI_Aint[], const MPI_Datatype[],
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Barrier_init, (MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Bcast_init, (void *, int, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Bcast_init_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Info,
    MPI_Request *))
SHMLINK_CALL(int, Exscan_init, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Exscan_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Gather_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int,
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Gather_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Gatherv_init, (const void *, int, MPI_Datatype, void *, const int[], const int[],
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Gatherv_init_c, (const void *, MPI_Count, MPI_Datatype, void *,
    const MPI_Count[], const MPI_Aint[], MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Reduce_init, (const void *, void *, int, MPI_Datatype, MPI_Op, int, MPI_Comm,
    MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Reduce_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, int,
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Reduce_scatter_block_init, (const void *, void *, int, MPI_Datatype, MPI_Op,
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Reduce_scatter_block_init_c, (const void *, void *, MPI_Count, MPI_Datatype,
    MPI_Op, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Reduce_scatter_init, (const void *, void *, const int[], MPI_Datatype, MPI_Op,
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Reduce_scatter_init_c, (const void *, void *, const MPI_Count[], MPI_Datatype,
    MPI_Op, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Scan_init, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Info,
    MPI_Request *))
SHMLINK_CALL(int, Scan_init_c, (const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm,
    MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Scatter_init, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int,
    MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Scatter_init_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Scatterv_init, (const void *, const int[], const int[], MPI_Datatype, void *,
    int, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Scatterv_init_c, (const void *, const MPI_Count[], const MPI_Aint[],
    MPI_Datatype, void *, MPI_Count, MPI_Datatype, int, MPI_Comm, MPI_Info, MPI_Request *))

/* Graph topologies and neighbourhood collectives */
SHMLINK_CALL(int, Dist_graph_create, (MPI_Comm, int, const int[], const int[], const int[],
    const int *, MPI_Info, int, MPI_Comm *))
SHMLINK_CALL(int, Dist_graph_create_adjacent, (MPI_Comm, int, const int[], const int *, int,
    const int[], const int *, MPI_Info, int, MPI_Comm *))
SHMLINK_CALL(int, Dist_graph_neighbors, (MPI_Comm, int, int[], int *, int, int[], int *))
SHMLINK_CALL(int, Dist_graph_neighbors_count, (MPI_Comm, int *, int *, int *))
SHMLINK_CALL(int, Graph_create, (MPI_Comm, int, const int[], const int[], int, MPI_Comm *))
SHMLINK_CALL(int, Graph_get, (MPI_Comm, int, int, int[], int[]))
SHMLINK_CALL(int, Graph_map, (MPI_Comm, int, const int[], const int[], int *))
SHMLINK_CALL(int, Graph_neighbors, (MPI_Comm, int, int, int[]))
SHMLINK_CALL(int, Graph_neighbors_count, (MPI_Comm, int, int *))
SHMLINK_CALL(int, Graphdims_get, (MPI_Comm, int *, int *))
SHMLINK_CALL(int, Ineighbor_allgather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ineighbor_allgather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ineighbor_allgatherv, (const void *, int, MPI_Datatype, void *, const int[],
    const int[], MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ineighbor_allgatherv_c, (const void *, MPI_Count, MPI_Datatype, void *,
    const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ineighbor_alltoall, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ineighbor_alltoall_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ineighbor_alltoallv, (const void *, const int[], const int[], MPI_Datatype,
    void *, const int[], const int[], MPI_Datatype, MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Ineighbor_alltoallv_c, (const void *, const MPI_Count[], const MPI_Aint[],
    MPI_Datatype, void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Ineighbor_alltoallw, (const void *, const int[], const MPI_Aint[],
    const MPI_Datatype[], void *, const int[], const MPI_Aint[], const MPI_Datatype[], MPI_Comm,
    MPI_Request *))
SHMLINK_CALL(int, Ineighbor_alltoallw_c, (const void *, const MPI_Count[], const MPI_Aint[],
    const MPI_Datatype[], void *, const MPI_Count[], const MPI_Aint[], const MPI_Datatype[],
    MPI_Comm, MPI_Request *))
SHMLINK_CALL(int, Neighbor_allgather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    MPI_Comm))
SHMLINK_CALL(int, Neighbor_allgather_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Neighbor_allgather_init, (const void *, int, MPI_Datatype, void *, int,
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Neighbor_allgather_init_c, (const void *, MPI_Count, MPI_Datatype, void *,
    MPI_Count, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Neighbor_allgatherv, (const void *, int, MPI_Datatype, void *, const int[],
    const int[], MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Neighbor_allgatherv_c, (const void *, MPI_Count, MPI_Datatype, void *,
    const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Neighbor_allgatherv_init, (const void *, int, MPI_Datatype, void *, const int[],
    const int[], MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Neighbor_allgatherv_init_c, (const void *, MPI_Count, MPI_Datatype, void *,
    const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Neighbor_alltoall, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    MPI_Comm))
SHMLINK_CALL(int, Neighbor_alltoall_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Neighbor_alltoall_init, (const void *, int, MPI_Datatype, void *, int,
    MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Neighbor_alltoall_init_c, (const void *, MPI_Count, MPI_Datatype, void *,
    MPI_Count, MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Neighbor_alltoallv, (const void *, const int[], const int[], MPI_Datatype,
    void *, const int[], const int[], MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Neighbor_alltoallv_c, (const void *, const MPI_Count[], const MPI_Aint[],
    MPI_Datatype, void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm))
SHMLINK_CALL(int, Neighbor_alltoallv_init, (const void *, const int[], const int[], MPI_Datatype,
    void *, const int[], const int[], MPI_Datatype, MPI_Comm, MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Neighbor_alltoallv_init_c, (const void *, const MPI_Count[], const MPI_Aint[],
    MPI_Datatype, void *, const MPI_Count[], const MPI_Aint[], MPI_Datatype, MPI_Comm, MPI_Info,
    MPI_Request *))
SHMLINK_CALL(int, Neighbor_alltoallw, (const void *, const int[], const MPI_Aint[],
    const MPI_Datatype[], void *, const int[], const MPI_Aint[], const MPI_Datatype[], MPI_Comm))
SHMLINK_CALL(int, Neighbor_alltoallw_c, (const void *, const MPI_Count[], const MPI_Aint[],
    const MPI_Datatype[], void *, const MPI_Count[], const MPI_Aint[], const MPI_Datatype[],
    MPI_Comm))
SHMLINK_CALL(int, Neighbor_alltoallw_init, (const void *, const int[], const MPI_Aint[],
    const MPI_Datatype[], void *, const int[], const MPI_Aint[], const MPI_Datatype[], MPI_Comm,
    MPI_Info, MPI_Request *))
SHMLINK_CALL(int, Neighbor_alltoallw_init_c, (const void *, const MPI_Count[], const MPI_Aint[],
    const MPI_Datatype[], void *, const MPI_Count[], const MPI_Aint[], const MPI_Datatype[],
    MPI_Comm, MPI_Info, MPI_Request *))

/* Intercommunicators and dynamic processes */
SHMLINK_CALL(int, Close_port, (const char *))
SHMLINK_CALL(int, Comm_accept, (const char *, MPI_Info, int, MPI_Comm, MPI_Comm *))
SHMLINK_CALL(int, Comm_connect, (const char *, MPI_Info, int, MPI_Comm, MPI_Comm *))
SHMLINK_CALL(int, Comm_disconnect, (MPI_Comm *))
SHMLINK_CALL(int, Comm_join, (int, MPI_Comm *))
SHMLINK_CALL(int, Comm_remote_group, (MPI_Comm, MPI_Group *))
SHMLINK_CALL(int, Comm_remote_size, (MPI_Comm, int *))
SHMLINK_CALL(int, Comm_spawn, (const char *, char *[], int, MPI_Info, int, MPI_Comm, MPI_Comm *,
    int[]))
SHMLINK_CALL(int, Comm_spawn_multiple, (int, char *[], char **[], const int[], const MPI_Info[],
    int, MPI_Comm, MPI_Comm *, int[]))
SHMLINK_CALL(int, Intercomm_create, (MPI_Comm, int, MPI_Comm, int, int, MPI_Comm *))
SHMLINK_CALL(int, Intercomm_create_from_groups, (MPI_Group, int, MPI_Group, int, const char *,
    MPI_Info, MPI_Errhandler, MPI_Comm *))
SHMLINK_CALL(int, Intercomm_merge, (MPI_Comm, int, MPI_Comm *))
SHMLINK_CALL(int, Lookup_name, (const char *, MPI_Info, char *))
SHMLINK_CALL(int, Open_port, (MPI_Info, char *))
SHMLINK_CALL(int, Publish_name, (const char *, MPI_Info, const char *))
SHMLINK_CALL(int, Unpublish_name, (const char *, MPI_Info, const char *))

/* Partitioned and generalized requests */
SHMLINK_CALL(int, Grequest_complete, (MPI_Request))
SHMLINK_CALL(int, Grequest_start, (MPI_Grequest_query_function *, MPI_Grequest_free_function *,
    MPI_Grequest_cancel_function *, void *, MPI_Request *))
SHMLINK_CALL(int, Parrived, (MPI_Request, int, int *))
SHMLINK_CALL(int, Pready, (int, MPI_Request))
SHMLINK_CALL(int, Pready_list, (int, const int[], MPI_Request))
SHMLINK_CALL(int, Pready_range, (int, int, MPI_Request))
SHMLINK_CALL(int, Precv_init, (void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info,
    MPI_Request *))
SHMLINK_CALL(int, Psend_init, (const void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm,
    MPI_Info, MPI_Request *))

/* Other datatypes, external packing and Fortran */
SHMLINK_CALL(int, Abi_get_fortran_booleans, (int, void *, void *, int *))
SHMLINK_CALL(int, Abi_get_fortran_info, (MPI_Info *))
SHMLINK_CALL(int, Abi_set_fortran_booleans, (int, void *, void *))
SHMLINK_CALL(int, Abi_set_fortran_info, (MPI_Info))
SHMLINK_CALL(int, Pack_external, (const char *, const void *, int, MPI_Datatype, void *, MPI_Aint,
    MPI_Aint *))
SHMLINK_CALL(int, Pack_external_c, (const char *, const void *, MPI_Count, MPI_Datatype, void *,
    MPI_Count, MPI_Count *))
SHMLINK_CALL(int, Pack_external_size, (const char *, int, MPI_Datatype, MPI_Aint *))
SHMLINK_CALL(int, Pack_external_size_c, (const char *, MPI_Count, MPI_Datatype, MPI_Count *))
SHMLINK_CALL(int, Type_create_darray, (int, int, int, const int[], const int[], const int[],
    const int[], int, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_darray_c, (int, int, int, const MPI_Count[], const int[],
    const int[], const int[], int, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_f90_complex, (int, int, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_f90_integer, (int, MPI_Datatype *))
SHMLINK_CALL(int, Type_create_f90_real, (int, int, MPI_Datatype *))
SHMLINK_CALL(int, Type_get_value_index, (MPI_Datatype, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_match_size, (int, int, MPI_Datatype *))
SHMLINK_CALL(int, Unpack_external, (const char[], const void *, MPI_Aint, MPI_Aint *, void *, int,
    MPI_Datatype))
SHMLINK_CALL(int, Unpack_external_c, (const char[], const void *, MPI_Count, MPI_Count *, void *,
    MPI_Count, MPI_Datatype))

/* Sessions and hardware resources */
SHMLINK_CALL(int, Comm_create_from_group, (MPI_Group, const char *, MPI_Info, MPI_Errhandler,
    MPI_Comm *))
SHMLINK_CALL(int, Get_hw_resource_info, (MPI_Info *))
SHMLINK_CALL(int, Group_from_session_pset, (MPI_Session, const char *, MPI_Group *))
SHMLINK_CALL(int, Session_attach_buffer, (MPI_Session, void *, int))
SHMLINK_CALL(int, Session_attach_buffer_c, (MPI_Session, void *, MPI_Count))
SHMLINK_CALL(int, Session_call_errhandler, (MPI_Session, int))
SHMLINK_CALL(int, Session_create_errhandler, (MPI_Session_errhandler_function *, MPI_Errhandler *))
SHMLINK_CALL(int, Session_detach_buffer, (MPI_Session, void *, int *))
SHMLINK_CALL(int, Session_detach_buffer_c, (MPI_Session, void *, MPI_Count *))
SHMLINK_CALL(int, Session_finalize, (MPI_Session *))
SHMLINK_CALL(int, Session_flush_buffer, (MPI_Session))
SHMLINK_CALL(int, Session_get_errhandler, (MPI_Session, MPI_Errhandler *))
SHMLINK_CALL(int, Session_get_info, (MPI_Session, MPI_Info *))
SHMLINK_CALL(int, Session_get_nth_pset, (MPI_Session, MPI_Info, int, int *, char *))
SHMLINK_CALL(int, Session_get_num_psets, (MPI_Session, MPI_Info, int *))
SHMLINK_CALL(int, Session_get_pset_info, (MPI_Session, const char *, MPI_Info *))
SHMLINK_CALL(int, Session_iflush_buffer, (MPI_Session, MPI_Request *))
SHMLINK_CALL(int, Session_init, (MPI_Info, MPI_Errhandler, MPI_Session *))
SHMLINK_CALL(int, Session_set_errhandler, (MPI_Session, MPI_Errhandler))

/* Files */
SHMLINK_CALL(int, File_call_errhandler, (MPI_File, int))
SHMLINK_CALL(int, File_close, (MPI_File *))
SHMLINK_CALL(int, File_create_errhandler, (MPI_File_errhandler_function *, MPI_Errhandler *))
SHMLINK_CALL(int, File_delete, (const char *, MPI_Info))
SHMLINK_CALL(int, File_get_amode, (MPI_File, int *))
SHMLINK_CALL(int, File_get_atomicity, (MPI_File, int *))
SHMLINK_CALL(int, File_get_byte_offset, (MPI_File, MPI_Offset, MPI_Offset *))
SHMLINK_CALL(int, File_get_errhandler, (MPI_File, MPI_Errhandler *))
SHMLINK_CALL(int, File_get_group, (MPI_File, MPI_Group *))
SHMLINK_CALL(int, File_get_info, (MPI_File, MPI_Info *))
SHMLINK_CALL(int, File_get_position, (MPI_File, MPI_Offset *))
SHMLINK_CALL(int, File_get_position_shared, (MPI_File, MPI_Offset *))
SHMLINK_CALL(int, File_get_size, (MPI_File, MPI_Offset *))
SHMLINK_CALL(int, File_get_type_extent, (MPI_File, MPI_Datatype, MPI_Aint *))
SHMLINK_CALL(int, File_get_type_extent_c, (MPI_File, MPI_Datatype, MPI_Count *))
SHMLINK_CALL(int, File_get_view, (MPI_File, MPI_Offset *, MPI_Datatype *, MPI_Datatype *, char *))
SHMLINK_CALL(int, File_iread, (MPI_File, void *, int, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iread_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iread_all, (MPI_File, void *, int, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iread_all_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iread_at, (MPI_File, MPI_Offset, void *, int, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iread_at_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype,
    MPI_Request *))
SHMLINK_CALL(int, File_iread_at_all, (MPI_File, MPI_Offset, void *, int, MPI_Datatype,
    MPI_Request *))
SHMLINK_CALL(int, File_iread_at_all_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype,
    MPI_Request *))
SHMLINK_CALL(int, File_iread_shared, (MPI_File, void *, int, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iread_shared_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iwrite, (MPI_File, const void *, int, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iwrite_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iwrite_all, (MPI_File, const void *, int, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iwrite_all_c, (MPI_File, const void *, MPI_Count, MPI_Datatype,
    MPI_Request *))
SHMLINK_CALL(int, File_iwrite_at, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype,
    MPI_Request *))
SHMLINK_CALL(int, File_iwrite_at_c, (MPI_File, MPI_Offset, const void *, MPI_Count, MPI_Datatype,
    MPI_Request *))
SHMLINK_CALL(int, File_iwrite_at_all, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype,
    MPI_Request *))
SHMLINK_CALL(int, File_iwrite_at_all_c, (MPI_File, MPI_Offset, const void *, MPI_Count,
    MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iwrite_shared, (MPI_File, const void *, int, MPI_Datatype, MPI_Request *))
SHMLINK_CALL(int, File_iwrite_shared_c, (MPI_File, const void *, MPI_Count, MPI_Datatype,
    MPI_Request *))
SHMLINK_CALL(int, File_open, (MPI_Comm, const char *, int, MPI_Info, MPI_File *))
SHMLINK_CALL(int, File_preallocate, (MPI_File, MPI_Offset))
SHMLINK_CALL(int, File_read, (MPI_File, void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_read_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_read_all, (MPI_File, void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_read_all_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_read_all_begin, (MPI_File, void *, int, MPI_Datatype))
SHMLINK_CALL(int, File_read_all_begin_c, (MPI_File, void *, MPI_Count, MPI_Datatype))
SHMLINK_CALL(int, File_read_all_end, (MPI_File, void *, MPI_Status *))
SHMLINK_CALL(int, File_read_at, (MPI_File, MPI_Offset, void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_read_at_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, File_read_at_all, (MPI_File, MPI_Offset, void *, int, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, File_read_at_all_c, (MPI_File, MPI_Offset, void *, MPI_Count, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, File_read_at_all_begin, (MPI_File, MPI_Offset, void *, int, MPI_Datatype))
SHMLINK_CALL(int, File_read_at_all_begin_c, (MPI_File, MPI_Offset, void *, MPI_Count,
    MPI_Datatype))
SHMLINK_CALL(int, File_read_at_all_end, (MPI_File, void *, MPI_Status *))
SHMLINK_CALL(int, File_read_ordered, (MPI_File, void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_read_ordered_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_read_ordered_begin, (MPI_File, void *, int, MPI_Datatype))
SHMLINK_CALL(int, File_read_ordered_begin_c, (MPI_File, void *, MPI_Count, MPI_Datatype))
SHMLINK_CALL(int, File_read_ordered_end, (MPI_File, void *, MPI_Status *))
SHMLINK_CALL(int, File_read_shared, (MPI_File, void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_read_shared_c, (MPI_File, void *, MPI_Count, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_seek, (MPI_File, MPI_Offset, int))
SHMLINK_CALL(int, File_seek_shared, (MPI_File, MPI_Offset, int))
SHMLINK_CALL(int, File_set_atomicity, (MPI_File, int))
SHMLINK_CALL(int, File_set_errhandler, (MPI_File, MPI_Errhandler))
SHMLINK_CALL(int, File_set_info, (MPI_File, MPI_Info))
SHMLINK_CALL(int, File_set_size, (MPI_File, MPI_Offset))
SHMLINK_CALL(int, File_set_view, (MPI_File, MPI_Offset, MPI_Datatype, MPI_Datatype, const char *,
    MPI_Info))
SHMLINK_CALL(int, File_sync, (MPI_File))
SHMLINK_CALL(int, File_write, (MPI_File, const void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_write_c, (MPI_File, const void *, MPI_Count, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_write_all, (MPI_File, const void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_write_all_c, (MPI_File, const void *, MPI_Count, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, File_write_all_begin, (MPI_File, const void *, int, MPI_Datatype))
SHMLINK_CALL(int, File_write_all_begin_c, (MPI_File, const void *, MPI_Count, MPI_Datatype))
SHMLINK_CALL(int, File_write_all_end, (MPI_File, const void *, MPI_Status *))
SHMLINK_CALL(int, File_write_at, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, File_write_at_c, (MPI_File, MPI_Offset, const void *, MPI_Count, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, File_write_at_all, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, File_write_at_all_c, (MPI_File, MPI_Offset, const void *, MPI_Count,
    MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_write_at_all_begin, (MPI_File, MPI_Offset, const void *, int, MPI_Datatype))
SHMLINK_CALL(int, File_write_at_all_begin_c, (MPI_File, MPI_Offset, const void *, MPI_Count,
    MPI_Datatype))
SHMLINK_CALL(int, File_write_at_all_end, (MPI_File, const void *, MPI_Status *))
SHMLINK_CALL(int, File_write_ordered, (MPI_File, const void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_write_ordered_c, (MPI_File, const void *, MPI_Count, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, File_write_ordered_begin, (MPI_File, const void *, int, MPI_Datatype))
SHMLINK_CALL(int, File_write_ordered_begin_c, (MPI_File, const void *, MPI_Count, MPI_Datatype))
SHMLINK_CALL(int, File_write_ordered_end, (MPI_File, const void *, MPI_Status *))
SHMLINK_CALL(int, File_write_shared, (MPI_File, const void *, int, MPI_Datatype, MPI_Status *))
SHMLINK_CALL(int, File_write_shared_c, (MPI_File, const void *, MPI_Count, MPI_Datatype,
    MPI_Status *))
SHMLINK_CALL(int, Register_datarep, (const char *, MPI_Datarep_conversion_function *,
    MPI_Datarep_conversion_function *, MPI_Datarep_extent_function *, void *))
SHMLINK_CALL(int, Register_datarep_c, (const char *, MPI_Datarep_conversion_function_c *,
    MPI_Datarep_conversion_function_c *, MPI_Datarep_extent_function *, void *))

/* The tool interface */
SHMLINK_CALL(int, T_category_changed, (int *))
SHMLINK_CALL(int, T_category_get_categories, (int, int, int[]))
SHMLINK_CALL(int, T_category_get_cvars, (int, int, int[]))
SHMLINK_CALL(int, T_category_get_events, (int, int, int[]))
SHMLINK_CALL(int, T_category_get_index, (const char *, int *))
SHMLINK_CALL(int, T_category_get_info, (int, char *, int *, char *, int *, int *, int *, int *))
SHMLINK_CALL(int, T_category_get_num, (int *))
SHMLINK_CALL(int, T_category_get_num_events, (int, int *))
SHMLINK_CALL(int, T_category_get_pvars, (int, int, int[]))
SHMLINK_CALL(int, T_cvar_get_index, (const char *, int *))
SHMLINK_CALL(int, T_cvar_get_info, (int, char *, int *, int *, MPI_Datatype *, MPI_T_enum *,
    char *, int *, int *, int *))
SHMLINK_CALL(int, T_cvar_get_num, (int *))
SHMLINK_CALL(int, T_cvar_handle_alloc, (int, void *, MPI_T_cvar_handle *, int *))
SHMLINK_CALL(int, T_cvar_handle_free, (MPI_T_cvar_handle *))
SHMLINK_CALL(int, T_cvar_read, (MPI_T_cvar_handle, void *))
SHMLINK_CALL(int, T_cvar_write, (MPI_T_cvar_handle, const void *))
SHMLINK_CALL(int, T_enum_get_info, (MPI_T_enum, int *, char *, int *))
SHMLINK_CALL(int, T_enum_get_item, (MPI_T_enum, int, int *, char *, int *))
SHMLINK_CALL(int, T_event_callback_get_info, (MPI_T_event_registration, MPI_T_cb_safety,
    MPI_Info *))
SHMLINK_CALL(int, T_event_callback_set_info, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info))
SHMLINK_CALL(int, T_event_copy, (MPI_T_event_instance, void *))
SHMLINK_CALL(int, T_event_get_index, (const char *, int *))
SHMLINK_CALL(int, T_event_get_info, (int, char *, int *, int *, MPI_Datatype[], MPI_Aint[], int *,
    MPI_T_enum *, MPI_Info *, char *, int *, int *))
SHMLINK_CALL(int, T_event_get_num, (int *))
SHMLINK_CALL(int, T_event_get_source, (MPI_T_event_instance, int *))
SHMLINK_CALL(int, T_event_get_timestamp, (MPI_T_event_instance, MPI_Count *))
SHMLINK_CALL(int, T_event_handle_alloc, (int, void *, MPI_Info, MPI_T_event_registration *))
SHMLINK_CALL(int, T_event_handle_free, (MPI_T_event_registration, void *,
    MPI_T_event_free_cb_function))
SHMLINK_CALL(int, T_event_handle_get_info, (MPI_T_event_registration, MPI_Info *))
SHMLINK_CALL(int, T_event_handle_set_info, (MPI_T_event_registration, MPI_Info))
SHMLINK_CALL(int, T_event_read, (MPI_T_event_instance, int, void *))
SHMLINK_CALL(int, T_event_register_callback, (MPI_T_event_registration, MPI_T_cb_safety, MPI_Info,
    void *, MPI_T_event_cb_function))
SHMLINK_CALL(int, T_event_set_dropped_handler, (MPI_T_event_registration,
    MPI_T_event_dropped_cb_function))
SHMLINK_CALL(int, T_finalize, (void))
SHMLINK_CALL(int, T_init_thread, (int, int *))
SHMLINK_CALL(int, T_pvar_get_index, (const char *, int, int *))
SHMLINK_CALL(int, T_pvar_get_info, (int, char *, int *, int *, int *, MPI_Datatype *, MPI_T_enum *,
    char *, int *, int *, int *, int *, int *))
SHMLINK_CALL(int, T_pvar_get_num, (int *))
SHMLINK_CALL(int, T_pvar_handle_alloc, (MPI_T_pvar_session, int, void *, MPI_T_pvar_handle *,
    int *))
SHMLINK_CALL(int, T_pvar_handle_free, (MPI_T_pvar_session, MPI_T_pvar_handle *))
SHMLINK_CALL(int, T_pvar_read, (MPI_T_pvar_session, MPI_T_pvar_handle, void *))
SHMLINK_CALL(int, T_pvar_readreset, (MPI_T_pvar_session, MPI_T_pvar_handle, void *))
SHMLINK_CALL(int, T_pvar_reset, (MPI_T_pvar_session, MPI_T_pvar_handle))
SHMLINK_CALL(int, T_pvar_session_create, (MPI_T_pvar_session *))
SHMLINK_CALL(int, T_pvar_session_free, (MPI_T_pvar_session *))
SHMLINK_CALL(int, T_pvar_start, (MPI_T_pvar_session, MPI_T_pvar_handle))
SHMLINK_CALL(int, T_pvar_stop, (MPI_T_pvar_session, MPI_T_pvar_handle))
SHMLINK_CALL(int, T_pvar_write, (MPI_T_pvar_session, MPI_T_pvar_handle, const void *))
SHMLINK_CALL(int, T_source_get_info, (int, char *, int *, char *, int *, MPI_T_source_order *,
    MPI_Count *, MPI_Count *, MPI_Info *))
SHMLINK_CALL(int, T_source_get_num, (int *))
SHMLINK_CALL(int, T_source_get_timestamp, (int, MPI_Count *))

/* Windows */
SHMLINK_CALL(int, Accumulate, (const void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype,
    MPI_Op, MPI_Win))
SHMLINK_CALL(int, Accumulate_c, (const void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count,
    MPI_Datatype, MPI_Op, MPI_Win))
SHMLINK_CALL(int, Compare_and_swap, (const void *, const void *, void *, MPI_Datatype, int,
    MPI_Aint, MPI_Win))
SHMLINK_CALL(int, Fetch_and_op, (const void *, void *, MPI_Datatype, int, MPI_Aint, MPI_Op,
    MPI_Win))
SHMLINK_CALL(int, Get, (void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win))
SHMLINK_CALL(int, Get_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype,
    MPI_Win))
SHMLINK_CALL(int, Get_accumulate, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int,
    MPI_Aint, int, MPI_Datatype, MPI_Op, MPI_Win))
SHMLINK_CALL(int, Get_accumulate_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win))
SHMLINK_CALL(int, Put, (const void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype,
    MPI_Win))
SHMLINK_CALL(int, Put_c, (const void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count,
    MPI_Datatype, MPI_Win))
SHMLINK_CALL(int, Raccumulate, (const void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype,
    MPI_Op, MPI_Win, MPI_Request *))
SHMLINK_CALL(int, Raccumulate_c, (const void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count,
    MPI_Datatype, MPI_Op, MPI_Win, MPI_Request *))
SHMLINK_CALL(int, Rget, (void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype, MPI_Win,
    MPI_Request *))
SHMLINK_CALL(int, Rget_c, (void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype,
    MPI_Win, MPI_Request *))
SHMLINK_CALL(int, Rget_accumulate, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype,
    int, MPI_Aint, int, MPI_Datatype, MPI_Op, MPI_Win, MPI_Request *))
SHMLINK_CALL(int, Rget_accumulate_c, (const void *, MPI_Count, MPI_Datatype, void *, MPI_Count,
    MPI_Datatype, int, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Op, MPI_Win, MPI_Request *))
SHMLINK_CALL(int, Rput, (const void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype,
    MPI_Win, MPI_Request *))
SHMLINK_CALL(int, Rput_c, (const void *, MPI_Count, MPI_Datatype, int, MPI_Aint, MPI_Count,
    MPI_Datatype, MPI_Win, MPI_Request *))
SHMLINK_CALL(int, Win_allocate, (MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *))
SHMLINK_CALL(int, Win_allocate_c, (MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void *, MPI_Win *))
SHMLINK_CALL(int, Win_allocate_shared, (MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *))
SHMLINK_CALL(int, Win_allocate_shared_c, (MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, void *,
    MPI_Win *))
SHMLINK_CALL(int, Win_attach, (MPI_Win, void *, MPI_Aint))
SHMLINK_CALL(int, Win_call_errhandler, (MPI_Win, int))
SHMLINK_CALL(int, Win_complete, (MPI_Win))
SHMLINK_CALL(int, Win_create, (void *, MPI_Aint, int, MPI_Info, MPI_Comm, MPI_Win *))
SHMLINK_CALL(int, Win_create_c, (void *, MPI_Aint, MPI_Aint, MPI_Info, MPI_Comm, MPI_Win *))
SHMLINK_CALL(int, Win_create_dynamic, (MPI_Info, MPI_Comm, MPI_Win *))
SHMLINK_CALL(int, Win_create_errhandler, (MPI_Win_errhandler_function *, MPI_Errhandler *))
SHMLINK_CALL(int, Win_create_keyval, (MPI_Win_copy_attr_function *, MPI_Win_delete_attr_function *,
    int *, void *))
SHMLINK_CALL(int, Win_delete_attr, (MPI_Win, int))
SHMLINK_CALL(int, Win_detach, (MPI_Win, const void *))
SHMLINK_CALL(int, Win_fence, (int, MPI_Win))
SHMLINK_CALL(int, Win_flush, (int, MPI_Win))
SHMLINK_CALL(int, Win_flush_all, (MPI_Win))
SHMLINK_CALL(int, Win_flush_local, (int, MPI_Win))
SHMLINK_CALL(int, Win_flush_local_all, (MPI_Win))
SHMLINK_CALL(int, Win_free, (MPI_Win *))
SHMLINK_CALL(int, Win_free_keyval, (int *))
SHMLINK_CALL(int, Win_get_attr, (MPI_Win, int, void *, int *))
SHMLINK_CALL(int, Win_get_errhandler, (MPI_Win, MPI_Errhandler *))
SHMLINK_CALL(int, Win_get_group, (MPI_Win, MPI_Group *))
SHMLINK_CALL(int, Win_get_info, (MPI_Win, MPI_Info *))
SHMLINK_CALL(int, Win_get_name, (MPI_Win, char *, int *))
SHMLINK_CALL(int, Win_lock, (int, int, int, MPI_Win))
SHMLINK_CALL(int, Win_lock_all, (int, MPI_Win))
SHMLINK_CALL(int, Win_post, (MPI_Group, int, MPI_Win))
SHMLINK_CALL(int, Win_set_attr, (MPI_Win, int, void *))
SHMLINK_CALL(int, Win_set_errhandler, (MPI_Win, MPI_Errhandler))
SHMLINK_CALL(int, Win_set_info, (MPI_Win, MPI_Info))
SHMLINK_CALL(int, Win_set_name, (MPI_Win, const char *))
SHMLINK_CALL(int, Win_shared_query, (MPI_Win, int, MPI_Aint *, int *, void *))
SHMLINK_CALL(int, Win_shared_query_c, (MPI_Win, int, MPI_Aint *, MPI_Aint *, void *))
SHMLINK_CALL(int, Win_start, (MPI_Group, int, MPI_Win))
SHMLINK_CALL(int, Win_sync, (MPI_Win))
SHMLINK_CALL(int, Win_test, (MPI_Win, int *))
SHMLINK_CALL(int, Win_unlock, (int, MPI_Win))
SHMLINK_CALL(int, Win_unlock_all, (MPI_Win))
SHMLINK_CALL(int, Win_wait, (MPI_Win))

#undef SHMLINK_CALL

/* Fortran has the same values. These are no part of the ABI, so they add no symbol to a program. */
typedef int MPI_Fint;
#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Errhandler_c2f MPI_Errhandler_toint
#define MPI_Errhandler_f2c MPI_Errhandler_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#define MPI_Group_c2f MPI_Group_toint
#define MPI_Group_f2c MPI_Group_fromint
#define MPI_Info_c2f MPI_Info_toint
#define MPI_Info_f2c MPI_Info_fromint
#define MPI_Message_c2f MPI_Message_toint
#define MPI_Message_f2c MPI_Message_fromint
#define MPI_Op_c2f MPI_Op_toint
#define MPI_Op_f2c MPI_Op_fromint
#define MPI_Request_c2f MPI_Request_toint
#define MPI_Request_f2c MPI_Request_fromint
#define MPI_Session_c2f MPI_Session_toint
#define MPI_Session_f2c MPI_Session_fromint
#define MPI_Type_c2f MPI_Type_toint
#define MPI_Type_f2c MPI_Type_fromint
#define MPI_Win_c2f MPI_Win_toint
#define MPI_Win_f2c MPI_Win_fromint
#define MPI_Status_c2f(status, integers) shmlink_copy_status((const int *)(status), integers)
#define MPI_Status_f2c(integers, status) shmlink_copy_status(integers, (int *)(status))

static __inline__ int shmlink_copy_status(const int *from, int *to) {
    int at;
    if (!from || !to) return MPI_ERR_ARG;
    for (at = 0; at < MPI_F_STATUS_SIZE; at++) to[at] = from[at];
    return MPI_SUCCESS;
}

#ifdef __cplusplus
}
#endif

#endif
