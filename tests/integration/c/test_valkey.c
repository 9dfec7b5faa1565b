/* The hiredis adapter, against a real server. Every part of each password here is "zq". The tests
 * with several processes are in ../cap. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <anypool_valkey.h>
#include <hiredis.h>

#include "checks.h"
#include "servers.h"

#define KEYS "anypool:{bfb68dddf1d83e38e764f05999ee9e7d}:" /* for "orders-db" */

/* Valid until the next call. */
__attribute__((format(printf, 1, 2))) static const char *text(const char *format, ...)
{
    static char made[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made, sizeof made, format, arguments);
    va_end(arguments);
    return made;
}

static const char *plain_url(void)
{
    return text("redis://127.0.0.1:%s", redis_port());
}

/* Runs a command as the server's administrator, and returns its number or its count of items. */
static long long administer(int database, const char *command)
{
    redisContext *admin = redisConnectUnix(redis_address());
    freeReplyObject(redisCommand(admin, "SELECT %d", database));
    redisReply *reply = redisCommand(admin, command);
    CHECK(reply);
    CHECK_TEXT(reply->type == REDIS_REPLY_ERROR ? reply->str : "", "");
    long long result = reply->integer + (long long)reply->elements;
    freeReplyObject(reply);
    redisFree(admin);
    return result;
}

static anypool_global_cap *cap_at(const char *url)
{
    anypool_global_cap_options where = ANYPOOL_GLOBAL_CAP_OPTIONS_INIT;
    anypool_global_cap *cap;
    anypool_error error = {0};
    anypool_valkey_store(url, &where.store, &error);
    CHECK_TEXT(error.message, "");
    CHECK_EQUAL(anypool_global_cap_open("orders-db", 1, &where, &cap, NULL), ANYPOOL_OK);
    return cap;
}

static void add_held(void *context, const anypool_holder *holder)
{
    *(int64_t *)context += holder->held;
}

/* Reads the store. Returns the permits held, or -1 with the error. */
static int64_t held_at(const char *url, anypool_error *error)
{
    anypool_global_cap *cap = cap_at(url);
    int64_t held = 0;
    *error = (anypool_error){0};
    anypool_status status = anypool_global_cap_holders(cap, add_held, &held, error);
    anypool_global_cap_free(cap);
    CHECK(status == ANYPOOL_OK || status == ANYPOOL_STORE_FAILED);
    return status == ANYPOOL_OK ? held : -1;
}

static void check_works(const char *url)
{
    anypool_error error;
    held_at(url, &error);
    CHECK_TEXT(error.message, "");
}

static void check_no_password(anypool_error error, const char *expected)
{
    CHECK_CONTAINS(error.message, expected);
    /* The server's folder has a random name, which could spell it. */
    char *folder = strstr(error.message, "anypool-");
    if (folder) {
        memset(folder, '_', strcspn(folder, "/"));
    }
    const char *leak = strstr(error.message, "zq");
    CHECK_TEXT(leak ? leak : "", "");
}

static void check_fails(const char *url, const char *expected)
{
    anypool_error error;
    CHECK_EQUAL(held_at(url, &error), -1);
    check_no_password(error, expected);
}

static bool create(void *context, void **resource, anypool_error *error)
{
    (void)error;
    *resource = context;
    return true;
}

static anypool *pool_at(const char *url)
{
    static int resource;
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    factory.context = &resource;
    factory.create = create;
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.global_cap = cap_at(url);
    anypool *pool;
    CHECK_EQUAL(anypool_open(&factory, &options, &pool, NULL), ANYPOOL_OK);
    anypool_global_cap_free(options.global_cap);
    return pool;
}

static anypool_lease take(anypool *pool)
{
    anypool_lease lease;
    anypool_error error = {0};
    anypool_acquire(pool, PATIENCE, &lease, &error);
    CHECK_TEXT(error.message, "");
    return lease;
}

static void empty_store_without_pause(void)
{
    administer(0, "FLUSHALL");
    check_works(plain_url());
    CHECK_EQUAL(administer(0, "HSET " KEYS "meta paused_until 0"), 0);
}

static long long subscribers(void)
{
    return administer(0, "PUBSUB CHANNELS anypool:*");
}

TEST(each_form_of_url_reaches_its_database)
{
    const char *forms[][3] = {
        {"redis://127.0.0.1:", "", "0"},
        {"valkey://localhost:", "/", "0"},
        {" REDIS://127.0.0.1:", "/3\n", "3"},
        {"redis://:@127.0.0.1:", "/4/", "4"},
        {"redis://127.0.0.1:", "/1?db=5&", "5"},
        {"unix://", "", "0"},
        {"unix://", "?db=6", "6"},
    };
    for (size_t i = 0; i < LENGTH(forms); i++) {
        administer(0, "FLUSHALL");
        const char *place = forms[i][0][0] == 'u' ? redis_address() : redis_port();
        check_works(text("%s%s%s", forms[i][0], place, forms[i][1]));
        CHECK_EQUAL(administer(forms[i][2][0] - '0', "EXISTS " KEYS "meta"), 1);
    }
}

TEST(a_mistyped_url_is_refused_without_quoting_it)
{
    static const char *const cases[][2] = {
        {"", "must begin with redis://"},
        {"localhost:6379", "must begin with redis://"},
        {"redis:/:zq@localhost", "must begin with redis://"},
        {"redis//:zq@localhost", "must begin with redis://"},
        {"http://:zq@localhost", "must begin with redis://"},
        {"zq://localhost", "must begin with redis://"},
        {"rediss://:zq@localhost", "TLS"},
        {"VALKEYS://:zq@localhost", "TLS"},
        {"redis://", "must give a host"},
        {"redis://:zq", "must give a host"},
        {"redis://:zq@", "must give a host"},
        {"redis://app:zq", "port"},
        {"redis://localhost:0", "port"},
        {"redis://localhost:99999999999999999999999", "port"},
        {"redis://localhost:6379,password=zq", "port"},
        {"redis://localhost,password=zq", "must give a host"},
        {"redis://app%3Azq%40localhost", "must give a host"},
        {"redis://:zq/zq@localhost", "%2F"},
        {"redis://:zq?zq@localhost", "%3F"},
        {"redis://:zq#zq@localhost", "%23"},
        {"redis://:zq%00@localhost", "NUL"},
        {"redis://:zq@[::1", "must give a host"},
        {"redis://[::1]zq", "must give a host"},
        {"redis://localhost/zq", "must give a host"},
        {"redis://localhost/0/zq", "must give a host"},
        {"redis://localhost?db=zq", "database"},
        {"redis://localhost?pasword=zq", "options"},
        {"redis://localhost?password=zq&zq", "options"},
        {"unix://", "whole path"},
        {"unix://run/zq.sock", "whole path"},
        {"unix://:zq/run/valkey.sock", "whole path"},
        {"unix:///:zq@/run/valkey.sock", "before the path"},
        {"unix:///run/valkey.sock&password=zq", "before the path"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        anypool_error error = {0};
        anypool_store *store = (anypool_store *)&error;
        CHECK_EQUAL(anypool_valkey_store(cases[i][0], &store, &error), ANYPOOL_INVALID_ARGUMENT);
        CHECK(!store);
        check_no_password(error, cases[i][1]);
    }
    anypool_store *store;
    anypool_error error;
    CHECK_EQUAL(anypool_valkey_store(text("unix:///%0200d", 0), &store, &error),
                ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, "too long");
    CHECK_EQUAL(anypool_valkey_store(NULL, &store, NULL), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_valkey_store("redis://localhost", NULL, NULL), ANYPOOL_INVALID_ARGUMENT);
}

/* No connection is made. */
TEST(urls_that_are_pieced_together_at_random_are_read_safely)
{
    static const char *const starts[] = {"redis://", "unix://"};
    static const char *const pieces[] = {":", "@", "/", "?", "&", "=",  "%",  "%4",       "%41",
                                         "[", "]", "1", "a", "+", "db", "::", "password", " "};
    unsigned seed = 1;
    int accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char url[128];
        char *end = stpcpy(url, starts[round % 2]);
        for (int left = rand_r(&seed) % 9; left > 0; left--) {
            end = stpcpy(end, pieces[(size_t)rand_r(&seed) % LENGTH(pieces)]);
        }
        anypool_store *store;
        if (anypool_valkey_store(url, &store, NULL) == ANYPOOL_OK) {
            anypool_global_cap_options where = ANYPOOL_GLOBAL_CAP_OPTIONS_INIT;
            where.store = store;
            /* The cap frees its store, also when it fails. */
            CHECK_EQUAL(anypool_global_cap_open("", 1, &where, NULL, NULL),
                        ANYPOOL_INVALID_ARGUMENT);
            accepted++;
        }
    }
    CHECK(accepted > 100 && accepted < 10000);
}

TEST(a_user_logs_in_with_a_percent_encoded_password)
{
    administer(0, "ACL SETUSER app on >zq/@:zq+%% ~anypool:* &anypool:* +@all");
    check_works(text("redis://app:zq%%2F%%40%%3azq+%%25@127.0.0.1:%s", redis_port()));
    check_works(text("redis://%%61pp:zq%%2F@:zq+%%@127.0.0.1:%s", redis_port()));
    check_works(text("unix://app:zq%%2F%%40:zq+%%25@%s", redis_address()));
    check_works(text("unix://%s?username=app&password=zq/%%40:zq%%2B%%25", redis_address()));
    check_fails(text("redis://app:zq@127.0.0.1:%s/2", redis_port()),
                "/2 cannot be used: it refuses the user or the password");
    check_fails(text("redis://zq@127.0.0.1:%s", redis_port()), "refuses the user");
    check_fails(text("redis://:zq@127.0.0.1:%s", redis_port()), "cannot be used");
    administer(0, "ACL DELUSER app");
}

TEST(what_the_server_forbids_fails_the_caller_at_once)
{
    static const char *const rules[] = {"~other:* +@all", "~* +@all -eval", "~* +@all -hset"};
    for (size_t i = 0; i < LENGTH(rules); i++) {
        administer(0, text("ACL SETUSER app reset on >zq %s", rules[i]));
        anypool *pool = pool_at(text("redis://app:zq@127.0.0.1:%s", redis_port()));
        anypool_lease lease;
        anypool_error error;
        CHECK_EQUAL(anypool_acquire(pool, PATIENCE, &lease, &error), ANYPOOL_STORE_FAILED);
        check_no_password(error, "cannot be used");
        anypool_free(pool);
    }
    administer(0, "ACL DELUSER app");
    check_fails(text("redis://127.0.0.1:%s/99", redis_port()), "cannot be used: ERR DB index");
}

TEST(a_member_that_may_not_subscribe_still_gives_way)
{
    empty_store_without_pause();
    administer(0, "ACL SETUSER app on >zq ~anypool:* resetchannels +@all -info");
    anypool *first = pool_at(text("redis://app:zq@127.0.0.1:%s", redis_port()));
    anypool *second = pool_at(text("redis://app:zq@127.0.0.1:%s", redis_port()));
    anypool_release(first, take(first));
    anypool_release(second, take(second));
    CHECK_EQUAL(subscribers(), 0);
    anypool_free(first);
    anypool_free(second);
    administer(0, "ACL DELUSER app");
}

TEST(two_pools_hand_one_permit_back_and_forth)
{
    empty_store_without_pause();
    anypool *pools[] = {pool_at(plain_url()), pool_at(text("unix://%s", redis_address()))};
    anypool_error error;
    for (size_t turn = 0; turn < 6; turn++) {
        anypool_lease lease = take(pools[turn % 2]);
        anypool_lease refused;
        if (turn == 0) {
            CHECK_EQUAL(anypool_acquire(pools[1], 100, &refused, &error), ANYPOOL_TIMEOUT);
            CHECK_CONTAINS(error.message, "global cap 'orders-db'");
        }
        anypool_stats other = ANYPOOL_STATS_INIT;
        anypool_get_stats(pools[(turn + 1) % 2], &other);
        CHECK_EQUAL(other.size, 0);
        anypool_release(pools[turn % 2], lease);
    }
    CHECK_EQUAL(subscribers(), 2);
    anypool_free(pools[0]);
    anypool_free(pools[1]);
    EVENTUALLY(held_at(plain_url(), &error) == 0 && subscribers() == 0);
}

static int count_sockets(bool that_survive_exec)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        int type;
        count +=
            getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
            !(that_survive_exec && ((unsigned)fcntl(descriptor, F_GETFD) & FD_CLOEXEC));
    }
    return count;
}

TEST(a_member_has_two_sockets_which_close_on_exec)
{
    empty_store_without_pause();
    int before = count_sockets(false);
    int inheritable = count_sockets(true);
    anypool *pool = pool_at(plain_url());
    anypool_release(pool, take(pool));
    CHECK_EQUAL(count_sockets(false), before + 2);
    CHECK_EQUAL(count_sockets(true), inheritable);
    anypool_free(pool);
}

TEST(a_forked_child_has_none_of_a_members_sockets)
{
    empty_store_without_pause();
    int before = count_sockets(false);
    anypool *pool = pool_at(plain_url());
    anypool_release(pool, take(pool));
    pid_t child = fork();
    if (child == 0) {
        _exit(count_sockets(false) - before);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
    anypool_free(pool);
}

TEST(a_member_writes_its_row_and_subscribes_again_after_a_restart)
{
    empty_store_without_pause();
    anypool *pool = pool_at(plain_url());
    anypool_lease lease = take(pool);
    order("redis stop");
    check_fails(plain_url(), "is unreachable: cannot connect: Connection refused");
    order("redis start");
    anypool_error error;
    EVENTUALLY(held_at(plain_url(), &error) == 1 && subscribers() == 1);
    administer(0, "CLIENT KILL TYPE pubsub");
    EVENTUALLY(subscribers() == 1);
    anypool_release(pool, lease);
    anypool_free(pool);
}

TEST(a_frozen_server_is_given_up_on)
{
    order("redis freeze");
    check_fails(plain_url(), "is unreachable: cannot read its reply: Connection timed out");
    order("redis thaw");
}

/* A stand-in for a server that misbehaves. It takes one connection. */
typedef struct impostor {
    const char *reply;
    int listener;
} impostor;

static void *impersonate(void *argument)
{
    const impostor *self = argument;
    int client = accept(self->listener, NULL, NULL);
    CHECK(client >= 0);
    char request[4096];
    CHECK(recv(client, request, sizeof request, 0) > 0);
    shutdown(client, SHUT_RD); /* so whatever is sent next meets a broken pipe */
    CHECK(send(client, self->reply, strlen(self->reply), MSG_NOSIGNAL) >= 0);
    close(client);
    return NULL;
}

static void check_against_impostor(const char *login, const char *reply, const char *expected)
{
    char folder[] = "/tmp/anypool-XXXXXX";
    CHECK(mkdtemp(folder));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);
    impostor self = {reply, socket(AF_UNIX, SOCK_STREAM, 0)};
    CHECK(self.listener >= 0);
    CHECK_EQUAL(bind(self.listener, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQUAL(listen(self.listener, 1), 0);
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, impersonate, &self), 0);
    check_fails(text("unix://%s%s", login, address.sun_path), expected);
    pthread_join(thread, NULL);
    close(self.listener);
    unlink(address.sun_path);
    rmdir(folder);
}

TEST(a_broken_pipe_raises_no_signal)
{
    signal(SIGPIPE, SIG_DFL);
    check_against_impostor(":zq@", "+OK\r\n", "cannot send to it: Broken pipe");
}

TEST(a_server_that_quotes_the_password_is_not_quoted)
{
    check_against_impostor(":zq@",
                           "-ERR unknown command 'AUTH', with args beginning with: 'zq'\r\n",
                           "cannot be used: it refuses the user or the password");
    check_against_impostor(":zq@", "-ERR what is zq?\r\n", "refuses the user or the password");
    check_against_impostor(":zq@", "zq\r\n", "not a Valkey or Redis server");
}

TEST(a_full_server_is_not_taken_for_a_wrong_password)
{
    check_against_impostor(":zq@", "-ERR max number of clients reached\r\n",
                           "is unreachable: it has too many clients");
}

TEST(any_other_reply_is_an_error)
{
    static const char *const cases[][2] = {
        {"HTTP/1.1 400 Bad Request\r\n", "not a Valkey or Redis server"},
        {"*1\r\n:1\r\n", "not a Valkey or Redis server"},
        {"$-1\r\n", "not a Valkey or Redis server"},
        {"$99\r\nrows", "Connection reset"},
        {"-LOADING the data set\r\n", "is unreachable: LOADING"},
        {"-MOVED 1 127.0.0.1:1\r\n", "cannot be used: MOVED"},
        {"$0\r\n\r\n", "are damaged"},
        {"$8\r\nformat 2\r\n", "format version 2"},
        {"$37\r\nrows 1 1 1 1 1 0\n0000000000000001 99\n\r\n", "are damaged"},
        {"$20\r\nrows 1 1 1 1 1 0\n001\r\n", "are damaged"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        check_against_impostor("", cases[i][0], cases[i][1]);
    }
}
