/* What the kernel says about this process. */
#ifndef PROCESS_H
#define PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

int count_descriptors(void);
int64_t resident_kb(void);

/* These two go by the start of a thread's name. */
int count_threads(const char *name);
pid_t find_thread(const char *name); /* 0 if there is none */

bool thread_is_alive(pid_t thread);
bool thread_blocks(pid_t thread, int signal_number);

#endif
