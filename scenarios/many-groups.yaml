name: many-groups
description: |
  All ranks open each of many groups, in a file that rank 0 has made. It passes, and is for timing.
  `way` is 0 for the defaults, 1 for collective metadata reads, 2 for a large metadata block,
  3 for paged file space, and 4 for a cache image.
source: https://github.com/1uc/hdf5_split_file
ranks: 4
params: { groups: 200, way: 0 }
file: { libver: v110 }
steps:
  - if: rank == 0
    then:
      - { if: way <= 1, then: [create_file: { driver: sec2 }] }
      - { if: way == 2, then: [create_file: { driver: sec2, metadata_block: 1MiB }] }
      - { if: way == 3, then: [create_file: { driver: sec2, file_space: page, page_size: 64KiB }] }
      - { if: way == 4, then: [create_file: { driver: sec2, cache_image: true }] }
      - for: i
        count: groups
        do:
          - create_dataset: { path: "g{i}/d", type: i32, shape: [1024] }
          - write: { select: all, verify: false }
          - close_dataset
      - close_file
  - barrier
  - if: way == 1
    then: [open_file: { read_only: true, collective_metadata_reads: true }]
    else: [open_file: { read_only: true }]
  - for: i
    count: groups
    do:
      - open_group: "g{i}"
      - close_group
  - close_file
expect: pass
