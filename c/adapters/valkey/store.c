/* The transport that the core calls: one link for a member's commands, and one for its wake-ups. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <anypool_valkey.h>

#include "posix_calls.h"
#include "valkey.h"

/* A member can do without wake-ups, since it also polls. So a server that refuses the subscription
 * is asked again only this often. */
#define SUBSCRIBE_AGAIN_AFTER (5 * ANP_SECOND)

typedef struct valkey_store {
    anypool_store calls; /* first, so that a pointer to it is one to the whole */
    anp_valkey_url url;
    size_t text_size;
    char text[]; /* the URL's parts */
} valkey_store;

struct anp_connection {
    const anp_valkey_url *given_url;
    anp_valkey_url url; /* the same, unless a cluster has named another node */
    char node[272];     /* that node's host and port */
    anp_valkey_link commands, wake_ups;
    int64_t subscribe_at;
    redisReply *reply; /* the last call's */
    char channel[];    /* empty for none */
};

#define COMMAND(...)                                                                               \
    (&(anp_command){sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *),                        \
                    (const char *[]){__VA_ARGS__}})

/* Whether somebody must put the cause right. _cap/server.py has the same list. */
static bool is_misconfiguration(const char *message)
{
    static const char *const signs[] = {
        "WRONGPASS", "NOPERM",         "DENIED",          "MOVED",
        "ACL",       "user executing", "DB index",        "unknown command",
        "AUTH",      "SELECT",         "unauthenticated", "invalid password"};
    for (size_t index = 0; index < sizeof signs / sizeof signs[0]; index++) {
        if (strstr(message, signs[index])) {
            return true;
        }
    }
    return false;
}

/* Before a login, a newer server refuses a long command as a protocol error. */
static bool asks_for_login(const char *message)
{
    return strstr(message, "NOAUTH") || strstr(message, "unauthenticated");
}

/* A server may quote a command that it refuses, so its words about AUTH are not passed on. */
static anp_store_status explain_refusal(const anp_command *command, const char *message,
                                        anypool_error *reason)
{
    if (strstr(message, "max number of clients")) {
        anp_say(reason, "it has too many clients");
    } else if (strcmp(command->words[0], "AUTH") == 0 || asks_for_login(message)) {
        anp_say(reason, "it refuses the user or the password");
    } else {
        const char *quote = strstr(message, ", with args");
        anp_say(reason, "%.*s",
                anp_fitting_length(message, quote ? (size_t)(quote - message) : 160), message);
    }
    return is_misconfiguration(message) ? ANP_STORE_UNUSABLE : ANP_STORE_UNREACHABLE;
}

/* The reply, if there is one, takes the place of the connection's last. */
static anp_store_status ask(anp_connection *self, anp_valkey_link *link, const anp_command *command,
                            anypool_error *reason)
{
    freeReplyObject(self->reply);
    anp_store_status status = anp_valkey_ask(link, command, &self->reply, reason);
    return status == ANP_STORE_OK && self->reply->type == REDIS_REPLY_ERROR
               ? explain_refusal(command, self->reply->str, reason)
               : status;
}

static anp_store_status log_in(anp_connection *self, anp_valkey_link *link, anypool_error *reason)
{
    const anp_valkey_url *url = &self->url;
    anp_store_status status = anp_valkey_connect(link, url, reason);
    if (status == ANP_STORE_OK && (url->user || url->password)) {
        const char *password = url->password ? url->password : "";
        status = ask(self, link,
                     url->user ? COMMAND("AUTH", url->user, password) : COMMAND("AUTH", password),
                     reason);
    }
    if (status == ANP_STORE_OK && url->database && strcmp(url->database, "0") != 0) {
        status = ask(self, link, COMMAND("SELECT", url->database), reason);
    }
    return status;
}

static void subscribe(anp_connection *self)
{
    if (!self->channel[0] || self->wake_ups.reader || anp_now() < self->subscribe_at) {
        return;
    }
    if (log_in(self, &self->wake_ups, NULL) != ANP_STORE_OK ||
        ask(self, &self->wake_ups, COMMAND("SUBSCRIBE", self->channel), NULL) != ANP_STORE_OK) {
        anp_valkey_close(&self->wake_ups);
        self->subscribe_at = anp_now() + SUBSCRIBE_AGAIN_AFTER;
    }
}

/* The server takes the subscription as a sign of life, so a failure does not end it. It is made
 * again once a server answers, since that may be another. */
static anp_store_status call_once(anp_connection *self, const anp_command *command,
                                  anypool_error *reason)
{
    anp_store_status status = ANP_STORE_OK;
    if (!self->commands.reader) {
        status = log_in(self, &self->commands, reason);
        if (status == ANP_STORE_OK) {
            anp_valkey_close(&self->wake_ups);
            self->subscribe_at = 0;
        }
    }
    if (status == ANP_STORE_OK) {
        subscribe(self); /* first, so that no wake-up is missed that the command brings about */
        status = ask(self, &self->commands, command, reason);
    }
    if (status == ANP_STORE_OK && self->reply->type != REDIS_REPLY_STRING) {
        anp_say(reason, "what answers there is not a Valkey or Redis server");
        status = ANP_STORE_UNREACHABLE;
    }
    if (status != ANP_STORE_OK) {
        /* Also after a refusal: this may be an old primary, whose name now leads to the new one. */
        anp_valkey_close(&self->commands);
    }
    return status;
}

/* After a refusal such as "MOVED 3999 10.0.0.7:6379", in which the host may be left out. */
static bool follow_redirection(anp_connection *self)
{
    const char *refusal = self->reply ? self->reply->str : "";
    const char *node = strrchr(refusal, ' ');
    const char *colon = node ? strrchr(node, ':') : NULL;
    if (self->url.path || strncmp(refusal, "MOVED ", 6) != 0 || !colon ||
        strlen(node) > sizeof self->node) {
        return false;
    }
    snprintf(self->node, sizeof self->node, "%s", node + 1);
    self->node[colon - node - 1] = '\0';
    self->url.host = self->node[0] ? self->node : self->given_url->host;
    self->url.port = self->node + (colon - node);
    return true;
}

static anp_store_status call(anp_connection *self, const anp_command *command, const char **reply,
                             size_t *size, anypool_error *reason)
{
    anp_store_status status = call_once(self, command, reason);
    if (status == ANP_STORE_UNUSABLE && follow_redirection(self)) {
        status = call_once(self, command, reason);
    }
    if (status == ANP_STORE_OK) {
        *reply = self->reply->str;
        *size = self->reply->len;
    } else {
        self->url = *self->given_url;
    }
    return status;
}

static anp_connection *open_connection(anypool_store *store, const char *channel)
{
    channel = channel ? channel : "";
    size_t size = strlen(channel) + 1;
    anp_connection *self = calloc(1, sizeof *self + size);
    if (self) {
        self->given_url = &((valkey_store *)store)->url;
        self->url = *self->given_url;
        memcpy(self->channel, channel, size);
    }
    return self;
}

static int descriptor(anp_connection *self)
{
    return self->wake_ups.reader ? self->wake_ups.socket : -1;
}

static void clear(anp_connection *self)
{
    if (self->wake_ups.reader && !anp_valkey_discard(&self->wake_ups)) {
        anp_valkey_close(&self->wake_ups);
    }
}

static void close_connection(anp_connection *self)
{
    anp_valkey_close(&self->commands);
    anp_valkey_close(&self->wake_ups);
    freeReplyObject(self->reply);
    free(self);
}

static void free_store(anypool_store *store)
{
    valkey_store *self = (valkey_store *)store;
    anp_wipe(self->text, self->text_size);
    free(self);
}

anypool_status anypool_valkey_store(const char *url, anypool_store **store, anypool_error *error)
{
    if (store) {
        *store = NULL;
    }
    if (!url || !store) {
        return anp_refuse(error, "url and store must not be NULL");
    }
    size_t size = strlen(url) + 1;
    valkey_store *self = calloc(1, sizeof *self + size);
    if (!self) {
        return anp_lack_memory(error);
    }
    self->calls = (anypool_store){.struct_size = sizeof self->calls,
                                  .address = self->url.address,
                                  .open = open_connection,
                                  .call = call,
                                  .descriptor = descriptor,
                                  .clear = clear,
                                  .close = close_connection,
                                  .free = free_store};
    self->text_size = size;
    const char *problem = anp_valkey_url_read(memcpy(self->text, url, size), &self->url);
    if (problem) {
        free_store(&self->calls);
        anp_say(error, "the store's URL is not valid: %s", problem);
        return ANYPOOL_INVALID_ARGUMENT;
    }
    *store = &self->calls;
    return ANYPOOL_OK;
}
