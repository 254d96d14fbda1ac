name: sec2-serial
description: |
  One rank writes one file with POSIX calls.
  If this fails, look at HDF5 or the file system before MPI-IO.
ranks: 1
params: { groups: 32 }
file: { name: foo.h5, libver: [v110, v110] }
datasets:
  - { path: "g{i}/d", count: groups, type: i32, shape: [1024 * ranks] }
  - { path: chunked, type: f64, shape: [10 * ranks + 1, 64], chunk: [4, 16] }
allocate:
  driver: sec2
fill:
  driver: sec2
expect: pass
