/* Start-up, info objects, error handlers and the profiling interface. */
#include "check.h"

static int sizes_asked;

/* What a profiler does. */
int MPI_Comm_size(MPI_Comm comm, int *count) {
    sizes_asked++;
    return PMPI_Comm_size(comm, count);
}

static void an_info_object_keeps_its_pairs(void) {
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY];
    int len = 3;
    MPI_Info_create(&info);
    MPI_Info_set(info, "colour", "red"), MPI_Info_set(info, "shape", "round");
    MPI_Info_set(info, "colour", "green");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "colour");
    GIVES(1, MPI_Info_get_nkeys(info, &got));
    GIVES(0, MPI_Info_get_valuelen(info, "colour", &len, &got));
    GIVES(1, MPI_Info_get_string(copy, "colour", &len, text, &got));
    CHECK(len == 6 && !strcmp(text, "gr"));
    GIVES(1, MPI_Info_get(copy, "shape", 9, text, &got));
    CHECK(!strcmp(text, "round"));
    MPI_Info_get_nthkey(copy, 1, text);
    CHECK(!strcmp(text, "shape"));
    MPI_Info_free(&info), MPI_Info_free(&copy);
    CHECK(info == MPI_INFO_NULL);
}

static void the_library_describes_itself(void) {
    char name[MPI_MAX_PROCESSOR_NAME];
    int len, minor;
    double before = MPI_Wtime();
    GIVES(MPI_VERSION, MPI_Get_version(&got, &minor));
    GIVES(MPI_ABI_VERSION, MPI_Abi_get_version(&got, &minor));
    GIVES(1, MPI_Is_thread_main(&got));
    MPI_Get_processor_name(name, &len);
    CHECK(len > 0 && len == (int)strlen(name) && MPI_Wtick() > 0 && MPI_Wtime() >= before);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(WORLD)) == WORLD && MPI_Pcontrol(1) == MPI_SUCCESS);

    MPI_Info info;
    char *memory;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "8192");
    MPI_Alloc_mem(100, MPI_Info_fromint(MPI_Info_toint(info)), &memory);
    CHECK((uintptr_t)memset(memory, 1, 100) % 8192 == 0);
    MPI_Free_mem(memory), MPI_Info_free(&info);
}

static MPI_Comm raised_on;
static int raised;

static void note(MPI_Comm *comm, int *code, ...) { raised_on = *comm, raised = *code; }

static void an_error_goes_to_the_handler_of_its_communicator(void) {
    MPI_Errhandler handler, inherited;
    MPI_Comm parent, child;
    MPI_Request request;
    int values[2] = {0}, class, code, len;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Comm_dup(parent, &child);
    MPI_Comm_get_errhandler(child, &inherited);
    CHECK(inherited == handler);
    MPI_Errhandler_free(&handler), MPI_Errhandler_free(&inherited);
    MPI_Send(values, 1, MPI_INT, size, 0, child);
    CHECK(raised_on == child && class_of(raised) == MPI_ERR_RANK);
    MPI_Error_string(raised, text, &len);
    CHECK(strstr(text, "rank") && len == (int)strlen(text));

    MPI_Irecv(values, 0, MPI_INT, left, 0, parent, &request);
    MPI_Send(&me, 1, MPI_INT, right, 0, parent);
    MPI_Wait(&request, IGNORE);
    CHECK(raised_on == parent && class_of(raised) == MPI_ERR_TRUNCATE);

    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "out of cheese");
    MPI_Comm_call_errhandler(child, code);
    MPI_Error_string(raised, text, &len);
    CHECK(class_of(raised) == class && !strcmp(text, "out of cheese"));
    MPI_Remove_error_string(code), MPI_Remove_error_code(code), MPI_Remove_error_class(class);
    MPI_Comm_free(&parent), MPI_Comm_free(&child);
}

int main(void) {
    GIVES(0, MPI_Initialized(&got));
    an_info_object_keeps_its_pairs();
    start(MPI_THREAD_FUNNELED);
    RUN(the_library_describes_itself);
    RUN(an_error_goes_to_the_handler_of_its_communicator);
    GIVES(0, MPI_Finalized(&got));
    finish();
    GIVES(1, MPI_Initialized(&got));
    GIVES(1, MPI_Finalized(&got));
    CHECK(sizes_asked == 1);
    return 0;
}
