# Wheels for every system, and the tests of the ports. They run on Debian for x86-64, outside `make test`.

PORT_TESTS ?= $(sort $(wildcard scripts/ports/test-*))

.PHONY: ports-tools wheels test-ports

ports-tools:
	@scripts/ports/install-tools

# TARGETS picks some of the wheels, as in `make wheels TARGETS=windows`.
wheels:
	@scripts/ports/install-tools --wheels-only
	scripts/ports/build-wheels $(TARGETS)

# One port's failure does not hide another's.
test-ports: ports-tools wheels
	@failed=; \
	for script in $(PORT_TESTS); do echo "$$script"; $$script || failed="$$failed $$script"; done; \
	[ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }
