/* What the tests use of the system. They are written for POSIX, and run on Linux and, with MinGW's
 * pthreads, on Windows. system_linux.c and system_windows.c implement this and process.h. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

/* Real time, unless paused_time.c stands in for it. */
int64_t now_ms(void);
void sleep_us(int64_t microseconds);

int64_t thread_cpu_ns(void);
void name_this_thread(const char *name);
bool becomes_readable(int descriptor, int64_t within_ms);
bool is_inherited_by_programs(int descriptor);

/* A new, empty folder. The path is valid until the next call. */
const char *make_temporary_folder(void);
void remove_folder(const char *path); /* with all that is in it */

#ifndef _WIN32

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define PRINTF_STYLE printf

#else

#define PRINTF_STYLE gnu_printf

pid_t gettid(void);
#undef rand_r                    /* MinGW's ignores the seed */
int rand_r(unsigned *seed);
#define alarm(seconds) ((void)0) /* ctest's timeout ends a test that hangs */

/* The rest only lets the tests compile that are skipped here. A call fails the test. */
int absent(const char *name, ...);
#define fork() absent("fork")
#define waitpid(...) absent("waitpid", __VA_ARGS__)
#define getrlimit(resource, limit) absent("getrlimit", limit)
#define setrlimit(resource, ...) absent("setrlimit", __VA_ARGS__)
#define epoll_create1(flags) absent("epoll_create1")
#define epoll_ctl(epoll, operation, ...) absent("epoll_ctl", epoll, __VA_ARGS__)
#define epoll_wait(...) absent("epoll_wait", __VA_ARGS__)
#define sigaction(...) absent("sigaction", __VA_ARGS__)
#define sigemptyset(set) absent("sigemptyset", set)
#define sigaddset(...) absent("sigaddset", __VA_ARGS__)
#undef pthread_sigmask
#define pthread_sigmask(how, ...) absent("pthread_sigmask", __VA_ARGS__)
enum { SIGUSR1, SIGUSR2, EPOLLIN, EPOLLET };
typedef int sigset_t;
struct sigaction {
    void (*sa_handler)(int);
};
struct rlimit {
    int rlim_cur, rlim_max;
};
struct epoll_event {
    uint32_t events;
};

#endif

#endif
