/* Six threads share two long-lived shells, and pay for no process start after the first two. */
#define _GNU_SOURCE

#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <anypool.h>

typedef struct shell {
    pid_t pid;
    int socket; /* its input and its output */
} shell;

/* Returns an errno value. */
static int spawn(shell *self)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return errno;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    char *arguments[] = {"sh", NULL};
    int failure = posix_spawn(&self->pid, "/bin/sh", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
    }
    self->socket = ends[0];
    return failure;
}

static bool create(void *context, void **resource, anypool_error *error)
{
    (void)context;
    shell *self = malloc(sizeof *self);
    error->code = self ? spawn(self) : ENOMEM;
    if (error->code) {
        snprintf(error->message, sizeof error->message, "cannot start sh (errno %d)", error->code);
        free(self);
        return false;
    }
    *resource = self;
    return true;
}

static void destroy(void *context, void *resource)
{
    (void)context;
    shell *self = resource;
    close(self->socket); /* it exits at the end of its input */
    waitpid(self->pid, NULL, 0);
    free(self);
}

/* Returns -1 if the shell has died. */
static long square(const shell *self, int number)
{
    char line[64];
    int length = snprintf(line, sizeof line, "echo $((%d * %d))\n", number, number);
    if (send(self->socket, line, (size_t)length, MSG_NOSIGNAL) != length) {
        return -1;
    }
    char reply[32] = "";
    return recv(self->socket, reply, sizeof reply - 1, 0) > 0 ? strtol(reply, NULL, 10) : -1;
}

static bool validate(void *context, void *resource, anypool_error *error)
{
    (void)context;
    (void)error;
    return square(resource, 2) == 4;
}

typedef struct task {
    anypool *pool;
    pthread_t thread;
    int number;
    long result;
} task;

static void *run(void *argument)
{
    task *self = argument;
    anypool_lease lease;
    anypool_error error;
    if (anypool_acquire(self->pool, ANYPOOL_DEFAULT, &lease, &error) != ANYPOOL_OK) {
        fprintf(stderr, "%s\n", error.message);
        return NULL;
    }
    self->result = square(lease.resource, self->number);
    if (self->result < 0) {
        anypool_discard(self->pool, lease);
    } else {
        anypool_release(self->pool, lease);
    }
    return NULL;
}

int main(void)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create = create;
    factory.destroy = destroy;
    factory.validate = validate;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.name = "shells";
    options.max_size = 2;

    anypool *pool;
    anypool_error error;
    if (anypool_open(&factory, &options, &pool, &error) != ANYPOOL_OK) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }

    enum { TASKS = 6 };
    task tasks[TASKS];
    int started = 0;
    for (; started < TASKS; started++) {
        tasks[started] = (task){.pool = pool, .number = started, .result = -1};
        if (pthread_create(&tasks[started].thread, NULL, run, &tasks[started]) != 0) {
            break;
        }
    }
    int correct = 0;
    for (int i = 0; i < started; i++) {
        pthread_join(tasks[i].thread, NULL);
        printf("%d squared is %ld\n", i, tasks[i].result);
        correct += tasks[i].result == (long)i * i;
    }

    anypool_close(pool, ANYPOOL_DEFAULT);
    anypool_free(pool);
    return correct == TASKS ? EXIT_SUCCESS : EXIT_FAILURE;
}
