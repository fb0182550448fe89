// The likeliest path of a hidden Markov model with K states through N observations.
#include <algorithm>
#include <vector>

#include "kernel.h"

constexpr long symbols = 20;

int main(int argc, char **argv) {
    const long n = argument(argc, argv, 1, "N K"), k = argument(argc, argv, 2, "N K");
    std::vector<float> transition(k * k), emission(k * symbols), cost(k), next(k);
    for (auto &value : transition)
        value = below(1000) / 100.0f;
    for (auto &value : emission)
        value = below(1000) / 100.0f;
    std::vector<int> before(n * k);
    for (long step = 0; step < n; step++) {
        const long seen = below(symbols);
        for (long to = 0; to < k; to++) {
            long best = 0;
            float least = cost[0] + transition[to];
            for (long from = 1; from < k; from++)
                if (const float through = cost[from] + transition[from * k + to]; through < least) {
                    least = through;
                    best = from;
                }
            next[to] = least + emission[to * symbols + seen];
            before[step * k + to] = best;
        }
        cost.swap(next);
    }
    long state = std::min_element(cost.begin(), cost.end()) - cost.begin(), sum = 0;
    for (long step = n - 1; step >= 0; step--) {
        sum += state;
        state = before[step * k + state];
    }
    printf("%ld\n", sum);
}
