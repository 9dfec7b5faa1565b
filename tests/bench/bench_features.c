/* The rows for C in the table that bench_features.py prints.
 *
 *     CLASSPATH=... bench_features [TEXT]
 *
 * With TEXT, only the rows that have it in their names are run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jvm.h"
#include "ours.h"
#include "peers.h"
#include "report.h"

typedef struct row {
    const char *name;
    const bench_contender *own;
    const char *jvm_pool; /* the yardstick, in place of apr_reslist */
    double at_most;       /* the target at the first size; 0 for none */
} row;

/* Returns the cost over the yardstick's. */
static double print_figures(const bench_contender *own, const bench_contender *yardstick,
                            unsigned size)
{
    bench_entry entries[] = {{.contender = own, .size = size},
                             {.contender = yardstick, .size = size}};
    bench_load load = {.threads = 1, .rounds = 7, .round_ms = yardstick->jvm ? 100 : 15};
    bench_compare(&load, entries, BENCH_COUNT(entries));
    double cost = 1 / entries[1].ratio[BENCH_THROUGHPUT];
    printf(" %.3f | %.2fx |", bench_nanoseconds_a_cycle(&entries[0]) / 1000, cost);
    return cost;
}

static void print_row(const row *self)
{
    bench_contender commons = {.name = "Commons Pool 2"};
    commons.jvm = self->jvm_pool ? bench_jvm_start(self->jvm_pool) : NULL;
    const bench_contender *yardstick = commons.jvm ? &commons : &reslist;
    printf("| %s | %s |", self->name, yardstick->name);
    double cost = print_figures(self->own, yardstick, 8);
    print_figures(self->own, yardstick, 80);
    if (self->at_most > 0) {
        printf(" at most %gx: %s", self->at_most, cost <= self->at_most ? "met" : "MISSED");
    }
    printf(" |\n");
    if (commons.jvm) {
        bench_jvm_stop(commons.jvm);
    }
}

int main(int count, char **arguments)
{
    static const row rows[] = {
        {"C: a lease", &ours, NULL, 0},
        {"C: `reset`", &ours_resetting, NULL, 0},
        {"C: a check, inline", &ours_validating_inline, NULL, 0},
        {"C: a check, on a worker", &ours_validating, NULL, 0},
        {"C: a discard, inline", &ours_discarding_inline, "commons-discarding", 1.5},
        {"C: `max_uses`", &ours_counting_uses, NULL, 0},
        {"C: `spread`", &ours_spreading, NULL, 0},
        {"C: `max_shares`", &ours_sharing, NULL, 0},
        {"C: a key", &ours_keyed, NULL, 0},
        {"C: items", &ours_of_items, NULL, 0},
        {"C: two items at once", &ours_of_two_items, NULL, 0},
        {"C: through an event loop", &ours_through_loop, NULL, 0},
    };
    for (size_t i = 0; i < BENCH_COUNT(rows); i++) {
        if (count < 2 || strstr(rows[i].name, arguments[1])) {
            print_row(&rows[i]);
        }
    }
    return EXIT_SUCCESS;
}
