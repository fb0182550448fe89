! Three steps of N soft spheres in a periodic box, with neighbours found through linked cells.
program celllist
  implicit none
  real(8), allocatable :: x(:, :), v(:, :)
  integer, allocatable :: head(:, :, :), next(:)
  real(8) :: d(3)
  character(32) :: word
  integer :: n, side, step, i, j, near, c(3), status

  call get_command_argument(1, word)
  read (word, *, iostat=status) n
  if (status /= 0 .or. n < 1) error stop 'usage: celllist N'
  side = max(3, nint(n**(1 / 3d0)))
  allocate (x(3, n), v(3, n), next(n), head(0:side - 1, 0:side - 1, 0:side - 1))
  call random_init(repeatable=.true., image_distinct=.false.)
  call random_number(x)
  x = side * x
  v = 0
  do step = 1, 3
    head = 0
    do i = 1, n
      c = min(int(x(:, i)), side - 1)
      next(i) = head(c(1), c(2), c(3))
      head(c(1), c(2), c(3)) = i
    end do
    do i = 1, n
      do near = 0, 26
        c = modulo(int(x(:, i)) + [mod(near, 3), mod(near / 3, 3), near / 9] - 1, side)
        j = head(c(1), c(2), c(3))
        do while (j /= 0)
          d = x(:, i) - x(:, j)
          where (abs(d) > side / 2d0) d = d - sign(real(side, 8), d)
          if (sum(d**2) < 1) v(:, i) = v(:, i) + 0.1d0 * (1 - sum(d**2)) * d
          j = next(j)
        end do
      end do
    end do
    x = modulo(x + 0.1d0 * v, real(side, 8))
  end do
  print *, sum(v**2)
end program celllist
