/* Registers tests, runs them in the order written, and stops at the first failed check.
 * ANYPOOL_TEST=text in the environment runs only the tests with that text in their names. */
#ifndef HARNESS_H
#define HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "needs.h"
#include "system.h"

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
/* For waits that ought to succeed. No load on the machine should use it up. */
#define PATIENCE (20 * SECOND)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        register_test(#name, name, __LINE__);                                                      \
    }                                                                                              \
    static void name(void)

/* Checks may be made on any thread. */
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQUAL(actual, expected)                                                              \
    check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)

/* Waits for what another thread is about to bring about. In paused time, the sleep of 0 has the
 * other threads do all that they can before each look. */
#define EVENTUALLY(condition)                                                                      \
    for (int64_t give_up_at = now_ms() + PATIENCE; sleep_us(0), !(condition); nap()) {             \
        if (now_ms() > give_up_at) {                                                               \
            FAIL("%s never came true", #condition);                                                \
        }                                                                                          \
    }

/* Printed before the message of a failure. */
extern char failure_context[64];

void register_test(const char *name, void (*run)(void), int line);
_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(PRINTF_STYLE, 3, 4)));
void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_contains(const char *file, int line, const char *text, const char *part);

/* A number from the command line, counting from 1. */
int64_t argument(int position, int64_t fallback);

bool on_main_thread(void);
void nap(void);

#endif
