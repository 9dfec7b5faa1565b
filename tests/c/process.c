#include "process.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

typedef struct field {
    char text[256];
} field;

/* Empty if the thread has ended. */
static field status_field(pid_t thread, const char *key)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", thread);
    field value = {""};
    FILE *file = fopen(path, "re");
    if (!file) {
        return value;
    }
    char line[sizeof value.text];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            snprintf(value.text, sizeof value.text, "%s", line + strlen(key));
        }
    }
    fclose(file);
    return value;
}

static glob_t list(const char *pattern)
{
    glob_t found;
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): it is unsafe only for a pattern with a tilde */
    CHECK_EQUAL(glob(pattern, GLOB_NOSORT, NULL, &found), 0);
    return found;
}

int count_descriptors(void)
{
    glob_t found = list("/proc/self/fd/*");
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

int64_t resident_kb(void)
{
    return strtoll(status_field(getpid(), "VmRSS:").text, NULL, 10);
}

static int match_threads(const char *name, pid_t *last)
{
    glob_t found = list("/proc/self/task/*");
    int count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        pid_t thread = (pid_t)strtol(strrchr(found.gl_pathv[i], '/') + 1, NULL, 10);
        if (strncmp(status_field(thread, "Name:\t").text, name, strlen(name)) == 0) {
            *last = thread;
            count++;
        }
    }
    globfree(&found);
    return count;
}

int count_threads(const char *name)
{
    pid_t last;
    return match_threads(name, &last);
}

pid_t find_thread(const char *name)
{
    pid_t last = 0;
    match_threads(name, &last);
    return last;
}

bool thread_is_alive(pid_t thread)
{
    return status_field(thread, "Name:").text[0] != '\0';
}

bool thread_blocks(pid_t thread, int signal_number)
{
    uint64_t mask = strtoull(status_field(thread, "SigBlk:").text, NULL, 16);
    return ((mask >> (unsigned)(signal_number - 1)) & 1U) != 0;
}
