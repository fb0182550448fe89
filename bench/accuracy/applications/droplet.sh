#!/bin/bash
# The energy and gradient of a droplet of $1 water molecules, by tight binding.
set -eu
awk -v n="$1" 'BEGIN {
    srand(1)
    side = int(n ^ (1 / 3) + 0.999)
    print 3 * n "\ndroplet"
    for (i = 0; i < n; i++) {
        x = 3.1 * (i % side); y = 3.1 * (int(i / side) % side); z = 3.1 * int(i / side / side)
        turn = 6.283 * rand()
        print "O", x, y, z
        print "H", x + 0.757 * cos(turn), y + 0.757 * sin(turn), z + 0.586 * (-1) ^ i
        print "H", x - 0.757 * cos(turn), y - 0.757 * sin(turn), z + 0.586 * (-1) ^ i
    }
}' >droplet.xyz
ulimit -s unlimited
xtb droplet.xyz --grad --norestart
