/* The heap, against a sorted array. */
#include <stdlib.h>

#include "harness.h"
#include "heap.h"

enum { NODES = 200 };

static anp_heap heap;
static anp_node nodes[NODES];
static bool present[NODES];

static unsigned below(unsigned limit)
{
    static uint32_t state = 1;
    state = (state * 1664525U) + 1013904223U;
    return (state >> 16U) % limit;
}

static void toggle(size_t index)
{
    if (present[index]) {
        anp_heap_remove(&heap, &nodes[index]);
    } else {
        anp_heap_insert(&heap, &nodes[index], below(NODES)); /* few enough for there to be ties */
    }
    present[index] = !present[index];
}

static int ascending(const void *left, const void *right)
{
    return (int)(*(const int64_t *)left - *(const int64_t *)right);
}

static size_t sort_priorities(int64_t sorted[static NODES])
{
    size_t count = 0;
    for (size_t i = 0; i < NODES; i++) {
        if (present[i]) {
            sorted[count++] = nodes[i].priority;
        }
    }
    qsort(sorted, count, sizeof *sorted, ascending);
    return count;
}

TEST(the_least_comes_first_whatever_was_inserted_and_removed)
{
    for (int round = 0; round < 1000; round++) {
        for (unsigned changes = below(NODES); changes > 0; changes--) {
            toggle(below(NODES));
        }
        int64_t sorted[NODES];
        size_t count = sort_priorities(sorted);
        size_t taken = round % 10 == 0 ? count : count / 4;
        for (size_t i = 0; i < taken; i++) {
            CHECK(heap.top && present[heap.top - nodes]);
            CHECK_EQUAL(heap.top->priority, sorted[i]);
            toggle((size_t)(heap.top - nodes));
        }
        CHECK_EQUAL(heap.top == NULL, taken == count);
    }
}
