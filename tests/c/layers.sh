#!/bin/sh
# Usage: layers.sh NM OBJECT...
# Include paths keep calls from going up a layer. This checks the rest, from the objects' symbols.
set -eu
nm=$1
shift

# A line for each symbol that a file uses: the file, the symbol, and the file that defines it, if any.
uses=$("$nm" --print-file-name --extern-only --portability "$@" | sed 's|^.*/c/src/||' | awk '
    $3 == "U" { used[$1 " " $2] = $2; next }
    { home[$2] = $1 }
    END { for (use in used) print use, home[used[use]] }')
echo "$uses" | grep -q '^host/.* anp_block engine/'

refuse() {
    [ -z "$2" ] || { printf '%s:\n%s\n' "$1" "$2" && exit 1; }
}

# Hooks are the one way up, so they are left out where calls must go down.
downward=$(echo "$uses" | awk 'NF == 3 && $3 !~ /^features\/hooks/')

# tsort fails, and names the files, if any of them call each other in a circle.
echo "$downward" | awk '{ print $1, $3 }' | tsort >/dev/null

# The headers of features are part of the core's structs, so include paths cannot refuse these.
refuse 'a lower layer calls a feature, and not a hook' \
    "$(echo "$downward" | grep -E '^(model|limits|core)/.* features/|^model/.* limits/' || true)"
refuse 'one feature calls another' "$(echo "$downward" | awk '
    function feature(file) { sub(/^features\//, "", file); sub(/[.\/].*/, "", file); return file }
    $1 ~ /^features\// && $1 !~ /hooks/ && $3 ~ /^features\// && feature($1) != feature($3)')"

refuse 'a layer below the engine takes or releases the lock' \
    "$(echo "$uses" | grep -E '^(protocol|model|limits|core|features)/.* (pthread_mutex_|anp_cond_wait)' || true)"

# stays_together WORDS OWN_FILES: at most six other files of the core use a feature's words.
root=$(dirname "$0")/../..
stays_together() {
    others=$(cd "$root/c/src" && grep -rilE "$1" model limits core features engine | grep -vE "$2")
    [ "$(echo "$others" | wc -l)" -le 6 ] || refuse "too many files name $1" "$others"
}
stays_together 'successor|succession|predecessor|partner|surge|standby|forecast' '/successors/'
stays_together 'permit' '/permits/|/membership'
stays_together 'weigh' '/weights|/reservation'
stays_together 'shar(e|ing)' '/shares'
stays_together '\<items?\>|_items?\>|_item_' '/items/|/item_calls'
stays_together 'spare' '/spares'
stays_together 'tenure' '/tenure|/lone_caller'

# By the source, since os.h has macros and inline functions that leave the system's names in objects.
refuse 'a system header or a thread primitive is used outside the OS layer' \
    "$(grep -rnE 'pthread|sigset_t|clock_gettime|#include <(sys/.*|fcntl|signal|time|unistd|windows|winsock2)\.h>' \
        "$root"/c/src "$root"/python/binding/*.[ch] --include='*.[ch]' --exclude=os.h --exclude-dir=os ||
        true)"
