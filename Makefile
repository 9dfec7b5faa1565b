# Each target sets up what it needs: Debian packages, and a virtual environment in .venv.

PYTHON ?= python3
JOBS ?= $(shell nproc)
# Twice as many tests as cores run at once, since the longest tests mostly wait.
TEST_JOBS := $(shell echo $$((2 * $(JOBS))))

# The other interpreters that `make test` needs. Each comes from conda-forge unless you name your own.
OLDEST_PYTHON ?= .venv/conda/python-3.11/bin/python
NEWEST_PYTHON ?= .venv/conda/python-3.15/bin/python
FREE_THREADED_PYTHON ?= .venv/conda/python-freethreading-3.14/bin/python
# A wheel is built on 3.12 too, whose headers have a fault that later ones lack: see extension.h.
PYTHON_3_12 ?= .venv/conda/python-3.12/bin/python
INTERPRETERS := $(OLDEST_PYTHON) $(NEWEST_PYTHON) $(FREE_THREADED_PYTHON) $(PYTHON_3_12)
# For `make test-valkey`. It too comes from conda-forge unless you name your own.
VALKEY_SERVER ?= .venv/conda/valkey/bin/valkey-server
# For `make lint`, and likewise.
ACTIONLINT ?= .venv/conda/actionlint/bin/actionlint

BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check install --quiet
CTEST := $(BIN)/ctest -j $(TEST_JOBS) --output-on-failure
export PATH := $(BIN):$(PATH)

# Debian's own Python comes without its headers and venv. Any other has them.
SYSTEM_PYTHON := $(filter /usr/bin/% /bin/%,$(shell command -v $(PYTHON) || echo /usr/bin/python3))
BUILD_PACKAGES := gcc libc6-dev $(if $(SYSTEM_PYTHON),python3 python3-dev python3-venv)
LIBRARY_PACKAGES := g++ pkg-config \
    libaprutil1-dev libpq-dev libffi-dev libhiredis-dev libsqlite3-dev libuv1-dev
UNIT_PACKAGES := clang spin
INTEGRATION_PACKAGES := git chromium openssh-server prometheus postgresql pgbouncer redis-server \
    libimage-exiftool-perl
BENCH_PACKAGES := default-jdk-headless haproxy libhikaricp-java libcommons-pool2-java
JARS := $(patsubst %,/usr/share/java/%.jar,HikariCP commons-pool2 slf4j-api slf4j-nop)

C_FILES := $(shell find c python/binding tests -name '*.[ch]' -o -name '*.[ch]pp')
EXTENSION_FILES := $(filter c/% python/%,$(C_FILES)) python/binding/build.py setup.py pyproject.toml

# clang-tidy is slow on C++, so it gets only the file that covers the whole header.
TIDY_CXX_FILE := tests/c/cpp/every_member.cpp

# It could not parse the tests' own code for Windows.
TIDY_C_FILES := $(filter-out python/% %.h %pp %_windows.c,$(C_FILES))

WARNINGS := -Wall -Wextra -Werror
BINDING_FLAGS = -std=c11 -D_GNU_SOURCE -Ic/include -Ipython/binding \
    $(addprefix -Ic/src/,base protocol engine host) -Ic/adapters/pq \
    $(WARNINGS) $(patsubst -I%,-isystem %,$(shell pkg-config --cflags libpq libffi)) \
    -isystem $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')

LINTERS := .venv/lint-tools $(filter .venv/%,$(ACTIONLINT))

BUILDS := plain thread address
flags_thread := -fsanitize=thread
flags_address := -fsanitize=address,undefined -fno-sanitize-recover=all
CONFIGURE = $(BIN)/cmake -S . -B $@ --log-level=NOTICE -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -DANYPOOL_TESTS=ON -DANYPOOL_BENCH=$(if $(flags_$*),OFF,ON) \
    $(foreach language,C CXX,-DCMAKE_$(language)_FLAGS='$(strip $(WARNINGS) $(flags_$*))') \
    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF

# The runs of pytest that test-python overlaps, the longest first.
PYTHON_RUNS := test-integration test-free-threaded test-lowest test-wheels test-cap
UNIT_TESTS := $(BIN)/pytest -q -n $(TEST_JOBS) --dist worksteal tests/python
CAP_TESTS := $(BIN)/pytest -q -n $(JOBS) --dist worksteal tests/integration/cap

# The tests of the integrations that have an extra, and the tests that call the extension most.
EXTRA_TESTS := $(wildcard $(patsubst %,tests/integration/test_%*.py,django metrics psycopg sqlalchemy)) \
    $(patsubst %,tests/integration/cap/test_cap_%.py,clients server)
WHEEL_TESTS := $(patsubst %,tests/python/test_%.py,async_pool builds collection leases singletons)

.PHONY: help demo quick test lint format test-c test-python test-pythons test-valkey test-wakeups bench soak \
    test-releases clean FORCE $(PYTHON_RUNS)

# Installs into .venv must not overlap. Only this make, started after them, runs jobs in parallel.
OVERLAPPING_MAKE = $(MAKE) OVERLAP=1 -j $(TEST_JOBS) --keep-going --output-sync \
    --no-print-directory --assume-old=build/plain
ifndef OVERLAP
.NOTPARALLEL:
endif

help:
	@echo 'make demo          watch pools grow, shrink and recycle; with MONITOR=1, in a browser too'
	@echo 'make quick         the unit tests in C and Python: no servers, browsers or sanitizers'
	@echo 'make test          all that CI runs: lint, test-c and test-python'
	@echo 'make lint          formats, types and static checks: no servers or browsers'
	@echo 'make test-python   the unit tests in Python, and these five, which also run alone:'
	@echo '  test-integration     against real servers and browsers'
	@echo '  test-free-threaded   the unit tests with the GIL off'
	@echo '  test-lowest          each extra on the lowest versions that it allows'
	@echo '  test-wheels          wheels built on newer Pythons, run on the oldest'
	@echo '  test-cap             the global cap under faults, with real processes'
	@echo 'make test-pythons  the Python tests on each installed Python, or on PYTHONS="..."'
	@echo 'make test-valkey   the tests of the global cap, on Valkey in place of Redis'
	@echo 'make test-releases share a global cap with real members of the last release'
	@echo 'make test-wakeups  check that a test fails without any one timer or review of a key'
	@echo 'make wheels        wheels for Linux, Windows and macOS, in dist'
	@echo 'make test-ports    the tests under Wine and qemu, on musl and on 32-bit x86'
	@echo 'make docs          the manual as a site, in build/site; `make test` builds it too'
	@echo 'make bench         anypool beside its peers'
	@echo 'make soak          the long forms of the stress tests'
	@echo 'make format        reformat the C and the Python'

include docs.mk ports.mk

demo: .venv/anypool
	@$(BIN)/python python/examples/demo.py $(if $(filter-out 0,$(MONITOR)),--monitor)

# It leaves out the slow tests that are not unit tests: the model checker, builds against the
# library, the Python stress tests, the docs' examples and the checks of types.
quick: build/plain .venv/anypool
	$(CTEST) --test-dir build/plain --label-exclude 'integration|model' \
	    --exclude-regex '^(consume_by|hpp)_'
	$(UNIT_TESTS) -m 'not soak' $(patsubst %,--ignore tests/python/test_%.py,docs typing)

# The C tests leave the processor idle for much of their time, so the linters run beside them.
test: .venv/tools $(LINTERS) build/plain
	$(OVERLAPPING_MAKE) lint test-c
	$(MAKE) --no-print-directory --assume-old=build/plain test-python

lint: $(LINTERS) build/lint
	$(ACTIONLINT) .github/workflows/*.yml
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(CC) -fsyntax-only $(BINDING_FLAGS) $(filter python/%.c,$(C_FILES))
	@echo 'clang-tidy python c tests'
	@printf '%s\n' $(filter python/%.c,$(C_FILES)) | xargs -I FILE -P $(JOBS) \
	    $(BIN)/clang-tidy --quiet FILE -- $(BINDING_FLAGS)
	@echo $(TIDY_CXX_FILE) $(TIDY_C_FILES) | xargs -n 4 -P $(JOBS) \
	    $(BIN)/clang-tidy --quiet -p build/lint

format: .venv/lint-tools
	$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/ruff format

# The core's suites do little but wait, so more of them can run at once.
test-c: .venv/tools $(BUILDS:%=build/%) build/posix
	for build in $(BUILDS); do $(CTEST) --test-dir build/$$build || exit; done
	$(BIN)/ctest -j $$((3 * $(TEST_JOBS))) --output-on-failure --test-dir build/posix

test-python: .venv/tools .venv/anypool .venv/lowest $(filter .venv/%,$(INTERPRETERS)) build/plain \
    build/sdist
	$(UNIT_TESTS)
	$(OVERLAPPING_MAKE) --assume-old=build/sdist $(PYTHON_RUNS)

test-integration: .venv/tools .venv/anypool
	$(BIN)/pytest -q tests/integration --ignore tests/integration/cap

# These tests run a program from build/plain.
test-cap: .venv/tools .venv/anypool build/plain
	$(CAP_TESTS)

# PYTHON_GIL=0 keeps the GIL off even if one of the tests' own dependencies asks for it.
# Such a Python yields the core as a thread starts or ends. Beside the other runs that can take
# 0.1 s, and some tests start thousands of threads, so each test is given longer.
test-free-threaded: $(filter .venv/%,$(FREE_THREADED_PYTHON)) build/sdist
	scripts/make-test-venv $(FREE_THREADED_PYTHON) build/free-threaded build/sdist/*.tar.gz
	PYTHON_GIL=0 build/free-threaded/bin/python -c 'import sys; assert not sys._is_gil_enabled()'
	PYTHON_GIL=0 build/free-threaded/bin/pytest -q -n $(JOBS) --dist worksteal --timeout 600 \
	    tests/python

test-lowest: .venv/tools .venv/anypool .venv/lowest build/plain
	PYTHONPATH=$(CURDIR)/.venv/lowest $(BIN)/pytest -q $(EXTRA_TESTS)

# -O0 compiles in a third of the time, and the headers' macros are the same.
test-wheels: $(filter .venv/%,$(OLDEST_PYTHON) $(NEWEST_PYTHON) $(PYTHON_3_12)) build/sdist
	set -e; for builder in $(PYTHON_3_12) $(NEWEST_PYTHON); do \
	    rm -rf build/wheel; \
	    CFLAGS='-O0 -g0' $(BIN)/pip --python "$$(command -v $$builder)" wheel --quiet \
	        --no-deps --no-cache-dir --wheel-dir build/wheel build/sdist/*.tar.gz; \
	    $(BIN)/abi3audit --strict build/wheel/*.whl; \
	    scripts/make-test-venv $(OLDEST_PYTHON) build/oldest build/wheel/*.whl; \
	    build/oldest/bin/pytest -q $(WHEEL_TESTS); \
	done

test-pythons: .venv/created
	scripts/test-pythons $(PYTHONS)

test-wakeups: .venv/unit-tools
	$(BIN)/python scripts/delete_each_wakeup.py

test-valkey: export ANYPOOL_REDIS_SERVER = $(if $(findstring /,$(VALKEY_SERVER)),$(abspath $(VALKEY_SERVER)),$(VALKEY_SERVER))
test-valkey: .venv/tools .venv/anypool build/plain $(filter .venv/%,$(VALKEY_SERVER))
	$(VALKEY_SERVER) --version
	$(CTEST) --test-dir build/plain --tests-regex '^test_valkey$$'
	$(CAP_TESTS)

bench: export CLASSPATH := build/java:$(subst $() ,:,$(JARS))
bench: .venv/bench build/plain .venv/anypool
	javac -Xlint:all,-path -Werror -d build/java tests/bench/JvmPool.java
	build/plain/tests/bench/bench_speed docs/internals/speed-and-fairness.svg
	build/plain/tests/bench/bench_options
	build/plain/tests/bench/bench_growth
	build/plain/tests/bench/bench_lock
	build/plain/tests/bench/bench_memory
	build/plain/tests/c/cap/many_members 1000
	$(BIN)/python tests/integration/servers.py postgres -- build/plain/tests/bench/bench_pq
	for script in tests/bench/bench_*.py; do $(BIN)/python $$script || exit; done

# The commit of the last release.
LAST_RELEASE := ce67a6a

build/last-release/$(LAST_RELEASE): | .venv/anypool
	rm -rf $(@D) && mkdir -p $(@D)/source
	git archive $(LAST_RELEASE) | tar -x -C $(@D)/source
	CFLAGS='-O0 -g0' $(PIP) --no-deps --target $(@D)/python $(@D)/source
	touch $@

test-releases: .venv/tools .venv/anypool build/plain build/last-release/$(LAST_RELEASE)
	$(BIN)/pytest -q tests/integration/cap/mixed_releases.py

soak: .venv/tools .venv/anypool build/plain test-releases
	build/plain/tests/c/test_fork 1000
	build/plain/tests/c/stress 600
	build/plain/tests/c/loop/loop_stress 600
	build/plain/tests/c/cap/stress_members 60
	build/plain/tests/c/cap/test_simulated_loads 3000
	build/plain/tests/c/cap/test_simulated_items 20
	build/plain/tests/c/sim/test_simulated_pools 20000
	ANYPOOL_SOAK=1 $(BIN)/pytest -q -m soak

clean:
	rm -rf .venv build dist python/*.egg-info python/anypool/*.so python/anypool/*.pyd \
	    python/anypool/process/_watchdog

$(BUILDS:%=build/%): build/%: .venv/unit-tools FORCE
	$(CONFIGURE)
	$(BIN)/cmake --build $@ -j $(JOBS) -- --no-print-directory

# clang-tidy needs only the commands that would compile each file.
build/lint: .venv/lint-tools FORCE
	$(CONFIGURE)

# The back end for macOS and the BSDs. Its real-time suites also run with a clock that steps by 16 ms.
build/posix: .venv/unit-tools FORCE
	$(BIN)/cmake -S . -B $@ --log-level=NOTICE -DANYPOOL_CORE_TESTS=ON -DBUILD_SHARED_LIBS=OFF \
	    -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='$(WARNINGS) -Og -DANP_PLAIN_POSIX' \
	    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF
	$(BIN)/cmake --build $@ -j $(JOBS) -- --no-print-directory

# Builds for other interpreters start from the sdist, so that they share no files with each other.
build/sdist: .venv/tools FORCE
	@rm -rf $@
	$(BIN)/python -m build --quiet --sdist --outdir $@

.venv/created:
	@scripts/install-packages $(BUILD_PACKAGES)
	@echo 'Creating a virtual environment in .venv'
	@$(PYTHON) -m venv .venv
	@touch $@

.venv/anypool: .venv/created $(EXTENSION_FILES)
	@echo 'Building anypool, and installing it and cffi in .venv'
	@$(PIP) --editable .
	@touch $@

.venv/libraries: .venv/created pyproject.toml Makefile
	@scripts/install-packages $(LIBRARY_PACKAGES)
	@$(PIP) 'pip>=25.1'
	@rm -f .venv/anypool # it may have been built before the adapters' libraries were installed
	@touch $@

.venv/lint-tools: .venv/libraries
	@echo 'Installing the lint group of pyproject.toml in .venv'
	@$(PIP) --group lint
	@touch $@

.venv/unit-tools: .venv/libraries
	@scripts/install-packages $(UNIT_PACKAGES)
	@echo 'Installing the unit group of pyproject.toml in .venv'
	@$(PIP) --group unit
	@touch $@

.venv/tools: .venv/unit-tools
	@scripts/install-packages $(INTEGRATION_PACKAGES)
	@echo 'Installing the dev group of pyproject.toml in .venv'
	@$(PIP) --group dev
	@touch $@

.venv/bench: .venv/tools
	@scripts/install-packages $(BENCH_PACKAGES)
	@echo 'Installing the bench group of pyproject.toml in .venv'
	@$(PIP) --group bench
	@touch $@

# PYTHONPATH puts these versions ahead of the newest ones, which are in .venv.
.venv/lowest: .venv/tools scripts/lowest_versions.py
	@echo 'Installing the lowest versions that the extras allow in $@'
	@rm -rf $@
	@$(BIN)/python scripts/lowest_versions.py >$@.txt
	@$(PIP) --no-warn-conflicts --target $@ --requirement $@.txt

# The folder's name is a conda-forge package and its version.
.venv/conda/%/bin/python: | .venv/created
	@scripts/install-from-conda .venv/conda/$* $$(echo $* | sed 's/-\([^-]*\)$$/=\1/')

.venv/conda/valkey/bin/valkey-server: | .venv/created
	@scripts/install-from-conda .venv/conda/valkey valkey-server

.venv/conda/actionlint/bin/actionlint: | .venv/created
	@scripts/install-from-conda .venv/conda/actionlint actionlint
