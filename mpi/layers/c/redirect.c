/* For LD_AUDIT: has the loader take shmlink's libraries in place of another MPI's.
 *
 * The loader asks here before it looks anywhere, and again about each file that it tries. So this
 * overrides an RPATH, which LD_LIBRARY_PATH cannot, and unlike LD_PRELOAD it need not know the
 * program's ABI beforehand, or whether a later dlopen will ask for any.
 *
 * It does without the C library where it can. It would get a second copy of that, and Valgrind would
 * then watch the wrong one. The loader holds its lock while it calls, so static buffers are safe.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

static long kernel(long number, long a, long b, long c, long d) {
#if defined __x86_64__
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
    return number;
#else
    return syscall(number, a, b, c, d);
#endif
}
#define KERNEL(name, a, b, c, d) kernel(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d))

/* What does not fit is cut off. */
struct text {
    size_t len;
    char bytes[PATH_MAX];
};

static void add_until(struct text *text, const char *from, const char *end) {
    while (*from && from != end && text->len + 1 < sizeof text->bytes) text->bytes[text->len++] = *from++;
    text->bytes[text->len] = 0;
}

static void add(struct text *text, const char *from) { add_until(text, from, NULL); }

static void add_number(struct text *text, size_t number) {
    if (number > 9) add_number(text, number / 10);
    add(text, (char[]){'0' + number % 10, 0});
}

/* The first pattern that matches a file's name decides. A wheel's copy has a hash after a dash. */
static const struct {
    const char *theirs, *ours;
} LIBRARIES[] = {
    {"libmpi_abi~.so.1~", "libmpi_abi.so.1"},
    {"libmpi~.so.12~", "libmpi.so.12"},
    {"libmpich~.so.12~", "libmpi.so.12"},
    {"libmpifort~.so.12~", "libmpi.so.12"},
    {"libmpichfort~.so.12~", "libmpi.so.12"},
    {"libmpi~.so.40~", "libmpi.so.40"},
    {"libmpi_mpifh~.so.40~", "libmpi.so.40"},
    {"libmpi_usempi_ignore_tkr~.so.40~", "libmpi.so.40"},
    {"libmpi_usempif08~.so.40~", "libmpi.so.40"},
    {"libmpi~.so.*", NULL},
    {"libmpich~.so.*", NULL},
    {"libmpi_abi~.so.*", NULL},
};

/* `*` stands for anything, and `~` for nothing, or for anything that starts with a dash or a dot. */
static int matches(const char *pattern, const char *name) {
    if (*pattern == '*' || *pattern == '~') {
        if (matches(pattern + 1, name)) return 1;
        if (*pattern == '~' && *name != '-' && *name != '.') return 0;
        while (*name)
            if (matches(pattern + 1, ++name)) return 1;
        return 0;
    }
    return *pattern == *name && (!*name || matches(pattern + 1, name + 1));
}

static const char *file_of(const char *path) {
    for (const char *at = path; *at; at++)
        if (*at == '/') path = at + 1;
    return path;
}

static const char *target_of(const char *link) {
    static char target[PATH_MAX];
    long len = KERNEL(readlinkat, AT_FDCWD, link, target, sizeof target - 1);
    target[len < 0 ? 0 : len] = 0;
    return target;
}

static const char *resolved(const char *path) {
    long file = KERNEL(openat, AT_FDCWD, path, O_PATH | O_CLOEXEC, 0);
    if (file < 0) return path;
    static struct text link;
    link.len = 0, add(&link, "/proc/self/fd/"), add_number(&link, file);
    path = target_of(link.bytes);
    KERNEL(close, file, 0, 0, 0);
    return path;
}

static void refuse(const char *name, const char *why) {
    static struct text line;
    add(&line, "shmlink: this program needs "), add(&line, name), add(&line, why);
    KERNEL(write, STDERR_FILENO, line.bytes, line.len, 0);
    KERNEL(exit_group, 127, 0, 0, 0);
}

#define SPARE "glibc.rtld.optional_static_tls="
static char **arguments, **variables;
static struct text folder;
static const char *tunables = "GLIBC_TUNABLES=";
static size_t spare_bytes = 512, needed_bytes;
static int has_started;

static void note_folder(const char *list) {
    for (const char *at = list; *at && !folder.len; at++) {
        if (*at == ':') list = at + 1;
        if (matches("libshmlink_redirect.so*", at)) add_until(&folder, list, at);
    }
}

static void note_spare_bytes(const char *list) {
    for (; *list; list++) {
        if (!matches(SPARE "*", list)) continue;
        spare_bytes = 0;
        for (const char *at = list + sizeof SPARE - 1; *at >= '0' && *at <= '9'; at++)
            spare_bytes = spare_bytes * 10 + (*at - '0');
    }
}

__attribute__((constructor)) static void note_start(int count, char **words, char **environment) {
    arguments = words, variables = environment;
    for (char **each = variables; *each; each++) {
        if (matches("LD_AUDIT=*", *each)) note_folder(*each + sizeof "LD_AUDIT");
        if (matches("GLIBC_TUNABLES=*", *each)) note_spare_bytes(tunables = *each);
    }
}

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    const char *file = file_of(name);
    /* A name without a version is a link, and what it leads to tells the ABI. */
    if (file != name && matches("libmpi*.so", file)) file = file_of(resolved(name));
    for (size_t at = 0; at < sizeof LIBRARIES / sizeof *LIBRARIES; at++) {
        if (!matches(LIBRARIES[at].theirs, file)) continue;
        if (!LIBRARIES[at].ours) refuse(file, ", whose ABI shmlink does not have. Build it with shmlink's mpicc.\n");
        static struct text ours;
        ours.len = 0, add(&ours, folder.bytes), add(&ours, LIBRARIES[at].ours);
        if (KERNEL(faccessat, AT_FDCWD, ours.bytes, R_OK, 0)) refuse(file, ", and shmlink was installed without that ABI.\n");
        return ours.bytes;
    }
    return (char *)name;
}

void la_activity(uintptr_t *cookie, unsigned flag) { has_started |= flag == LA_ACT_CONSISTENT; }

static size_t static_bytes_of(const struct link_map *library) {
    const ElfW(Dyn) *entry = library->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != DT_FLAGS) entry++;
    if (entry->d_tag == DT_NULL || !(entry->d_un.d_val & DF_STATIC_TLS)) return 0;
    const ElfW(Ehdr) *header = (const void *)library->l_addr;
    const ElfW(Phdr) *segments = (const void *)(library->l_addr + header->e_phoff);
    for (int at = 0; at < header->e_phnum; at++)
        if (segments[at].p_type == PT_TLS) return segments[at].p_memsz + segments[at].p_align;
    return 0;
}

/* Under LD_AUDIT, glibc sizes the static thread-local storage before it has seen the program's
 * libraries. The launcher asks for some to spare. A program that needs more, as one with
 * ThreadSanitizer does, is started anew with that much, before any of its code has run. */
unsigned la_objopen(struct link_map *library, Lmid_t namespace, uintptr_t *cookie) {
    if (has_started || !library->l_name[0] || !library->l_addr || !library->l_ld) return 0;
    needed_bytes += static_bytes_of(library);
    if (needed_bytes <= spare_bytes) return 0;
    static struct text setting;
    setting.len = 0, add(&setting, tunables), add(&setting, tunables[sizeof "GLIBC_TUNABLES"] ? ":" SPARE : SPARE);
    add_number(&setting, needed_bytes + 16384);
    if (setting.len + 1 == sizeof setting.bytes) return 0;
    size_t count = 0, kept = 1;
    while (variables[count]) count++;
    char *changed[count + 2];
    for (size_t at = 0; at <= count; at++)
        if (variables[at] != tunables) changed[kept++] = variables[at];
    changed[0] = setting.bytes;
    KERNEL(execve, target_of("/proc/self/exe"), arguments, changed, 0);
    return 0;
}
