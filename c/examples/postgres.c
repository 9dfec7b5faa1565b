/* Eight threads share two PostgreSQL connections.
 *
 *     cc postgres.c $(pkg-config --cflags --libs anypool_pq) -pthread -o postgres
 *     ./postgres postgresql:///mydb
 */
#include <anypool_pq.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 8 };

/* Returns the pool, or NULL after a failure. */
static void *greet(void *pool)
{
    anypool_lease lease;
    anypool_error error;
    if (anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, &error) != ANYPOOL_OK) {
        fprintf(stderr, "%s\n", error.message);
        return NULL;
    }
    PGconn *connection = lease.resource;
    PGresult *result = PQexec(connection, "SELECT pg_backend_pid()");
    bool succeeded = PQresultStatus(result) == PGRES_TUPLES_OK;
    if (succeeded) {
        printf("hello from backend %s\n", PQgetvalue(result, 0, 0));
    } else {
        fprintf(stderr, "%s", PQerrorMessage(connection));
    }
    PQclear(result);
    /* Right after an error too: the pool rolls back, or replaces a broken connection. */
    anypool_release(pool, lease);
    return succeeded ? pool : NULL;
}

int main(int argc, char **argv)
{
    anypool_pq_options pq_options = ANYPOOL_PQ_OPTIONS_INIT;
    pq_options.connect_sql = "SET statement_timeout = '30s'";
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.name = "postgres";
    options.max_size = 2;

    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    anypool *pool = NULL;
    anypool_error error;
    if (anypool_pq_factory(argc > 1 ? argv[1] : "", &pq_options, &factory, &error) != ANYPOOL_OK ||
        anypool_open(&factory, &options, &pool, &error) != ANYPOOL_OK) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }

    pthread_t threads[THREADS];
    int started = 0;
    while (started < THREADS && pthread_create(&threads[started], NULL, greet, pool) == 0) {
        started++;
    }
    int greeted = 0;
    for (int i = 0; i < started; i++) {
        void *outcome = NULL;
        pthread_join(threads[i], &outcome);
        greeted += outcome != NULL;
    }
    anypool_free(pool);
    return greeted == THREADS ? EXIT_SUCCESS : EXIT_FAILURE;
}
