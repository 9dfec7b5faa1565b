#include "jvm.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report.h"

#define LONGEST_LINE 128

struct bench_jvm {
    pid_t process;
    FILE *orders;
    FILE *answers;
};

static void read_line(bench_jvm *jvm, char line[LONGEST_LINE])
{
    bench_require(fgets(line, LONGEST_LINE, jvm->answers), "the JVM ended without an answer");
}

bench_jvm *bench_jvm_start(const char *kind)
{
    bench_jvm *jvm = malloc(sizeof *jvm);
    int orders[2];
    int answers[2];
    bench_require(jvm && pipe2(orders, O_CLOEXEC) == 0 && pipe2(answers, O_CLOEXEC) == 0,
                  "cannot make pipes");

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, orders[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, answers[1], STDOUT_FILENO);
    /* The collector with the best throughput, and a heap that need not grow. */
    char *command[] = {"java",    "-XX:+UseParallelGC", "-Xms256m", "-Xmx256m",
                       "JvmPool", (char *)kind,         NULL};
    bench_require(posix_spawnp(&jvm->process, command[0], &actions, NULL, command, environ) == 0,
                  "cannot run java");
    posix_spawn_file_actions_destroy(&actions);
    close(orders[0]);
    close(answers[1]);

    jvm->orders = fdopen(orders[1], "w");
    jvm->answers = fdopen(answers[0], "r");
    bench_require(jvm->orders && jvm->answers, "out of memory");
    char ready[LONGEST_LINE];
    read_line(jvm, ready);
    return jvm;
}

void bench_jvm_run(bench_jvm *jvm, unsigned size, const bench_load *load, bench_record *records)
{
    fprintf(jvm->orders, "%u %u %u %u\n", size, load->threads, load->hold_us, load->round_ms);
    bench_require(fflush(jvm->orders) == 0, "the JVM has gone");
    for (bench_record *each = records; each < records + load->threads; each++) {
        char line[LONGEST_LINE];
        read_line(jvm, line);
        char *rest = line;
        each->cycles = strtoll(rest, &rest, 10);
        each->worst_wait = strtoll(rest, &rest, 10);
        each->began_at = strtoll(rest, &rest, 10);
        each->ended_at = strtoll(rest, &rest, 10);
        bench_require(*rest == '\n', line);
    }
}

void bench_jvm_stop(bench_jvm *jvm)
{
    int status;
    fclose(jvm->orders);
    bench_require(waitpid(jvm->process, &status, 0) == jvm->process && status == 0,
                  "the JVM failed");
    fclose(jvm->answers);
    free(jvm);
}
