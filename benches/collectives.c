/* One rank of an MPI job that times collective calls, as benches/src/collectives.rs does for shmlink.
 * Its arguments are pairs of a call and a length. Rank 0 prints the nanoseconds of each. */
#include "timing.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, size;
static double *in, *out;
/* For the varying calls, whose parts here have one length too. */
static int *counts, *places;

static double *fill(long count, double value) {
    for (long at = 0; at < count; at++) in[at] = value;
    return in;
}

static void call(char name, int count, int round) {
    const MPI_Datatype type = MPI_DOUBLE;
    int root = round % size, is_root = rank == root;
    long all = (long)count * size;
    double right = round;
    switch (name) {
    case 'b': MPI_Barrier(WORLD); return;
    case 'c':
        if (is_root) out[0] = round;
        MPI_Bcast(out, count, type, root, WORLD);
        break;
    case 'r': MPI_Allreduce(fill(count, round), out, count, type, MPI_SUM, WORLD), right *= size; break;
    case 'd': MPI_Reduce(fill(count, round), out, count, type, MPI_SUM, root, WORLD), right *= size; break;
    case 'x': MPI_Reduce_scatter_block(fill(all, round), out, count, type, MPI_SUM, WORLD), right *= size; break;
    case 'p': MPI_Scan(fill(count, round), out, count, type, MPI_SUM, WORLD), right *= rank + 1; break;
    case 't': MPI_Gather(fill(count, round), count, type, out, count, type, root, WORLD); break;
    case 'T': MPI_Gatherv(fill(count, round), count, type, out, counts, places, type, root, WORLD); break;
    case 's': MPI_Scatter(fill(is_root * all, round), count, type, out, count, type, root, WORLD); break;
    case 'S': MPI_Scatterv(fill(is_root * all, round), counts, places, type, out, count, type, root, WORLD); break;
    case 'g': MPI_Allgather(fill(count, round), count, type, out, count, type, WORLD); break;
    case 'G': MPI_Allgatherv(fill(count, round), count, type, out, counts, places, type, WORLD); break;
    case 'a': MPI_Alltoall(fill(all, round), count, type, out, count, type, WORLD); break;
    default: MPI_Alltoallv(fill(all, round), counts, places, type, out, counts, places, type, WORLD);
    }
    int has_result = is_root || (name != 'd' && name != 't' && name != 'T');
    if (has_result && out[0] != right) MPI_Abort(WORLD, 1);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    counts = calloc(size, sizeof *counts), places = calloc(size, sizeof *places);
    for (char **each = argv + 1; each + 1 < argv + argc; each += 2) {
        int count = atoi(each[1]) / sizeof *in;
        in = calloc((long)count * size + 1, sizeof *in), out = calloc((long)count * size + 1, sizeof *out);
        if (!in || !out || !counts || !places) MPI_Abort(WORLD, 1);
        for (int at = 0; at < size; at++) counts[at] = count, places[at] = at * count;
        double each_call = nanos(each[0][0], count);
        if (rank == 0) printf("%f\n", each_call);
        free(in), free(out);
    }
    return MPI_Finalize();
}
