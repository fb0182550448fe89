/* Joins 4 N orders to N customers through a chained hash table, and sums the sales by region. */
#include "kernel.h"

struct customer {
    uint32_t key, region;
    struct customer *next;
};

struct order {
    uint32_t key, amount;
};

static long bucket(uint32_t key, long buckets) {
    return (key * 0x9E3779B97F4A7C15u >> 32) % buckets;
}

int main(int argc, char **argv) {
    long n = argument(argc, argv, 1, "N"), sales[16] = {0};
    struct customer *customers = zeroed(n, sizeof *customers), **heads = zeroed(n, sizeof *heads);
    struct order *orders = zeroed(4 * n, sizeof *orders);
    for (long i = 0; i < n; i++)
        customers[i] = (struct customer){below(2 * n), below(16), NULL};
    for (long i = 0; i < 4 * n; i++)
        orders[i] = (struct order){below(2 * n), below(1000)};
    for (struct customer *c = customers; c < customers + n; c++) {
        struct customer **head = &heads[bucket(c->key, n)];
        c->next = *head;
        *head = c;
    }
    for (struct order *o = orders; o < orders + 4 * n; o++)
        for (struct customer *c = heads[bucket(o->key, n)]; c; c = c->next)
            if (c->key == o->key)
                sales[c->region] += o->amount;
    printf("%ld\n", sales[0] + sales[15]);
}
