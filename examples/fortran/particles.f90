! Each rank holds particles around its own center, and k-means finds all the centers.
!
!     mpicc -c world.c
!     gfortran -c $(freeride info --fortran) particles.f90
!     mpicc particles.o freeride.o world.o -o particles -lgfortran $(freeride info --ldflags)
!     mpiexec -n 2 ./particles
!
! world.c serves an MPI that has no Fortran bindings, such as the mpich wheel. With `use mpi`, call
! MPI_Init_thread yourself and pass MPI_COMM_WORLD as it is.
program particles
  use, intrinsic :: iso_c_binding
  use freeride
  implicit none

  interface
    subroutine start_world(comm, rank, ranks) bind(C)
      import
      integer(c_int), intent(out) :: comm, rank, ranks
    end subroutine

    subroutine stop_world() bind(C)
    end subroutine
  end interface

  integer(c_int64_t), parameter :: axes = 3, count = 1000
  real(c_double), target :: positions(axes, count)
  real(c_double), allocatable, target :: centers(:, :)
  integer(c_int64_t) :: rows, columns
  integer(c_int) :: comm, rank, ranks
  type(c_ptr) :: session
  character(40) :: options
  integer :: i

  call start_world(comm, rank, ranks)
  call check(freeride_open(session, comm))

  do i = 1, count
    positions(:, i) = [10, 20, 30] * (rank + 1) + (mod(i, 5) - 2) / 4.0_c_double
  end do

  write (options, '(a, i0)') "threads=1 k=", ranks
  call check(freeride_run(session, "kmeans", c_loc(positions), FREERIDE_FLOAT64, count, axes, &
                          options))
  call check(freeride_shape(session, "centers", rows, columns))
  allocate (centers(columns, rows))
  call check(freeride_read(session, "centers", c_loc(centers), FREERIDE_FLOAT64, rows * columns))
  if (rank == 0) print '("center at", 3f7.2)', centers

  call freeride_close(session)
  call stop_world()

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status /= FREERIDE_OK) error stop freeride_error(session)
  end subroutine
end program
