#include "harness.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fixture.h"

static struct {
    const char *name;
    void (*run)(void);
    int line;
} tests[64];
static size_t test_count;

/* Why this system lacks each feature that it does. */
static const char *const lacks[FEATURE_COUNT] = {
#ifdef _WIN32
    [FORK] = "Windows has no fork",
    [SIGNALS] = "Windows has no signals",
    [CANCELLATION] = "Windows cannot cancel a thread",
    [EPOLL] = "Windows has no epoll",
    [DESCRIPTOR_LIMIT] = "Windows has no limit on descriptors to lower",
#elif defined(UNDER_QEMU)
    [FORK] = "qemu 7 aborts when a child that was forked among threads starts a thread",
#elif defined(ANP_PLAIN_POSIX)
    [THREAD_NAMES] = "POSIX cannot read the name of a thread that may have ended",
#else
    NULL,
#endif
};
static size_t skipped;

char failure_context[64];

static _Thread_local bool is_main_thread;
static int argument_count;
static char **arguments;

/* By line, since MinGW runs constructors from last to first. */
void register_test(const char *name, void (*run)(void), int line)
{
    CHECK(test_count < LENGTH(tests));
    size_t place = test_count++;
    for (; place > 0 && tests[place - 1].line > line; place--) {
        tests[place] = tests[place - 1];
    }
    tests[place].name = name;
    tests[place].run = run;
    tests[place].line = line;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    fprintf(stderr, "%s:%d: %s", file, line, failure_context);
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

bool skip_without(feature needed)
{
    if (lacks[needed]) {
        printf("    skipped: %s\n", lacks[needed]);
        skipped++;
    }
    return lacks[needed] != NULL;
}

bool on_main_thread(void)
{
    return is_main_thread;
}

void nap(void)
{
    sleep_us(500);
}

int main(int count, char **values)
{
    is_main_thread = true;
    argument_count = count;
    arguments = values;
    setvbuf(stdout, NULL, _IONBF, 0);
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far */
    const char *wanted = getenv("ANYPOOL_TEST");
    size_t begun = 0;
    for (size_t i = 0; i < test_count; i++) {
        if (!wanted || strstr(tests[i].name, wanted)) {
            puts(tests[i].name);
            set_up();
            tests[i].run();
            tear_down();
            begun++;
        }
    }
    printf("%zu passed, %zu skipped\n", begun - skipped, skipped);
    return begun > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
