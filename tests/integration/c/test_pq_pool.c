/* A pool of connections under load, and after its server has had trouble. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pq_kit.h"

enum { MAX_SIZE = 4, MAX_BORROWERS = 32, TURNS = 20 };

typedef struct borrower {
    pthread_t thread;
    anypool *pool;
    const char *sql;
    int failures;
    int largest_answer;
} borrower;

static void *take_turns(void *argument)
{
    borrower *self = argument;
    for (int turn = 0; turn < TURNS; turn++) {
        anypool_lease lease;
        anypool_error error = {0};
        anypool_acquire(self->pool, ANYPOOL_DEFAULT, &lease, &error);
        CHECK_TEXT(error.message, "");
        PGresult *result = PQexec(lease.resource, self->sql);
        if (PQntuples(result) == 1) {
            int answer = (int)strtol(PQgetvalue(result, 0, 0), NULL, 10);
            self->largest_answer = answer > self->largest_answer ? answer : self->largest_answer;
        } else {
            self->failures++;
        }
        PQclear(result);
        CHECK_EQUAL(anypool_release(self->pool, lease), ANYPOOL_OK);
    }
    return NULL;
}

/* Returns the largest number that 'sql' gave. */
static int run_borrowers(anypool *pool, int count, const char *sql, int failures_allowed_each)
{
    borrower borrowers[MAX_BORROWERS];
    for (borrower *each = borrowers; each < borrowers + count; each++) {
        *each = (borrower){.pool = pool, .sql = sql};
        CHECK_EQUAL(pthread_create(&each->thread, NULL, take_turns, each), 0);
    }
    int largest = 0;
    for (borrower *each = borrowers; each < borrowers + count; each++) {
        pthread_join(each->thread, NULL);
        CHECK(each->failures <= failures_allowed_each);
        largest = each->largest_answer > largest ? each->largest_answer : largest;
    }
    return largest;
}

TEST(the_server_sees_at_most_max_size_sessions_and_then_min_idle)
{
    static const char count_sessions[] =
        "SELECT count(*), pg_sleep(0.002) FROM pg_stat_activity WHERE application_name = 'load'";
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = MAX_SIZE;
    options.min_idle = 2;
    options.max_uses = 25; /* so that sessions come and go at the cap */
    options.clock = anypool_clock_new();
    text conninfo = textf("%s application_name=load", postgres_address());
    anypool *pool = open_pq_pool(conninfo.chars, NULL, &options);

    CHECK(run_borrowers(pool, MAX_BORROWERS, count_sessions, 0) <= MAX_SIZE);

    anypool_lease leases[MAX_SIZE];
    for (int i = 0; i < MAX_SIZE; i++) {
        CHECK_EQUAL(anypool_acquire(pool, ANYPOOL_DEFAULT, &leases[i], NULL), ANYPOOL_OK);
    }
    CHECK_TEXT(query_as_admin(count_sessions).chars, "4");
    for (int i = 0; i < MAX_SIZE; i++) {
        anypool_release(pool, leases[i]);
    }
    CHECK_EQUAL(anypool_clock_advance(options.clock, options.idle_timeout_ms), ANYPOOL_OK);
    CHECK_TEXT(query_as_admin(count_sessions).chars, "2");
    close_pq_pool(pool);
    CHECK_TEXT(query_as_admin(count_sessions).chars, "0");
    anypool_clock_free(options.clock);
}

static const char first_password[] = "first-Secret";
static _Atomic(const char *) vault = first_password;

static bool read_vault(void *context, char *password, size_t size, anypool_error *error)
{
    (void)context;
    (void)error;
    return snprintf(password, size, "%s", atomic_load(&vault)) > 0;
}

static void set_password(const char *password)
{
    order("postgres set_password %s", password);
    atomic_store(&vault, password);
}

/* With 'check_first' it validates before every lease, so no query need fail. Without, it never does
 * until it has seen a failure: the worst case. */
static anypool *open_full_pool(const char *address, uint32_t size, bool check_first)
{
    anypool_pq_options pq_options = ANYPOOL_PQ_OPTIONS_INIT;
    pq_options.command_timeout_ms = SHORT_TIMEOUT_MS;
    pq_options.get_password = read_vault;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.min_idle = options.max_size = size;
    options.validate_after_ms = check_first ? 0 : ANYPOOL_NEVER;
    return open_pq_pool(address, &pq_options, &options);
}

static void check_recovery(const char *address, void (*trouble)(anypool *), bool check_first)
{
    anypool *pool = open_full_pool(address, MAX_SIZE, check_first);
    run_borrowers(pool, MAX_SIZE, "SELECT 1", 0);

    trouble(pool);

    CHECK_EQUAL(run_borrowers(pool, 2, "SELECT 1", check_first ? 0 : 1), 1);
    CHECK_EQUAL(run_borrowers(pool, 2 * MAX_SIZE, "SELECT 1", 0), 1);
    close_pq_pool(pool);
    order("postgres thaw");
    set_password(first_password);
}

static void restart_postgres(anypool *pool)
{
    (void)pool;
    order("postgres restart");
}

static void restart_pgbouncer(anypool *pool)
{
    (void)pool;
    order("pgbouncer restart");
}

static void terminate_backends(anypool *pool)
{
    (void)pool;
    terminate_sessions();
}

static void change_password(anypool *pool)
{
    set_password("second-Secret");
    terminate_backends(pool); /* or the old sessions would serve on */
}

/* The pool lends next what was used last. */
static void freeze_next_backend(anypool *pool)
{
    anypool_lease lease;
    CHECK_EQUAL(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, NULL), ANYPOOL_OK);
    order("postgres freeze_backend %s", query(lease.resource, "SELECT pg_backend_pid()").chars);
    anypool_release(pool, lease);
}

static void check_recovery_both_ways(const char *address, void (*trouble)(anypool *))
{
    check_recovery(address, trouble, true);
    check_recovery(address, trouble, false);
}

TEST(the_pool_recovers_from_a_restart)
{
    check_recovery_both_ways(postgres_address(), restart_postgres);
}

TEST(the_pool_recovers_from_terminated_backends)
{
    check_recovery_both_ways(postgres_address(), terminate_backends);
}

TEST(the_pool_recovers_from_a_change_of_password)
{
    check_recovery_both_ways(postgres_address(), change_password);
}

TEST(the_pool_recovers_from_a_frozen_backend)
{
    check_recovery(postgres_address(), freeze_next_backend, true);
}

TEST(the_pool_recovers_from_a_restart_of_or_behind_pgbouncer)
{
    check_recovery_both_ways(pgbouncer_address(), restart_pgbouncer);
    check_recovery_both_ways(pgbouncer_address(), restart_postgres);
}

TEST(the_pool_recovers_from_terminated_backends_behind_pgbouncer)
{
    check_recovery_both_ways(pgbouncer_address(), terminate_backends);
}

/* With one backend only: with more, PgBouncer may give a check to one and the query to another. */
TEST(the_pool_recovers_from_a_frozen_backend_behind_pgbouncer)
{
    order("pgbouncer restart");
    anypool *pool = open_full_pool(pgbouncer_address(), 1, true);
    freeze_next_backend(pool);
    CHECK_EQUAL(run_borrowers(pool, MAX_SIZE, "SELECT 1", 0), 1);
    close_pq_pool(pool);
    order("postgres thaw");
}

TEST(the_pool_recovers_from_a_change_of_password_behind_pgbouncer)
{
    check_recovery_both_ways(pgbouncer_address(), change_password);
}

TEST(no_query_fails_behind_pgbouncer_if_a_change_of_password_invalidates_the_pool)
{
    anypool *pool = open_full_pool(pgbouncer_address(), MAX_SIZE, false);
    change_password(pool);
    anypool_invalidate(pool);
    CHECK_EQUAL(run_borrowers(pool, MAX_SIZE, "SELECT 1", 0), 1);
    close_pq_pool(pool);
    set_password(first_password);
}

TEST(a_transaction_left_open_through_pgbouncer_is_rolled_back)
{
    anypool_factory factory = make_factory(pgbouncer_address(), NULL);
    PGconn *connection = create(&factory);
    query(connection, "BEGIN; CREATE TABLE unwanted ()");
    anypool_error error;
    CHECK(factory.reset(factory.context, connection, &error));
    CHECK_TEXT(query(connection, "SELECT to_regclass('unwanted') IS NULL").chars, "t");
    destroy_and_dispose(&factory, connection);
}
