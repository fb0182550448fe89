! The QR factors of a random matrix of order N, by the modified Gram-Schmidt process.
program gramschmidt
  implicit none
  real(8), allocatable :: q(:, :), r(:, :)
  character(32) :: word
  integer :: n, j, k, status

  call get_command_argument(1, word)
  read (word, *, iostat=status) n
  if (status /= 0 .or. n < 1) error stop 'usage: gramschmidt N'
  allocate (q(n, n), r(n, n))
  call random_init(repeatable=.true., image_distinct=.false.)
  call random_number(q)
  r = 0
  do k = 1, n
    r(k, k) = sqrt(sum(q(:, k)**2))
    q(:, k) = q(:, k) / r(k, k)
    do j = k + 1, n
      r(k, j) = dot_product(q(:, k), q(:, j))
      q(:, j) = q(:, j) - r(k, j) * q(:, k)
    end do
  end do
  print *, sum(r)
end program gramschmidt
