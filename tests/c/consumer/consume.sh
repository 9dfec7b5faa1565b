#!/bin/sh
# Builds and runs a program that uses all three libraries: shared and static, as C++ and as C.
# Usage: consume.sh find_package|pkg_config|add_subdirectory SOURCE_DIR BUILD_DIR LIBDIR, with
# CMAKE, READELF, CC and CXX in the environment.
set -eux
way=$1
source=$2
build=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
prefix=$scratch/prefix
libdir=$prefix/$4

# Each of these builds out/shared and out/static. Arguments: the language, its compiler, the file.

by_find_package() {
    rm -rf out
    "$CMAKE" -S "$source/tests/c/consumer" -B out -DLANGUAGE="$1" -DPROGRAM="$3" \
        -DCMAKE_PREFIX_PATH="$prefix"
    "$CMAKE" --build out
}

by_add_subdirectory() {
    "$CMAKE" -S "$source/tests/c/consumer" -B out -DLANGUAGE="$1" -DPROGRAM="$3" \
        -DCHECKOUT="$source"
    "$CMAKE" --build out
}

by_pkg_config() {
    export PKG_CONFIG_PATH="$libdir/pkgconfig" LD_LIBRARY_PATH="$libdir"
    mkdir -p out
    "$2" -Wall -Wextra -Werror -c "$3" $(pkg-config --cflags anypool_pq anypool_ffi) -o program.o
    "$2" program.o $(pkg-config --libs anypool_pq anypool_ffi) -o out/shared
    # Debian's libpq cannot be linked statically, so only anypool's archives are asked for by name.
    "$2" program.o -o out/static \
        $(pkg-config --libs anypool_pq anypool_ffi | sed -E 's/-l(anypool[a-z_]*)/-l:lib\1.a/g') -pthread

    printf '#include <anypool.h>\nint main(void) { return !anypool_open(0, 0, 0, 0); }\n' >"$3"
    "$2" -static "$3" $(pkg-config --static --cflags --libs anypool) -o wholly-static
    ./wholly-static
}

check() {
    cp "$source/tests/c/released/0.1/program.c" "$3"
    "by_$way" "$@"
    out/shared
    out/static
    test "$("$READELF" --dynamic out/shared | grep -c 'NEEDED.*libanypool')" = 3
    test "$("$READELF" --dynamic out/static | grep -c 'NEEDED.*libanypool')" = 0
}

# Moved after the install, as a package is: nothing may depend on where it was put.
if [ "$way" != add_subdirectory ]; then
    "$CMAKE" --install "$build" --prefix "$scratch/staging"
    mv staging "$prefix"
fi
check CXX "$CXX" "$scratch/program.cpp"
check C "$CC" "$scratch/program.c"
