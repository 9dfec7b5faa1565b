#!/bin/sh
# Checks the names that one library gives the linker.
# Usage: symbols.sh LIST HEADER SHARED_LIBRARY STATIC_LIBRARY, with NM in the environment.
set -eux
export LC_ALL=C
list=$1
header=$2
shared=$3
static=$4

# The shared library has the name that old programs ask for, and exports what the list has, with
# the same versions, and nothing more.
test "$(basename "$shared")" = "lib$(basename "$header" .h).so.0"
"$NM" --dynamic --defined-only "$shared" | awk '$2 != "A" { print $3 }' | sort | diff "$list" -

# The header declares just those.
test "$(grep -o 'anypool_[a-z_]*(' "$header" | tr -d '(' | sort -u)" = "$(sed 's/@.*//' "$list" | sort)"

# An adapter needs nothing of the core's, and so works with any release of it.
test -z "$("$NM" --dynamic --undefined-only "$shared" | grep -E ' (anypool|anp)_')"

# The static library cannot clash with a program's own names. Those with __ are the compiler's.
test -z "$("$NM" --extern-only --defined-only "$static" |
    awk 'NF == 3 && $3 !~ /^(anypool_|anp_|__|DW\.)/')"
