/* Keeps passwords out of the pool's messages. A callback's error often quotes the URL, the settings
 * or the command that it was given, and a message goes to logs and to the monitor's page. */
#ifndef ANP_PASSWORDS_H
#define ANP_PASSWORDS_H

#include <anypool.h>

/* Copies as much of 'text' as fits, with "***" for anything in the form of a password:
 * user:PASSWORD@host, password=PASSWORD, 'token': 'PASSWORD', --password PASSWORD, Bearer PASSWORD.
 * When in doubt, it hides too much. */
void anp_hide_passwords(const char *text, char *copy, size_t size);

/* As anp_add_cause, with the passwords hidden. */
void anp_add_failure(anypool_error *text, const anypool_error *cause);

#endif
