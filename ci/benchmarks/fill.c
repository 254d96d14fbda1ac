/* A small healthy job, like the mpio-collective scenario: create 32 datasets and fill them. */
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    static int data[1024];
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hsize_t count = 1024, size = count * ranks, start = count * rank;
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    hid_t memory = H5Screate_simple(1, &count, NULL), space = H5Screate_simple(1, &size, NULL);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, &count, NULL);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hid_t file = H5Fcreate("fill.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    for (int i = 0; i < 32; i++) {
        char name[16];
        snprintf(name, sizeof name, "d%d", i);
        hid_t set = H5Dcreate2(file, name, H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
        H5Dwrite(set, H5T_NATIVE_INT, memory, space, transfer, data);
        H5Dclose(set);
    }
    H5Pclose(access);
    return H5Fclose(file) < 0 || MPI_Finalize();
}
