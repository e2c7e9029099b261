/* The functions that MPI 3.0 removed, which the other ABIs still have, and old Fortran uses. */
#define SHMLINK_CALL(result, name, arguments)

SHMLINK_CALL(int, Address, (void *, MPI_Aint *))
SHMLINK_CALL(int, Errhandler_create, (MPI_Comm_errhandler_function *, MPI_Errhandler *))
SHMLINK_CALL(int, Errhandler_get, (MPI_Comm, MPI_Errhandler *))
SHMLINK_CALL(int, Errhandler_set, (MPI_Comm, MPI_Errhandler))
SHMLINK_CALL(int, Type_extent, (MPI_Datatype, MPI_Aint *))
SHMLINK_CALL(int, Type_hindexed, (int, const int[], const MPI_Aint[], MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_hvector, (int, int, MPI_Aint, MPI_Datatype, MPI_Datatype *))
SHMLINK_CALL(int, Type_lb, (MPI_Datatype, MPI_Aint *))
SHMLINK_CALL(int, Type_struct, (int, const int[], const MPI_Aint[], const MPI_Datatype[],
    MPI_Datatype *))
SHMLINK_CALL(int, Type_ub, (MPI_Datatype, MPI_Aint *))

#define layers_Address ours.Get_address
#define layers_Errhandler_create ours.Comm_create_errhandler
#define layers_Errhandler_get ours.Comm_get_errhandler
#define layers_Errhandler_set ours.Comm_set_errhandler
#define layers_Type_extent(type, extent) ours.Type_get_extent(type, &(MPI_Aint){0}, extent)
#define layers_Type_hindexed ours.Type_create_hindexed
#define layers_Type_hvector ours.Type_create_hvector
#define layers_Type_lb(type, lower) ours.Type_get_extent(type, lower, &(MPI_Aint){0})
#define layers_Type_struct ours.Type_create_struct

static inline int layers_Type_ub(MPI_Datatype type, MPI_Aint *upper) {
    MPI_Aint lower;
    int code = ours.Type_get_extent(type, &lower, upper);
    if (code == MPI_SUCCESS) *upper += lower;
    return code;
}
