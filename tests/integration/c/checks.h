/* The core's test harness. In place of its fixture, each test here must close every descriptor that
 * it opened. */
#ifndef TEST_CHECKS_H
#define TEST_CHECKS_H

#include "harness.h"

#define CHECK_TEXT(actual, expected) check_text(__FILE__, __LINE__, actual, expected)

void check_text(const char *file, int line, const char *actual, const char *expected);

#endif
