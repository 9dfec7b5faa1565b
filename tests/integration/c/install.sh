#!/bin/sh
# Uses the installed adapters as a C project would. Run it under servers.py, with the arguments and
# environment of tests/c/install.sh.
set -eux
source=$1
prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
"$CMAKE" --install "$2" --prefix "$prefix"
cd "$prefix"
export LD_LIBRARY_PATH="$prefix/$3" PKG_CONFIG_PATH="$prefix/$3/pkgconfig"

for adapter in pq ffi; do
    flags=$(pkg-config --cflags --libs "anypool_$adapter" sqlite3)
    for language in "c -std=c11" "c++ -std=c++11"; do
        upper=$(echo $adapter | tr a-z A-Z)
        printf '#include <anypool_%s.h>\nanypool_%s_options options = ANYPOOL_%s_OPTIONS_INIT;\n' \
            $adapter $adapter "$upper" |
            $CC -x $language -pedantic-errors -Wall -Wextra -Werror -fsyntax-only $flags -
    done

    # The first example in the adapter's manual, which is a whole program.
    awk '/^```/ { inside = $0 == "```c" && !seen++; next } inside' \
        "$source/docs/reference/lib$adapter.md" >manual.c
    $CC $CFLAGS -Wall -Wextra manual.c $flags -o manual
    ./manual "$ANYPOOL_TEST_POSTGRES"
done

"$CMAKE" -S "$source/c/examples" -B examples -DCMAKE_PREFIX_PATH="$prefix"
"$CMAKE" --build examples --target postgres
examples/postgres "$ANYPOOL_TEST_POSTGRES"

$CC $CFLAGS "$source/c/examples/postgres.c" $(pkg-config --cflags anypool_pq) \
    "$3/libanypool_pq.a" "$3/libanypool.a" $(pkg-config --libs libpq) -pthread -o static
./static "$ANYPOOL_TEST_POSTGRES"

flags=$(pkg-config --cflags --libs anypool_valkey)
echo '#include <anypool_valkey.h>' |
    $CC -x c++ -std=c++11 -pedantic-errors -Wall -Wextra -Werror -fsyntax-only $flags -
awk '/^```/ { inside = $0 == "```c" && !seen++; next } inside' \
    "$source/docs/reference/global-cap.md" >manual.c
$CC $CFLAGS -std=c11 -pedantic-errors -Wall -Wextra -Werror manual.c $flags -o manual
./manual "unix://$ANYPOOL_TEST_REDIS"

# Without the system libraries, CMake succeeds and says what to install.
PKG_CONFIG_LIBDIR=$prefix/none "$CMAKE" -S "$source" -B bare >bare.log
grep 'install libpq-dev' bare.log
grep 'install libffi-dev' bare.log
grep 'install libhiredis-dev' bare.log
