name: split-v18
description: |
  split-meta with an older format stops hanging, and loses data without an error.
  Each rank's sieve buffer reads past the end of its block, and later writes those stale bytes
  over what its neighbours have written.
source: https://github.com/1uc/hdf5_split_file
ranks: 4
params: { groups: 32 }
file: { name: foo.h5, libver: v18 }
datasets:
  - { path: "g{i}/d", count: groups, type: i32, shape: [1024 * ranks] }
allocate:
  driver: { split: { meta: sec2, raw: sec2 } }
fill:
  driver: { split: { meta: mpio, raw: mpio } }
  transfer: independent
repeat: 20
# Now and then a rank reads the superblock while another rewrites it, and the job hangs after all.
expect: { outcome: corrupt, allow: [hang] }
