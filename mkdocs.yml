site_name: rushlight
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/hooks.py]
exclude_docs: |
  /*.py
  __pycache__
markdown_extensions: [tables]
