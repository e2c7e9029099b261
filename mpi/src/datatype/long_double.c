/* The operators on long double, which Rust does not have. Each combines `len` packed bytes of
 * `theirs` into `ours`. */
#include <stddef.h>
#include <string.h>

typedef long double real;
typedef long double _Complex complex_number;
typedef struct __attribute__((packed)) {
    real value;
    int index;
} located;

const size_t shmlink_long_double_size = sizeof(real), shmlink_long_double_align = _Alignof(real);

#define KERNEL(type, name, result)                                                                 \
    void shmlink_##type##_##name(const char *theirs, char *ours, size_t len, _Bool is_ours_left) { \
        for (size_t at = 0; at < len; at += sizeof(type)) {                                        \
            type a, b;                                                                             \
            memcpy(&a, (is_ours_left ? ours : theirs) + at, sizeof a);                             \
            memcpy(&b, (is_ours_left ? theirs : ours) + at, sizeof b);                             \
            b = result;                                                                            \
            memcpy(ours + at, &b, sizeof b);                                                       \
        }                                                                                          \
    }

KERNEL(real, sum, a + b)
KERNEL(real, product, a * b)
KERNEL(real, min, a < b ? a : b)
KERNEL(real, max, a > b ? a : b)
KERNEL(complex_number, sum, a + b)
KERNEL(complex_number, product, a * b)
KERNEL(located, min, a.value < b.value || (a.value == b.value && a.index < b.index) ? a : b)
KERNEL(located, max, a.value > b.value || (a.value == b.value && a.index < b.index) ? a : b)
