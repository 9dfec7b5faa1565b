/* A C process with one keyed pool under a global cap, for the tests in test_cap_*.py. Each resource
 * is a connection to the test's backend, which counts them.
 *
 * Usage: cap_member BACKEND STORE NAME LIMIT PER_KEY TTL_MS ITEMS. A limit of 0 is none. If ITEMS
 * has any letters, it is a pool of those. It answers each line of its input:
 *
 *     take KEY TIMEOUT_MS   keeps the lease; answers "ok" or the error; * is for any item
 *     rest KEY SPAN_MS
 *     release               ends every lease
 *     work LETTERS          starts a thread that keeps using those keys
 *     uses                  how many leases that thread has had */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <anypool_valkey.h>

static struct sockaddr_un backend = {.sun_family = AF_UNIX};
static anypool *pool;
static char letters[64];
static atomic_long uses;

static bool create(void *context, const void *key, size_t key_size, void **resource,
                   anypool_error *error)
{
    (void)context, (void)error;
    int *connection = *resource = malloc(sizeof *connection);
    if (!connection) {
        abort();
    }
    *connection = socket(AF_UNIX, SOCK_STREAM, 0);
    char counted;
    if (*connection < 0 || connect(*connection, (struct sockaddr *)&backend, sizeof backend) != 0 ||
        send(*connection, key, key_size, 0) < 0 || recv(*connection, &counted, 1, 0) != 1) {
        abort();
    }
    return true;
}

static void destroy(void *context, void *resource)
{
    (void)context;
    close(*(int *)resource);
    free(resource);
}

static void *work(void *unused)
{
    for (size_t turn = 0;; turn++) {
        anypool_lease lease;
        anypool_error error;
        if (anypool_acquire_keyed(pool, &letters[turn % strlen(letters)], 1, ANYPOOL_NEVER, &lease,
                                  &error) != ANYPOOL_OK) {
            fprintf(stderr, "cap_member: %s\n", error.message);
            abort();
        }
        usleep(10000);
        anypool_release(pool, lease);
        uses++;
    }
    return unused;
}

static void answer(char *line)
{
    static anypool_lease leases[16];
    static size_t held;
    char *rest;
    const char *command = strtok_r(line, " \n", &rest);
    const char *word = strtok_r(NULL, " \n", &rest);
    anypool_error outcome = {.message = "ok"};
    pthread_t worker;
    if (strcmp(command, "take") == 0) {
        anypool_request request = ANYPOOL_REQUEST_INIT;
        request.timeout_ms = strtol(rest, NULL, 10);
        request.key = *word == '*' ? NULL : word;
        request.key_size = request.key ? strlen(word) : 0;
        held += anypool_acquire_with(pool, &request, &leases[held], &outcome) == ANYPOOL_OK;
    } else if (strcmp(command, "rest") == 0) {
        anypool_rest(pool, word, strlen(word), strtol(rest, NULL, 10), &outcome);
    } else if (strcmp(command, "release") == 0) {
        while (held > 0) {
            anypool_release(pool, leases[--held]);
        }
    } else if (strcmp(command, "work") == 0) {
        snprintf(letters, sizeof letters, "%s", word);
        pthread_create(&worker, NULL, work, NULL);
    } else {
        snprintf(outcome.message, sizeof outcome.message, "%ld", (long)uses);
    }
    puts(outcome.message);
    fflush(stdout);
}

static anypool_status open_with(const char *item_letters, anypool_global_cap *cap,
                                anypool_error *error)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.create_keyed = create;
    factory.destroy = destroy;
    anypool_item items[16];
    size_t count = 0;
    for (; item_letters[count]; count++) {
        items[count] = (anypool_item){&item_letters[count], 1, NULL};
    }
    anypool_options options =
        count ? (anypool_options)ANYPOOL_ITEM_OPTIONS_INIT : (anypool_options)ANYPOOL_OPTIONS_INIT;
    options.max_size = 4;
    options.global_cap = cap;
    return count ? anypool_open_items(items, count, &factory, &options, &pool, error)
                 : anypool_open(&factory, &options, &pool, error);
}

static bool open_pool(char **arguments, anypool_error *error)
{
    anypool_global_cap_options where = ANYPOOL_GLOBAL_CAP_OPTIONS_INIT;
    long per_key = strtol(arguments[5], NULL, 10);
    where.per_key = per_key ? per_key : ANYPOOL_NEVER;
    where.ttl_ms = strtol(arguments[6], NULL, 10);
    if (arguments[2][0] == '/') {
        where.directory = arguments[2];
    } else if (anypool_valkey_store(arguments[2], &where.store, error) != ANYPOOL_OK) {
        return false;
    }
    long limit = strtol(arguments[4], NULL, 10);
    anypool_global_cap *cap;
    bool opened = anypool_global_cap_open(arguments[3], limit ? limit : ANYPOOL_NEVER, &where, &cap,
                                          error) == ANYPOOL_OK &&
                  open_with(arguments[7], cap, error) == ANYPOOL_OK;
    anypool_global_cap_free(cap);
    return opened;
}

int main(int count, char **arguments)
{
    anypool_error error = {.message = "it takes seven arguments"};
    if (count != 8 || !open_pool(arguments, &error)) {
        fprintf(stderr, "cap_member: %s\n", error.message);
        return 1;
    }
    snprintf(backend.sun_path, sizeof backend.sun_path, "%s", arguments[1]);
    for (char line[128]; fgets(line, sizeof line, stdin);) {
        answer(line);
    }
    return 0;
}
