/* One rank of an MPI contestant. It does the loops of harness/src/perf/work.rs, on the orders that
 * harness/src/perf/pair.rs describes. A stream uses non-blocking calls, which MPI is fastest with. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

enum { WINDOW = 64, PAGE = 4096 };

static int is_first, peer, len;
static unsigned char *out, *into;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "pair.c: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static double nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * now.tv_sec + now.tv_nsec;
}

static void check(int used, unsigned char stamp) {
    unsigned char wrong = 0;
    const unsigned char *bytes = into;
    for (int at = 0; at < used; at++) wrong |= bytes[at] ^ stamp;
    require(!wrong, "a message came with the wrong stamp");
}

static void receive(int used, unsigned char stamp) {
    MPI_Recv(into, len, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check(used, stamp);
}

static void ping_pong(int used, unsigned char stamp) {
    if (!is_first) receive(used, stamp);
    if (used == 1) out[0] = stamp;
    else memset(out, stamp, used);
    MPI_Send(out, len, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    if (is_first) receive(used, stamp);
}

static void window(unsigned char stamp) {
    MPI_Request pending[WINDOW];
    MPI_Status *volatile unused = MPI_STATUSES_IGNORE;
    char reply = 0;
    out[0] = stamp;
    for (MPI_Request *each = pending; each < pending + WINDOW; each++) {
        if (is_first) MPI_Isend(out, len, MPI_BYTE, peer, 0, MPI_COMM_WORLD, each);
        else MPI_Irecv(into, len, MPI_BYTE, peer, 0, MPI_COMM_WORLD, each);
    }
    MPI_Waitall(WINDOW, pending, unused);
    if (is_first) {
        MPI_Recv(&reply, 1, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        check(1, stamp);
        MPI_Send(&reply, 1, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    }
}

static void exchange(unsigned char stamp) {
    out[0] = stamp;
    MPI_Sendrecv(out, len, MPI_BYTE, peer, 0, into, len, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check(1, stamp);
}

static int ascending(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return difference < 0 ? -1 : difference > 0;
}

static void tail(int answers, int count) {
    double *trips = malloc(count * sizeof *trips);
    require(trips != NULL, "out of memory");
    for (int round = 0; round < count; round++) {
        double start = nanos();
        ping_pong(1, round);
        trips[round] = nanos() - start;
    }
    qsort(trips, count, sizeof *trips, ascending);
    dprintf(answers, "%f %f %f\n", trips[count / 2], trips[count * 99L / 100], trips[count * 999L / 1000]);
    free(trips);
}

static void perform(int answers, const char *test, int count) {
    int used = strcmp(test, "touch") == 0 ? len : 1, is_stream = strcmp(test, "bw") == 0;
    for (int round = 0; round <= count / 8; round++) ping_pong(used, round);
    if (strcmp(test, "tail") == 0) {
        tail(answers, count);
        return;
    }
    int is_exchange = strcmp(test, "exchange") == 0;
    double start = nanos();
    for (int round = 0; round < count; round++) {
        if (is_stream) window(round);
        else if (is_exchange) exchange(round);
        else ping_pong(used, round);
    }
    dprintf(answers, "%f\n", nanos() - start);
}

static unsigned char *touched(unsigned char *old) {
    free(old);
    unsigned char *bytes = aligned_alloc(PAGE, (len / PAGE + 1L) * PAGE);
    require(bytes != NULL, "out of memory");
    return memset(bytes, 1, len);
}

int main(int argc, char **argv) {
    int rank, count, room = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    is_first = rank == 0, peer = 1 - rank;

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    require(argc == 2 && strlen(argv[1]) < sizeof address.sun_path, "usage: pair SOCKET");
    strcpy(address.sun_path, argv[1]);
    int driver = socket(AF_UNIX, SOCK_STREAM, 0);
    require(connect(driver, (struct sockaddr *)&address, sizeof address) == 0, "cannot connect");
    dprintf(driver, "%d\n", rank);

    char test[16];
    for (FILE *orders = fdopen(driver, "r"); fscanf(orders, "%15s %d %d", test, &len, &count) == 3;) {
        if (len > room) out = touched(out), into = touched(into), room = len;
        perform(driver, test, count);
    }
    return MPI_Finalize();
}
