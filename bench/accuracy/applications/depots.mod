# Where to open depots for a number of towns: the linear relaxation.
param towns := {n};
set T := 1..towns;
param x{T} := Uniform(0, 100);
param y{T} := Uniform(0, 100);
param demand{T} := Uniform(5, 35);
param rent{T} := Uniform(600, 1400);
var opened{T} >= 0, <= 1;
var served{T, T} >= 0;
minimize cost: sum{d in T} rent[d] * opened[d]
    + sum{d in T, t in T} demand[t] * sqrt((x[d] - x[t])^2 + (y[d] - y[t])^2) * served[d, t];
s.t. whole{t in T}: sum{d in T} served[d, t] = 1;
s.t. linked{d in T, t in T}: served[d, t] <= opened[d];
s.t. room{d in T}: sum{t in T} demand[t] * served[d, t] <= 200 * opened[d];
end;
