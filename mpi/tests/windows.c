/* Windows of each flavor, under each kind of synchronisation. */
#include <pthread.h>

#include "check.h"

enum { INTS = 100000, ROUNDS = 15, THREADS = 3 };

/* `INTS` ints at each rank, the first of which is at the displacement `starts[rank]`. */
static MPI_Win win;
static int *own;
static MPI_Aint *starts, step;

static MPI_Aint at(int rank, int index) { return starts[rank] + index * step; }

static void clear(void) {
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, win);
    memset(own, 0, INTS * sizeof(int));
    MPI_Win_unlock(me, win);
    MPI_Barrier(WORLD);
}

static void puts_and_gets_between_fences(void) {
    for (int count = 1; count <= INTS; count *= 10) {
        int *out = pattern(count, me + count), *in = pattern(count, -1);
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
        MPI_Put(out, count, MPI_INT, right, at(right, 0), count, MPI_INT, win);
        MPI_Put(out, count, MPI_INT, MPI_PROC_NULL, 0, count, MPI_INT, win);
        MPI_Win_fence(0, win);
        CHECK(is_pattern(own, count, left + count));
        MPI_Get(in, count, MPI_INT, right, at(right, 0), count, MPI_INT, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        CHECK(is_pattern(in, count, me + count));
        free(out), free(in);
    }
}

/* They are more than can wait for the fence, and go to every rank. */
static void many_short_puts_land_by_their_fence(void) {
    enum { PUTS = 3000 };
    int *out = pattern(PUTS, me);
    MPI_Win_fence(0, win);
    for (int i = 0; i < PUTS; i++) MPI_Put(out + i, 1, MPI_INT, (me + i) % size, at((me + i) % size, i), 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < PUTS; i++) CHECK(own[i] == (me + size - i % size) % size * 1000 + i);
    free(out);
}

static void gaps_stay_untouched_on_both_sides(void) {
    enum { COUNT = 5000 };
    MPI_Datatype second, third;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &second), MPI_Type_commit(&second);
    MPI_Type_vector(COUNT, 1, 3, MPI_INT, &third), MPI_Type_commit(&third);
    int *out = pattern(2 * COUNT, 1), *old = calloc(2 * COUNT, sizeof(int));
    clear();
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    MPI_Put(out, 1, second, right, at(right, 1), 1, third, win);
    MPI_Win_flush(right, win);
    MPI_Get_accumulate(out, COUNT, MPI_INT, old, 1, second, right, at(right, 1), 1, third, MPI_SUM, win);
    MPI_Win_unlock(right, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < 2 * COUNT; i++) CHECK(old[i] == (i % 2 ? 0 : out[i]));
    for (int i = 0; i < 3 * COUNT; i++) CHECK(own[i] == (i % 3 == 1 ? out[i / 3 * 2] + out[i / 3] : 0));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Type_free(&second), MPI_Type_free(&third), free(out), free(old);
}

static void a_target_waits_only_for_its_origins(void) {
    MPI_Group all, from, to;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &left, &from), MPI_Group_incl(all, 1, &right, &to);
    for (int round = 0; round < 6; round++) {
        int value = round * size + me, is_done = 0;
        MPI_Win_post(from, 0, win);
        MPI_Win_start(to, 0, win);
        MPI_Put(&value, 1, MPI_INT, right, at(right, 0), 1, MPI_INT, win);
        MPI_Win_complete(win);
        while (round % 2 && !is_done) MPI_Win_test(win, &is_done);
        if (!is_done) MPI_Win_wait(win);
        CHECK(own[0] == round * size + left);
    }
    MPI_Group_free(&all), MPI_Group_free(&from), MPI_Group_free(&to);
}

/* MPI lets a lock be taken late, so the flush of the get is what proves that it is held. */
static void an_exclusive_lock_loses_no_update(void) {
    clear();
    for (int round = 0; round < ROUNDS; round++) {
        int pair[2];
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(pair, 2, MPI_INT, 0, at(0, 0), 2, MPI_INT, win);
        MPI_Win_flush(0, win);
        pair[0]++, pair[1]--;
        for (int i = 0; i < 2; i++) MPI_Put(&pair[i], 1, MPI_INT, 0, at(0, i), 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
        MPI_Win_lock_all(0, win);
        MPI_Rget(pair, 2, MPI_INT, 0, at(0, 0), 2, MPI_INT, win, &request);
        MPI_Wait(&request, IGNORE);
        CHECK(pair[0] > round && pair[0] == -pair[1]);
        MPI_Win_unlock_all(win);
    }
    MPI_Win_fence(0, win);
    CHECK(me > 0 || own[0] == ROUNDS * size);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

/* The places, in ints, of elements that take an instruction, a loop, and a lock or their owner. */
enum { TICKET = 0, SWAPPED = 1, REAL = 2, WIDE = 4, PAIR = 8 };
struct pair { short value; int index; };

static void *accumulate(void *tickets) {
    for (int round = 0; round < ROUNDS; round++) {
        int one = 1, ticket, seen = -1, expected, next;
        double half = 0.5;
        long double quarter = 0.25;
        struct pair pair = {round, me};
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, at(0, TICKET), MPI_SUM, win);
        MPI_Accumulate(&half, 1, MPI_DOUBLE, 0, at(0, REAL), 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(&quarter, 1, MPI_LONG_DOUBLE, 0, at(0, WIDE), 1, MPI_LONG_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(&pair, 1, MPI_SHORT_INT, 0, at(0, PAIR), 1, MPI_SHORT_INT, MPI_MAXLOC, win);
        do {
            expected = seen, next = seen + 1;
            MPI_Compare_and_swap(&next, &expected, &seen, MPI_INT, 0, at(0, SWAPPED), win);
            MPI_Win_flush(0, win);
        } while (seen != expected);
        *(int *)tickets += ticket;
    }
    return NULL;
}

static void accumulates_are_atomic(void) {
    int level, tickets[THREADS] = {0}, sum = 0;
    MPI_Query_thread(&level);
    int threads = level == MPI_THREAD_MULTIPLE ? THREADS : 1, total = threads * size * ROUNDS;
    pthread_t others[THREADS];
    clear();
    MPI_Win_lock_all(0, win);
    for (int i = 1; i < threads; i++) pthread_create(&others[i], NULL, accumulate, &tickets[i]);
    accumulate(tickets);
    for (int i = 1; i < threads; i++) pthread_join(others[i], NULL), tickets[0] += tickets[i];
    MPI_Win_unlock_all(win);
    MPI_Allreduce(tickets, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == total * (total - 1) / 2);
    if (me > 0) return;
    struct { int ticket, swapped; double real; long double wide; struct pair pair; } found;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    memcpy(&found, own, sizeof found);
    MPI_Win_unlock(0, win);
    CHECK(found.ticket == total && found.swapped == total);
    CHECK(found.real == total / 2.0 && found.wide == total / 4.0);
    CHECK(found.pair.value == ROUNDS - 1 && found.pair.index == 0);
}

static void run_all(int flavor) {
    MPI_Aint start = 0, bytes = INTS * sizeof(int);
    int *given, flag;
    step = 1, starts = malloc(size * sizeof *starts);
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, WORLD, &own, &win);
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        MPI_Win_create(own = malloc(bytes), bytes, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, own = malloc(bytes), bytes);
        MPI_Get_address(own, &start), step = sizeof(int);
    }
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, WORLD);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &given, &flag);
    CHECK(flag && *given == flavor);
    MPI_Win_get_attr(win, MPI_WIN_BASE, &given, &flag);
    CHECK(flag && given == (start ? MPI_BOTTOM : own));

    RUN(puts_and_gets_between_fences);
    RUN(many_short_puts_land_by_their_fence);
    RUN(gaps_stay_untouched_on_both_sides);
    RUN(a_target_waits_only_for_its_origins);
    RUN(an_exclusive_lock_loses_no_update);
    RUN(accumulates_are_atomic);
    if (start) MPI_Win_detach(win, own);
    MPI_Win_free(&win);
    CHECK(win == MPI_WIN_NULL);
    if (flavor != MPI_WIN_FLAVOR_ALLOCATE) free(own);
    free(starts);
}

static void shared_memory_is_one_array_in_the_order_of_the_ranks(void) {
    MPI_Comm near;
    MPI_Aint len;
    int rank, count, unit, *first;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &near);
    MPI_Comm_rank(near, &rank), MPI_Comm_size(near, &count);
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, near, &own, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &len, &unit, &first);
    CHECK(len == sizeof(int) && unit == sizeof(int) && own == first + rank);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, count - 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < count; i++) CHECK(first[i] == count - 1 - i);
    MPI_Win_free(&win), MPI_Comm_free(&near);
}

static int deleted, raised;

static int on_delete(MPI_Win window, int key, void *value, void *state) {
    (void)window, (void)key, (void)state;
    deleted += *(int *)value;
    return MPI_SUCCESS;
}

static void on_error(MPI_Win *window, int *code, ...) { raised = *window == win ? class_of(*code) : -1; }

static void a_window_has_a_name_attributes_hints_and_a_handler(void) {
    char text[MPI_MAX_OBJECT_NAME];
    int key, flag, value = 5, *found;
    MPI_Info hints;
    MPI_Errhandler handler;
    MPI_Info_create(&hints), MPI_Info_set(hints, "accumulate_ordering", "none");
    MPI_Win_allocate(0, 1, hints, WORLD, &own, &win);
    MPI_Info_free(&hints), MPI_Win_get_info(win, &hints);
    MPI_Info_get_string(hints, "accumulate_ordering", &(int){sizeof text}, text, &flag);
    CHECK(flag && !strcmp(text, "none"));
    MPI_Info_free(&hints);
    MPI_Win_set_name(win, "pane");
    GIVES(4, MPI_Win_get_name(win, text, &got));
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_delete, &key, NULL);
    MPI_Win_set_attr(win, key, &value), MPI_Win_get_attr(win, key, &found, &flag);
    CHECK(flag && found == &value);
    MPI_Win_create_errhandler(on_error, &handler), MPI_Win_set_errhandler(win, handler);
    MPI_Win_call_errhandler(win, MPI_ERR_OTHER);
    CHECK(raised == MPI_ERR_OTHER);
    MPI_Win_free_keyval(&key), MPI_Errhandler_free(&handler), MPI_Win_free(&win);
    CHECK(deleted == value);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    run_all(MPI_WIN_FLAVOR_ALLOCATE);
    run_all(MPI_WIN_FLAVOR_CREATE);
    run_all(MPI_WIN_FLAVOR_DYNAMIC);
    RUN(shared_memory_is_one_array_in_the_order_of_the_ranks);
    RUN(a_window_has_a_name_attributes_hints_and_a_handler);
    return finish();
}
