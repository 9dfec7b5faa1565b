#include "passwords.h"

#include <string.h>

#include "text.h"

#define BLANKS " \t\r\n"
#define QUOTES "'\""
#define DIGITS "0123456789"
/* No search goes further than this from a separator, so the time grows only with the length. */
#define REACH 4096

/* The part of the text to hide. It is empty if there is none. */
typedef struct span {
    const char *start, *end;
} span;

static bool is_in(char character, const char *set)
{
    return character && strchr(set, character);
}

static const char *next_of(const char *from, const char *set)
{
    const char *at = from;
    while (*at && !is_in(*at, set) && at - from < REACH) {
        at++;
    }
    return at;
}

static const char *start_of_word(const char *text, const char *end, const char *delimiters)
{
    const char *at = end;
    while (at > text && !is_in(at[-1], delimiters) && end - at < REACH) {
        at--;
    }
    return at;
}

/* 'ending' is in lower case, and the text may be in either. */
static bool ends_with(const char *text, const char *end, const char *ending)
{
    size_t length = strlen(ending);
    if ((size_t)(end - text) < length) {
        return false;
    }
    for (const char *at = end - length; at < end; at++, ending++) {
        if ((*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at) != *ending) {
            return false;
        }
    }
    return true;
}

static bool ends_with_any(const char *text, const char *end, const char *const *endings)
{
    while (*endings && !ends_with(text, end, *endings)) {
        endings++;
    }
    return *endings != NULL;
}

/* A web address with a user name and no password has a token for that name. */
static span token_as_user_name(const char *text, const char *colon)
{
    static const char *const schemes[] = {"http", "https", NULL};
    const char *start = colon + strlen("://");
    const char *end = next_of(start, BLANKS QUOTES ":/?#@");
    return *end == '@' && ends_with_any(text, colon, schemes) ? (span){start, end} : (span){0};
}

/* A password may itself hold an '@' or a '/', so it runs to the last '@' of the word. */
static span after_user_name(const char *text, const char *colon)
{
    const char *user = start_of_word(text, colon, BLANKS QUOTES "/[:");
    const char *start = colon + 1;
    bool in_url = ends_with(text, user, "://");
    if (strncmp(start, "//", 2) == 0) {
        return token_as_user_name(text, colon);
    }
    if (user == colon && !in_url) {
        return (span){0};
    }
    const char *end = next_of(start, BLANKS);
    for (const char *at = end; at > start; at--) {
        if (at[-1] == '@') {
            return (span){start, at - 1};
        }
    }
    size_t digits = strspn(start, DIGITS);
    bool is_port = !start[digits] || is_in(start[digits], BLANKS QUOTES "/?#,.:;)>");
    if (!in_url || is_port) {
        return (span){0};
    }
    /* The password has a space in it, or the URL has been cut short. */
    const char *at = next_of(end, "@\n");
    return (span){start, *at == '@' ? at : end};
}

static span value_at(const char *start)
{
    if (!is_in(*start, QUOTES "{")) {
        return (span){start, start + strcspn(start, BLANKS)};
    }
    char closing = (char)(*start == '{' ? '}' : *start);
    const char *end = ++start;
    while (*end && *end != closing) {
        end += end[0] == '\\' && end[1] ? 2 : 1;
    }
    return (span){start, end};
}

static span after_name(const char *text, const char *separator)
{
    static const char *const passwords[] = {
        "password",   "passwd",     "pwd",     "passphrase", "_pass",     "_secret",
        "_token",     "apikey",     "api_key", "api-key",    "secretkey", "secret_key",
        "access_key", "accountkey", "?key",    "&key",       NULL};
    /* These are common in prose too, as in "bad token: expired". */
    static const char *const secrets[] = {"secret", "token", NULL};
    static const char *const schemes[] = {"bearer", "authorization: basic", "authorization: token",
                                          NULL};
    const char *end = separator - (*separator == '=' && ends_with(text, separator, " "));
    bool is_quoted = end > text && is_in(end[-1], QUOTES);
    end -= is_quoted;
    bool is_password = ends_with_any(text, end, passwords);
    bool is_bearer = *separator == ' ' && ends_with_any(text, end, schemes);
    if (!is_password && !is_bearer && !ends_with_any(text, end, secrets)) {
        return (span){0};
    }
    const char *value = separator + 1 + strspn(separator + 1, " ");
    bool is_flag = *start_of_word(text, end, BLANKS QUOTES) == '-';
    bool is_setting = *separator == '=' ||
                      (*separator == ':' && (is_password || is_quoted || is_in(*value, QUOTES)));
    return is_setting || is_flag || is_bearer ? value_at(value) : (span){0};
}

static span password_after(const char *text, const char *separator)
{
    span found = is_in(*separator, "=:, ") ? after_name(text, separator) : (span){0};
    return found.start == found.end && *separator == ':' ? after_user_name(text, separator) : found;
}

void anp_hide_passwords(const char *text, char *copy, size_t size)
{
    const char *const full = copy + size - 1;
    span hidden = {0};
    for (const char *at = text; *at && copy < full;) {
        if (at == hidden.start && at < hidden.end) {
            for (int star = 0; star < 3 && copy < full; star++) {
                *copy++ = '*';
            }
            at = hidden.end;
            continue;
        }
        if (!hidden.start || at >= hidden.end) {
            hidden = password_after(text, at);
        }
        *copy++ = *at++;
    }
    *copy = '\0';
}

void anp_add_failure(anypool_error *text, const anypool_error *cause)
{
    anypool_error shown;
    shown.code = cause->code;
    anp_hide_passwords(cause->message, shown.message, sizeof shown.message);
    anp_add_cause(text, &shown);
}
