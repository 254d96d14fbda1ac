name: split-meta
description: |
  All ranks open a split file through MPI-IO, and hang in H5Fopen.
  The split driver hides MPI from HDF5, so each rank acts as the only writer. The fastest marks
  the superblock as open for writing; a slower one sees the mark, fails, and closes the file alone.
source: https://github.com/1uc/hdf5_split_file
ranks: 4
params: { groups: 32 }
file: { name: foo.h5, libver: [v110, v110] }
datasets:
  - { path: "g{i}/d", count: groups, type: i32, shape: [1024 * ranks] }
allocate:
  driver: { split: { meta: sec2, raw: sec2 } }
fill:
  driver: { split: { meta: mpio, raw: mpio } }
  transfer: collective
repeat: 10
# A trial that misses the race fails its write: a split file refuses collective transfer.
expect: { outcome: hang, allow: [error] }
