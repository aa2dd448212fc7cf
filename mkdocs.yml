site_name: tfq_ginv
use_directory_urls: false
exclude_docs: "*.py*"
extra_css: [style.css]
hooks: [docs/notebooks.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]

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
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      execute: true
      allow_errors: false
      cache: false # It would not notice a change in the package.
      no_prompt: true
      remove_tag_config: {remove_input_tags: [hidden]}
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
  - Manual:
      - Start:
          - Tutorial: index.md
          - concepts.md
          - layers.md
          - from-tfq.md
      - Classical data:
          - spaces.md
          - graph-data.md
          - feature-maps.md
          - ground-states.md
      - Quantum data:
          - quantum-data.md
          - groups.md
          - invariant-models.md
          - multi-copy.md
          - shadows.md
      - Train and compare:
          - diagnostics.md
          - kernels.md
          - derivatives.md
      - Towards a device:
          - backends.md
          - noise.md
          - hardware.md
          - mitigation.md
      - Scale up:
          - methods.md
          - symmetric-states.md
          - distributed.md
          - frameworks.md
      - Reference:
          - papers.md
          - performance.md
          - gates.md
          - serialization.md
          - extending.md
          - architecture.md
          - development.md
  - Notebooks:
      - notebooks/1_quick_start.ipynb
      - notebooks/2_purity.ipynb
      - notebooks/3_time_reversal.ipynb
      - notebooks/4_entanglement.ipynb
      - notebooks/5_graphs.ipynb
      - notebooks/6_your_own_group.ipynb
      - notebooks/7_ground_state_feature_maps.ipynb
      - notebooks/8_hardware.ipynb
      - notebooks/9_images.ipynb
      - notebooks/10_molecules.ipynb
  - API:
      - api/layers.md
      - api/datasets.md
      - api/symmetry.md
      - api/feature-maps.md
      - api/analysis.md
      - api/hardware.md
      - api/engine.md
