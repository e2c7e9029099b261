/* Random datatypes against a plain list of their bytes, through every kind of send and receive. */
#include "check.h"
#include <sys/resource.h>

enum { WAYS = 7 };

/* A datatype, and the offset of each byte of an item, in the order of a message. */
typedef struct {
    MPI_Datatype type;
    long *at, len, extent;
} Shape;

/* Every rank draws the same numbers. */
static int below(int limit) {
    static unsigned long long state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((state >> 33) % limit);
}

static void append(Shape *to, const Shape *of, long offset, int items) {
    to->at = realloc(to->at, (to->len + items * of->len + 1) * sizeof(long));
    for (long at = 0; at < items * of->len; at++)
        to->at[to->len++] = offset + at / of->len * of->extent + of->at[at % of->len];
}

static void forget(Shape *shape) {
    MPI_Type_free(&shape->type);
    free(shape->at);
}

/* Its bytes lie apart from one another, between 0 and its extent. */
static Shape random_shape(int depth) {
    Shape new = {0};
    MPI_Datatype bare;
    if (depth == 0) {
        static const int lens[] = {1, 2, 3, 4, 6, 8, 8, 12, 16, 24, 40, 70};
        new.extent = lens[below(LEN(lens))];
        append(&new, &(Shape){0, (long[]){0}, 1, 1}, 0, new.extent);
        MPI_Type_contiguous(new.extent, MPI_BYTE, &bare);
    } else if (below(2)) {
        Shape of = random_shape(depth - 1);
        int blocks = 1 + below(9), len = 1 + below(3), is_backwards = below(4) == 0;
        long stride = len * of.extent + below(2) * below(20);
        MPI_Aint first = is_backwards ? (blocks - 1) * stride : 0;
        new.extent = blocks * stride, stride = is_backwards ? -stride : stride;
        for (int block = 0; block < blocks; block++) append(&new, &of, first + block * stride, len);
        MPI_Datatype vector;
        MPI_Type_create_hvector(blocks, len, stride, of.type, &vector);
        MPI_Type_create_hindexed_block(1, 1, &first, vector, &bare);
        MPI_Type_free(&vector), forget(&of);
    } else {
        int count = 2 + below(3), lens[4], turn = below(count);
        Shape of[4];
        MPI_Aint offsets[4];
        MPI_Datatype types[4];
        for (int step = 0; step < count; step++) {
            int part = (step + turn) % count;
            of[part] = random_shape(below(depth)), types[part] = of[part].type;
            lens[part] = step == 0 ? 1 : below(3), offsets[part] = new.extent + below(2) * below(9);
            new.extent = offsets[part] + lens[part] * of[part].extent;
        }
        MPI_Type_create_struct(count, lens, offsets, types, &bare);
        for (int part = 0; part < count; part++)
            append(&new, &of[part], offsets[part], lens[part]), forget(&of[part]);
    }
    MPI_Type_create_resized(bare, 0, new.extent += below(2) * below(9), &new.type);
    MPI_Type_free(&bare);
    return new;
}

typedef struct {
    void *at;
    int count;
    MPI_Datatype type;
} Items;

#define ITEMS(items) items.at, items.count, items.type

static void shift(int way, Items out, Items in) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Message message;
    if (way == 0) MPI_Sendrecv(ITEMS(out), right, 0, ITEMS(in), left, 0, WORLD, IGNORE);
    if (way == 1) MPI_Irecv(ITEMS(in), left, 0, WORLD, requests), MPI_Send(ITEMS(out), right, 0, WORLD);
    if (way == 2) MPI_Issend(ITEMS(out), right, 0, WORLD, requests), MPI_Recv(ITEMS(in), left, 0, WORLD, IGNORE);
    if (way == 3) {
        MPI_Isend(ITEMS(out), right, 0, WORLD, requests);
        MPI_Mprobe(left, 0, WORLD, &message, IGNORE);
        MPI_Mrecv(ITEMS(in), &message, IGNORE);
    }
    if (way == 4) {
        MPI_Recv_init(ITEMS(in), left, 0, WORLD, requests);
        MPI_Send_init(ITEMS(out), right, 0, WORLD, requests + 1);
        MPI_Startall(2, requests);
    }
    if (way == 5) MPI_Isendrecv(ITEMS(out), right, 0, ITEMS(in), left, 0, WORLD, requests);
    if (way == 6) {
        MPI_Isend(ITEMS(out), right, 0, WORLD, requests);
        MPI_Request_free(requests);
        MPI_Recv(ITEMS(in), left, 0, WORLD, IGNORE);
        MPI_Barrier(WORLD);
    }
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    if (way == 4) MPI_Request_free(requests), MPI_Request_free(requests + 1);
}

static char byte_of(int rank, long at) { return (char)(1 + (at + rank) % 251); }

static void random_types(void) {
    static const int bytes[] = {1, 200, 3000, 20000, 70000, 300000};
    for (int round = 0; round < 6 * WAYS * 3; round++) {
        Shape shape = random_shape(below(4)), all = {0};
        int count = 1 + (round < 3 ? 1200000 : bytes[below(LEN(bytes))]) / shape.len;
        MPI_Type_commit(&shape.type);
        append(&all, &shape, 0, count);
        long span = count * shape.extent;
        char *out = calloc(span, 1), *in = calloc(span, 1), *flat = calloc(all.len, 2);
        for (long at = 0; at < all.len; at++) flat[at] = out[all.at[at]] = byte_of(me, at);
        int is_out_flat = round % 3 == 1, is_in_flat = round % 3 == 2;
        shift(round % WAYS,
              is_out_flat ? (Items){flat, all.len, MPI_BYTE} : (Items){out, count, shape.type},
              is_in_flat ? (Items){flat + all.len, all.len, MPI_BYTE} : (Items){in, count, shape.type});
        for (long at = 0; at < all.len; at++) {
            char *got = is_in_flat ? flat + all.len + at : in + all.at[at];
            CHECK(*got == byte_of(left, at));
            *got = 0;
        }
        for (long at = 0; at < span; at++) CHECK(in[at] == 0);
        free(out), free(in), free(flat), free(all.at), forget(&shape);
    }
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* A message of 96 MiB, whose blocks all lie in the same place, takes no room of its size. The fragments
 * of this rank and of its sender take up to 38 MiB. */
static void little_memory(void) {
    enum { BLOCK = 4096, BLOCKS = 24 << 10, KIB = BLOCKS * (BLOCK >> 10) };
    static char out[BLOCK];
    char *in = memset(malloc((size_t)BLOCKS * (BLOCK + 8)), 1, (size_t)BLOCKS * (BLOCK + 8));
    MPI_Datatype same, apart;
    MPI_Type_vector(BLOCKS, BLOCK, 0, MPI_BYTE, &same), MPI_Type_commit(&same);
    MPI_Type_vector(BLOCKS, BLOCK, BLOCK + 8, MPI_BYTE, &apart), MPI_Type_commit(&apart);
    long before = peak_kib();
    for (int way = 0; way < WAYS; way++) {
        out[BLOCK - 1] = (char)(way + 2);
        shift(way, (Items){out, 1, same}, (Items){in, 1, apart});
        CHECK(in[(size_t)BLOCKS * (BLOCK + 8) - 9] == way + 2);
    }
    CHECK(peak_kib() - before < KIB * 5 / 12);
    MPI_Type_free(&same), MPI_Type_free(&apart), free(in);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(little_memory);
    RUN(random_types);
    return finish();
}
