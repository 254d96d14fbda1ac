//! Every call that the recorder wraps, with its parameters and its role.
//!
//! This file is part of both h5repro and the preloaded library. To wrap another call, add a row:
//! `+c` also wraps its large-count form, and the roles are in `preload/role/mpi.rs` and
//! `preload/role/hdf5.rs`. An MPI call with parameters also needs its line in `scenario/c/prototypes.h`.
//! Tests compile both against the real headers, and hold the table against what real libraries export.
//! A trace names a call as unreplayable until `preload/mpi/trace` knows it.

/// Hands the table to the macro `$then`.
macro_rules! with_calls {
    ($then:ident) => { $then! {
    // Each of these is counted on its communicator, file or window.
    collective {
        MPI_Barrier(comm) => on(comm).full_if(1);
        MPI_Bcast+c(buf, count, ty, root, comm) => on(comm).rooted(root).carrying(count);
        MPI_Reduce+c(src, dst, count, ty, op, root, comm) => on(comm).rooted(root).carrying(count).reducing();
        MPI_Allreduce+c(src, dst, count, ty, op, comm) => on(comm).full_if(count);
        MPI_Gather+c(src, sn, sty, dst, rn, rty, root, comm) => on(comm).rooted(root).carrying(sn).carrying(rn);
        MPI_Gatherv+c(src, sn, sty, dst, rns, ats, rty, root, comm) => on(comm).rooted(root).carrying(sn);
        MPI_Scatter+c(src, sn, sty, dst, rn, rty, root, comm) => on(comm).rooted(root).carrying(sn).carrying(rn);
        MPI_Scatterv+c(src, sns, ats, sty, dst, rn, rty, root, comm) => on(comm).rooted(root).carrying(rn);
        MPI_Allgather+c(src, sn, sty, dst, count, rty, comm) => on(comm).full_if(count);
        MPI_Allgatherv+c(src, sn, sty, dst, rns, ats, rty, comm) => on(comm).carrying(sn);
        MPI_Alltoall+c(src, sn, sty, dst, count, rty, comm) => on(comm).full_if(count);
        MPI_Alltoallv+c(src, sns, sats, sty, dst, rns, rats, rty, comm) => on(comm);
        MPI_Alltoallw+c(src, sns, sats, stys, dst, rns, rats, rtys, comm) => on(comm);
        MPI_Reduce_scatter+c(src, dst, rns, ty, op, comm) => on(comm).reducing();
        MPI_Reduce_scatter_block+c(src, dst, count, ty, op, comm) => on(comm).full_if(count);
        MPI_Scan+c(src, dst, count, ty, op, comm) => on(comm).carrying(count).reducing();
        MPI_Exscan+c(src, dst, count, ty, op, comm) => on(comm).carrying(count).reducing();
        MPI_Neighbor_allgather+c(src, sn, sty, dst, count, rty, comm) => on(comm).carrying(count);
        MPI_Neighbor_allgatherv+c(src, sn, sty, dst, rns, ats, rty, comm) => on(comm).carrying(sn);
        MPI_Neighbor_alltoall+c(src, sn, sty, dst, count, rty, comm) => on(comm).carrying(count);
        MPI_Neighbor_alltoallv+c(src, sns, sats, sty, dst, rns, rats, rty, comm) => on(comm);
        MPI_Neighbor_alltoallw+c(src, sns, sats, stys, dst, rns, rats, rtys, comm) => on(comm);

        MPI_Ibarrier(comm, request) => on(comm).full_if(1).posting(request);
        MPI_Ibcast+c(buf, count, ty, root, comm, request) => on(comm).rooted(root).carrying(count).posting(request);
        MPI_Ireduce+c(src, dst, count, ty, op, root, comm, request) => on(comm).carrying(count).reducing().posting(request);
        MPI_Iallreduce+c(src, dst, count, ty, op, comm, request) => on(comm).full_if(count).posting(request);
        MPI_Igather+c(src, sn, sty, dst, rn, rty, root, comm, request) => on(comm).carrying(sn).carrying(rn).posting(request);
        MPI_Igatherv+c(src, sn, sty, dst, rns, ats, rty, root, comm, request) => on(comm).carrying(sn).posting(request);
        MPI_Iscatter+c(src, sn, sty, dst, rn, rty, root, comm, request) => on(comm).carrying(sn).carrying(rn).posting(request);
        MPI_Iscatterv+c(src, sns, ats, sty, dst, rn, rty, root, comm, request) => on(comm).carrying(rn).posting(request);
        MPI_Iallgather+c(src, sn, sty, dst, count, rty, comm, request) => on(comm).full_if(count).posting(request);
        MPI_Iallgatherv+c(src, sn, sty, dst, rns, ats, rty, comm, request) => on(comm).carrying(sn).posting(request);
        MPI_Ialltoall+c(src, sn, sty, dst, count, rty, comm, request) => on(comm).full_if(count).posting(request);
        MPI_Ialltoallv+c(src, sns, sats, sty, dst, rns, rats, rty, comm, request) => on(comm).posting(request);

        MPI_Comm_dup(comm, new) => on(comm).creating(Communicator, new);
        MPI_Comm_dup_with_info(comm, info, new) => on(comm).creating(Communicator, new);
        MPI_Comm_create(comm, group, new) => on(comm).creating(Communicator, new);
        MPI_Comm_split(comm, color, key, new) => on(comm).creating(Communicator, new).full_if(1);
        MPI_Comm_split_type(comm, kind, key, info, new) => on(comm).creating(Communicator, new);
        MPI_Cart_create(comm, n, dims, periods, reorder, new) => on(comm).creating(Communicator, new);
        MPI_Cart_sub(comm, remain, new) => on(comm).creating(Communicator, new);
        MPI_Graph_create(comm, n, index, edges, reorder, new) => on(comm).creating(Communicator, new);
        MPI_Dist_graph_create(comm, n, sources, degrees, dests, weights, info, reorder, new) => on(comm).creating(Communicator, new);
        MPI_Dist_graph_create_adjacent(comm, sn, sources, sws, dn, dests, dws, info, reorder, new) => on(comm).creating(Communicator, new);

        MPI_Win_create+c(base, size, unit, info, comm, new) => on(comm).creating(Window, new);
        MPI_Win_allocate+c(size, unit, info, comm, base, new) => on(comm).creating(Window, new);
        MPI_Win_allocate_shared+c(size, unit, info, comm, base, new) => on(comm).creating(Window, new);
        MPI_Win_create_dynamic(info, comm, new) => on(comm).creating(Window, new);
        MPI_Win_fence(assertion, win) => on_window(win);
        MPI_Win_free(handle) => closing(Window, handle);

        MPI_File_open(comm, name, mode, info, new) => on(comm).creating(File, new).named(name);
        MPI_File_close(handle) => closing(File, handle);
        MPI_File_sync(file) => on_file(file);
        MPI_File_set_size(file, size) => on_file(file);
        MPI_File_preallocate(file, size) => on_file(file);
        MPI_File_set_info(file, info) => on_file(file);
        MPI_File_set_atomicity(file, flag) => on_file(file);
        MPI_File_set_view(file, at, ety, fty, representation, info) => on_file(file);
        MPI_File_seek_shared(file, at, whence) => on_file(file);
        MPI_File_read_all+c(file, buf, count, ty, status) => on_file(file);
        MPI_File_write_all+c(file, buf, count, ty, status) => on_file(file);
        MPI_File_read_at_all+c(file, at, buf, count, ty, status) => on_file(file);
        MPI_File_write_at_all+c(file, at, buf, count, ty, status) => on_file(file);
        MPI_File_read_ordered+c(file, buf, count, ty, status) => on_file(file);
        MPI_File_write_ordered+c(file, buf, count, ty, status) => on_file(file);
    }
    mpi {
        MPI_Init(argc, argv) => Init;
        MPI_Init_thread(argc, argv, required, provided) => Init;
        MPI_Finalize() => Finalize;
        MPI_Abort(comm, code) => Abort { code };
        MPI_Comm_free(handle) => Free { handle };
        MPI_Comm_disconnect(handle) => Free { handle };
        MPI_Op_create+c(function, commutes, new) => Doubt(doubt::OWN_REDUCTIONS);

        MPI_Send+c(buf, count, ty, dest, tag, comm) => send(Standard, comm, dest, tag);
        MPI_Ssend+c(buf, count, ty, dest, tag, comm) => send(Synchronous, comm, dest, tag);
        MPI_Rsend+c(buf, count, ty, dest, tag, comm) => send(Standard, comm, dest, tag);
        MPI_Bsend+c(buf, count, ty, dest, tag, comm) => send(Buffered, comm, dest, tag);
        MPI_Isend+c(buf, count, ty, dest, tag, comm, request) => send(Standard, comm, dest, tag).posting(request);
        MPI_Issend+c(buf, count, ty, dest, tag, comm, request) => send(Synchronous, comm, dest, tag).posting(request);
        MPI_Irsend+c(buf, count, ty, dest, tag, comm, request) => send(Standard, comm, dest, tag).posting(request);
        MPI_Ibsend+c(buf, count, ty, dest, tag, comm, request) => send(Buffered, comm, dest, tag).posting(request);
        MPI_Send_init+c(buf, count, ty, dest, tag, comm, request) => send(Persistent, comm, dest, tag).posting(request);
        MPI_Ssend_init+c(buf, count, ty, dest, tag, comm, request) => send(Persistent, comm, dest, tag).posting(request);
        MPI_Rsend_init+c(buf, count, ty, dest, tag, comm, request) => send(Persistent, comm, dest, tag).posting(request);
        MPI_Bsend_init+c(buf, count, ty, dest, tag, comm, request) => send(Persistent, comm, dest, tag).posting(request);
        MPI_Recv+c(buf, count, ty, source, tag, comm, status) => receive(comm, source, tag).status(status);
        MPI_Irecv+c(buf, count, ty, source, tag, comm, request) => receive(comm, source, tag).posting(request);
        MPI_Sendrecv+c(src, sn, sty, dest, tag, dst, rn, rty, source, rtag, comm, status) => receive(comm, source, rtag).status(status).sending(dest, tag);
        MPI_Sendrecv_replace+c(buf, count, ty, dest, tag, source, rtag, comm, status) => receive(comm, source, rtag).status(status).sending(dest, tag);
        MPI_Probe(source, tag, comm, status) => receive(comm, source, tag).peeking();
        MPI_Mprobe(source, tag, comm, message, status) => receive(comm, source, tag).status(status);
        MPI_Improbe(source, tag, comm, flag, message, status) => receive(comm, source, tag).status(status).polling(flag);
        MPI_Iprobe(source, tag, comm, flag, status) => Poll;
        MPI_Mrecv+c(buf, count, ty, message, status) => Other;
        MPI_Imrecv+c(buf, count, ty, message, request) => Doubt(doubt::HIDDEN_RECEIVES);
        MPI_Recv_init+c(buf, count, ty, source, tag, comm, request) => Doubt(doubt::HIDDEN_RECEIVES);
        MPI_Buffer_detach+c(buf, size) => Other;

        MPI_Start(request) => Start { count: 1, requests: request };
        MPI_Startall(count, request) => Start { count, requests: request };
        MPI_Cancel(request) => Cancel { request };
        MPI_Request_free(request) => Forget { request };
        MPI_Wait(request, status) => wait(1, request, Each(status));
        MPI_Waitall(count, request, status) => wait(count, request, Each(status));
        MPI_Waitany(count, request, index, status) => wait(count, request, One(status)).for_any();
        MPI_Waitsome(count, request, done, indices, status) => wait(count, request, Unordered).for_any();
        MPI_Test(request, flag, status) => test(1, request, Each(status));
        MPI_Testall(count, request, flag, status) => test(count, request, Each(status));
        MPI_Testany(count, request, index, flag, status) => test(count, request, One(status));
        MPI_Testsome(count, request, done, indices, status) => test(count, request, Unordered);
        MPI_Request_get_status(pending, flag, status) => Poll;
        MPI_Win_test(win, flag) => Poll;

        // These count as progress and show in reports, but prove nothing.
        MPI_Comm_create_group(comm, group, tag, new) => Other;
        MPI_Intercomm_create(comm, leader, bridge, remote, tag, new) => Other;
        MPI_Intercomm_merge(comm, high, new) => Other;
        MPI_Comm_accept(port, info, root, comm, new) => Doubt(doubt::OTHER_JOBS);
        MPI_Comm_connect(port, info, root, comm, new) => Doubt(doubt::OTHER_JOBS);
        MPI_Comm_spawn(command, argv, n, info, root, comm, new, codes) => Doubt(doubt::OTHER_JOBS);
        MPI_Put+c(src, sn, sty, dest, at, rn, rty, win) => Other;
        MPI_Get+c(dst, rn, rty, source, at, sn, sty, win) => Other;
        MPI_Accumulate+c(src, sn, sty, dest, at, rn, rty, op, win) => Other;
        MPI_Get_accumulate+c(src, sn, sty, dst, dn, dty, dest, at, rn, rty, op, win) => Other;
        MPI_Fetch_and_op(src, dst, ty, dest, at, op, win) => Other;
        MPI_Compare_and_swap(src, expected, dst, ty, dest, at, win) => Other;
        MPI_Win_lock(kind, dest, assertion, win) => Other;
        MPI_Win_unlock(dest, win) => Other;
        MPI_Win_lock_all(assertion, win) => Other;
        MPI_Win_unlock_all(win) => Other;
        MPI_Win_flush(dest, win) => Other;
        MPI_Win_flush_all(win) => Other;
        MPI_Win_flush_local(dest, win) => Other;
        MPI_Win_flush_local_all(win) => Other;
        MPI_Win_post(group, assertion, win) => Other;
        MPI_Win_start(group, assertion, win) => Other;
        MPI_Win_complete(win) => Other;
        MPI_Win_wait(win) => Other;
        MPI_File_delete(name, info) => Other;
        MPI_File_get_size(file, size) => Other;
        MPI_File_read+c(file, buf, count, ty, status) => Other;
        MPI_File_write+c(file, buf, count, ty, status) => Other;
        MPI_File_read_at+c(file, at, buf, count, ty, status) => Other;
        MPI_File_write_at+c(file, at, buf, count, ty, status) => Other;
        MPI_File_read_shared+c(file, buf, count, ty, status) => Other;
        MPI_File_write_shared+c(file, buf, count, ty, status) => Other;
        MPI_File_read_all_begin+c(file, buf, count, ty) => on_file(file).proving_nothing();
        MPI_File_write_all_begin+c(file, buf, count, ty) => on_file(file).proving_nothing();
        MPI_File_read_at_all_begin+c(file, at, buf, count, ty) => on_file(file).proving_nothing();
        MPI_File_write_at_all_begin+c(file, at, buf, count, ty) => on_file(file).proving_nothing();
        MPI_File_read_ordered_begin+c(file, buf, count, ty) => on_file(file).proving_nothing();
        MPI_File_write_ordered_begin+c(file, buf, count, ty) => on_file(file).proving_nothing();
        MPI_Comm_idup(comm, new, request) => Other;
        MPI_Iscan+c(src, dst, count, ty, op, comm, request) => Other;
        MPI_Iexscan+c(src, dst, count, ty, op, comm, request) => Other;
        MPI_Ireduce_scatter+c(src, dst, rns, ty, op, comm, request) => Other;
        MPI_Ireduce_scatter_block+c(src, dst, count, ty, op, comm, request) => Other;
        MPI_Ialltoallw+c(src, sns, sats, stys, dst, rns, rats, rtys, comm, request) => Other;
        MPI_Ineighbor_allgather+c(src, sn, sty, dst, count, rty, comm, request) => Other;
        MPI_Ineighbor_allgatherv+c(src, sn, sty, dst, rns, ats, rty, comm, request) => Other;
        MPI_Ineighbor_alltoall+c(src, sn, sty, dst, count, rty, comm, request) => Other;
        MPI_Ineighbor_alltoallv+c(src, sns, sats, sty, dst, rns, rats, rty, comm, request) => Other;
        MPI_Ineighbor_alltoallw+c(src, sns, sats, stys, dst, rns, rats, rtys, comm, request) => Other;
        MPI_Rput+c(src, sn, sty, dest, at, rn, rty, win, request) => Other;
        MPI_Rget+c(dst, rn, rty, source, at, sn, sty, win, request) => Other;
        MPI_Raccumulate+c(src, sn, sty, dest, at, rn, rty, op, win, request) => Other;
        MPI_Rget_accumulate+c(src, sn, sty, dst, dn, dty, dest, at, rn, rty, op, win, request) => Other;
        MPI_File_iread+c(file, buf, count, ty, request) => Doubt(doubt::FILE_REQUESTS);
        MPI_File_iread_all+c(file, buf, count, ty, request) => on_file(file).proving_nothing().posting(request);
        MPI_File_iread_at+c(file, at, buf, count, ty, request) => Doubt(doubt::FILE_REQUESTS);
        MPI_File_iread_at_all+c(file, at, buf, count, ty, request) => on_file(file).proving_nothing().posting(request);
        MPI_File_iwrite+c(file, buf, count, ty, request) => Doubt(doubt::FILE_REQUESTS);
        MPI_File_iwrite_all+c(file, buf, count, ty, request) => on_file(file).proving_nothing().posting(request);
        MPI_File_iwrite_at+c(file, at, buf, count, ty, request) => Doubt(doubt::FILE_REQUESTS);
        MPI_File_iwrite_at_all+c(file, at, buf, count, ty, request) => on_file(file).proving_nothing().posting(request);
    }
    // The rest of MPI 3.1. No role in this section or the next reads an argument, so none is listed.
    mpi3 {
        MPI_Comm_create_errhandler() => Doubt(doubt::OWN_CALLBACKS);
        MPI_File_create_errhandler() => Doubt(doubt::OWN_CALLBACKS);
        MPI_Win_create_errhandler() => Doubt(doubt::OWN_CALLBACKS);
        MPI_Errhandler_create() => Doubt(doubt::OWN_CALLBACKS);
        MPI_Grequest_start() => Doubt(doubt::OWN_CALLBACKS);
        MPI_Register_datarep+c() => Doubt(doubt::OWN_CALLBACKS);
        MPI_Comm_spawn_multiple() => Doubt(doubt::OTHER_JOBS);
        MPI_Comm_join() => Doubt(doubt::OTHER_JOBS);
        MPI_Comm_set_info() => Other;
        MPI_Win_set_info() => Other;
        MPI_File_iread_shared+c() => Doubt(doubt::FILE_REQUESTS);
        MPI_File_iwrite_shared+c() => Doubt(doubt::FILE_REQUESTS);
        MPI_File_read_all_end() => Other;
        MPI_File_write_all_end() => Other;
        MPI_File_read_at_all_end() => Other;
        MPI_File_write_at_all_end() => Other;
        MPI_File_read_ordered_end() => Other;
        MPI_File_write_ordered_end() => Other;
    }
    // MPI 4 and later, and extensions. Like the large-count forms, each is offered only to an MPI that has it.
    optional {
        MPI_Session_init() => Session;
        MPI_Isendrecv+c() => Doubt(doubt::UNCOUNTED_MESSAGES);
        MPI_Isendrecv_replace+c() => Doubt(doubt::UNCOUNTED_MESSAGES);
        MPI_Session_create_errhandler() => Doubt(doubt::OWN_CALLBACKS);
        MPIX_Comm_create_errhandler_x() => Doubt(doubt::OWN_CALLBACKS);
        MPIX_File_create_errhandler_x() => Doubt(doubt::OWN_CALLBACKS);
        MPIX_Win_create_errhandler_x() => Doubt(doubt::OWN_CALLBACKS);
        MPIX_Session_create_errhandler_x() => Doubt(doubt::OWN_CALLBACKS);
        MPIX_Op_create_x() => Doubt(doubt::OWN_REDUCTIONS);
        MPI_Parrived() => Poll;
        MPI_Request_get_status_all() => Poll;
        MPI_Request_get_status_any() => Poll;
        MPI_Request_get_status_some() => Poll;
        MPIX_Request_is_complete() => Poll;
        MPIX_Stream_progress() => Poll;
        MPI_Session_finalize() => Other;
        MPI_Comm_idup_with_info() => Other;
        MPI_Comm_create_from_group() => Other;
        MPI_Intercomm_create_from_groups() => Other;
        MPI_Buffer_flush() => Other;
        MPI_Buffer_iflush() => Other;
        MPI_Comm_flush_buffer() => Other;
        MPI_Comm_iflush_buffer() => Other;
        MPI_Comm_detach_buffer+c() => Other;
        MPI_Session_flush_buffer() => Other;
        MPI_Session_iflush_buffer() => Other;
        MPI_Session_detach_buffer+c() => Other;

        MPI_Psend_init() => UNMODELLED;
        MPI_Precv_init() => UNMODELLED;
        MPI_Pready() => UNMODELLED;
        MPI_Pready_list() => UNMODELLED;
        MPI_Pready_range() => UNMODELLED;
        MPI_Allgather_init+c() => UNMODELLED;
        MPI_Allgatherv_init+c() => UNMODELLED;
        MPI_Allreduce_init+c() => UNMODELLED;
        MPI_Alltoall_init+c() => UNMODELLED;
        MPI_Alltoallv_init+c() => UNMODELLED;
        MPI_Alltoallw_init+c() => UNMODELLED;
        MPI_Barrier_init() => UNMODELLED;
        MPI_Bcast_init+c() => UNMODELLED;
        MPI_Exscan_init+c() => UNMODELLED;
        MPI_Gather_init+c() => UNMODELLED;
        MPI_Gatherv_init+c() => UNMODELLED;
        MPI_Neighbor_allgather_init+c() => UNMODELLED;
        MPI_Neighbor_allgatherv_init+c() => UNMODELLED;
        MPI_Neighbor_alltoall_init+c() => UNMODELLED;
        MPI_Neighbor_alltoallv_init+c() => UNMODELLED;
        MPI_Neighbor_alltoallw_init+c() => UNMODELLED;
        MPI_Reduce_init+c() => UNMODELLED;
        MPI_Reduce_scatter_init+c() => UNMODELLED;
        MPI_Reduce_scatter_block_init+c() => UNMODELLED;
        MPI_Scan_init+c() => UNMODELLED;
        MPI_Scatter_init+c() => UNMODELLED;
        MPI_Scatterv_init+c() => UNMODELLED;
        MPIX_Allgather_init() => UNMODELLED;
        MPIX_Allgatherv_init() => UNMODELLED;
        MPIX_Allreduce_init() => UNMODELLED;
        MPIX_Alltoall_init() => UNMODELLED;
        MPIX_Alltoallv_init() => UNMODELLED;
        MPIX_Alltoallw_init() => UNMODELLED;
        MPIX_Barrier_init() => UNMODELLED;
        MPIX_Bcast_init() => UNMODELLED;
        MPIX_Exscan_init() => UNMODELLED;
        MPIX_Gather_init() => UNMODELLED;
        MPIX_Gatherv_init() => UNMODELLED;
        MPIX_Neighbor_allgather_init() => UNMODELLED;
        MPIX_Neighbor_allgatherv_init() => UNMODELLED;
        MPIX_Neighbor_alltoall_init() => UNMODELLED;
        MPIX_Neighbor_alltoallv_init() => UNMODELLED;
        MPIX_Neighbor_alltoallw_init() => UNMODELLED;
        MPIX_Reduce_init() => UNMODELLED;
        MPIX_Reduce_scatter_init() => UNMODELLED;
        MPIX_Reduce_scatter_block_init() => UNMODELLED;
        MPIX_Scan_init() => UNMODELLED;
        MPIX_Scatter_init() => UNMODELLED;
        MPIX_Scatterv_init() => UNMODELLED;
        MPIX_Comm_agree() => UNMODELLED;
        MPIX_Comm_iagree() => UNMODELLED;
        MPIX_Comm_revoke() => UNMODELLED;
        MPIX_Comm_shrink() => UNMODELLED;
        MPIX_Grequest_start() => UNMODELLED;
        MPIX_Grequest_class_allocate() => UNMODELLED;
        MPIX_Async_start() => UNMODELLED;
        MPIX_Async_spawn() => UNMODELLED;
        MPIX_Start_progress_thread() => UNMODELLED;
        MPIX_Threadcomm_init() => UNMODELLED;
        MPIX_Threadcomm_start() => UNMODELLED;
        MPIX_Threadcomm_finish() => UNMODELLED;
        MPIX_Threadcomm_free() => UNMODELLED;
        MPIX_Stream_comm_create() => UNMODELLED;
        MPIX_Stream_comm_create_multiplex() => UNMODELLED;
        MPIX_Stream_send+c() => UNMODELLED;
        MPIX_Stream_isend+c() => UNMODELLED;
        MPIX_Stream_recv+c() => UNMODELLED;
        MPIX_Stream_irecv+c() => UNMODELLED;
        MPIX_Send_enqueue+c() => UNMODELLED;
        MPIX_Isend_enqueue+c() => UNMODELLED;
        MPIX_Recv_enqueue+c() => UNMODELLED;
        MPIX_Irecv_enqueue+c() => UNMODELLED;
        MPIX_Allreduce_enqueue+c() => UNMODELLED;
        MPIX_Wait_enqueue() => UNMODELLED;
        MPIX_Waitall_enqueue() => UNMODELLED;
        MPIX_Put_notify+c() => UNMODELLED;
        MPIX_Get_notify+c() => UNMODELLED;
        MPIX_Win_create_notify() => UNMODELLED;
        MPIX_Win_free_notify() => UNMODELLED;
        MPIX_Win_get_notify() => UNMODELLED;
        MPIX_Win_set_notify() => UNMODELLED;
        MPIX_Win_get_notify_request() => UNMODELLED;
    }
    // `collective` marks what HDF5 requires of all ranks. Any other call joins the history too,
    // as soon as it makes a collective MPI call.
    hdf5 {
        H5close() => plain().ending();
        H5Eclear2(stack) => plain().clearing(stack);
        H5Pset_fapl_mpio(list, comm, info) => plain();
        H5Iinc_ref(id) => on(id).counting();
        H5Idec_ref(id) => on(id).counting();
        H5Iget_file_id(id) => at(id, ROOT).opening();

        H5Fcreate(name, flags, creation, access) => file(name, flags);
        H5Fopen(name, flags, access) => file(name, flags);
        H5Freopen(id) => on(id).opening();
        H5Fflush(id, scope) => at(id, ROOT).collective();
        H5Fmount(id, name, child, list) => at(id, name).collective();
        H5Funmount(id, name) => at(id, name).collective();
        H5Fset_mpi_atomicity(id, flag) => on(id).collective();
        H5Fget_filesize(id, size) => on(id);
        H5Fclose(id) => on(id).closing();

        H5Gcreate1(id, name, hint) => at(id, name).collective().opening();
        H5Gcreate2(id, name, links, creation, access) => at(id, name).collective().opening();
        H5Gcreate_anon(id, creation, access) => at(id, UNNAMED).collective().opening();
        H5Gopen1(id, name) => at(id, name).opening();
        H5Gopen2(id, name, access) => at(id, name).opening();
        H5Gget_info(id, info) => on(id);
        H5Gflush(id) => on(id).collective();
        H5Gunlink(id, name) => at(id, name).collective();
        H5Gclose(id) => on(id).closing();

        H5Lcreate_hard(from, target, id, name, links, access) => at(id, name).collective().toward(target);
        H5Lcreate_soft(target, id, name, links, access) => at(id, name).collective().toward(target);
        H5Lcreate_external(path, target, id, name, links, access) => at(id, name).collective().toward(target);
        H5Lcopy(from, target, id, name, links, access) => at(id, name).collective().toward(target);
        H5Lmove(from, target, id, name, links, access) => at(id, name).collective().toward(target);
        H5Ldelete(id, name, access) => at(id, name).collective();
        H5Ldelete_by_idx(id, name, index, order, n, access) => at(id, name).collective();
        H5Lexists(id, name, access) => at(id, name);

        H5Oopen(id, name, access) => at(id, name).opening();
        H5Oexists_by_name(id, name, access) => at(id, name);
        H5Ocopy(from, target, id, name, options, links) => at(id, name).collective().toward(target);
        H5Olink(object, id, name, links, access) => at(id, name).collective();
        H5Oflush(id) => on(id).collective();
        H5Oclose(id) => on(id).closing();
        H5Tcommit2(id, name, ty, links, creation, access) => at(id, name).collective().of_type(ty);

        H5Dcreate1(id, name, ty, space, creation) => at(id, name).collective().opening().of_type(ty).in_space(space).laid_out(creation);
        H5Dcreate2(id, name, ty, space, links, creation, access) => at(id, name).collective().opening().of_type(ty).in_space(space).laid_out(creation);
        H5Dcreate_anon(id, ty, space, creation, access) => at(id, UNNAMED).collective().opening().of_type(ty).in_space(space).laid_out(creation);
        H5Dopen1(id, name) => at(id, name).opening();
        H5Dopen2(id, name, access) => at(id, name).opening();
        H5Dset_extent(id, dims) => on(id).collective().with_extent(dims);
        H5Dextend(id, dims) => on(id).collective().with_extent(dims);
        H5Dwrite(id, ty, memory, space, transfer, buf) => on(id).transferring().writing(space);
        H5Dread(id, ty, memory, space, transfer, buf) => on(id).transferring();
        H5Dflush(id) => on(id).collective();
        H5Dclose(id) => on(id).closing();

        H5Acreate1(id, name, ty, space, creation) => on(id).attribute(name).collective().opening().of_type(ty).in_space(space);
        H5Acreate2(id, name, ty, space, creation, access) => on(id).attribute(name).collective().opening().of_type(ty).in_space(space);
        H5Acreate_by_name(id, path, name, ty, space, creation, access, links) => at(id, path).attribute(name).collective().opening().of_type(ty).in_space(space);
        H5Aopen(id, name, access) => on(id).attribute(name).opening();
        H5Aopen_name(id, name) => on(id).attribute(name).opening();
        H5Aopen_by_name(id, path, name, access, links) => at(id, path).attribute(name).opening();
        H5Aexists(id, name) => on(id).attribute(name);
        H5Awrite(id, ty, buf) => on(id).collective();
        H5Aread(id, ty, buf) => on(id);
        H5Arename(id, name, target) => on(id).attribute(name).collective().toward(target);
        H5Adelete(id, name) => on(id).attribute(name).collective();
        H5Adelete_by_name(id, path, name, links) => at(id, path).attribute(name).collective();
        H5Aclose(id) => on(id).closing();
    }
    }};
}
#[allow(unused_imports, reason = "h5repro needs the table only here and in tests")]
pub(crate) use with_calls;

macro_rules! define_calls {
    (
        collective { $($collective:ident $(+ $c:ident)? ($($_p:tt)*) => $_r:expr;)* }
        $($section:ident { $($call:ident $(+ $_c:ident)? ($($_q:tt)*) => $_s:expr;)* })*
    ) => {
        /// A wrapped call. The collective MPI calls come first.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(u16)]
        pub enum Call { $($collective,)* $($($call,)*)* }

        /// The name of each [`Call`].
        pub const NAMES: &[&str] = &[$(stringify!($collective),)* $($(stringify!($call),)*)*];
        /// The names in each section after the first.
        pub const SECTIONS: &[(&str, &[&str])] = &[$((stringify!($section), &[$(stringify!($call)),*])),*];
        pub const COLLECTIVES: usize = [$(Call::$collective),*].len();
    };
}

with_calls!(define_calls);

/// Collective calls that an MPI lets match each other. All in a row are counted as its first.
pub const INTERCHANGEABLE: &[&[Call]] = {
    use Call::*;
    &[
        &[MPI_Comm_dup, MPI_Comm_dup_with_info],
        &[MPI_File_read_ordered, MPI_File_read_ordered_begin],
        &[MPI_File_write_ordered, MPI_File_write_ordered_begin],
        &[
            MPI_File_read_all,
            MPI_File_read_at_all,
            MPI_File_read_all_begin,
            MPI_File_read_at_all_begin,
            MPI_File_iread_all,
            MPI_File_iread_at_all,
        ],
        &[
            MPI_File_write_all,
            MPI_File_write_at_all,
            MPI_File_write_all_begin,
            MPI_File_write_at_all_begin,
            MPI_File_iwrite_all,
            MPI_File_iwrite_at_all,
        ],
    ]
};

impl Call {
    /// The call under whose name a collective one is counted.
    pub fn counted_as(self) -> Self {
        INTERCHANGEABLE.iter().find(|calls| calls.contains(&self)).map_or(self, |calls| calls[0])
    }
}
