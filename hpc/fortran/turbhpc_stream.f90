! Publish a simulation's fields to turbhpc through ADIOS2: live (SST), or to a file (BP).
! Standard Fortran 2008. docs/fortran.md describes it. Only turbhpc_put is not collective.
!
! SST can wait for a slow reader, but only without limit, and it does not tell the writer about
! the queue. So the reader keeps the number of steps that it has finished in the file NAME.ack,
! and this module bounds the queue and the waiting by itself. Nothing here stops the program.
module turbhpc_stream
   use, intrinsic :: iso_c_binding, only: c_int
   use, intrinsic :: iso_fortran_env, only: error_unit, int64, real32, real64
   use adios2
   use mpi
   implicit none
   private
   public :: turbhpc_writer, turbhpc_wait, turbhpc_drop
   public :: turbhpc_open, turbhpc_begin_step, turbhpc_put, turbhpc_end_step, turbhpc_close

   ! What to do with a step that finds the queue full.
   integer, parameter :: turbhpc_wait = 1, turbhpc_drop = 2

   integer, parameter :: absent = 0, reading = 1, stalled = 2
   ! Room in SST's own queue for empty steps, which let a reader join. It discards any more.
   integer, parameter :: spare_steps = 8
   integer(c_int), parameter :: poll_microseconds = 10000

   type :: turbhpc_writer
      private
      integer(int64), public :: published = 0, dropped = 0
      type(adios2_adios) :: adios
      type(adios2_io) :: io
      type(adios2_engine) :: engine
      character(:), allocatable :: name
      real(real64), allocatable :: x(:), y(:), z(:)
      integer(int64) :: cells(3), offset(3), owned(3)
      integer :: comm, rank, when_full, queue = 4, reader = absent
      logical :: opened = .false., live = .false., in_step = .false., dropping = .false.
      ! In ADIOS2's steps, empty ones included: sent, up to the last with data, and finished.
      integer(int64) :: sent = 0, last_data = 0, taken = 0
      real(real64) :: timeout = 300, progress_time = 0
   end type

   interface turbhpc_put
      module procedure put_real32, put_real64
   end interface

   interface
      integer(c_int) function usleep(microseconds) bind(c)
         import :: c_int
         integer(c_int), value :: microseconds
      end function
   end interface

contains

   ! x, y, z: the whole grid, without ghost cells. first, last: this rank's cells, counted from 1.
   ! A name that ends in .bp is a file. For a stream, this waits up to `timeout` for a reader.
   subroutine turbhpc_open(self, name, comm, x, y, z, periodic, first, last, when_full, &
                           queue, timeout, network_interface)
      type(turbhpc_writer), intent(out) :: self
      character(*), intent(in) :: name
      integer, intent(in) :: comm, first(3), last(3), when_full
      real(real64), intent(in) :: x(:), y(:), z(:)
      logical, intent(in) :: periodic(3)
      integer, intent(in), optional :: queue
      real(real64), intent(in), optional :: timeout
      character(*), intent(in), optional :: network_interface
      integer :: ierr

      call MPI_Comm_dup(comm, self%comm, ierr)
      call MPI_Comm_rank(self%comm, self%rank, ierr)
      self%name = trim(name)
      self%live = self%name(max(1, len(self%name) - 2):) /= '.bp'
      self%x = x
      self%y = y
      self%z = z
      self%cells = [size(x), size(y), size(z)]
      self%offset = first - 1
      self%owned = max(0, last - first + 1)
      self%when_full = when_full
      if (present(queue)) self%queue = queue
      if (present(timeout)) self%timeout = timeout

      if (refused(self, all(self%owned > 0) .and. any(first < 1 .or. last > self%cells), &
                  'first and last must lie between 1 and the sizes of x, y and z')) return
      if (refused(self, all(when_full /= [turbhpc_wait, turbhpc_drop]) .or. self%queue < 1, &
                  'when_full must be turbhpc_wait or turbhpc_drop, and queue at least 1')) return

      call adios2_init(self%adios, self%comm, ierr)
      call adios2_declare_io(self%io, self%adios, 'turbhpc', ierr)
      if (self%live) call choose_sst(self, network_interface)
      call describe(self, periodic)
      call adios2_open(self%engine, self%io, self%name, adios2_mode_write, ierr)
      if (refused(self, ierr /= 0, 'ADIOS2 could not open it')) return
      self%opened = .true.
      if (self%live) call await_reader(self)
   end subroutine

   ! Start a step. If it is dropped, the calls up to turbhpc_end_step do nothing.
   subroutine turbhpc_begin_step(self, time)
      type(turbhpc_writer), intent(inout) :: self
      real(real64), intent(in) :: time
      integer :: ierr

      if (.not. self%opened) return
      call turbhpc_end_step(self)
      if (self%live) call make_room(self)
      if (self%dropping) then
         self%dropped = self%dropped + 1
         if (self%reader /= reading) call send_empty_step(self)
         return
      end if
      call adios2_begin_step(self%engine, ierr)
      self%in_step = .true.
      if (self%rank /= 0) return
      ! The grid goes with every step, for a reader that joins late.
      call adios2_put(self%engine, 'x', self%x, adios2_mode_sync, ierr)
      call adios2_put(self%engine, 'y', self%y, adios2_mode_sync, ierr)
      call adios2_put(self%engine, 'z', self%z, adios2_mode_sync, ierr)
      call adios2_put(self%engine, 'time', time, adios2_mode_sync, ierr)
      if (self%live) call adios2_put(self%engine, 'turbhpc_frame', &
                                     self%published + self%dropped, adios2_mode_sync, ierr)
   end subroutine

   ! `values` is this rank's cells, or any section that holds them, with `ghosts` more at both ends
   ! of each axis. It is copied at once, so the caller may change it straight away.
   subroutine put_real32(self, name, values, ghosts)
      type(turbhpc_writer), intent(inout) :: self
      character(*), intent(in) :: name
      real(real32), intent(in) :: values(:, :, :)
      integer, intent(in), optional :: ghosts(3)
      real(real32), allocatable :: packed(:, :, :)
      integer :: low(3), high(3), ierr

      if (.not. accepts(self, name, adios2_type_real, shape(values), ghosts, low, high)) return
      packed = values(low(1):high(1), low(2):high(2), low(3):high(3))
      call adios2_put(self%engine, trim(name), packed, adios2_mode_sync, ierr)
   end subroutine

   subroutine put_real64(self, name, values, ghosts)
      type(turbhpc_writer), intent(inout) :: self
      character(*), intent(in) :: name
      real(real64), intent(in) :: values(:, :, :)
      integer, intent(in), optional :: ghosts(3)
      real(real64), allocatable :: packed(:, :, :)
      integer :: low(3), high(3), ierr

      if (.not. accepts(self, name, adios2_type_dp, shape(values), ghosts, low, high)) return
      packed = values(low(1):high(1), low(2):high(2), low(3):high(3))
      call adios2_put(self%engine, trim(name), packed, adios2_mode_sync, ierr)
   end subroutine

   subroutine turbhpc_end_step(self)
      type(turbhpc_writer), intent(inout) :: self
      integer :: ierr

      if (.not. self%in_step) return
      call adios2_end_step(self%engine, ierr)
      self%in_step = .false.
      self%published = self%published + 1
      self%sent = self%sent + 1
      self%last_data = self%sent
   end subroutine

   ! Let the reader finish the queue, unless it has stalled. Call it before MPI_Finalize.
   subroutine turbhpc_close(self)
      type(turbhpc_writer), intent(inout) :: self
      integer :: ierr

      if (.not. self%opened) return
      call turbhpc_end_step(self)
      self%opened = .false.
      if (self%live) call await_steps(self, self%sent)
      if (self%reader == stalled) then
         ! ADIOS2's close would wait for ever. The queue's memory goes when the program ends.
         call say(self, 'left unclosed, since the reader has stalled')
         if (self%rank == 0) call delete(self%name//'.sst')
         return
      end if
      call adios2_close(self%engine, ierr)
      call adios2_finalize(self%adios, ierr)
      call MPI_Comm_free(self%comm, ierr)
   end subroutine

   subroutine choose_sst(self, network_interface)
      type(turbhpc_writer), intent(inout) :: self
      character(*), intent(in), optional :: network_interface
      character(12) :: limit
      integer :: ierr

      if (self%rank == 0) call delete(self%name//'.ack')
      write (limit, '(i0)') self%queue + spare_steps
      call adios2_set_engine(self%io, 'SST', ierr)
      ! With the other transports, a reader aborts if the writer dies during a step.
      ! Attributes travel with the first step alone, so it is kept for readers that come later.
      call adios2_set_parameters(self%io, 'DataTransport=WAN, RendezvousReaderCount=0, '// &
                                 'FirstTimestepPrecious=true, '// &
                                 'QueueFullPolicy=Discard, QueueLimit='//trim(limit), ierr)
      if (.not. present(network_interface)) return
      if (network_interface == '') return
      call adios2_set_parameter(self%io, 'NetworkInterface', trim(network_interface), ierr)
   end subroutine

   subroutine describe(self, periodic)
      type(turbhpc_writer), intent(inout) :: self
      logical, intent(in) :: periodic(3)
      character, parameter :: axes(3) = ['x', 'y', 'z']
      character(:), allocatable :: wrapped
      type(adios2_attribute) :: attribute
      type(adios2_variable) :: variable
      integer :: i, ierr

      wrapped = ''
      do i = 1, 3
         if (periodic(i)) wrapped = wrapped//','//axes(i)
         call adios2_define_variable(variable, self%io, axes(i), adios2_type_dp, 1, self%cells(i:i), &
                                     [0_int64], self%cells(i:i), adios2_constant_dims, ierr)
      end do
      if (wrapped == '') wrapped = ',none'
      call adios2_define_variable(variable, self%io, 'time', adios2_type_dp, ierr)
      call adios2_define_variable(variable, self%io, 'turbhpc_frame', adios2_type_integer8, ierr)
      call adios2_define_attribute(attribute, self%io, 'axes', 'z,y,x', ierr)
      call adios2_define_attribute(attribute, self%io, 'periodic', wrapped(2:), ierr)
      call adios2_define_attribute(attribute, self%io, 'turbhpc_format', 1, ierr)
   end subroutine

   ! Whether there is anything to put, and its bounds. A block that is refused stays unwritten,
   ! and the reader then refuses the step.
   logical function accepts(self, name, number_type, extent, ghosts, low, high)
      type(turbhpc_writer), intent(inout) :: self
      character(*), intent(in) :: name
      integer, intent(in) :: number_type, extent(3)
      integer, intent(in), optional :: ghosts(3)
      integer, intent(out) :: low(3), high(3)
      type(adios2_variable) :: variable
      integer :: ierr

      accepts = .false.
      low = 1
      if (present(ghosts)) low = 1 + ghosts
      high = extent - (low - 1)
      if (.not. self%in_step) return
      if (any(self%owned == 0)) return
      if (any(low < 1 .or. high - low + 1 /= self%owned)) then
         write (error_unit, '(3a, i0, a, 3(1x, i0), a, 3(1x, i0))') 'turbhpc: ', trim(name), &
            ' is not sent by rank ', self%rank, ': without ghosts it has the shape', &
            high - low + 1, ' but first and last give', self%owned
         return
      end if
      call adios2_inquire_variable(variable, self%io, trim(name), ierr)
      if (.not. variable%valid) then
         call adios2_define_variable(variable, self%io, trim(name), number_type, 3, self%cells, &
                                     self%offset, self%owned, adios2_constant_dims, ierr)
      end if
      accepts = variable%valid .and. variable%type == number_type .and. variable%ndims == 3
      if (.not. accepts) write (error_unit, '(3a)') 'turbhpc: ', trim(name), &
         ' is not sent: that name is taken by the grid, the time or a field of another kind'
   end function

   ! Once steps are dropped they are until the queue is empty, so that those sent come in runs.
   subroutine make_room(self)
      type(turbhpc_writer), intent(inout) :: self
      integer(int64) :: needed

      needed = self%last_data
      if (.not. self%dropping) needed = needed - self%queue + 1
      if (self%when_full == turbhpc_wait) then
         call await_steps(self, needed)
      else
         call hear_reader(self)
      end if
      self%dropping = self%reader == absent .or. self%taken < needed
   end subroutine

   subroutine await_reader(self)
      type(turbhpc_writer), intent(inout) :: self
      real(real64) :: deadline

      deadline = MPI_Wtime() + self%timeout
      do
         call send_empty_step(self)
         call pause_briefly()
         call hear_reader(self)
         if (self%reader /= absent) return
         if (anywhere(self, MPI_Wtime() > deadline)) exit
      end do
      call say(self, 'no reader came in time; steps are dropped until one does')
   end subroutine

   subroutine await_steps(self, needed)
      type(turbhpc_writer), intent(inout) :: self
      integer(int64), intent(in) :: needed

      do
         call hear_reader(self)
         if (self%taken >= needed .or. self%reader /= reading) return
         call pause_briefly()
      end do
   end subroutine

   subroutine hear_reader(self)
      type(turbhpc_writer), intent(inout) :: self
      integer(int64) :: news(2), taken
      integer :: unit, status

      if (self%rank == 0) then
         taken = -1
         open (newunit=unit, file=self%name//'.ack', status='old', action='read', iostat=status)
         if (status == 0) then
            read (unit, *, iostat=status) taken
            close (unit)
         end if
         if (taken /= self%taken .or. taken >= self%sent) self%progress_time = MPI_Wtime()
         news = [integer(int64) :: reading, taken]
         if (MPI_Wtime() - self%progress_time > self%timeout) news(1) = stalled
         if (status /= 0) news(1) = absent
      end if
      call MPI_Bcast(news, 2, MPI_INTEGER8, 0, self%comm, status)
      if (self%reader == reading .and. news(1) /= reading) then
         call say(self, 'the reader has '//trim(merge('stalled', 'gone   ', news(1) == stalled))// &
                  '; the simulation goes on, and steps are dropped meanwhile')
      end if
      ! A new reader has had only the first step. One more brings its count up to date.
      if (news(2) == 1 .and. self%taken /= 1) call send_empty_step(self)
      self%reader = int(news(1))
      self%taken = news(2)
   end subroutine

   ! SST admits a reader only at the end of a step.
   subroutine send_empty_step(self)
      type(turbhpc_writer), intent(inout) :: self
      integer :: ierr

      call adios2_begin_step(self%engine, ierr)
      call adios2_end_step(self%engine, ierr)
      self%sent = self%sent + 1
   end subroutine

   logical function refused(self, wrong, reason)
      type(turbhpc_writer), intent(in) :: self
      logical, intent(in) :: wrong
      character(*), intent(in) :: reason

      refused = anywhere(self, wrong)
      if (refused) call say(self, 'nothing will be published: '//reason)
   end function

   logical function anywhere(self, here)
      type(turbhpc_writer), intent(in) :: self
      logical, intent(in) :: here
      integer :: ierr

      call MPI_Allreduce(here, anywhere, 1, MPI_LOGICAL, MPI_LOR, self%comm, ierr)
   end function

   subroutine say(self, text)
      type(turbhpc_writer), intent(in) :: self
      character(*), intent(in) :: text

      if (self%rank == 0) write (error_unit, '(4a)') "turbhpc: '", self%name, "': ", text
      flush (error_unit)
   end subroutine

   subroutine pause_briefly()
      if (usleep(poll_microseconds) /= 0) return  ! A signal only shortens the pause.
   end subroutine

   subroutine delete(path)
      character(*), intent(in) :: path
      integer :: unit, status

      open (newunit=unit, file=path, status='old', iostat=status)
      if (status == 0) close (unit, status='delete', iostat=status)
   end subroutine

end module
