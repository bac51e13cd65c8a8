site_name: freeride
site_description: Exact data mining as generalized reductions, from a laptop to a cluster
site_dir: build/site
# So that the site also works from a folder, without a server.
use_directory_urls: false
hooks: [docs/publish.py]
exclude_docs: |
  /publish.py
  __pycache__/

nav:
  - Overview: index.md
  - Walk-throughs:
      - basket-analysis.md
      - bought-next.md
      - first-tree.md
  - Using it:
      - command-line.md
      - input.md
      - itemsets.md
      - fpgrowth.md
      - miners.md
      - sequences.md
      - trees.md
      - forests.md
      - predictions.md
      - kmeans-knn.md
      - mixtures-pca.md
      - results.md
      - reports.md
      - exports.md
      - clusters.md
  - Extending it:
      - plugins.md
      - models.md
      - hooks.md
      - strategies.md
      - embedding.md
      - architecture.md
  - Performance:
      - performance/README.md
      - performance/itemsets.md
      - performance/rules.md
      - performance/miners.md
      - performance/sequences.md
      - performance/trees.md
      - performance/kmeans-knn.md
      - performance/models.md
      - performance/reading.md
      - performance/interfaces.md
      - performance/strategies.md
      - performance/framework.md
      - performance/scale.md
  - API:
      - api/running.md
      - api/results.md
      - api/plugins.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            allow_inspection: false
            # Reads the `#:` comments of attributes.
            extensions: [griffe_sphinx]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
