# The manual as a site. The API reference is read from the source, so nothing is compiled.

.PHONY: docs

test: docs

# --strict fails on a broken link or anchor.
docs: .venv/docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	@echo 'Open build/site/index.html in a browser'

.venv/docs: .venv/created pyproject.toml
	@echo 'Installing the docs group of pyproject.toml in .venv'
	@$(PIP) 'pip>=25.1'
	@$(PIP) --group docs
	@touch $@
