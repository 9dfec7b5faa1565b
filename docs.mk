# The manual as a site. The API reference is read from the source, so nothing is compiled.

.PHONY: docs

docs: .venv/docs
	$(BIN)/mkdocs build --strict
	@echo 'Open build/site/index.html in a browser'

.venv/docs: .venv/created pyproject.toml
	@echo 'Installing the docs group of pyproject.toml in .venv'
	@$(PIP) 'pip>=25.1'
	@$(PIP) --group docs
	@touch $@
