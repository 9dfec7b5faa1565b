#include "checks.h"

#include <string.h>

#include "fixture.h"
#include "process.h"

static int descriptors_before;

void set_up(void)
{
    descriptors_before = count_descriptors();
}

void tear_down(void)
{
    EVENTUALLY(count_descriptors() <= descriptors_before);
}

void check_text(const char *file, int line, const char *actual, const char *expected)
{
    if (strcmp(actual, expected) != 0) {
        fail_at(file, line, "got \"%s\", not \"%s\"", actual, expected);
    }
}
