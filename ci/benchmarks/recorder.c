/* Prints lines of `figure NAME VALUE`, to be compared with and without the recorder. */
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DATASETS = 10000 };
static int rank;
static const char *file_name = "many.h5";

/* Prints the nanoseconds for each of `calls` calls in `statement`: the best of several batches. */
#define TIME(name, batches, repeats, calls, statement)                                             \
    do {                                                                                           \
        double best = 1e9;                                                                         \
        for (int batch = 0; batch < batches; batch++) {                                            \
            double start = MPI_Wtime();                                                            \
            for (int i = 0; i < repeats; i++) {                                                    \
                statement;                                                                         \
            }                                                                                      \
            double took = MPI_Wtime() - start;                                                     \
            best = took < best ? took : best;                                                      \
        }                                                                                          \
        if (rank == 0)                                                                             \
            printf("figure %s %.1f\n", name, best * 1e9 / repeats / calls);                        \
    } while (0)

static hid_t open_file(int create) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    hid_t file = create ? H5Fcreate(file_name, H5F_ACC_TRUNC, H5P_DEFAULT, access)
                        : H5Fopen(file_name, H5F_ACC_RDWR, access);
    H5Pclose(access);
    return file;
}

static const char *name_of(int i) {
    static char name[32];
    snprintf(name, sizeof name, "dataset%d", i % DATASETS);
    return name;
}

static void create(void) {
    hid_t file = open_file(1), space = H5Screate(H5S_SCALAR);
    for (int i = 0; i < DATASETS; i++)
        H5Dclose(H5Dcreate2(file, name_of(i), H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    H5Fclose(file);
}

/* Prints the mean CPU time, in nanoseconds, so that two runs can share a core and its noise. */
static void opens(void) {
    clock_t start = clock();
    for (int pass = 0; pass < 10; pass++) {
        hid_t file = open_file(0);
        for (int i = 0; i < DATASETS; i++)
            H5Dclose(H5Dopen2(file, name_of(i), H5P_DEFAULT));
        H5Fclose(file);
    }
    printf("figure opens %.0f\n", (clock() - start) * 1e9 / CLOCKS_PER_SEC / 10);
}

static int compare(const void *one, const void *other) {
    return (*(double *)one > *(double *)other) - (*(double *)one < *(double *)other);
}

/* Prints the median time of a checkpoint, in nanoseconds: a file with four fields of 1 MiB a rank, and their attributes. */
static void checkpoints(void) {
    enum { STEPS = 300, CELLS = 1 << 17 };
    static double field[CELLS];
    int ranks;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hsize_t own = CELLS, all = own * ranks, first = own * rank;
    hid_t memory = H5Screate_simple(1, &own, NULL), space = H5Screate_simple(1, &all, NULL);
    hid_t scalar = H5Screate(H5S_SCALAR), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, &first, NULL, &own, NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    double times[STEPS];
    for (int step = 0; step < STEPS; step++) {
        double start = MPI_Wtime();
        hid_t file = open_file(1);
        for (int i = 0; i < 4; i++) {
            hid_t set = H5Dcreate2(file, name_of(i), H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
            hid_t attribute = H5Acreate2(set, "step", H5T_NATIVE_INT, scalar, H5P_DEFAULT, H5P_DEFAULT);
            H5Dwrite(set, H5T_NATIVE_DOUBLE, memory, space, transfer, field);
            H5Awrite(attribute, H5T_NATIVE_INT, &step);
            H5Aclose(attribute);
            H5Dclose(set);
        }
        H5Fclose(file);
        times[step] = MPI_Wtime() - start;
    }
    qsort(times, STEPS, sizeof *times, compare);
    if (rank == 0)
        printf("figure checkpoint %.0f\n", times[STEPS / 2] * 1e9);
}

/* Writes checkpoints until there is a file called `stop`. */
static void endurance(void) {
    for (int is_over = 0; !is_over; MPI_Bcast(&is_over, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
        checkpoints();
        is_over = access("stop", F_OK) == 0;
    }
}

static void calls(void) {
    int in, flag;
    hsize_t size;
    MPI_Request requests[2];
    MPI_Comm self = MPI_COMM_SELF;
    hid_t file = open_file(0), set = H5Dopen2(file, name_of(0), H5P_DEFAULT);
    hid_t attribute = H5Acreate2(set, "a", H5T_NATIVE_INT, H5Screate(H5S_SCALAR), H5P_DEFAULT, H5P_DEFAULT);
    TIME("MPI_Barrier", 200, 2000, 1, MPI_Barrier(self));
    TIME("MPI_Iprobe", 200, 2000, 1, MPI_Iprobe(0, 0, self, &flag, MPI_STATUS_IGNORE));
    TIME("MPI_Irecv+Isend+Waitall", 200, 1000, 3, {
        MPI_Irecv(&in, 1, MPI_INT, 0, 0, self, &requests[0]);
        MPI_Isend(&rank, 1, MPI_INT, 0, 0, self, &requests[1]);
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
    });
    TIME("H5Fget_filesize", 200, 1000, 1, H5Fget_filesize(file, &size));
    TIME("H5Aread", 200, 1000, 1, H5Aread(attribute, H5T_NATIVE_INT, &in));
    H5Aclose(attribute);
    H5Adelete(set, "a");
    H5Dclose(set);
    H5Fclose(file);
}

/* Overfills each of the recorder's tables and rings, and prints the resident memory in KiB. */
static void memory(void) {
    static hid_t sets[2 * DATASETS];
    static MPI_Request requests[DATASETS];
    static int boxes[DATASETS];
    hid_t file = open_file(0), root = H5Gopen2(file, "/", H5P_DEFAULT);
    hid_t attribute = H5Acreate2(root, "n", H5T_NATIVE_INT, H5Screate(H5S_SCALAR), H5P_DEFAULT, H5P_DEFAULT);
    for (int i = 0; i < 200000; i++)
        H5Awrite(attribute, H5T_NATIVE_INT, &i);
    for (int i = 0; i < 2 * DATASETS; i++)
        sets[i] = H5Dopen2(file, name_of(i % 10), H5P_DEFAULT);
    for (int i = 0; i < 2000; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        for (int tag = 0; tag < 64; tag++)
            MPI_Sendrecv(&i, 1, MPI_INT, 0, tag, boxes, 1, MPI_INT, 0, tag, comm, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
    }
    for (int i = 0; i < DATASETS; i++)
        MPI_Irecv(&boxes[i], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
    for (int i = 0; i < DATASETS; i++)
        MPI_Send(&i, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Waitall(DATASETS, requests, (MPI_Status[DATASETS]){0});

    char line[256];
    FILE *usage = fopen("/proc/self/smaps_rollup", "r");
    for (long size; fgets(line, sizeof line, usage);)
        if (sscanf(line, "Rss: %ld", &size) == 1 && rank == 0)
            printf("figure memory %ld\n", size);
    for (int i = 0; i < 2 * DATASETS; i++)
        H5Dclose(sets[i]);
    H5Aclose(attribute);
    H5Adelete(root, "n");
    H5Gclose(root);
    H5Fclose(file);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    file_name = argc > 2 ? argv[2] : file_name;
    if (!strcmp(argv[1], "create"))
        create();
    if (!strcmp(argv[1], "calls"))
        calls();
    if (!strcmp(argv[1], "opens"))
        opens();
    if (!strcmp(argv[1], "checkpoints"))
        checkpoints();
    if (!strcmp(argv[1], "endurance"))
        endurance();
    if (!strcmp(argv[1], "memory"))
        memory();
    return MPI_Finalize();
}
