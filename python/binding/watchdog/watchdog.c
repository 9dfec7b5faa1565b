/* Runs one program for anypool.process, and kills it and its descendants when it or its owner ends.
 *
 * Usage: _watchdog OWNER_PID SOCKET PATH ARGV0 [ARGUMENT...]
 *
 * The program gets the watchdog's stdin and stdout. The watchdog drains the program's stderr.
 *
 * From the owner, a byte on the socket asks for SIGTERM, and the end of the stream for SIGKILL.
 * The watchdog sends an int at the start: the program's pid, or minus the errno of its failure.
 * When all are dead it sends a `report`.
 *
 * It signals only children that it has not reaped, so no pid can have been reused. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

// NOLINTBEGIN(concurrency-mt-unsafe): this program has one thread

static pid_t program; /* 0 once it has been reaped */
static int control;
static int errors; /* the program's stderr, or -1 after its end */

static struct {
    int returncode; /* as in Python's subprocess */
    char stderr_tail[1000];
} report;
static size_t tail_size;

#if defined(__linux__) && !defined(ANP_PLAIN_POSIX)
#include <sys/prctl.h>

static const struct timespec *const CHECK_OWNER_EVERY = NULL;

static void signal_at_parents_death(int number)
{
    prctl(PR_SET_PDEATHSIG, (long)number);
}

static bool adopt_orphans(void)
{
    return prctl(PR_SET_CHILD_SUBREAPER, 1L) == 0;
}

/* Returns whether there was a child that could be signalled. */
static bool kill_children(void)
{
    bool signalled = false;
    DIR *all = opendir("/proc");
    if (!all) {
        return program && kill(program, SIGKILL) == 0;
    }
    for (const struct dirent *entry = readdir(all); entry; entry = readdir(all)) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        siginfo_t unused;
        bool is_child = pid > 0 && waitid(P_PID, pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
        if (is_child && kill(pid, SIGKILL) == 0) {
            signalled = true;
        }
    }
    closedir(all);
    return signalled;
}
#else
/* The owner's death does not end the stream if a forked child has a copy of the socket. */
static const struct timespec *const CHECK_OWNER_EVERY = &(const struct timespec){.tv_sec = 1};

static void signal_at_parents_death(int number)
{
    (void)number;
}

static bool adopt_orphans(void)
{
    return true;
}

static bool kill_children(void)
{
    return program && kill(program, SIGKILL) == 0;
}
#endif

static void wake_up(int number)
{
    (void)number;
}

/* All signals stay blocked, so that only SIGKILL can end the watchdog before its work is done. */
static void block_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake_up}, NULL);
}

/* Sleeps until a descriptor is readable, SIGCHLD comes or the time has passed. */
static bool sleep_until_readable(fd_set *descriptors, const struct timespec *limit)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGCHLD);
    return pselect(FD_SETSIZE, descriptors, NULL, NULL, limit, &blocked) > 0;
}

static bool open_pipe(int ends[2])
{
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

/* Returns only if it fails. */
static void become_program(char **command, int stderr_end, pid_t watchdog)
{
    sigset_t none;
    sigemptyset(&none);
    signal_at_parents_death(SIGKILL);
    if (getppid() == watchdog && setpgid(0, 0) == 0 && dup2(stderr_end, STDERR_FILENO) >= 0) {
        sigprocmask(SIG_SETMASK, &none, NULL);
        // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the owner chooses the program
        execv(command[0], command + 1);
    }
}

/* Returns 0, or an errno. */
static int start(char **command)
{
    int stderr_pipe[2];
    int failure_pipe[2];
    if (!adopt_orphans() || !open_pipe(stderr_pipe) || !open_pipe(failure_pipe)) {
        return errno;
    }
    pid_t watchdog = getpid();
    pid_t child = fork();
    if (child < 0) {
        return errno;
    }
    if (child == 0) {
        become_program(command, stderr_pipe[1], watchdog);
        int failure = errno;
        _exit(write(failure_pipe[1], &failure, sizeof failure) < 0);
    }
    program = child;
    errors = stderr_pipe[0];
    fcntl(errors, F_SETFL, O_NONBLOCK);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    close(stderr_pipe[1]);
    close(failure_pipe[1]);
    int failure = 0;
    return read(failure_pipe[0], &failure, sizeof failure) < 0 ? errno : failure;
}

static void drain_stderr(void)
{
    static char text[sizeof report.stderr_tail + 65536]; /* the tail so far, and a full pipe */
    ssize_t got = read(errors, text + tail_size, sizeof text - tail_size);
    if (got == 0) {
        errors = -1;
    } else if (got > 0) {
        size_t size = tail_size + (size_t)got;
        tail_size = size < sizeof report.stderr_tail ? size : sizeof report.stderr_tail;
        memmove(text, text + size - tail_size, tail_size);
        memcpy(report.stderr_tail, text, tail_size);
    }
}

/* Reaps adopted orphans, but not the program: its pid must go on naming its process group. */
static bool program_has_ended(void)
{
    for (;;) {
        siginfo_t ended = {0};
        waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
        if (ended.si_pid == 0 || ended.si_pid == program) {
            return ended.si_pid == program;
        }
        waitpid(ended.si_pid, NULL, 0);
    }
}

/* Returns when it is time to kill. */
static void watch(pid_t owner)
{
    /* This comes also when only the owner's thread ends, so it is no more than a cue to look. */
    signal_at_parents_death(SIGCHLD);
    while (getppid() == owner && !program_has_ended()) {
        fd_set readable;
        FD_ZERO(&readable);
        FD_SET(control, &readable);
        if (errors >= 0) {
            FD_SET(errors, &readable);
        }
        if (!sleep_until_readable(&readable, CHECK_OWNER_EVERY)) {
            continue;
        }
        if (errors >= 0 && FD_ISSET(errors, &readable)) {
            drain_stderr();
        }
        if (FD_ISSET(control, &readable)) {
            char request;
            if (read(control, &request, 1) != 1) {
                return;
            }
            kill(program, SIGTERM);
        }
    }
}

/* Returns whether any child is left. */
static bool reap(void)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == program) {
            report.returncode = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
            program = 0;
        }
    }
    return pid == 0;
}

/* Each death makes the watchdog the parent of the next generation. */
static void kill_all(void)
{
    if (program) {
        kill(-program, SIGKILL);
    }
    while (reap() && kill_children()) {
        sleep_until_readable(NULL, &(struct timespec){.tv_nsec = 10000000});
    }
}

int main(int count, char **arguments)
{
    if (count < 5) {
        return EXIT_FAILURE;
    }
    block_signals();
    pid_t owner = (pid_t)strtol(arguments[1], NULL, 10);
    int given = (int)strtol(arguments[2], NULL, 10);
    control = fcntl(given, F_DUPFD_CLOEXEC, 0); /* a number that is low enough for an fd_set */
    close(given);

    int failure = start(arguments + 3);
    /* Otherwise a `pkill -f` that is meant for the program would hit the watchdog too. */
    for (int i = 3; i < count; i++) {
        memset(arguments[i], 0, strlen(arguments[i]));
    }
    int started = failure ? -failure : program;
    if (write(control, &started, sizeof started) > 0 && !failure) {
        watch(owner);
    }
    kill_all();
    if (failure || program) { /* a program that has become another user cannot be killed */
        return EXIT_FAILURE;
    }
    drain_stderr();
    return write(control, &report, sizeof report.returncode + tail_size) < 0;
}

// NOLINTEND(concurrency-mt-unsafe)
