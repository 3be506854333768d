! Awkward arrays: both kinds, ghosts, strides, a rank with no cells, and a block of the wrong size.
program sections
   use, intrinsic :: iso_fortran_env, only: real32, real64
   use mpi
   use turbhpc_stream
   implicit none
   type(turbhpc_writer) :: writer
   real(real32) :: single(-1:9, 0:6, 3)
   real(real64) :: strided(14, 5, 3)
   integer :: rank, i, j, k, ierr

   call MPI_Init(ierr)
   call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
   single = -1
   strided = -1
   do concurrent(i=1:7, j=1:5, k=1:3)
      single(i, j, k) = 100*i + 10*j + k
      strided(2*i, 6 - j, k) = 100*i + 10*j + k
   end do
   call turbhpc_open(writer, 'sections.bp', MPI_COMM_WORLD, [(1d0*i, i=1, 7)], [(1d0*j, j=1, 5)], &
                     [1d0, 2d0, 4d0], [.false., .false., .false.], [1, 1, 1], [7, 5, 3*rank], &
                     turbhpc_wait)
   call turbhpc_begin_step(writer, 2.5d0)
   call turbhpc_put(writer, 'single', single, ghosts=[2, 1, 0])
   call turbhpc_put(writer, 'strided', strided(2::2, 5:1:-1, :))
   call turbhpc_put(writer, 'misfit', single)
   single = 0
   strided = 0
   call turbhpc_close(writer)
   call MPI_Finalize(ierr)
end program
