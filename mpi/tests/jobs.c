/* Jobs that spawn others and meet at ports, on one machine. The children are this program. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "check.h"

static char *program;

/* Checks that all of `comm` can talk, and gives its size. */
static int count_members(MPI_Comm comm) {
    int rank, members;
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &members);
    int out[members], in[members];
    for (int at = 0; at < members; at++) out[at] = 100 * rank + at;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm);
    for (int at = 0; at < members; at++) CHECK(in[at] == 100 * at + rank);
    return members;
}

/* One side is the parents with their first child job, which has not met the second. */
static void join_three_jobs(MPI_Comm side, MPI_Comm peers, int other, int is_high, int total) {
    MPI_Comm inter, all;
    MPI_Intercomm_create(side, 0, peers, other, 1, &inter), MPI_Intercomm_merge(inter, is_high, &all);
    CHECK(count_members(all) == total);
    MPI_Comm_disconnect(&inter), MPI_Comm_disconnect(&all);
}

static void child(MPI_Comm parent, char **words) {
    int parents, *application, flag;
    char directory[64];
    MPI_Comm merged;
    MPI_Comm_remote_size(parent, &parents);
    if (!strcmp(words[1], "first")) {
        MPI_Comm_get_attr(WORLD, MPI_APPNUM, &application, &flag);
        CHECK(flag && *application == me && !strcmp(words[2], me ? "two words" : "one"));
        CHECK(me == 0 || !strcmp(getcwd(directory, sizeof directory), "/"));
        MPI_Intercomm_merge(parent, 1, &merged);
        join_three_jobs(merged, MPI_COMM_NULL, 0, 0, parents + 3);
        MPI_Comm_disconnect(&merged);
    } else if (!strcmp(words[1], "second")) {
        join_three_jobs(WORLD, parent, 0, 1, parents + 3);
    } else {
        char port[MPI_MAX_PORT_NAME];
        MPI_Lookup_name(words[2], MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &merged);
        GIVES(parents, MPI_Allreduce(&(int){1}, &got, 1, MPI_INT, MPI_SUM, merged));
        MPI_Comm_disconnect(&merged);
    }
    MPI_Comm_disconnect(&parent), MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void processes_of_three_jobs_share_a_communicator(void) {
    MPI_Info hints[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Info_create(&hints[1]), MPI_Info_set(hints[1], "wdir", "/");
    char **words[] = {(char *[]){"first", "one", NULL}, (char *[]){"first", "two words", NULL}};
    MPI_Comm first, second, merged;
    int codes[] = {-1, -1};
    MPI_Comm_spawn_multiple(2, (char *[]){program, program}, words, (int[]){1, 1}, hints, size - 1,
                            WORLD, &first, codes);
    HOLDS(codes, MPI_SUCCESS, MPI_SUCCESS);
    MPI_Intercomm_merge(first, 0, &merged);
    MPI_Comm_spawn(program, (char *[]){"second", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &second, MPI_ERRCODES_IGNORE);
    join_three_jobs(merged, second, 0, 0, size + 3);
    MPI_Comm_disconnect(&merged), MPI_Comm_disconnect(&first), MPI_Comm_disconnect(&second);
    MPI_Info_free(&hints[1]);
}

static void a_client_finds_a_port_by_its_service(void) {
    char port[MPI_MAX_PORT_NAME] = "", service[32];
    snprintf(service, sizeof service, "service-%d", getpid());
    if (me == 0) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name(service, MPI_INFO_NULL, port);
    MPI_Comm children, client;
    MPI_Comm_spawn(program, (char *[]){"client", service, NULL}, 2, MPI_INFO_NULL, 0, WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
    GIVES(2, MPI_Allreduce(&(int){1}, &got, 1, MPI_INT, MPI_SUM, client));
    MPI_Comm_disconnect(&client), MPI_Comm_disconnect(&children);

    if (!is_shmlink()) return;
    handle_errors(MPI_ERRORS_RETURN);
    if (me == 0) {
        FAILS(MPI_ERR_SERVICE, MPI_Publish_name(service, MPI_INFO_NULL, "another"));
        MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_Close_port(port);
        FAILS(MPI_ERR_NAME, MPI_Lookup_name(service, MPI_INFO_NULL, port));
        FAILS(MPI_ERR_PORT, MPI_Close_port(port));
    }
    FAILS(MPI_ERR_PORT, MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &client));
    FAILS(MPI_ERR_PORT, MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client));
    FAILS(MPI_ERR_SPAWN, MPI_Comm_spawn("./no such program", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &client, MPI_ERRCODES_IGNORE));
    CHECK(client == MPI_COMM_NULL && count_members(WORLD) == size);
    handle_errors(MPI_ERRORS_ARE_FATAL);
}

static void two_ranks_join_over_a_socket(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t len = sizeof address;
    int own = socket(AF_UNIX, SOCK_STREAM, 0), link = own;
    /* An address of no length makes the system choose one. */
    if (me == 0)
        CHECK(!bind(own, (void *)&address, sizeof(sa_family_t)) && !listen(own, 1) &&
              !getsockname(own, (void *)&address, &len));
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, WORLD), MPI_Bcast(&len, sizeof len, MPI_BYTE, 0, WORLD);
    if (size > 1 && me < 2) {
        CHECK(me ? !connect(own, (void *)&address, len) : (link = accept(own, NULL, NULL)) >= 0);
        MPI_Comm pair;
        MPI_Comm_join(link, &pair);
        GIVES(!me, MPI_Allreduce(&me, &got, 1, MPI_INT, MPI_SUM, pair));
        MPI_Comm_disconnect(&pair);
    }
    close(own);
}

static void *spawn_client(void *comm) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm side = *(MPI_Comm *)comm, children, client;
    if (me == 0) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name(port, MPI_INFO_NULL, port);
    MPI_Comm_spawn(program, (char *[]){"client", port, NULL}, 1, MPI_INFO_NULL, 0, side, &children, MPI_ERRCODES_IGNORE);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, side, &client);
    GIVES(1, MPI_Allreduce(&(int){1}, &got, 1, MPI_INT, MPI_SUM, client));
    MPI_Comm_disconnect(&client), MPI_Comm_disconnect(&children);
    if (me == 0) MPI_Unpublish_name(port, MPI_INFO_NULL, port), MPI_Close_port(port);
    return NULL;
}

/* Without MPI_THREAD_MULTIPLE, they take turns. */
static void threads_spawn_and_accept_at_once(void) {
    int level;
    MPI_Comm comms[3];
    pthread_t threads[LEN(comms)];
    MPI_Query_thread(&level);
    for (int at = 0; at < LEN(comms); at++) MPI_Comm_dup(WORLD, &comms[at]);
    for (int at = 0; at < LEN(comms); at++) {
        CHECK(!pthread_create(&threads[at], NULL, spawn_client, &comms[at]));
        if (level != MPI_THREAD_MULTIPLE) pthread_join(threads[at], NULL);
    }
    for (int at = 0; at < LEN(comms); at++) {
        if (level == MPI_THREAD_MULTIPLE) pthread_join(threads[at], NULL);
        MPI_Comm_free(&comms[at]);
    }
}

int main(int count, char **words) {
    MPI_Comm parent;
    start(MPI_THREAD_SERIALIZED);
    MPI_Comm_get_parent(&parent);
    CHECK((parent == MPI_COMM_NULL) == (count == 1));
    if (count > 1) return child(parent, words), MPI_Finalize();
    program = realpath(words[0], NULL);
    RUN(processes_of_three_jobs_share_a_communicator);
    RUN(a_client_finds_a_port_by_its_service);
    RUN(two_ranks_join_over_a_socket);
    RUN(threads_spawn_and_accept_at_once);
    free(program);
    return finish();
}
