! Every rank sends before it receives, which works only for as long as sends are buffered.
program ring
    use mpi
    integer :: me, size, got, error
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
    call MPI_Comm_size(MPI_COMM_WORLD, size, error)
    call MPI_Send(me, 1, MPI_INTEGER, mod(me + 1, size), 0, MPI_COMM_WORLD, error)
    call MPI_Recv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Finalize(error)
end
