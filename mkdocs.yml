site_name: tfq_ginv
use_directory_urls: false
exclude_docs: "*.py*"
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

validation:
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warnings: false}
            extensions: [docs/api/fence_examples.py]
            filters: ["!^_", "^__call__$"]
            merge_init_into_class: true
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Start:
      - concepts.md
      - layers.md
      - derivatives.md
      - from-tfq.md
      - development.md
  - Symmetry:
      - groups.md
      - invariant-models.md
      - pooling.md
      - multi-copy.md
      - separation.md
      - symmetric-states.md
      - kernels.md
  - Data:
      - spaces.md
      - graph-data.md
      - quantum-data.md
      - shadows.md
      - feature-maps.md
      - ground-states.md
      - spectra.md
  - Running:
      - methods.md
      - backends.md
      - noise.md
      - hardware.md
      - distributed.md
      - frameworks.md
  - Reference:
      - papers.md
      - performance.md
      - architecture.md
      - extending.md
      - gates.md
      - serialization.md
  - API:
      - api/layers.md
      - api/datasets.md
      - api/symmetry.md
      - api/feature-maps.md
      - api/analysis.md
      - api/hardware.md
      - api/engine.md
