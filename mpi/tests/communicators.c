/* Groups, communicators, attributes and Cartesian topologies. */
#include "check.h"

/* Checks that `comm` has these members, and that its messages stay within it. Then frees it. */
static void has_members(MPI_Comm comm, int rank, int count, int previous_in_world) {
    int value, previous = (rank + count - 1) % count;
    MPI_Status status;
    MPI_Request request;
    GIVES(rank, MPI_Comm_rank(comm, &got));
    GIVES(count, MPI_Comm_size(comm, &got));
    MPI_Isend(&me, 1, MPI_INT, (rank + 1) % count, 0, comm, &request);
    MPI_Probe(previous, 0, comm, IGNORE);
    GIVES(0, MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &got, IGNORE));
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status);
    CHECK(value == previous_in_world && status.MPI_SOURCE == previous);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, IGNORE);
    CHECK(comm == MPI_COMM_NULL);
}

static void groups_are_ordered_sets(void) {
    MPI_Group all, reversed, evens, odds, both, none;
    int translated[3];
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{size - 1, 0, -1}}, &reversed);
    MPI_Group_range_excl(all, 1, (int[][3]){{0, size - 1, 2}}, &odds);
    MPI_Group_difference(all, odds, &evens);
    GIVES(size - 1 - me, MPI_Group_rank(reversed, &got));
    GIVES(me % 2 ? me / 2 : MPI_UNDEFINED, MPI_Group_rank(odds, &got));
    GIVES((size + 1) / 2, MPI_Group_size(evens, &got));
    MPI_Group_union(odds, evens, &both);
    GIVES(size > 1 ? MPI_SIMILAR : MPI_IDENT, MPI_Group_compare(both, all, &got));
    GIVES(MPI_UNEQUAL, MPI_Group_compare(odds, evens, &got));
    MPI_Group_intersection(odds, evens, &none);
    GIVES(MPI_IDENT, MPI_Group_compare(none, MPI_GROUP_EMPTY, &got));
    MPI_Group_translate_ranks(all, 2, (int[]){0, MPI_PROC_NULL}, odds, translated);
    MPI_Group_translate_ranks(all, 1, (int[]){0}, reversed, &translated[2]);
    HOLDS(translated, MPI_UNDEFINED, MPI_PROC_NULL, size - 1);
    MPI_Group_free(&all), MPI_Group_free(&reversed), MPI_Group_free(&evens);
    MPI_Group_free(&odds), MPI_Group_free(&both), MPI_Group_free(&none);
    CHECK(all == MPI_GROUP_NULL);
}

static void each_constructor_makes_a_message_space(void) {
    MPI_Comm comm, other;
    MPI_Group all, rest;
    MPI_Request requests[2];
    MPI_Comm_dup(WORLD, &comm);
    GIVES(MPI_CONGRUENT, MPI_Comm_compare(comm, WORLD, &got));
    GIVES(MPI_IDENT, MPI_Comm_compare(comm, comm, &got));
    has_members(comm, me, size, left);
    MPI_Comm_idup(WORLD, &comm, &requests[0]);
    MPI_Comm_idup(WORLD, &other, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    has_members(comm, me, size, left), has_members(other, me, size, left);

    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -me, MPI_INFO_NULL, &comm);
    has_members(comm, size - 1 - me, size, right);
    int count = (size + 1 - me % 2) / 2;
    MPI_Comm_split(WORLD, me % 2, 0, &other);
    MPI_Comm_dup(other, &comm);
    MPI_Comm_free(&other);
    has_members(comm, me / 2, count, me >= 2 ? me - 2 : me + 2 * (count - 1));

    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, (int[]){0}, &rest);
    for (int way = 0; way < 3; way++) {
        comm = MPI_COMM_NULL;
        if (way == 0) MPI_Comm_split(WORLD, me ? 7 : MPI_UNDEFINED, 0, &comm);
        if (way == 1) MPI_Comm_create(WORLD, rest, &comm);
        if (way == 2 && me) MPI_Comm_create_group(WORLD, rest, 5, &comm);
        CHECK((comm == MPI_COMM_NULL) == (me == 0));
        if (me) has_members(comm, me - 1, size - 1, me > 1 ? me - 1 : size - 1);
    }
    MPI_Group_free(&all), MPI_Group_free(&rest);
}

static char deleted[16];

static int copy_next(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
    (void)comm, (void)key;
    *(char **)out = (char *)in + 1, *flag = state == deleted;
    return MPI_SUCCESS;
}

static int note(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key;
    strncat(state, value, 1);
    return MPI_SUCCESS;
}

static void attributes_are_copied_and_deleted_by_their_callbacks(void) {
    int counted, dropped, kept, *bound;
    char *value, name[MPI_MAX_OBJECT_NAME];
    MPI_Comm first, second;
    MPI_Comm_create_keyval(copy_next, note, &counted, deleted);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_set_name(first, "first");
    MPI_Comm_set_attr(first, counted, "a"), MPI_Comm_set_attr(first, counted, "bc");
    MPI_Comm_set_attr(first, dropped, "x");
    MPI_Comm_dup(first, &second);
    GIVES(1, MPI_Comm_get_attr(second, counted, &value, &got));
    CHECK(*value == 'c');
    GIVES(0, MPI_Comm_get_attr(second, dropped, &value, &got));
    GIVES(5, MPI_Comm_get_name(first, name, &got));
    GIVES(0, MPI_Comm_get_name(second, name, &got));
    MPI_Comm_delete_attr(second, counted);
    MPI_Comm_set_attr(MPI_COMM_SELF, counted, "z");
    MPI_Comm_free_keyval(&counted), MPI_Comm_free_keyval(&dropped);
    MPI_Comm_free(&first), MPI_Comm_free(&second);
    CHECK(!strcmp(deleted, "acb") && counted == MPI_KEYVAL_INVALID);
    GIVES(1, MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &got));
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_INT, right, *bound, NULL, 0, MPI_INT, left, *bound, WORLD, &status);
    CHECK(status.MPI_TAG >= 32767);

    MPI_Datatype type, copy;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &kept, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, kept, "t");
    MPI_Type_dup(type, &copy);
    GIVES(1, MPI_Type_get_attr(copy, kept, &value, &got));
    CHECK(*value == 't');
    MPI_Type_free(&type), MPI_Type_free(&copy), MPI_Type_free_keyval(&kept);
}

static void dimensions_are_balanced(void) {
    int cases[][7] = {{6, 0, 0, 1, 3, 2, 1},   {7, 0, 0, 0, 7, 1, 1},   {6, 0, 3, 0, 2, 3, 1},
                      {72, 0, 0, 1, 9, 8, 1},  {120, 0, 0, 0, 6, 5, 4}, {1, 0, 0, 0, 1, 1, 1},
                      {4096, 0, 0, 0, 16, 16, 16}};
    for (int at = 0; at < LEN(cases); at++) {
        MPI_Dims_create(cases[at][0], 3, &cases[at][1]);
        CHECK(!memcmp(&cases[at][1], &cases[at][4], 3 * sizeof(int)));
    }
}

static void a_grid_knows_its_neighbours(void) {
    int columns = size > 1 ? 2 : 1, rows = size / columns, row = me / columns, column = me % columns;
    int lens[2], periods[2], at[2], neighbours[2];
    MPI_Comm grid, copy, line;
    MPI_Cart_create(WORLD, 2, (int[]){rows, columns}, (int[]){1, 0}, 0, &grid);
    CHECK((grid == MPI_COMM_NULL) == (row >= rows));
    if (row >= rows) return;
    MPI_Comm_dup(grid, &copy);
    GIVES(MPI_CART, MPI_Topo_test(copy, &got));
    GIVES(MPI_UNDEFINED, MPI_Topo_test(WORLD, &got));
    MPI_Cart_get(copy, 2, lens, periods, at);
    HOLDS(lens, rows, columns);
    HOLDS(periods, 1, 0);
    HOLDS(at, row, column);
    MPI_Cart_coords(grid, rows * columns - 1, 2, at);
    HOLDS(at, rows - 1, columns - 1);
    GIVES((rows - 1) * columns, MPI_Cart_rank(grid, (int[]){-1, 0}, &got));
    MPI_Cart_shift(grid, 1, 1, &neighbours[0], &neighbours[1]);
    HOLDS(neighbours, column ? me - 1 : MPI_PROC_NULL, column + 1 < columns ? me + 1 : MPI_PROC_NULL);
    MPI_Cart_shift(grid, 0, 1, &neighbours[0], &neighbours[1]);
    HOLDS(neighbours, (row + rows - 1) % rows * columns + column, (row + 1) % rows * columns + column);
    MPI_Cart_sub(grid, (int[]){1, 0}, &line);
    GIVES(1, MPI_Cartdim_get(line, &got));
    has_members(line, row, rows, neighbours[0]);
    MPI_Comm_free(&grid), MPI_Comm_free(&copy);
}

static void bad_arguments_give_their_classes(void) {
    MPI_Comm comm = WORLD;
    MPI_Group all, group;
    int value;
    handle_errors(MPI_ERRORS_RETURN);
    MPI_Comm_group(WORLD, &all);
    FAILS(MPI_ERR_COMM, MPI_Comm_free(&comm));
    FAILS(MPI_ERR_GROUP, MPI_Group_size(MPI_GROUP_NULL, &value));
    FAILS(MPI_ERR_RANK, MPI_Group_incl(all, 1, &size, &group));
    FAILS(MPI_ERR_ARG, MPI_Group_range_incl(all, 1, (int[][3]){{0, 0, 0}}, &group));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(WORLD, &value));
    FAILS(MPI_ERR_DIMS, MPI_Dims_create(7, 2, (int[]){0, 3}));
    FAILS(MPI_ERR_KEYVAL, MPI_Comm_set_attr(WORLD, MPI_TAG_UB, &value));
    MPI_Group_free(&all);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(groups_are_ordered_sets);
    RUN(each_constructor_makes_a_message_space);
    RUN(attributes_are_copied_and_deleted_by_their_callbacks);
    RUN(dimensions_are_balanced);
    RUN(a_grid_knows_its_neighbours);
    RUN(bad_arguments_give_their_classes);
    finish();
    CHECK(!strcmp(deleted, "acbz"));
    return 0;
}
