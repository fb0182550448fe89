! Factors a diagonally dominant matrix of order N in place, one column update at a time.
program lu
  implicit none
  real(8), allocatable :: a(:, :)
  character(32) :: word
  integer :: n, i, j, k, status

  call get_command_argument(1, word)
  read (word, *, iostat=status) n
  if (status /= 0 .or. n < 1) error stop 'usage: lu N'
  allocate (a(n, n))
  do j = 1, n
    do i = 1, n
      a(i, j) = merge(4 * n, mod(i + 2 * j, 5), i == j)
    end do
  end do
  do k = 1, n - 1
    a(k + 1:, k) = a(k + 1:, k) / a(k, k)
    do j = k + 1, n
      do i = k + 1, n
        a(i, j) = a(i, j) - a(i, k) * a(k, j)
      end do
    end do
  end do
  print *, a(n, n)
end program lu
