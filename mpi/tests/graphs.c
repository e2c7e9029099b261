/* Graph topologies, the collective calls between neighbours, and generalized requests. */
#include <pthread.h>

#include "check.h"

#define MOST 16

static void a_graph_is_known_whole_at_every_rank(void) {
    int ends[MOST], edges[2 * MOST], heard[2];
    for (int at = 0; at < size; at++)
        ends[at] = 2 * at + 2, edges[2 * at] = (at + size - 1) % size, edges[2 * at + 1] = (at + 1) % size;
    MPI_Comm ring, copy;
    MPI_Graph_create(WORLD, size, ends, edges, 0, &ring), MPI_Comm_dup(ring, &copy);
    GIVES(MPI_GRAPH, MPI_Topo_test(copy, &got));
    GIVES(2, MPI_Graph_neighbors_count(copy, right, &got));
    MPI_Graph_neighbors(copy, me, 2, heard);
    HOLDS(heard, left, right);
    MPI_Neighbor_allgather(&(int){10 * me}, 1, MPI_INT, heard, 1, MPI_INT, copy);
    HOLDS(heard, 10 * left, 10 * right);
    MPI_Comm_free(&ring), MPI_Comm_free(&copy);
}

/* On one or two ranks, both neighbours along the periodic axis are the same. */
static void a_block_sent_upwards_arrives_from_below(void) {
    MPI_Comm grid;
    MPI_Cart_create(WORLD, 2, (int[]){size, 1}, (int[]){1, 0}, 0, &grid);
    int out[] = {10 * me, 10 * me + 1, 7, 7}, in[] = {-1, -1, -1, -1};
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, grid);
    HOLDS(in, 10 * left + 1, 10 * right, -1, -1);
    MPI_Comm_free(&grid);
}

static void edges_that_one_rank_names_reach_their_ends(void) {
    int sources[MOST], degrees[MOST], targets[MOST], weights[MOST], in, out, is_weighted;
    for (int at = 0; at < size; at++)
        sources[at] = at, degrees[at] = 1, targets[at] = (at + 1) % size, weights[at] = 5 + at;
    MPI_Comm ring;
    MPI_Dist_graph_create(WORLD, me ? 0 : size, sources, degrees, targets, weights, MPI_INFO_NULL, 0, &ring);
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &is_weighted);
    CHECK(in == 1 && out == 1 && is_weighted);
    MPI_Dist_graph_neighbors(ring, 1, sources, weights, 1, targets, weights + 1);
    CHECK(sources[0] == left && targets[0] == right);
    HOLDS(weights, 5 + left, 5 + me);
    MPI_Comm_free(&ring);
}

static void persistent_exchanges_may_start_in_any_order(void) {
    enum { COUNT = 50000 };
    MPI_Comm ring;
    MPI_Dist_graph_create_adjacent(WORLD, 1, &left, MPI_UNWEIGHTED, 1, &right, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &ring);
    int *out[] = {pattern(COUNT, me), pattern(COUNT, me + 20)}, *in[] = {pattern(COUNT, 99), pattern(COUNT, 99)};
    MPI_Request both[2];
    for (int at = 0; at < 2; at++)
        MPI_Neighbor_alltoallv_init(out[at], (int[]){COUNT}, (int[]){0}, MPI_INT, in[at], (int[]){COUNT},
                                    (int[]){0}, MPI_INT, ring, MPI_INFO_NULL, &both[at]);
    MPI_Start(&both[me % 2]), MPI_Start(&both[!(me % 2)]);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    CHECK(is_pattern(in[0], COUNT, left) && is_pattern(in[1], COUNT, left + 20));
    for (int at = 0; at < 2; at++) MPI_Request_free(&both[at]), free(in[at]), free(out[at]);
    MPI_Comm_free(&ring);
}

typedef struct {
    char calls[8];
    int code;
} Job;

static int query(void *job, MPI_Status *status) {
    strcat(((Job *)job)->calls, "q");
    status->MPI_SOURCE = 3, status->MPI_TAG = 4;
    MPI_Status_set_elements(status, MPI_INT, 5), MPI_Status_set_cancelled(status, 0);
    return MPI_SUCCESS;
}

/* A callback may communicate. */
static int release(void *job) {
    strcat(((Job *)job)->calls, "f");
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, IGNORE);
    return ((Job *)job)->code;
}

static int cancel(void *job, int is_complete) {
    strcat(((Job *)job)->calls, is_complete ? "C" : "c");
    return MPI_SUCCESS;
}

static void a_generalized_request_calls_back_in_order(void) {
    Job jobs[3] = {{"", MPI_SUCCESS}, {"", MPI_SUCCESS}, {"", MPI_ERR_IO}};
    MPI_Request all[3];
    MPI_Status statuses[2];
    for (int at = 0; at < 3; at++) MPI_Grequest_start(query, release, cancel, &jobs[at], &all[at]);
    GIVES(0, MPI_Test(&all[0], &got, IGNORE));
    MPI_Cancel(&all[0]), MPI_Grequest_complete(all[0]), MPI_Wait(&all[0], statuses);
    CHECK(!strcmp(jobs[0].calls, "cqf") && is_status(statuses, 3, 4, 5) && all[0] == MPI_REQUEST_NULL);

    MPI_Request kept = all[1];
    MPI_Request_free(&all[1]), MPI_Grequest_complete(kept);
    CHECK(!strcmp(jobs[1].calls, "f"));

    handle_errors(MPI_ERRORS_RETURN), MPI_Grequest_complete(all[2]);
    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(2, all + 1, statuses));
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS || !is_shmlink());
    CHECK(statuses[1].MPI_ERROR == MPI_ERR_IO || !is_shmlink());
}

static void *complete_when_asked(void *request) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, IGNORE);
    MPI_Grequest_complete(*(MPI_Request *)request);
    return NULL;
}

static void another_thread_ends_a_wait_for_a_generalized_request(void) {
    int level;
    MPI_Query_thread(&level);
    for (int round = 0; level == MPI_THREAD_MULTIPLE && round < 50; round++) {
        Job job = {"", MPI_SUCCESS};
        MPI_Request request, copy;
        pthread_t thread;
        MPI_Grequest_start(query, release, cancel, &job, &request), copy = request;
        CHECK(!pthread_create(&thread, NULL, complete_when_asked, &copy));
        MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF), MPI_Wait(&request, IGNORE);
        pthread_join(thread, NULL);
        CHECK(!strcmp(job.calls, "qf"));
    }
}

static void neighbours_that_disagree_on_a_length_hear_of_it(void) {
    MPI_Comm loop;
    int out[2] = {0}, in[4];
    MPI_Cart_create(MPI_COMM_SELF, 1, (int[]){1}, (int[]){1}, 0, &loop);
    MPI_Comm_set_errhandler(loop, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_TRUNCATE, MPI_Neighbor_allgather(out, 2, MPI_INT, in, 1, MPI_INT, loop));
    FAILS(MPI_ERR_ARG, MPI_Neighbor_allgather(out, 1, MPI_INT, in, 2, MPI_INT, loop));
    MPI_Comm_free(&loop);
}

static void a_call_needs_its_kind_of_topology(void) {
    int value;
    handle_errors(MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_TOPOLOGY, MPI_Graph_neighbors_count(WORLD, 0, &value));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Dist_graph_neighbors_count(WORLD, &value, &value, &value));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MOST);
    RUN(a_graph_is_known_whole_at_every_rank);
    RUN(a_block_sent_upwards_arrives_from_below);
    RUN(edges_that_one_rank_names_reach_their_ends);
    RUN(persistent_exchanges_may_start_in_any_order);
    RUN(a_generalized_request_calls_back_in_order);
    RUN(another_thread_ends_a_wait_for_a_generalized_request);
    if (is_shmlink()) RUN(neighbours_that_disagree_on_a_length_hear_of_it);
    RUN(a_call_needs_its_kind_of_topology);
    return finish();
}
