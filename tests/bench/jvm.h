/* A Java pool in a process of its own, which runs a round when asked and sleeps in between.
 * JvmPool.java is the other end. */
#ifndef BENCH_JVM_H
#define BENCH_JVM_H

#include "harness.h"

typedef struct bench_jvm bench_jvm;

/* 'kind' is a name that JvmPool.java knows, and CLASSPATH must lead to that class and the pools.
 * Returns when the JVM has warmed up. */
bench_jvm *bench_jvm_start(const char *kind);

/* Fills in a record for each thread. */
void bench_jvm_run(bench_jvm *jvm, unsigned size, const bench_load *load, bench_record *records);

void bench_jvm_stop(bench_jvm *jvm);

#endif
