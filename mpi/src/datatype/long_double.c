/* The operators on the floating-point types that Rust does not have. Each combines `len` packed
 * bytes of `theirs` into `ours`. */
#include <float.h>
#include <stddef.h>
#include <string.h>

/* This is `Float` of floats.rs. */
struct description {
    size_t size, align, digits;
    void (*functions[8])(const char *, char *, size_t, _Bool);
};

#define KERNEL(type, name, ...)                                                                    \
    static void type##_##name(const char *theirs, char *ours, size_t len, _Bool is_ours_left) {    \
        for (size_t at = 0; at < len; at += sizeof(type)) {                                        \
            type a, b;                                                                             \
            memcpy(&a, (is_ours_left ? ours : theirs) + at, sizeof a);                             \
            memcpy(&b, (is_ours_left ? theirs : ours) + at, sizeof b);                             \
            b = __VA_ARGS__;                                                                       \
            memcpy(ours + at, &b, sizeof b);                                                       \
        }                                                                                          \
    }

#define KERNELS(real)                                                                              \
    typedef struct { real re, im; } real##_complex;                                                \
    typedef struct __attribute__((packed)) { real value; int index; } real##_located;              \
    KERNEL(real, sum, a + b)                                                                       \
    KERNEL(real, product, a * b)                                                                   \
    KERNEL(real, min, a < b ? a : b)                                                               \
    KERNEL(real, max, a > b ? a : b)                                                               \
    KERNEL(real##_complex, sum, (real##_complex){a.re + b.re, a.im + b.im})                        \
    KERNEL(real##_complex, product,                                                                \
           (real##_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re})                 \
    KERNEL(real##_located, min,                                                                    \
           a.value < b.value || (a.value == b.value && a.index < b.index) ? a : b)                 \
    KERNEL(real##_located, max,                                                                    \
           a.value > b.value || (a.value == b.value && a.index < b.index) ? a : b)

#define DESCRIPTION(real, digits)                                                                  \
    {sizeof(real), _Alignof(real), digits,                                                         \
     {real##_sum, real##_product, real##_min, real##_max, real##_complex_sum,                      \
      real##_complex_product, real##_located_min, real##_located_max}}

typedef long double extended;
KERNELS(extended)

#if LDBL_MANT_DIG == 113
typedef extended quad;
#define QUAD DESCRIPTION(extended, 113)
#elif defined __SIZEOF_FLOAT128__
typedef __float128 quad;
KERNELS(quad)
#define QUAD DESCRIPTION(quad, 113)
#else
#define QUAD {16, 16, 113, {0}}
#define LACKS_QUAD
#endif

#ifdef __FLT16_MANT_DIG__
typedef _Float16 half;
KERNELS(half)
#define HALF DESCRIPTION(half, 11)
#else
#define HALF {2, 2, 11, {0}}
#endif

const struct description shmlink_floats[3] = {DESCRIPTION(extended, LDBL_MANT_DIG), QUAD, HALF};

/* Converts one long double to IEEE's format of 128 bits, or back, if the compiler has that. */
_Bool shmlink_convert_long_double(const char *from, char *to, _Bool is_widening) {
#ifdef LACKS_QUAD
    (void)from, (void)to, (void)is_widening;
    return 0;
#else
    extended narrow;
    quad wide;
    if (is_widening) {
        memcpy(&narrow, from, sizeof narrow);
        wide = narrow;
        memcpy(to, &wide, sizeof wide);
    } else {
        memcpy(&wide, from, sizeof wide);
        narrow = (extended)wide;
        /* On x86 the rest is padding, which has no value. */
        memset(to, 0, sizeof narrow);
        memcpy(to, &narrow, LDBL_MANT_DIG == 64 ? 10 : sizeof narrow);
    }
    return 1;
#endif
}
