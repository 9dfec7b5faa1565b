#!/bin/sh
# Installs a build to a temporary prefix, and uses it from there as a C project would.
# Usage: install.sh SOURCE_DIR BUILD_DIR LIBDIR, with CMAKE, CC and CFLAGS in the environment.
set -eux
source=$1
build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
prefix=$scratch/prefix
libdir=$prefix/$3
"$CMAKE" --install "$build" --prefix "$prefix"

"$CMAKE" -S "$source/c/examples" -B by-cmake -DCMAKE_PREFIX_PATH="$prefix"
"$CMAKE" --build by-cmake
by-cmake/shells

export PKG_CONFIG_PATH="$libdir/pkgconfig"
$CC $CFLAGS "$source/c/examples/shells.c" $(pkg-config --cflags --libs anypool) -o by-pkg-config
LD_LIBRARY_PATH=$libdir ./by-pkg-config

# The manual's examples, against the static library. Each prints what its // comments say.
awk '/^```/ { file = /^```c(pp)?$/ ? "manual" ++count "." substr($0, 4) : ""; next }
     file { print >file }' "$source/docs/guides/c.md"
for example in manual*.c manual*.cpp; do
    case $example in
    *.c) compiler=$CC ;;
    *) compiler="${CXX:-c++} -std=c++17" ;;
    esac
    $compiler $CFLAGS -Wall -Wextra "$example" $(pkg-config --cflags anypool) \
        "$libdir/libanypool.a" -pthread -o example
    ./example >printed
    sed -n 's|.*; // ||p' "$example" | diff - printed
done
