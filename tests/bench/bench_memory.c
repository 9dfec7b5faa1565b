/* The memory that a pool takes. Its resources are NULL pointers, so all of it is the pool's own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <anypool.h>

#include "heap_meter.h"
#include "report.h"

#define LARGEST_POOL 1000000U
#define CYCLES 1000000U

static bool create_nothing(void *context, void **resource, anypool_error *error)
{
    (void)context;
    (void)error;
    *resource = NULL;
    return true;
}

static anypool *open_empty(uint32_t max_size)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create = create_nothing;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = max_size;

    anypool *pool;
    anypool_error error;
    if (anypool_open(&factory, &options, &pool, &error) != ANYPOOL_OK) {
        bench_fail(error.message);
    }
    return pool;
}

static void fill(anypool *pool, uint32_t resources)
{
    anypool_error error;
    if (anypool_resize(pool, resources, LARGEST_POOL, &error) != ANYPOOL_OK ||
        anypool_wait_ready(pool, ANYPOOL_DEFAULT, &error) != ANYPOOL_OK) {
        bench_fail(error.message);
    }
}

static double resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    bench_require(file && fgets(line, sizeof line, file), "cannot read /proc/self/statm");
    (void)fclose(file);
    const char *second_field = line + strcspn(line, " ");
    return strtod(second_field, NULL) * (double)sysconf(_SC_PAGESIZE);
}

static void print_figure(const char *name, double figure, bench_bound bound, double target)
{
    printf("  %-36s%8.1f", name, figure);
    bench_print_verdict(figure, bound, target);
}

static void measure_empty_pool(void)
{
    size_t heap_before = heap_bytes();
    double resident_before = resident_bytes();
    anypool *pool = open_empty(LARGEST_POOL);
    double heap = (double)(heap_bytes() - heap_before);
    double resident = resident_bytes() - resident_before;
    anypool_free(pool);

    printf("Kilobytes for an empty pool with max_size %u\n", LARGEST_POOL);
    print_figure("heap", heap / 1e3, BENCH_UNDER, 1000);
    print_figure("resident, with code and stack", resident / 1e3, BENCH_UNDER, 1000);
}

/* The cost peaks wherever the pool has just allocated. Growing in small steps, and charging each
 * step's memory to its first count, misses no peak and assumes nothing of the pool's layout. */
static void measure_resources(void)
{
    printf("\nHeap bytes a resource, at the worst count in each range\n");
    anypool *pool = open_empty(LARGEST_POOL);
    size_t empty_bytes = heap_bytes();
    uint32_t count = 0;
    for (uint32_t limit = 10; limit <= LARGEST_POOL; limit *= 10) {
        double worst = 0;
        uint32_t worst_count = 0;
        while (count < limit) {
            uint32_t first = count + 1;
            uint32_t last = first + (first / 1000);
            count = last < limit ? last : limit;
            fill(pool, count);
            double each = (double)(heap_bytes() - empty_bytes) / first;
            if (each > worst) {
                worst = each;
                worst_count = first;
            }
        }
        char name[48];
        (void)snprintf(name, sizeof name, "up to %u: at %u", limit, worst_count);
        print_figure(name, worst, BENCH_AT_MOST, 256);
    }
    anypool_free(pool);
}

static void measure_fast_path(void)
{
    anypool *pool = open_empty(LARGEST_POOL);
    fill(pool, 8);
    size_t before = heap_allocations();
    bench_require(before > 0, "the heap meter is not linked in");
    for (unsigned cycle = 0; cycle < CYCLES; cycle++) {
        anypool_lease lease;
        bench_require(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, NULL) == ANYPOOL_OK &&
                          anypool_release(pool, lease) == ANYPOOL_OK,
                      "a cycle failed");
    }
    size_t allocations = heap_allocations() - before;
    anypool_free(pool);

    printf("\nAllocations\n");
    print_figure("in a million acquires and releases", (double)allocations, BENCH_AT_MOST, 0);
}

int main(void)
{
    /* First, while the library's pages are not yet resident. */
    measure_empty_pool();
    measure_resources();
    measure_fast_path();
    bench_print_tally();
    return EXIT_SUCCESS;
}
