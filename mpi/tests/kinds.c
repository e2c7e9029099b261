/* Distributed arrays, external32, Fortran's types, and types that are chosen by their properties. */
#include "check.h"
#include <complex.h>
#include <stddef.h>
#include <stdint.h>

#define BLOCK MPI_DISTRIBUTE_BLOCK
#define CYCLIC MPI_DISTRIBUTE_CYCLIC
#define DEFAULT MPI_DISTRIBUTE_DFLT_DARG

static int owner(int how, int len, int size, int ranks, int at) {
    if (how == MPI_DISTRIBUTE_NONE) return 0;
    if (len == DEFAULT) len = how == CYCLIC ? 1 : (size + ranks - 1) / ranks;
    return at / len % ranks;
}

/* Each rank's type picks just the items that it owns, in the order of memory. */
static void distributed_arrays(void) {
    static const struct { int how, len, ranks; } axes[] = {
        {MPI_DISTRIBUTE_NONE, DEFAULT, 1}, {BLOCK, DEFAULT, 3}, {BLOCK, 6, 3}, {BLOCK, DEFAULT, 5},
        {CYCLIC, DEFAULT, 2}, {CYCLIC, 2, 3}, {CYCLIC, 4, 2}, {CYCLIC, 20, 2}};
    int *all = pattern(77, 0), picked[77], sizes[2] = {7, 11};
    for (int pair = 0; pair < 2 * LEN(axes) * LEN(axes); pair++) {
        int is_c = pair % 2, a = pair / 2 % LEN(axes), b = pair / 2 / LEN(axes);
        int hows[] = {axes[a].how, axes[b].how}, lens[] = {axes[a].len, axes[b].len};
        int grid[] = {axes[a].ranks, axes[b].ranks}, order = is_c ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
        for (int rank = 0; rank < grid[0] * grid[1]; rank++) {
            MPI_Datatype type;
            MPI_Aint lower, extent;
            int len = 0, found = 0;
            MPI_Type_create_darray(grid[0] * grid[1], rank, 2, sizes, hows, lens, grid, order, MPI_INT, &type);
            MPI_Type_commit(&type), MPI_Type_get_extent(type, &lower, &extent);
            MPI_Pack(all, 1, type, picked, sizeof picked, &len, WORLD);
            for (int at = 0; at < 77; at++) {
                int row = is_c ? at / 11 : at % 7, column = is_c ? at % 11 : at / 7;
                if (owner(hows[0], lens[0], 7, grid[0], row) == rank / grid[1] &&
                    owner(hows[1], lens[1], 11, grid[1], column) == rank % grid[1])
                    CHECK(picked[found++] == at);
            }
            CHECK(len == found * (int)sizeof(int) && lower == 0 && extent == sizeof picked);
            MPI_Type_free(&type);
        }
    }
    free(all);
}

/* MPICH crashes on a structure of several types. */
static void external_structure(void) {
    typedef struct { char letter; long whole; double real; float complex pair; long double wide; } Record;
    Record sent = {'a', -2, 1.5, 1 - 2 * I, -1.5L}, got = {0};
    static const unsigned char expected[37] = {'a', 255, 255, 255, 254, 0x3f, 0xf8, 0, 0, 0, 0, 0, 0,
                                               0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0, 0xbf, 0xff, 0x80};
    MPI_Aint offsets[] = {offsetof(Record, letter), offsetof(Record, whole), offsetof(Record, real),
                          offsetof(Record, pair), offsetof(Record, wide)}, len, at = 0;
    MPI_Datatype type, types[] = {MPI_CHAR, MPI_LONG, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_LONG_DOUBLE};
    MPI_Type_create_struct(5, (int[]){1, 1, 1, 1, 1}, offsets, types, &type), MPI_Type_commit(&type);
    unsigned char bytes[sizeof expected];
    MPI_Pack_external_size("external32", 3, type, &len);
    MPI_Pack_external("external32", &sent, 1, type, bytes, sizeof bytes, &at);
    CHECK(len == 3 * sizeof bytes && at == sizeof bytes && !memcmp(bytes, expected, sizeof bytes));
    at = 0, MPI_Unpack_external("external32", bytes, sizeof bytes, &at, &got, 1, type);
    CHECK(got.letter == 'a' && got.whole == -2 && got.real == 1.5 && got.pair == sent.pair && got.wide == -1.5L);
    MPI_Type_free(&type);
}

static void external_vector(void) {
    enum { MANY = 5000 };
    MPI_Datatype type;
    MPI_Aint at;
    static int back[2 * MANY];
    static unsigned char outside[4 * MANY];
    int *values = pattern(2 * MANY, 0);
    MPI_Type_vector(MANY, 1, 2, MPI_INT, &type), MPI_Type_commit(&type);
    at = 0, MPI_Pack_external("external32", values, 1, type, outside, sizeof outside, &at);
    at = 0, MPI_Unpack_external("external32", outside, sizeof outside, &at, back, 1, type);
    for (int item = 0; item < MANY; item++) {
        CHECK(outside[4 * item + 2] * 256 + outside[4 * item + 3] == 2 * item);
        CHECK(back[2 * item] == 2 * item && back[2 * item + 1] == 0);
    }
    MPI_Type_free(&type), free(values);
}

/* Long enough for vectors, with some left over, and not aligned for them. */
#define REDUCES(type, datatype, op, ours, expected)                          \
    do {                                                                     \
        type values[140];                                                    \
        for (int at = 0; at < 140; at++) values[at] = ours;                  \
        MPI_Allreduce(MPI_IN_PLACE, values + 1, 139, datatype, op, WORLD);   \
        for (int at = 1; at < 140; at++) CHECK(values[at] == (type)(expected)); \
    } while (0)

static void fortran(void) {
    int ranks = size * (size - 1) / 2;
    REDUCES(int32_t, MPI_INTEGER, MPI_SUM, me + at, ranks + size * at);
    REDUCES(int8_t, MPI_INTEGER1, MPI_MIN, at % 7 - me, at % 7 - size + 1);
    REDUCES(int64_t, MPI_INTEGER8, MPI_BOR, (int64_t)1 << (me + at % 40), (((int64_t)1 << size) - 1) << at % 40);
    REDUCES(float, MPI_REAL, MPI_MAX, me - at, size - 1 - at);
    REDUCES(double, MPI_DOUBLE_PRECISION, MPI_PROD, me ? 2 : at, at << (size - 1));
    REDUCES(double complex, MPI_DOUBLE_COMPLEX, MPI_SUM, at + me * I, size * at + ranks * I);
    REDUCES(float complex, MPI_COMPLEX, MPI_PROD, me ? (me == 1 ? I : 1) : at, size > 1 ? at * I : at);
    REDUCES(int32_t, MPI_LOGICAL, MPI_LXOR, at % 2, at % 2 && size % 2);
    double pair[2] = {me % 2, me};
    MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, WORLD);
    CHECK(pair[0] == (size > 1) && pair[1] == (size > 1));
#ifdef __SIZEOF_FLOAT128__
    REDUCES(__float128, MPI_REAL16, MPI_SUM, at + (__float128)me * 0x1p-90, size * at + (__float128)ranks * 0x1p-90);
#endif
}

static void by_properties(void) {
    MPI_Datatype type, again;
    static const int reals[][3] = {{6, MPI_UNDEFINED, 4}, {7, 1, 8}, {MPI_UNDEFINED, 38, 8}, {15, 307, 8}};
    for (int at = 0; at < LEN(reals); at++) {
        int numbers[2];
        MPI_Type_create_f90_real(reals[at][0], reals[at][1], &type);
        MPI_Type_create_f90_real(reals[at][0], reals[at][1], &again);
        GIVES(reals[at][2], MPI_Type_size(type, &got));
        MPI_Type_get_contents(type, 2, 0, 0, numbers, NULL, NULL);
        CHECK(type == again && !memcmp(numbers, reals[at], sizeof numbers));
        MPI_Type_create_f90_complex(reals[at][0], reals[at][1], &type);
        GIVES(2 * reals[at][2], MPI_Type_size(type, &got));
    }
    MPI_Type_create_f90_integer(10, &type);
    REDUCES(int64_t, type, MPI_SUM, (int64_t)at << 33, (int64_t)size * at << 33);
    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type);
    REDUCES(double, type, MPI_SUM, 0.5 * at, 0.5 * at * size);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    CHECK(type == MPI_DOUBLE_INT);
}

/* The standard leaves these to the library. */
static void our_choices(void) {
    MPI_Datatype type;
    MPI_Type_get_value_index(MPI_FLOAT, MPI_UINT64_T, &type);
    CHECK(type == MPI_DATATYPE_NULL);
    MPI_Type_create_f90_integer(10, &type);

    handle_errors(MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&type));
    CHECK(MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &type) == MPI_SUCCESS && type == MPI_DATATYPE_NULL);
    FAILS(MPI_ERR_ARG, MPI_Type_create_f90_real(34, 1, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 3, &type));
    int ten = 10, how = BLOCK, len = 4, two = 2;
    FAILS(MPI_ERR_ARG, MPI_Type_create_darray(2, 0, 1, &ten, &how, &len, &two, MPI_ORDER_C, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_darray(3, 0, 1, &ten, &how, &ten, &two, MPI_ORDER_C, MPI_INT, &type));

    char bytes[8];
    MPI_Aint at = 0;
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, MPI_Pack_external("native", &ten, 1, MPI_INT, bytes, 8, &at));
    FAILS(MPI_ERR_TRUNCATE, MPI_Pack_external("external32", &ten, 1, MPI_INT, bytes, 3, &at));
    if (sizeof(long) > 4)
        FAILS(MPI_ERR_CONVERSION, MPI_Pack_external("external32", &(long){INT32_MAX + 1LL}, 1, MPI_LONG, bytes, 8, &at));
    CHECK(at == 0);

    MPI_Info info;
    int yes = 7, no = 7;
    GIVES(1, MPI_Abi_get_fortran_booleans(4, &yes, &no, &got));
    CHECK(yes == 1 && no == 0);
    FAILS(MPI_ERR_ABI, MPI_Abi_set_fortran_booleans(4, &(int){-1}, &no));
    FAILS(MPI_SUCCESS, MPI_Abi_set_fortran_booleans(4, &yes, &no));
    MPI_Abi_get_fortran_info(&info);
    GIVES(1, MPI_Info_get_string(info, "mpi_integer_size", &(int){8}, bytes, &got));
    CHECK(!strcmp(bytes, "4"));
    MPI_Info_set(info, "mpi_integer_size", "8");
    FAILS(MPI_ERR_ABI, MPI_Abi_set_fortran_info(info));
    MPI_Info_set(info, "mpi_integer_size", "4");
    FAILS(MPI_SUCCESS, MPI_Abi_set_fortran_info(info));
    FAILS(MPI_ERR_ABI, MPI_Abi_set_fortran_info(info));
    MPI_Info_free(&info);
}

int main(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    start(MPI_THREAD_SINGLE);
    MPI_Get_library_version(library, &(int){0});
    RUN(distributed_arrays);
    RUN(external_vector);
    RUN(fortran);
    RUN(by_properties);
    if (!strncmp(library, "shmlink", 7)) RUN(external_structure), RUN(our_choices);
    return finish();
}
