name: mpio-independent
description: |
  All ranks fill one file through MPI-IO, with independent transfer.
  It should pass on any stack.
ranks: 4
params: { groups: 32 }
file: { name: foo.h5, libver: [v110, v110] }
datasets:
  - { path: "g{i}/d", count: groups, type: i32, shape: [1024 * ranks] }
  - { path: chunked, type: f64, shape: [10 * ranks + 1, 64], chunk: [4, 16] }
allocate:
  driver: sec2
fill:
  driver: mpio
  transfer: independent
expect: pass
