! What Fortran does differently from C. With MPIF_H defined it uses mpif.h, and otherwise the module.
#define CHECK(condition) if (.not. (condition)) call fail(__LINE__)

module tests
#ifdef MPIF_H
    implicit none
    include 'mpif.h'
#else
    use mpi
    implicit none
#endif
    integer, parameter :: WORLD = MPI_COMM_WORLD, AINT = MPI_ADDRESS_KIND
    integer :: me, ranks, left, right, e, heard(2)
    integer(AINT) :: deleted = 0
contains
    subroutine fail(line)
        integer :: line
        print '(a, i0, a, i0)', 'fortran.F90:', line, ': failed on rank ', me
        error stop
    end subroutine

    subroutine addresses_with_a_meaning
        integer :: total, type
        integer, volatile :: far
        integer(AINT) :: place(1)
        total = 1
        call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, WORLD, e)
        CHECK(e == MPI_SUCCESS .and. total == ranks)
        far = me + 5
        call MPI_Get_address(far, place(1), e)
        call MPI_Type_create_struct(1, [1], place, [MPI_INTEGER], type, e)
        call MPI_Type_commit(type, e)
        call MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD, e)
        call MPI_Type_free(type, e)
        CHECK(far == 5 .and. type == MPI_DATATYPE_NULL .and. MPI_Aint_diff(place(1), place(1)) == 0)
    end subroutine

    subroutine statuses_and_indices_from_one
        integer :: requests(2), statuses(MPI_STATUS_SIZE, 2), which(2), count
        double precision, asynchronous :: got(3)
        requests = MPI_REQUEST_NULL
        call MPI_Irecv(got, 3, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, requests(2), e)
        call MPI_Send([1d0, 2d0], 2, MPI_DOUBLE_PRECISION, right, 7, WORLD, e)
        call MPI_Waitsome(2, requests, count, which, statuses, e)
        CHECK(count == 1 .and. which(1) == 2 .and. requests(2) == MPI_REQUEST_NULL .and. got(2) == 2)
        call MPI_Get_count(statuses(:, 1), MPI_DOUBLE_PRECISION, count, e)
        CHECK(count == 2 .and. statuses(MPI_SOURCE, 1) == left .and. statuses(MPI_TAG, 1) == 7)
        call MPI_Waitany(2, requests, count, MPI_STATUS_IGNORE, e)
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
        CHECK(count == MPI_UNDEFINED .and. all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0))
    end subroutine

    subroutine strings_and_logicals
        character(MPI_MAX_OBJECT_NAME) :: name
        character(8) :: value
        integer :: info, length, ring, dims(1), place(1)
        logical :: found, periods(1)
        call MPI_Comm_set_name(WORLD, 'all of us  ', e)
        name = repeat('x', len(name))
        call MPI_Comm_get_name(WORLD, name, length, e)
        CHECK(name == 'all of us' .and. length == 9)
        call MPI_Info_create(info, e)
        call MPI_Info_set(info, ' key ', ' value ', e)
        value = 'as it is'
        call MPI_Info_get(info, 'other', 8, value, found, e)
        CHECK(.not. found .and. value == 'as it is')
        length = 3
#ifndef BEFORE_MPI_4
        call MPI_Info_get_string(info, 'key', length, value, found, e)
        CHECK(found .and. value == 'val' .and. length == 5)
#endif
        call MPI_Info_free(info, e)
        call MPI_Cart_create(WORLD, 1, [ranks], [.true.], .false., ring, e)
        call MPI_Cart_get(ring, 1, dims, periods, place, e)
        CHECK(periods(1) .and. place(1) == me)
        call MPI_Comm_free(ring, e)
    end subroutine

    subroutine add(from, to, count, type)
        integer :: count, type, from(count), to(count)
        CHECK(type == MPI_INTEGER)
        to = to + from
    end subroutine

    subroutine hear(comm, code)
        integer :: comm, code
        heard = [comm, code]
    end subroutine

    subroutine forget(comm, key, value, state, code)
        integer :: comm, key, code
        integer(AINT) :: value, state
        CHECK(comm /= WORLD .and. key /= MPI_KEYVAL_INVALID .and. state == 9)
        deleted = deleted + value
        code = MPI_SUCCESS
    end subroutine

    subroutine callbacks_and_attributes
        integer :: op, total, key, first, second, handler, class
        integer(AINT) :: value
        logical :: found
        call MPI_Op_create(add, .true., op, e)
        call MPI_Allreduce(2, total, 1, MPI_INTEGER, op, WORLD, e)
        CHECK(total == 2 * ranks)

        call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, forget, key, 9_AINT, e)
        call MPI_Comm_dup(WORLD, first, e)
        call MPI_Comm_set_attr(first, key, 5000000000_AINT, e)
        call MPI_Comm_dup(first, second, e)
        call MPI_Comm_get_attr(second, key, value, found, e)
        CHECK(found .and. value == 5000000000_AINT)
        call MPI_Comm_free(first, e)
        call MPI_Comm_free(second, e)
        call MPI_Comm_get_attr(WORLD, MPI_IO, value, found, e)
        CHECK(deleted == 10000000000_AINT .and. found .and. value == MPI_ANY_SOURCE)

        call MPI_Comm_create_errhandler(hear, handler, e)
        call MPI_Comm_set_errhandler(WORLD, handler, e)
        call MPI_Send([1, 2], 2, MPI_INTEGER, right, 0, WORLD, e)
        call MPI_Recv(total, 1, MPI_INTEGER, left, 0, WORLD, MPI_STATUS_IGNORE, e)
        call MPI_Error_class(heard(2), class, total)
        CHECK(heard(1) == WORLD .and. class == MPI_ERR_TRUNCATE)
        call MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN, e)
        call MPI_Send([1, 2], 2, MPI_INTEGER, right, 0, WORLD, e)
        call MPI_Recv(total, 1, MPI_INTEGER, left, 0, WORLD, MPI_STATUS_IGNORE, e)
        call MPI_Error_class(e, class, total)
        CHECK(class == MPI_ERR_TRUNCATE)
        call MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL, e)
    end subroutine

    subroutine spawn_with_arguments
        character(4096) :: commands(2), lists(2, 2)
        integer :: children, total
        call get_command_argument(0, commands(1))
        commands(2) = commands(1)
        lists(:, 1) = [' 20', '3  ']
        lists(:, 2) = ' '
        call MPI_Comm_spawn_multiple(2, commands, lists, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, WORLD, &
                                     children, MPI_ERRCODES_IGNORE, e)
        call MPI_Allreduce(0, total, 1, MPI_INTEGER, MPI_SUM, children, e)
        CHECK(total == 23)
        call MPI_Comm_disconnect(children, e)
    end subroutine
end module

program main
    use tests
    implicit none
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: text
    integer :: level, parent, number, total
    call MPI_Init_thread(MPI_THREAD_FUNNELED, level, e)
    call MPI_Comm_rank(WORLD, me, e)
    call MPI_Comm_size(WORLD, ranks, e)
    call MPI_Comm_get_parent(parent, e)
    call get_command_argument(1, text)
    left = modulo(me - 1, ranks)
    right = modulo(me + 1, ranks)
    CHECK(level >= MPI_THREAD_FUNNELED .and. MPI_Wtick() > 0)
    if (parent /= MPI_COMM_NULL) then
        read (text, *) number
        call MPI_Allreduce(number, total, 1, MPI_INTEGER, MPI_SUM, parent, e)
        call MPI_Comm_disconnect(parent, e)
    else
        call addresses_with_a_meaning
        call statuses_and_indices_from_one
        call strings_and_logicals
        call callbacks_and_attributes
        if (text == 'spawn') call spawn_with_arguments
#ifndef MPIF_H
        call MPI_Sizeof([1d0, 2d0], number, e)
        CHECK(number == 8)
#endif
        call MPI_Get_library_version(text, number, e)
        if (me == 0) print '(i0, 2a)', ranks, ' passed on ', text(:index(text, ' '))
    end if
    call MPI_Finalize(e)
end program
