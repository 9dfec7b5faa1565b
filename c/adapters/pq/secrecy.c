/* Keeps the password out of errors. libpq never quotes what it knows to be one, but it does quote a
 * conninfo that it cannot parse, and the hosts, ports and names that a badly escaped password
 * spills into. */
#include <string.h>

#include "pq.h"

#define BLANKS " \t\r\n"

static bool starts_with(const char *string, const char *start)
{
    return strncmp(string, start, strlen(start)) == 0;
}

static bool is_uri(const char *conninfo)
{
    return starts_with(conninfo, "postgresql://") || starts_with(conninfo, "postgres://");
}

/* How much of a parse error is libpq's own words: all before its first quotation, other than of a
 * sign that it missed. Translations quote with marks outside ASCII. */
static size_t length_before_quotation(const char *message)
{
    const char *end = message;
    while (*end && (unsigned char)*end < 0x80 && *end != '\'') {
        if (starts_with(end, "\"=\" after") || starts_with(end, "\"]\" in")) {
            end += strlen("\"=\"");
        } else if (*end == '"' || *end == '\n') {
            break;
        } else {
            end++;
        }
    }
    return (size_t)(end - message);
}

static void report_parse_error(const char *conninfo, const char *message, anypool_error *error)
{
    if (strpbrk(conninfo, "@:") || strcasestr(conninfo, "pass")) {
        anp_say(error,
                "conninfo is malformed: %.*s... (the rest may quote a "
                "password); " ANP_PQ_ESCAPING_ADVICE,
                (int)length_before_quotation(message), message);
    } else {
        anp_say(error, "conninfo is malformed: %.*s", (int)strcspn(message, "\n"), message);
    }
}

/* libpq ends the credentials at the first '@', and sees none if a '/' comes before it. The writer
 * may have meant them to end at the last. */
static bool has_unclear_credentials(const char *uri)
{
    const char *credentials = strstr(uri, "//") + 2;
    const char *last_at = strrchr(credentials, '@');
    return last_at && last_at != credentials + strcspn(credentials, "@/") &&
           memchr(credentials, ':', (size_t)(last_at - credentials));
}

/* As from "user= password=x", or a URI given as one setting's value. */
static bool holds_another_setting(const PQconninfoOption *option)
{
    return option->dispchar[0] != '*' &&
           (strcasestr(option->val, "password=") || strstr(option->val, "://"));
}

/* Such a URI cannot work, and trying it would send part of the password to a name server. */
static bool is_impossible_address(const PQconninfoOption *option)
{
    const char *value = option->val;
    if (strcmp(option->keyword, "port") == 0) {
        return value[strspn(value, "0123456789,+" BLANKS)] != '\0';
    }
    bool names_a_socket = strchr(value, '/') || value[0] == '@' || strstr(value, ",@");
    return strcmp(option->keyword, "host") == 0 && !names_a_socket && strchr(value, '@');
}

anypool_status anp_pq_inspect_conninfo(anp_pq *pq, anypool_error *error)
{
    char *message = NULL;
    PQconninfoOption *options = PQconninfoParse(pq->conninfo, &message);
    if (!options && !message) {
        return ANYPOOL_NO_MEMORY;
    }
    if (!options) {
        report_parse_error(pq->conninfo, message, error);
        PQfreemem(message);
        return ANYPOOL_INVALID_ARGUMENT;
    }
    bool uri = is_uri(pq->conninfo);
    pq->password_may_stray = uri && has_unclear_credentials(pq->conninfo);
    anypool_status status = ANYPOOL_OK;
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (!option->val) {
            continue;
        }
        pq->password_may_stray |= holds_another_setting(option);
        if (uri && is_impossible_address(option)) {
            anp_say(error, "conninfo is malformed: its %s is not valid; " ANP_PQ_ESCAPING_ADVICE,
                    option->keyword);
            status = ANYPOOL_INVALID_ARGUMENT;
        }
    }
    PQconninfoFree(options);
    return status;
}

bool anp_pq_fail(anypool_error *error, const char *what, const PGconn *connection,
                 const char *message)
{
    const char *password = PQpass(connection);
    char line[sizeof error->message + sizeof "***"];
    size_t used = 0;
    while (*message && used < sizeof error->message) {
        if (password && password[0] && starts_with(message, password)) {
            message += strlen(password);
            used = (size_t)(stpcpy(line + used, "***") - line);
        } else if (strchr(BLANKS, *message)) {
            message++;
            if (*message && !strchr(BLANKS, *message)) {
                line[used++] = ' ';
            }
        } else {
            line[used++] = *message++;
        }
    }
    line[used] = '\0';
    anp_say(error, "%s failed: %s", what, line);
    return false;
}
