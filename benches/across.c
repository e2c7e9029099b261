/* The case `latency` of transport/tests/programs/across.rs, in MPI. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 21, MOST = 1 << 20 };

static int ascending(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return difference < 0 ? -1 : difference > 0;
}

int main(int argc, char **argv) {
    static char sent[MOST], received[MOST];
    const int lens[] = {8, 64 << 10, MOST}, turns[] = {4000, 400, 40};
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(sent, 1, MOST);
    for (int size = 0; size < 3; size++) {
        double times[BATCHES];
        for (int batch = 0; batch < BATCHES; batch++) {
            double start = MPI_Wtime();
            for (int turn = 0; turn < turns[size]; turn++) {
                if (turn % 2 == rank) MPI_Send(sent, lens[size], MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
                else MPI_Recv(received, lens[size], MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }
            times[batch] = (MPI_Wtime() - start) / turns[size];
        }
        qsort(times, BATCHES, sizeof *times, ascending);
        if (rank == 0) printf("%d B: %.3fus\n", lens[size], 1e6 * times[BATCHES / 2]);
    }
    return MPI_Finalize();
}
