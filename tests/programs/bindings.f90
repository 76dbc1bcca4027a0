! The same calls through each of Fortran's three bindings. A wrong result stops the job.

subroutine by_header(rank, ranks)
  implicit none
  include 'mpif.h'
  integer, intent(in) :: rank, ranks
  integer :: total, code
  total = rank
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, code)
  call MPI_Barrier(MPI_COMM_WORLD, code)
  if (total /= ranks*(ranks - 1)/2) error stop 'mpif.h'
end subroutine

subroutine by_module(rank, ranks)
  use mpi
  implicit none
  integer, intent(in) :: rank, ranks
  integer :: code
  double precision :: mine, most
  mine = rank
  most = -1
  call MPI_Reduce(mine, most, 1, MPI_DOUBLE_PRECISION, MPI_MAX, 0, MPI_COMM_WORLD, code)
  call MPI_Barrier(MPI_COMM_WORLD, code)
  if (rank == 0 .and. nint(most) /= ranks - 1) error stop 'mpi'
end subroutine

program by_f08
  use mpi_f08
  implicit none
  type(MPI_Comm) :: copy
  integer :: rank, ranks, i, values(6)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call by_header(rank, ranks)
  call by_module(rank, ranks)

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
  call MPI_Comm_free(copy)
  call MPI_Finalize()
end program
