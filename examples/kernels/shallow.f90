! Twenty steps of the linear shallow-water equations over an uneven bed, on a staggered N x N grid.
program shallow
  implicit none
  real(8), parameter :: dt = 0.05d0, gravity = 9.81d0
  real(8), allocatable :: height(:, :), depth(:, :), u(:, :), v(:, :)
  character(32) :: word
  integer :: n, i, j, step, status

  call get_command_argument(1, word)
  read (word, *, iostat=status) n
  if (status /= 0 .or. n < 1) error stop 'usage: shallow N'
  allocate (height(n, n), depth(n, n), u(0:n, n), v(n, 0:n))
  do j = 1, n
    do i = 1, n
      height(i, j) = mod(i + 3 * j, 17) / 100d0
      depth(i, j) = 1 + mod(2 * i + j, 7) / 10d0
    end do
  end do
  u = 0
  v = 0
  do step = 1, 20
    u(1:n - 1, :) = u(1:n - 1, :) - dt * gravity * (height(2:, :) - height(:n - 1, :))
    v(:, 1:n - 1) = v(:, 1:n - 1) - dt * gravity * (height(:, 2:) - height(:, :n - 1))
    height = height - dt * depth * (u(1:, :) - u(:n - 1, :) + v(:, 1:) - v(:, :n - 1))
  end do
  print *, sum(height**2)
end program shallow
