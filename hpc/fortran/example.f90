! Waves in a stratified layer, in cgs units, published as a simulation would publish them.
!
! For any vector field s, rho = rho0(z) - div(s) and m = ds/dt obey d(rho)/dt + div(m) = 0 exactly.
! Here s is a sum of unrelated waves, so continuity is the only simple law.
!
! usage: mpirun -n M ./example ["name='stellarbox' steps=32 drop=F queue=4 timeout=300 network=''"]
program example
   use, intrinsic :: iso_fortran_env, only: real64
   use mpi
   use turbhpc_stream
   implicit none

   integer, parameter :: nx = 32, ny = 24, nz = 40, ghosts = 2, waves = 16
   real(real64), parameter :: pi = acos(-1.0_real64), box(3) = [6.0d8, 4.5d8, 3.0d8], dt = 5
   real(real64), parameter :: bottom_density = 1.0d-5, scale_height = 1.5d8, displacement = 2.0d6

   character(256) :: name = 'stellarbox', network = ''
   integer :: steps = 32, queue = 4
   logical :: drop = .false.
   real(real64) :: timeout = 300
   namelist /options/ name, network, steps, queue, drop, timeout

   type(turbhpc_writer) :: writer
   real(real64) :: x(nx), y(ny), z(nz)
   real(real64), allocatable :: rho(:, :, :), momentum(:, :, :, :)
   integer :: comm, rank, ranks, first(3), last(3), i, step, ierr

   call read_options()
   call MPI_Init(ierr)
   ! In one launch with the reader, each program needs a communicator of its own.
   call MPI_Comm_split(MPI_COMM_WORLD, 0, 0, comm, ierr)
   call MPI_Comm_rank(comm, rank, ierr)
   call MPI_Comm_size(comm, ranks, ierr)

   x = [(box(1)*i/nx, i=0, nx - 1)]
   y = [(box(2)*i/ny, i=0, ny - 1)]
   z = [(box(3)*tanh(1.0d0*i/(nz - 1))/tanh(1.0d0), i=0, nz - 1)]
   first = [1, ny*rank/ranks + 1, 1]
   last = [nx, ny*(rank + 1)/ranks, nz]
   allocate (rho(1 - ghosts:nx + ghosts, first(2) - ghosts:last(2) + ghosts, 1 - ghosts:nz + ghosts))
   allocate (momentum(3, nx, first(2):last(2), nz))
   rho = -1

   call turbhpc_open(writer, name, comm, x, y, z, [.true., .true., .false.], first, last, &
                     merge(turbhpc_drop, turbhpc_wait, drop), queue, timeout, network)
   do step = 1, steps
      call advance(step*dt)
      call turbhpc_begin_step(writer, step*dt)
      call turbhpc_put(writer, 'rho', rho, [ghosts, ghosts, ghosts])
      call turbhpc_put(writer, 'mx', momentum(1, :, :, :))
      call turbhpc_put(writer, 'my', momentum(2, :, :, :))
      call turbhpc_put(writer, 'mz', momentum(3, :, :, :))
      call turbhpc_end_step(writer)
   end do
   call turbhpc_close(writer)

   if (rank == 0) print '(2(a, i0))', 'published ', writer%published, ', dropped ', writer%dropped
   call MPI_Finalize(ierr)

contains

   subroutine read_options()
      character(1024) :: text

      call get_command_argument(1, text)
      text = '&options '//trim(text)//' /'
      read (text, nml=options)
   end subroutine

   ! Stands in for a solver's step. Each wave adds rho0(z) * shift * sin(k.x - omega t + phase) to s.
   subroutine advance(time)
      real(real64), intent(in) :: time
      real(real64) :: draw(8), k(3), shift(3), omega, angle(nx), rho0(nz)
      integer :: wave, j, l, axis

      rho0 = bottom_density*exp(-z/scale_height)
      momentum = 0
      do l = 1, nz
         rho(1:nx, first(2):last(2), l) = rho0(l)
      end do
      do wave = 1, waves
         draw = 2*modulo(wave**2*sqrt([2d0, 3d0, 5d0, 7d0, 11d0, 13d0, 17d0, 19d0]), 1d0) - 1
         k = 2*pi/box*[anint(2.4d0*draw(1)), anint(2.4d0*draw(2)), 1.5d0*draw(3)]
         shift = displacement*draw(4:6)
         omega = 0.04d0 + 0.025d0*draw(7)
         do l = 1, nz
            do j = first(2), last(2)
               angle = k(1)*x + k(2)*y(j) + k(3)*z(l) - omega*time + pi*draw(8)
               rho(1:nx, j, l) = rho(1:nx, j, l) - rho0(l)* &
                                 (dot_product(k, shift)*cos(angle) - shift(3)/scale_height*sin(angle))
               do axis = 1, 3
                  momentum(axis, :, j, l) = momentum(axis, :, j, l) - &
                                            rho0(l)*shift(axis)*omega*cos(angle)
               end do
            end do
         end do
      end do
   end subroutine

end program
