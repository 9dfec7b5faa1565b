site_name: anypool
site_description: A pool for resources that are expensive to create
site_dir: build/site
use_directory_urls: false # so that the site works from a folder, with no server

hooks: [docs/site/hooks.py]
exclude_docs: /site/*.py
not_in_nav: /source/
extra_css: [site/manual.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: teal }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            filters: ["!^_", "!^[A-Z]$"] # private names and type variables
            heading_level: 3
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - Contents: index.md
      - Overview: overview.md
      - install.md
      - tutorial.md
      - comparison.md
      - changelog.md
  - Guides:
      - guides/subprocesses.md
      - guides/sandboxes.md
      - guides/browsers.md
      - guides/mcp.md
      - guides/models.md
      - guides/databases.md
      - guides/replicas.md
      - guides/api-keys.md
      - guides/sftp.md
      - guides/devices.md
      - guides/testing.md
      - guides/many-processes.md
      - guides/monitoring.md
      - guides/timeouts.md
      - guides/c.md
  - Reference:
      - Every pool:
          - reference/pools.md
          - reference/options.md
          - reference/callbacks.md
          - reference/eviction.md
          - reference/readiness.md
          - reference/fork-and-exit.md
      - Kinds of pool:
          - reference/async.md
          - reference/keys.md
          - reference/items.md
          - reference/global-cap.md
      - Adapters:
          - reference/process.md
          - reference/dbapi.md
          - reference/sqlalchemy.md
          - reference/psycopg.md
          - reference/libpq.md
          - reference/libffi.md
      - Observing:
          - reference/monitor.md
          - reference/metrics.md
      - Look-up:
          - reference/api.md
          - reference/c.md
          - reference/limits.md
          - reference/glossary.md
  - Internals:
      - contributing.md
      - internals/architecture.md
      - internals/formats.md
      - internals/testing.md
      - internals/ports.md
      - internals/performance.md
