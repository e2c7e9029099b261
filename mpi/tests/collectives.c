/* Collectives and operators. Each call is made in its blocking and in its non-blocking form. */
#include <complex.h>
#include <stdbool.h>

#include "check.h"

static int is_started, is_in_place, count, root;
/* An item is an int, and then a gap of `step - 1` ints. */
static int step;
static MPI_Datatype item;
static MPI_Request request;

#define CALL(blocking, started, ...)                                                 \
    (is_started ? (MPI_##started(__VA_ARGS__, WORLD, &request), MPI_Wait(&request, IGNORE)) \
                : MPI_##blocking(__VA_ARGS__, WORLD))
#define GAP (-7)

static int *room(int items) {
    int *values = malloc((items * step + 1) * sizeof(int));
    for (int at = 0; at <= items * step; at++) values[at] = GAP;
    return values;
}

static int *put(int *values, int first, int items, int seed) {
    for (int at = 0; at < items; at++) values[(first + at) * step] = 1000 * seed + at;
    return values;
}

/* Checks items, and takes them out, so that `release` can check that nothing else was written. */
static void take(int *values, int first, int items, int seed) {
    for (int at = 0; at < items; at++) {
        CHECK(values[(first + at) * step] == 1000 * seed + at);
        values[(first + at) * step] = GAP;
    }
}

static void release(int *values, int items) {
    for (int at = 0; at <= items * step; at++) CHECK(values[at] == GAP);
    free(values);
}

/* The parts of the varying forms: in order, or else in reverse and with holes between them. */
static int counts[16], places[16], total;

static void lay_out(int is_varying, int is_shuffled) {
    total = 0;
    for (int at = 0; at < size; at++) {
        int rank = is_shuffled ? size - 1 - at : at;
        counts[rank] = is_varying ? count * ((rank + 1) % 3) : count;
        places[rank] = total + is_shuffled;
        total = places[rank] + counts[rank];
    }
}

static void broadcast(void) {
    int *values = put(room(count), 0, me == root ? count : 0, 5);
    CALL(Bcast, Ibcast, values, count, item, root);
    take(values, 0, count, 5), release(values, count);
}

static void gather_and_scatter(int form) {
    lay_out(form > 0, form > 1);
    int *own = put(room(counts[me]), 0, counts[me], me), *all = room(total);
    int stays = is_in_place && me == root;
    void *mine = stays ? MPI_IN_PLACE : own;
    if (stays) put(all, places[me], counts[me], me);
    if (form) CALL(Gatherv, Igatherv, mine, counts[me], item, all, counts, places, item, root);
    else CALL(Gather, Igather, mine, count, item, all, count, item, root);
    take(own, 0, counts[me], me);
    for (int rank = 0; me == root && rank < size; rank++) {
        take(all, places[rank], counts[rank], rank), put(all, places[rank], counts[rank], -rank);
    }
    if (form) CALL(Scatterv, Iscatterv, all, counts, places, item, mine, counts[me], item, root);
    else CALL(Scatter, Iscatter, all, count, item, mine, count, item, root);
    for (int rank = 0; me == root && rank < size; rank++) take(all, places[rank], counts[rank], -rank);
    take(own, 0, stays ? 0 : counts[me], -me);

    mine = is_in_place ? MPI_IN_PLACE : put(own, 0, counts[me], me);
    if (is_in_place) put(all, places[me], counts[me], me);
    if (form) CALL(Allgatherv, Iallgatherv, mine, counts[me], item, all, counts, places, item);
    else CALL(Allgather, Iallgather, mine, count, item, all, count, item);
    for (int rank = 0; rank < size; rank++) take(all, places[rank], counts[rank], rank);
    take(own, 0, is_in_place ? 0 : counts[me], me);
    release(own, counts[me]), release(all, total);
}

static void all_to_all(int form) {
    int offsets[16];
    MPI_Datatype types[16];
    total = 0;
    for (int at = 0; at < size; at++) {
        int rank = form > 1 ? size - 1 - at : at;
        counts[rank] = form ? count * ((rank + me) % 3) : count;
        places[rank] = total + (form > 1), total = places[rank] + counts[rank];
        offsets[rank] = places[rank] * step * sizeof(int), types[rank] = item;
    }
    int *out = room(total), *in = room(total);
    for (int to = 0; to < size; to++) put(is_in_place ? in : out, places[to], counts[to], 20 * me + to);
    void *from = is_in_place ? MPI_IN_PLACE : out;
    if (form == 0) CALL(Alltoall, Ialltoall, from, count, item, in, count, item);
    else if (form < 3) CALL(Alltoallv, Ialltoallv, from, counts, places, item, in, counts, places, item);
    else CALL(Alltoallw, Ialltoallw, from, counts, offsets, types, in, counts, offsets, types);
    for (int rank = 0; rank < size; rank++) take(in, places[rank], counts[rank], 20 * rank + me);
    release(in, total), free(out);
}

/* Appends hexadecimal digits, which shows the order of the ranks. */
static void append(void *lower, void *upper, int *len, MPI_Datatype *type) {
    CHECK(*type == item);
    for (int at = 0, *a = lower, *b = upper; at < *len * step; at += step) {
        int shift = 0;
        while (b[at] >> shift) shift += 4;
        b[at] |= a[at] << shift;
    }
}

static int digit(int rank, int at) { return 1 + (rank + at) % 15; }

static int *digits(int items) {
    int *values = room(items);
    for (int at = 0; at < items; at++) values[at * step] = digit(me, at);
    return values;
}

static void holds_digits(const int *values, int first, int items, int ranks) {
    for (int at = 0; at < items; at++) {
        int expected = 0;
        for (int rank = 0; rank < ranks; rank++) expected = expected << 4 | digit(rank, first + at);
        CHECK(values[at * step] == expected && (step == 1 || values[at * step + 1] == GAP));
    }
}

static void reductions(MPI_Op op) {
    for (int call = 0; call < 6; call++) {
        lay_out(call == 5, 0);
        int items = call < 4 ? count : total, stays = is_in_place && (call != 0 || me == root);
        int *own = digits(items), *result = stays ? digits(items) : room(items);
        void *from = stays ? MPI_IN_PLACE : own;
        if (call == 0) CALL(Reduce, Ireduce, from, me == root ? result : NULL, count, item, op, root);
        if (call == 1) CALL(Allreduce, Iallreduce, from, result, count, item, op);
        if (call == 2) CALL(Scan, Iscan, from, result, count, item, op);
        if (call == 3) CALL(Exscan, Iexscan, from, result, count, item, op);
        if (call == 4) CALL(Reduce_scatter_block, Ireduce_scatter_block, from, result, count, item, op);
        if (call == 5) CALL(Reduce_scatter, Ireduce_scatter, from, result, counts, item, op);
        int ranks = call == 0 && me != root ? 0 : call == 2 ? me + 1 : call == 3 ? me : size;
        if (ranks) holds_digits(result, call < 4 ? 0 : places[me], call < 4 ? count : counts[me], ranks);
        for (int at = 0; at < items; at++) CHECK(own[at * step] == digit(me, at));
        free(own), free(result);
    }
}

/* The bits of `variant` choose the form, MPI_IN_PLACE, gaps and the length. */
static void every_call_in_variant(int variant) {
    MPI_Op op;
    is_started = variant & 1, is_in_place = variant >> 1 & 1, step = 1 + (variant >> 2 & 1);
    count = (int[]){3, 0, 70001}[variant >> 3], root = variant % size;
    MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &item);
    MPI_Type_commit(&item);
    MPI_Op_create(append, 0, &op);
    GIVES(0, MPI_Op_commutative(op, &got));
    broadcast();
    for (int form = 0; form < 3; form++) gather_and_scatter(form);
    for (int form = 0; form < 4; form++) all_to_all(form);
    reductions(op);
    MPI_Op_free(&op), MPI_Type_free(&item);
}

#define LOCAL(type, name, op, a, b, expected)                 \
    do {                                                      \
        type lower[] = {a, a}, upper[] = {b, b};              \
        MPI_Reduce_local(lower, upper, 2, name, op);          \
        CHECK(upper[0] == (expected) && upper[1] == upper[0]); \
    } while (0)
#define NUMBER(type, name)                                                        \
    LOCAL(type, name, MPI_SUM, 6, 3, 9); LOCAL(type, name, MPI_PROD, 6, 3, 18);   \
    LOCAL(type, name, MPI_MIN, (type)-1, 3, (type)-1 < 3 ? (type)-1 : 3);         \
    LOCAL(type, name, MPI_MAX, 6, 3, 6)
#define INTEGER(type, name)                                                       \
    NUMBER(type, name);                                                           \
    LOCAL(type, name, MPI_LAND, 4, 3, 1); LOCAL(type, name, MPI_LOR, 4, 0, 1);    \
    LOCAL(type, name, MPI_LXOR, 4, 3, 0); LOCAL(type, name, MPI_BAND, 6, 3, 2);   \
    LOCAL(type, name, MPI_BOR, 6, 3, 7); LOCAL(type, name, MPI_BXOR, 6, 3, 5)
#define COMPLEX(type, name)                                    \
    LOCAL(type, name, MPI_SUM, 1 + 2 * I, 3 + I, 4 + 3 * I);   \
    LOCAL(type, name, MPI_PROD, 1 + 2 * I, 3 + I, 1 + 7 * I)
#define LOCATED(type, name)                                                          \
    do {                                                                             \
        struct { type value; int index; } own[] = {{me, me}, {1, size - me}}, all[2]; \
        MPI_Allreduce(own, all, 2, name, MPI_MAXLOC, WORLD);                         \
        CHECK(all[0].value == size - 1 && all[0].index == size - 1 && all[1].index == 1); \
        MPI_Allreduce(MPI_IN_PLACE, own, 2, name, MPI_MINLOC, WORLD);                \
        CHECK(own[0].value == 0 && own[0].index == 0 && own[1].index == 1);          \
    } while (0)

static void the_predefined_operators_apply_to_their_types(void) {
    INTEGER(signed char, MPI_SIGNED_CHAR); INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT); INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    INTEGER(int, MPI_INT); INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long, MPI_LONG); INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    INTEGER(long long, MPI_LONG_LONG); INTEGER(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    INTEGER(int8_t, MPI_INT8_T); INTEGER(int16_t, MPI_INT16_T);
    INTEGER(int32_t, MPI_INT32_T); INTEGER(int64_t, MPI_INT64_T);
    INTEGER(uint8_t, MPI_UINT8_T); INTEGER(uint16_t, MPI_UINT16_T);
    INTEGER(uint32_t, MPI_UINT32_T); INTEGER(uint64_t, MPI_UINT64_T);
    NUMBER(MPI_Aint, MPI_AINT); NUMBER(MPI_Count, MPI_COUNT); NUMBER(MPI_Offset, MPI_OFFSET);
    NUMBER(float, MPI_FLOAT); NUMBER(double, MPI_DOUBLE); NUMBER(long double, MPI_LONG_DOUBLE);
    COMPLEX(float complex, MPI_C_FLOAT_COMPLEX); COMPLEX(double complex, MPI_C_DOUBLE_COMPLEX);
    COMPLEX(long double complex, MPI_C_LONG_DOUBLE_COMPLEX);
    LOCAL(bool, MPI_C_BOOL, MPI_LXOR, true, false, true);
    LOCAL(unsigned char, MPI_BYTE, MPI_BXOR, 6, 3, 5);
    LOCATED(short, MPI_SHORT_INT); LOCATED(int, MPI_2INT); LOCATED(long, MPI_LONG_INT);
    LOCATED(float, MPI_FLOAT_INT); LOCATED(double, MPI_DOUBLE_INT);
    LOCATED(long double, MPI_LONG_DOUBLE_INT);
}

static void started_calls_overlap_each_other_and_messages(void) {
    enum { COUNT = 200000 };
    int *sums = pattern(COUNT, me), value = me, most, from;
    MPI_Request requests[4];
    MPI_Iallreduce(MPI_IN_PLACE, sums, COUNT, MPI_INT, MPI_SUM, WORLD, &requests[0]);
    MPI_Ibarrier(WORLD, &requests[1]);
    MPI_Ibcast(&value, 1, MPI_INT, size - 1, WORLD, &requests[2]);
    MPI_Irecv(&from, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[3]);
    MPI_Allreduce(&me, &most, 1, MPI_INT, MPI_MAX, WORLD);
    MPI_Ssend(&me, 1, MPI_INT, right, 0, WORLD);
    for (int at = 0, index; at < 4; at++) MPI_Waitany(4, requests, &index, IGNORE);
    CHECK(value == size - 1 && most == value && from == left);
    for (int at = 0; at < COUNT; at++) CHECK(sums[at] == size * (500 * (size - 1) + at));
}

static void a_persistent_call_reads_its_buffer_at_each_start(void) {
    int own = 0, sum, *all = calloc(size, sizeof(int));
    MPI_Request requests[2];
    MPI_Allreduce_init(&own, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Allgather_init(&own, 1, MPI_INT, all, 1, MPI_INT, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 1; round < 4; round++) {
        own = round * me;
        MPI_Start(&requests[me % 2]), MPI_Start(&requests[1 - me % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(sum == round * size * (size - 1) / 2 && all[left] == round * left);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static void a_barrier_waits_for_the_last_rank(void) {
    if (me > 0) {
        MPI_Ibarrier(WORLD, &request);
        GIVES(0, MPI_Test(&request, &got, IGNORE));
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    } else {
        for (int rank = 1; rank < size; rank++) MPI_Recv(NULL, 0, MPI_INT, rank, 0, WORLD, IGNORE);
        MPI_Ibarrier(WORLD, &request);
    }
    MPI_Wait(&request, IGNORE);
}

static void bad_arguments_give_their_classes(void) {
    double in = 0, out;
    handle_errors(MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_ROOT, MPI_Bcast(&in, 1, MPI_DOUBLE, size, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Bcast(&in, -1, MPI_DOUBLE, 0, WORLD));
    FAILS(MPI_ERR_OP, MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_BAND, WORLD));
    FAILS(MPI_ERR_OP, MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_OP_NULL, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Allreduce(&in, MPI_IN_PLACE, 1, MPI_DOUBLE, MPI_SUM, WORLD));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    CHECK(size <= 7);
    for (int variant = 0; variant < 24; variant++) every_call_in_variant(variant);
    RUN(the_predefined_operators_apply_to_their_types);
    RUN(started_calls_overlap_each_other_and_messages);
    RUN(a_persistent_call_reads_its_buffer_at_each_start);
    RUN(a_barrier_waits_for_the_last_rank);
    RUN(bad_arguments_give_their_classes);
    return finish();
}
