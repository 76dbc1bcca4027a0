! The same calls through each of Fortran's three bindings. A wrong result stops the job.

subroutine by_header(rank, ranks)
  implicit none
  include 'mpif.h'
  integer, intent(in) :: rank, ranks
  integer :: total, code, request
  call MPI_Ibarrier(MPI_COMM_WORLD, request, code)
  call MPI_Wait(request, MPI_STATUS_IGNORE, code)
  total = rank
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, code)
  call MPI_Barrier(MPI_COMM_WORLD, code)
  if (total /= ranks*(ranks - 1)/2) error stop 'mpif.h'
end subroutine

subroutine by_module(rank, ranks)
  use mpi
  implicit none
  integer, intent(in) :: rank, ranks
  integer :: code, requests(2)
  double precision :: mine, most
  call MPI_Ibarrier(MPI_COMM_WORLD, requests(1), code)
  call MPI_Ibarrier(MPI_COMM_WORLD, requests(2), code)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, code)
  mine = rank
  most = -1
  call MPI_Reduce(mine, most, 1, MPI_DOUBLE_PRECISION, MPI_MAX, 0, MPI_COMM_WORLD, code)
  call MPI_Barrier(MPI_COMM_WORLD, code)
  if (rank == 0 .and. nint(most) /= ranks - 1) error stop 'mpi'
end subroutine

subroutine own_types(rank, ranks)
  use mpi_f08
  implicit none
  integer, intent(in) :: rank, ranks
  type(MPI_Datatype) :: precise
  type(MPI_Request) :: request
  double precision :: least(2)
  real(selected_real_kind(12)) :: total
  logical, volatile :: some
  least = [-abs(rank - 1), -rank]
  call MPI_Allreduce(MPI_IN_PLACE, least, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD)
  total = 1
  call MPI_Type_create_f90_real(12, MPI_UNDEFINED, precise)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, precise, MPI_SUM, MPI_COMM_WORLD)
  some = rank == 1
  call MPI_Iallreduce(MPI_IN_PLACE, some, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (nint(least(2)) /= -2 .or. nint(total) /= ranks .or. .not. some) error stop 'types'
end subroutine

program by_f08
  use mpi_f08
  implicit none
  type(MPI_Comm) :: copy
  type(MPI_Request) :: requests(1)
  integer :: rank, ranks, i, values(6)
  logical :: done
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call by_header(rank, ranks)
  call by_module(rank, ranks)
  call own_types(rank, ranks)

  ! The root's section is strided, and the others' is not.
  call MPI_Comm_dup(MPI_COMM_WORLD, copy)
  values = 0
  if (rank == 0) then
    values = [(i, i=1, 6)]
    call MPI_Bcast(values(1:6:2), 3, MPI_INTEGER, 0, copy)
  else
    call MPI_Bcast(values, 3, MPI_INTEGER, 0, copy)
    if (any(values /= [1, 3, 5, 0, 0, 0])) error stop 'mpi_f08'
  end if
  call MPI_Barrier(copy)
  call MPI_Ibarrier(copy, requests(1))
  call MPI_Waitany(1, requests, i, MPI_STATUS_IGNORE)
  call MPI_Ibarrier(copy, requests(1))
  done = .false.
  do while (.not. done)
    call MPI_Test(requests(1), done, MPI_STATUS_IGNORE)
  end do
  call MPI_Comm_free(copy)
  call MPI_Finalize()
end program
