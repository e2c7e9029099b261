/* The tool interface, with the variables that only shmlink has. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

static MPI_T_cvar_handle control(const char *name, MPI_Datatype type) {
    int index, count;
    MPI_Datatype its_type;
    MPI_T_cvar_handle handle;
    CHECK(!MPI_T_cvar_get_index(name, &index));
    CHECK(!MPI_T_cvar_get_info(index, NULL, NULL, NULL, &its_type, NULL, NULL, NULL, NULL, NULL));
    CHECK(its_type == type && !MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

static unsigned long long size_in(MPI_T_cvar_handle handle) {
    unsigned long long bytes;
    CHECK(!MPI_T_cvar_read(handle, &bytes));
    return bytes;
}

static void settings_of_each_type_can_be_written_before_start_up(void) {
    MPI_T_cvar_handle longest = control("shmlink_max_message_size", MPI_UNSIGNED_LONG_LONG);
    CHECK(size_in(longest) == 16ull << 30);
    CHECK(!MPI_T_cvar_write(longest, &(unsigned long long){4000}) && size_in(longest) == 4000);

    MPI_T_cvar_handle slots = control("shmlink_fifo_size", MPI_UNSIGNED);
    CHECK(!MPI_T_cvar_write(slots, &(unsigned){100}));
    CHECK(MPI_T_cvar_write(slots, &(unsigned){0}) == MPI_T_ERR_INVALID);
    GIVES(100, MPI_T_cvar_read(slots, &got));

    MPI_T_cvar_handle spin = control("shmlink_spin_time", MPI_DOUBLE);
    double seconds = 1.0 / 512;
    CHECK(!MPI_T_cvar_write(spin, &seconds));
    CHECK(MPI_T_cvar_write(spin, &(double){-1}) == MPI_T_ERR_INVALID);
    CHECK(!MPI_T_cvar_read(spin, &seconds) && seconds == 1.0 / 512);

    MPI_T_cvar_handle status = control("shmlink_status", MPI_INT);
    CHECK(!MPI_T_cvar_write(status, &(int){0}));
    GIVES(0, MPI_T_cvar_read(status, &got));

    MPI_T_cvar_handle path = control("shmlink_secret_file", MPI_CHAR), stale = path;
    char text[4096];
    CHECK(!MPI_T_cvar_write(path, "a b") && !MPI_T_cvar_read(path, text) && !strcmp(text, "a b"));
    CHECK(!MPI_T_cvar_write(path, "") && !MPI_T_cvar_handle_free(&path));
    CHECK(path == MPI_T_CVAR_HANDLE_NULL);
    CHECK(MPI_T_cvar_read(stale, text) == MPI_T_ERR_INVALID_HANDLE);
}

static void what_was_written_is_in_force_and_fixed(void) {
    MPI_T_cvar_handle longest = control("shmlink_max_message_size", MPI_UNSIGNED_LONG_LONG);
    CHECK(MPI_T_cvar_write(longest, &(unsigned long long){9000}) == MPI_T_ERR_CVAR_SET_NEVER);
    CHECK(size_in(longest) == 4000);
    static char bytes[4001];
    FAILS(MPI_ERR_COUNT, MPI_Send(bytes, sizeof bytes, MPI_BYTE, right, 0, WORLD));
}

static void categories_hold_each_variable_once(void) {
    int count, controls, counters, next[2] = {0, 0}, members[100];
    CHECK(!MPI_T_category_get_num(&count));
    for (int at = 0; at < count; at++) {
        CHECK(!MPI_T_category_get_info(at, NULL, NULL, NULL, NULL, &controls, &counters, NULL));
        CHECK(!MPI_T_category_get_cvars(at, LEN(members), members));
        for (int member = 0; member < controls; member++) CHECK(members[member] == next[0]++);
        CHECK(!MPI_T_category_get_pvars(at, LEN(members), members));
        for (int member = 0; member < counters; member++) CHECK(members[member] == next[1]++);
    }
    GIVES(next[0], MPI_T_cvar_get_num(&got));
    GIVES(next[1], MPI_T_pvar_get_num(&got));
    CHECK(MPI_T_category_get_cvars(count, 1, members) == MPI_T_ERR_INVALID_INDEX);
}

static void pass_on(int len) {
    char out[100] = {0}, in[100];
    MPI_Sendrecv(out, len, MPI_BYTE, right, 0, in, len, MPI_BYTE, left, 0, WORLD, IGNORE);
}

static void a_counter_runs_only_while_it_is_started(void) {
    const char *name = "shmlink_bytes_sent";
    int index, count;
    unsigned long long bytes;
    MPI_T_pvar_session session, other;
    MPI_T_pvar_handle sent, level;
    CHECK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_TIMER, &index) == MPI_T_ERR_INVALID_NAME);
    CHECK(!MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_AGGREGATE, &index));
    CHECK(!MPI_T_pvar_session_create(&session) && !MPI_T_pvar_session_create(&other));
    CHECK(!MPI_T_pvar_handle_alloc(session, index, NULL, &sent, &count));
    CHECK(!MPI_T_pvar_get_index("shmlink_fragments_out", MPI_T_PVAR_CLASS_LEVEL, &index));
    CHECK(!MPI_T_pvar_handle_alloc(session, index, NULL, &level, &count));
    CHECK(MPI_T_pvar_stop(session, level) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK(MPI_T_pvar_reset(session, level) == MPI_T_ERR_PVAR_NO_WRITE);
    CHECK(MPI_T_pvar_start(other, sent) == MPI_T_ERR_INVALID_HANDLE);

    pass_on(1);
    CHECK(!MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    pass_on(20);
    CHECK(!MPI_T_pvar_readreset(session, sent, &bytes) && bytes == 20);
    pass_on(30);
    CHECK(!MPI_T_pvar_stop(session, sent));
    pass_on(100);
    CHECK(!MPI_T_pvar_read(session, sent, &bytes) && bytes == 30);
    CHECK(!MPI_T_pvar_session_free(&session) && session == MPI_T_PVAR_SESSION_NULL);
    CHECK(MPI_T_pvar_read(session, sent, &bytes) == MPI_T_ERR_INVALID_SESSION);
}

int main(void) {
    int count, level = getenv("TEST_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    GIVES(level, MPI_T_init_thread(level, &got));
    settings_of_each_type_can_be_written_before_start_up();
    unsetenv("TEST_THREADS");
    start(MPI_THREAD_SINGLE);
    handle_errors(MPI_ERRORS_RETURN);
    RUN(what_was_written_is_in_force_and_fixed);
    RUN(categories_hold_each_variable_once);
    RUN(a_counter_runs_only_while_it_is_started);
    CHECK(!MPI_T_finalize() && MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    return finish();
}
