#include "harness.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "fixture.h"

static struct {
    const char *name;
    void (*run)(void);
} tests[64];
static size_t test_count;

static int argument_count;
static char **arguments;

void register_test(const char *name, void (*run)(void))
{
    CHECK(test_count < LENGTH(tests));
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    fprintf(stderr, "%s:%d: ", file, line);
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    abort();
}

void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected) {
        fail_at(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
    }
}

void check_contains(const char *file, int line, const char *text, const char *part)
{
    if (!strstr(text, part)) {
        fail_at(file, line, "\"%s\" does not contain \"%s\"", text, part);
    }
}

int64_t argument(int position, int64_t fallback)
{
    if (position >= argument_count) {
        return fallback;
    }
    char *end;
    int64_t number = strtoll(arguments[position], &end, 10);
    if (*end || number < 1) {
        FAIL("\"%s\" is not a positive number", arguments[position]);
    }
    return number;
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now); /* some tests tamper with the monotonic clocks */
    return (now.tv_sec * SECOND) + (now.tv_nsec / 1000000);
}

void sleep_us(int64_t microseconds)
{
    nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

void nap(void)
{
    sleep_us(500);
}

int main(int count, char **values)
{
    argument_count = count;
    arguments = values;
    setvbuf(stdout, NULL, _IONBF, 0);
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far */
    const char *wanted = getenv("ANYPOOL_TEST");
    size_t passed = 0;
    for (size_t i = 0; i < test_count; i++) {
        if (!wanted || strstr(tests[i].name, wanted)) {
            puts(tests[i].name);
            set_up();
            tests[i].run();
            tear_down();
            passed++;
        }
    }
    printf("%zu passed\n", passed);
    return passed > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
