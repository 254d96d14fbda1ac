# rattler-build build --recipe ci/conda --channel conda-forge --output-dir DIR
package:
  name: h5repro
  version: 0.1.0

source:
  path: ../..

build:
  skip: not linux
  # The worker would tie the package to one HDF5 and one MPI.
  script: cargo install --locked --no-default-features --no-track --root "$PREFIX" --path .

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - rust >=1.95

tests:
  - script:
      - h5repro --version | grep -Fx "h5repro $PKG_VERSION"
      - h5repro check split-meta
      - H5REPRO_CACHE=cache h5repro watch -- true

about:
  summary: Reproduce, prove and explain hangs in parallel HDF5 jobs
  license: MIT OR Apache-2.0
  license_file: [LICENSE-MIT, LICENSE-APACHE]
