-- Five generations of Conway's Life on a periodic N x N board. Prints the number of live cells.
local n = assert(math.tointeger(tonumber(arg[1] or "")), "usage: life.lua N")
math.randomseed(1)

local board = {}
for y = 1, n do
  board[y] = {}
  for x = 1, n do board[y][x] = math.random(0, 1) end
end

local alive
for _ = 1, 5 do
  local born = {}
  alive = 0
  for y = 1, n do
    local above, row, below, new = board[(y - 2) % n + 1], board[y], board[y % n + 1], {}
    for x = 1, n do
      local left, right = (x - 2) % n + 1, x % n + 1
      local around = above[left] + above[x] + above[right] + row[left] + row[right]
        + below[left] + below[x] + below[right]
      new[x] = (around == 3 or around == 2 and row[x] == 1) and 1 or 0
      alive = alive + new[x]
    end
    born[y] = new
  end
  board = born
end
print(alive)
