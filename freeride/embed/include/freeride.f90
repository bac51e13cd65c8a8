! The functions of freeride.h for Fortran. Compile this file with the program that uses it:
!
!     mpifort $(freeride info --fortran) host.f90 $(freeride info --ldflags)
!
! Names and options are ordinary strings. Buffers are c_loc() of contiguous arrays, in which a row
! is the first index: points(columns, rows). Counts are integer(c_int64_t).
module freeride
  use, intrinsic :: iso_c_binding
  implicit none
  private

  public :: freeride_open, freeride_set_array, freeride_run, freeride_run_baskets
  public :: freeride_predict, freeride_shape, freeride_read, freeride_save
  public :: freeride_error, freeride_close

  integer(c_int), parameter, public :: FREERIDE_OK = 0, FREERIDE_FAILED = 1, FREERIDE_BAD_USAGE = 2
  integer(c_int), parameter, public :: FREERIDE_FLOAT32 = 1, FREERIDE_FLOAT64 = 2
  integer(c_int), parameter, public :: FREERIDE_INT32 = 3, FREERIDE_INT64 = 4
  integer(c_int), parameter, public :: FREERIDE_ALONE = -1

  interface
    integer(c_int) function freeride_open(session, comm) bind(C)
      import
      type(c_ptr), intent(out) :: session
      integer(c_int), value :: comm
    end function

    integer(c_int) function freeride_predict(session, values, type, rows, columns) bind(C)
      import
      type(c_ptr), value :: session, values
      integer(c_int), value :: type
      integer(c_int64_t), value :: rows, columns
    end function

    subroutine freeride_close(session) bind(C)
      import
      type(c_ptr), value :: session
    end subroutine

    integer(c_int) function c_set_array(session, name, values, type, rows, columns) &
        bind(C, name="freeride_set_array")
      import
      type(c_ptr), value :: session, values
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type
      integer(c_int64_t), value :: rows, columns
    end function

    integer(c_int) function c_run(session, plugin, values, type, rows, columns, options) &
        bind(C, name="freeride_run")
      import
      type(c_ptr), value :: session, values
      character(kind=c_char), intent(in) :: plugin(*), options(*)
      integer(c_int), value :: type
      integer(c_int64_t), value :: rows, columns
    end function

    integer(c_int) function c_run_baskets(session, plugin, offsets, items, baskets, options) &
        bind(C, name="freeride_run_baskets")
      import
      type(c_ptr), value :: session, offsets, items
      character(kind=c_char), intent(in) :: plugin(*), options(*)
      integer(c_int64_t), value :: baskets
    end function

    integer(c_int) function c_shape(session, name, rows, columns) bind(C, name="freeride_shape")
      import
      type(c_ptr), value :: session
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(out) :: rows, columns
    end function

    integer(c_int) function c_read(session, name, buffer, type, capacity) &
        bind(C, name="freeride_read")
      import
      type(c_ptr), value :: session, buffer
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type
      integer(c_int64_t), value :: capacity
    end function

    integer(c_int) function c_save(session, path) bind(C, name="freeride_save")
      import
      type(c_ptr), value :: session
      character(kind=c_char), intent(in) :: path(*)
    end function

    pure type(c_ptr) function c_error(session) bind(C, name="freeride_error")
      import
      type(c_ptr), value :: session
    end function

    pure integer(c_size_t) function strlen(text) bind(C)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  integer function freeride_set_array(session, name, values, type, rows, columns) result(status)
    type(c_ptr), intent(in) :: session, values
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: type
    integer(c_int64_t), intent(in) :: rows, columns
    status = c_set_array(session, to_c_string(name), values, type, rows, columns)
  end function

  integer function freeride_run(session, plugin, values, type, rows, columns, options) &
      result(status)
    type(c_ptr), intent(in) :: session, values
    character(*), intent(in) :: plugin, options
    integer(c_int), intent(in) :: type
    integer(c_int64_t), intent(in) :: rows, columns
    status = c_run(session, to_c_string(plugin), values, type, rows, columns, to_c_string(options))
  end function

  integer function freeride_run_baskets(session, plugin, offsets, items, baskets, options) &
      result(status)
    type(c_ptr), intent(in) :: session, offsets, items
    character(*), intent(in) :: plugin, options
    integer(c_int64_t), intent(in) :: baskets
    status = c_run_baskets(session, to_c_string(plugin), offsets, items, baskets, &
                           to_c_string(options))
  end function

  integer function freeride_shape(session, name, rows, columns) result(status)
    type(c_ptr), intent(in) :: session
    character(*), intent(in) :: name
    integer(c_int64_t), intent(out) :: rows, columns
    status = c_shape(session, to_c_string(name), rows, columns)
  end function

  integer function freeride_read(session, name, buffer, type, capacity) result(status)
    type(c_ptr), intent(in) :: session, buffer
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: type
    integer(c_int64_t), intent(in) :: capacity
    status = c_read(session, to_c_string(name), buffer, type, capacity)
  end function

  integer function freeride_save(session, path) result(status)
    type(c_ptr), intent(in) :: session
    character(*), intent(in) :: path
    status = c_save(session, to_c_string(path))
  end function

  function freeride_error(session) result(text)
    type(c_ptr), intent(in) :: session
    character(strlen(c_error(session))) :: text
    character(kind=c_char), pointer :: characters(:)
    call c_f_pointer(c_error(session), characters, [len(text)])
    text = transfer(characters, text)
  end function

  pure function to_c_string(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, c_char) :: to_c_string
    to_c_string = trim(text) // c_null_char
  end function
end module
