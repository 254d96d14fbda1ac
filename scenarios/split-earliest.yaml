name: split-earliest
description: |
  split-meta with the oldest format and no sieve buffer passes.
  That superblock has neither an open-for-writing mark nor a checksum. But each rank still acts as
  the file's only writer, so prefer one file, as in mpio-collective.
source: https://github.com/1uc/hdf5_split_file
ranks: 4
params: { groups: 32 }
file: { name: foo.h5, libver: earliest, sieve_buffer: 0 }
datasets:
  - { path: "g{i}/d", count: groups, type: i32, shape: [1024 * ranks] }
allocate:
  driver: { split: { meta: sec2, raw: sec2 } }
fill:
  driver: { split: { meta: mpio, raw: mpio } }
  transfer: independent
repeat: 20
expect: pass
