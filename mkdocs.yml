site_name: cytepool
site_description: Differential expression with repeated measures, with R's answers
theme:
  name: mkdocs
  highlightjs: false  # It would be loaded from another site.
extra_css:
  - style.css
exclude_docs: |
  *.py
  __pycache__
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/reference.py]
            filters: ["!^_"]
            inherited_members: true
            line_length: 110
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
            summary: {functions: true, classes: true}
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorials:
      - A bulk study: tutorials/bulk.md
      - A real paired study: tutorials/paired.md
      - Single cells: tutorials/single-cells.md
      - An R script: tutorials/porting-a-script.md
      - One response: tutorials/one-response.md
  - Using it:
      - Choosing a model: choosing-a-model.md
      - Formulas and contrasts: formulas.md
      - Input files and limits: input-files.md
      - Looking at the samples: samples.md
      - Analyses and results: results.md
      - Terms, pairs and means: questions.md
      - One response, with lmer: lmer.md
      - Single cells: single-cells.md
      - From cells to pathways: pathways.md
      - Gallery: gallery.md
      - Plots: plots.md
      - Keeping and sharing: sharing.md
      - Command line: command-line.md
  - From R:
      - Porting from R: porting.md
      - Port your own R script: port.md
      - R's functions in Python: compat.md
      - Check your own analysis: parity-in-ci.md
      - Deliberate differences: differences.md
      - R's conventions: conventions.md
  - Evidence:
      - Calibration: calibration.md
      - Parity: parity.md
      - Speed: speed.md
  - Methods:
      - Normalisation, weights and linear models: methods/weights.md
      - Mixed models: methods/mixed-models.md
      - Moderation: methods/moderation.md
  - Reference:
      - cytepool: api.md
      - cytepool.compat: api/compat.md
      - cytepool.stats: api/stats.md
      - cytepool.formula: api/formula.md
      - cytepool.files: api/files.md
      - cytepool.plots: api/plots.md
      - cytepool.simulate: api/simulate.md
      - rparity: api/rparity.md
  - Contributing: contributing.md
