site_name: polyad
site_description: Differentiate NumPy-style code and compile it to vector code once, for every size.
use_directory_urls: false # So that the built pages can be opened as files.
hooks: [scripts/manual.py] # It adds the reference.
not_in_nav: /source/
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }

nav:
  - Start:
      - index.md
      - tutorial.md
      - from-jax.md
      - limits.md
      - platforms.md
  - Transformations:
      - sizes.md
      - control-flow.md
      - indexing.md
      - custom-rules.md
      - taylor.md
      - objects.md
      - index-notation.md
      - sparse-matrices.md
      - sparse.md
      - inverses.md
      - debugging.md
      - feeds.md
      - parallel.md
      - xla.md
      - export.md
  - Libraries:
      - numpy.md
      - primitives.md
      - linear-algebra.md
      - scipy.md
      - ode.md
      - random.md
      - interop.md
  - Measurements:
      - performance.md
      - accuracy.md
  - Internals:
      - architecture.md
      - adding-a-primitive.md
      - adding-a-pass.md
