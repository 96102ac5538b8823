site_name: Sapwood
site_description: Decision trees, random forests and gradient boosting
strict: true
use_directory_urls: false  # so that site/index.html works without a server

theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so the pages load nothing from elsewhere

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_", "!^(prepare|fit_prepared|encode|encode_target|path_sums)$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            docstring_options:
              warnings: false  # a class documents its constructor's parameters, and several share a line

nav:
  - Quick start: index.md
  - Guides:
      - Choosing a model: choosing.md
      - Measuring and tuning: assessment.md
      - Explaining: explaining.md
      - Exporting: export.md
      - Long tables and clusters: scale.md
      - The textbook's lab, and R: textbook.md
      - From scikit-learn or LightGBM: coming-from.md
  - Reference:
      - Command line: command-line.md
      - API: api.md
      - Inputs and limits: inputs.md
      - Files: files.md
      - The model file: model-file.md
  - Measurements and design:
      - Performance: performance.md
      - Accuracy: accuracy.md
      - Architecture: architecture.md
