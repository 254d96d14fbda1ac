name: close-write-error
description: |
  A failed write of metadata on one rank hangs H5Fclose on all.
  The ranks write their shares of the metadata cache between two barriers. One whose write fails
  skips the second and closes the file, while the others wait in that barrier.
ranks: 2
steps:
  - if: rank == 0
    then:
      - create_file: { driver: sec2 }
      - close_file
  - barrier
  - open_file
  - close_file
faults:
  - { call: MPI_File_write_at, rank: 0, nth: 1 }
expect: { outcome: hang, calls: [H5Fclose > MPI_File_close, H5Fclose > MPI_Barrier] }
