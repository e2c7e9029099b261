/* Datatypes and packing. */
#include <stddef.h>

#include "check.h"

static int has_shape(MPI_Datatype type, int bytes, int lower, int extent, int first, int span) {
    int got;
    MPI_Aint bounds[4];
    MPI_Type_size(type, &got);
    MPI_Type_get_extent(type, &bounds[0], &bounds[1]);
    MPI_Type_get_true_extent(type, &bounds[2], &bounds[3]);
    return got == bytes && !memcmp(bounds, (MPI_Aint[]){lower, extent, first, span}, sizeof bounds);
}

/* `count` items are the ints at these indices, both to send from and to receive into. */
#define SELECTS(type, count, ...) \
    selects(type, count, (int[]){__VA_ARGS__}, LEN(((int[]){__VA_ARGS__})))

static void selects(MPI_Datatype type, int count, const int *indices, int len) {
    int *out = pattern(200, me), flat[100], back[200] = {0}, position = 0, packed[100];
    MPI_Status status;
    MPI_Request request;
    MPI_Message message;
    MPI_Type_commit(&type);
    MPI_Pack(out + 100, count, type, packed, sizeof packed, &position, WORLD);
    MPI_Isend(packed, position, MPI_PACKED, left, 1, WORLD, &request);
    MPI_Sendrecv(out + 100, count, type, right, 0, flat, 100, MPI_INT, left, 0, WORLD, &status);
    CHECK(is_status(&status, left, 0, len));
    MPI_Mprobe(right, 1, WORLD, &message, IGNORE);
    MPI_Mrecv(back + 100, count, type, &message, &status);
    MPI_Wait(&request, IGNORE);
    GIVES(count, MPI_Get_count(&status, type, &got));
    for (int at = 0; at < len; at++) {
        CHECK(flat[at] == 1000 * left + 100 + indices[at]);
        CHECK(back[100 + indices[at]] == 1000 * right + 100 + indices[at]);
        back[100 + indices[at]] = 0;
    }
    for (int at = 0; at < 200; at++) CHECK(back[at] == 0);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void each_constructor_selects_its_items(void) {
    MPI_Datatype type, old;
    MPI_Type_contiguous(3, MPI_INT, &type);
    SELECTS(type, 2, 0, 1, 2, 3, 4, 5);
    MPI_Type_vector(2, 2, 3, MPI_INT, &type);
    CHECK(has_shape(type, 16, 0, 20, 0, 20));
    SELECTS(type, 2, 0, 1, 3, 4, 5, 6, 8, 9);
    MPI_Type_create_hvector(3, 1, -4, MPI_INT, &type);
    CHECK(has_shape(type, 12, -8, 12, -8, 12));
    SELECTS(type, 2, 0, -1, -2, 3, 2, 1);
    MPI_Type_indexed(3, (int[]){1, 0, 2}, (int[]){4, 50, 2}, MPI_INT, &type);
    CHECK(has_shape(type, 12, 8, 12, 8, 12));
    SELECTS(type, 2, 4, 2, 3, 7, 5, 6);
    MPI_Type_create_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){8, 12}, MPI_INT, &type);
    SELECTS(type, 2, 2, 3, 4, 5, 6, 7);
    MPI_Type_create_indexed_block(2, 2, (int[]){5, 0}, MPI_INT, &type);
    SELECTS(type, 1, 5, 6, 0, 1);
    MPI_Type_create_hindexed_block_c(2, 1, (MPI_Count[]){-4, 8}, MPI_INT, &type);
    SELECTS(type, 2, -1, 2, 3, 6);

    int sizes[] = {2, 3, 4}, lens[] = {1, 2, 2}, starts[] = {1, 0, 1};
    MPI_Type_create_subarray(3, sizes, lens, starts, MPI_ORDER_C, MPI_INT, &type);
    CHECK(has_shape(type, 16, 0, 96, 52, 24));
    SELECTS(type, 2, 13, 14, 17, 18, 37, 38, 41, 42);
    MPI_Type_create_subarray(3, sizes, lens, starts, MPI_ORDER_FORTRAN, MPI_INT, &type);
    SELECTS(type, 1, 7, 9, 13, 15);

    /* The columns of a matrix, from a type that has been freed meanwhile. */
    MPI_Type_vector(2, 1, 3, MPI_INT, &old);
    MPI_Type_create_resized(old, -4, 4, &type);
    MPI_Type_free(&old);
    CHECK(has_shape(type, 8, -4, 4, 0, 16));
    MPI_Type_dup(type, &old);
    SELECTS(type, 3, 0, 3, 1, 4, 2, 5);
    MPI_Type_vector(2, 2, 10, old, &type);
    CHECK(has_shape(type, 32, -4, 48, 0, 60));
    SELECTS(type, 1, 0, 3, 1, 4, 10, 13, 11, 14);
    MPI_Type_free(&old);
}

static void a_structure_is_padded_as_in_c(void) {
    struct item { char letter; double number; short pair[2]; } out[2], in[2] = {{0}};
    MPI_Aint offsets[] = {0, offsetof(struct item, number), offsetof(struct item, pair)};
    MPI_Datatype type, members[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT};
    MPI_Status status;
    int lens[] = {1, 1, 2}, position = 0;
    MPI_Type_create_struct(3, lens, offsets, members, &type);
    MPI_Type_commit(&type);
    CHECK(has_shape(type, 13, 0, sizeof *out, 0, offsets[2] + 4));
    for (int at = 0; at < 2; at++) out[at] = (struct item){'a' + at, me + .5, {at, me}};
    MPI_Sendrecv(out, 2, type, right, 0, in, 2, type, left, 0, WORLD, &status);
    CHECK(in[1].letter == 'b' && in[1].number == left + .5 && in[1].pair[1] == left);
    GIVES(8, MPI_Get_elements(&status, type, &got));

    /* One item and a half. */
    char packed[64];
    MPI_Pack(out, 2, type, packed, sizeof packed, &position, WORLD);
    GIVES(position, MPI_Pack_size(2, type, WORLD, &got));
    in[1].pair[0] = 99;
    MPI_Sendrecv(packed, 22, MPI_PACKED, me, 0, in, 2, type, me, 0, WORLD, &status);
    CHECK(in[1].number == me + .5 && in[1].pair[0] == 99);
    GIVES(MPI_UNDEFINED, MPI_Get_count(&status, type, &got));
    GIVES(6, MPI_Get_elements(&status, type, &got));
    MPI_Type_free(&type);

    /* The second item again, by its absolute addresses. */
    MPI_Aint base;
    MPI_Get_address(&in[1], &base);
    for (int at = 0; at < 3; at++) offsets[at] = MPI_Aint_add(base, offsets[at]);
    MPI_Type_create_struct(3, lens, offsets, members, &type);
    MPI_Type_commit(&type);
    position = 13;
    MPI_Unpack(packed, 26, &position, MPI_BOTTOM, 1, type, WORLD);
    CHECK(position == 26 && in[1].pair[0] == 1);
    MPI_Type_free(&type);
}

static void the_predefined_types_are_those_of_c(void) {
    struct { long double value; int index; } wide;
    CHECK(has_shape(MPI_LONG, sizeof(long), 0, sizeof(long), 0, sizeof(long)));
    CHECK(has_shape(MPI_SHORT_INT, 6, 0, 8, 0, 8));
    CHECK(has_shape(MPI_LONG_DOUBLE_INT, sizeof wide.value + 4, 0, sizeof wide, 0, sizeof wide.value + 4));
    GIVES((int)sizeof(long double _Complex), MPI_Type_size(MPI_C_LONG_DOUBLE_COMPLEX, &got));
    GIVES((int)sizeof(wchar_t), MPI_Type_size(MPI_WCHAR, &got));
    char name[MPI_MAX_OBJECT_NAME];
    GIVES(8, MPI_Type_get_name(MPI_2INT, name, &got));
    CHECK(!strcmp(name, "MPI_2INT"));
}

static void a_large_strided_message_outlives_its_datatype(void) {
    int count = 300000, *out = pattern(2 * count, me), *in = pattern(2 * count, -1);
    MPI_Datatype type;
    MPI_Request requests[2];
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(in, 1, type, left, 0, WORLD, &requests[0]);
    MPI_Isend(out, 1, type, right, 0, WORLD, &requests[1]);
    MPI_Type_free(&type);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int at = 0; at < 2 * count; at++) CHECK(in[at] == (at % 2 ? -1000 : 1000 * left) + at);
}

static void a_type_tells_how_it_was_made(void) {
    MPI_Datatype inner, type, types[1];
    int counts[3], combiner, ints[3];
    MPI_Aint addresses[2];
    MPI_Count size;
    MPI_Type_contiguous(1 << 20, MPI_INT, &inner);
    MPI_Type_create_hindexed(2, (int[]){1000, 3000}, (MPI_Aint[]){8, 16}, inner, &type);
    MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner);
    HOLDS(counts, 3, 2, 1);
    MPI_Type_get_contents(type, 3, 2, 1, ints, addresses, types);
    HOLDS(ints, 2, 1000, 3000);
    CHECK(combiner == MPI_COMBINER_HINDEXED && addresses[1] == 16);
    GIVES(4 << 20, MPI_Type_size(types[0], &got));
    GIVES(MPI_UNDEFINED, MPI_Type_size(type, &got));
    MPI_Type_size_c(type, &size);
    CHECK(size == 4000LL << 22);
    MPI_Type_free(types), MPI_Type_free(&type), MPI_Type_free(&inner);
}

static void bad_types_give_their_classes(void) {
    MPI_Datatype type, predefined = MPI_INT;
    int values[4] = {0};
    handle_errors(MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
    FAILS(MPI_ERR_COUNT, MPI_Type_vector(1, -1, 1, MPI_INT, &type));
    FAILS(MPI_ERR_TYPE, MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type));
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&predefined));
    MPI_Type_contiguous(2, MPI_INT, &type);
    FAILS(MPI_ERR_TYPE, MPI_Send(values, 1, type, me, 0, WORLD));
    MPI_Type_free(&type);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    RUN(each_constructor_selects_its_items);
    RUN(a_structure_is_padded_as_in_c);
    RUN(the_predefined_types_are_those_of_c);
    RUN(a_large_strided_message_outlives_its_datatype);
    RUN(a_type_tells_how_it_was_made);
    RUN(bad_types_give_their_classes);
    return finish();
}
