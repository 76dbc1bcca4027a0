//! The table of the MPI functions that netfold intercepts. To intercept another, add its row.
//!
//! An argument fills one register or one word of the stack whatever its type, so one that no hook
//! reads is a `usize`. `Count` is `int`, and 64 bits in MPI 4's `X_c` form of a function `X`.

/// Exports MPI's functions from a library that implements [`Interceptor`](crate::Interceptor).
///
/// After the library's type, `status_arrays` adds MPI 4.1's `MPI_Request_get_status_all` and its like, and
/// `messages` adds the functions of a [`MessageInterceptor`](crate::MessageInterceptor). With those, `takeover` adds
/// the functions of a [`TakeoverInterceptor`](crate::TakeoverInterceptor).
#[macro_export]
macro_rules! export_mpi {
    (@both_counts $section:ident $library:ty) => {
        const _: () = { type Count = c_int; $crate::export_mpi!(@$section $library, ""); };
        const _: () = { type Count = i64; $crate::export_mpi!(@$section $library, "_c"); };
    };

    (@core $library:ty) => {
        $crate::export!("Init", (argc: usize, argv: usize), |next| <$library>::init(Model::World, next));
        $crate::export!("Init_thread", (argc: usize, argv: usize, level: c_int, provided: usize), |next| <$library>::init(Model::World, next));
        $crate::export!("Finalize", (), |next| <$library>::finalize(Model::World, next));
        $crate::export!("Session_init", (info: Handle, handler: Handle, session: usize), |next| <$library>::init(Model::Session(info), next));
        $crate::export!("Session_finalize", (session: usize), |next| <$library>::finalize(Model::Session(0), next));
        $crate::export!("Op_free", (op: usize), |next| free_op(Handles::new(op, 1), next));
        $crate::export_rows! { constructors, $library;
            "Cart_create" (a b c d) => Parent;
            "Cart_sub" (a) => Parent;
            "Comm_create" (a) => Parent;
            "Comm_create_from_group" (a b c) => Group;
            "Comm_create_group" (group tag) => (|_| Group(group));
            "Comm_dup" () => Parent;
            "Comm_dup_with_info" (a) => Parent;
            "Comm_split" (a b) => Parent;
            "Comm_split_type" (a b c) => Parent;
            "Dist_graph_create" (a b c d e f g) => Parent;
            "Dist_graph_create_adjacent" (a b c d e f g h) => Parent;
            "Graph_create" (a b c d) => Parent;
            "Intercomm_merge" (a) => (|_| Merged);
        }
        $crate::export_rows! { hooks, $library, "";
            "Comm_free" (comm: usize) => free_comm(Handles::new(comm, 1));
            "Comm_disconnect" (comm: usize) => free_comm(Handles::new(comm, 1));
            "Request_free" (request: usize) => free_request(Handles::new(request, 1));
            "Start" (request: usize) => start_persistent(Handles::new(request, 1));
            "Startall" (count: c_int, array: usize) => start_persistent(Handles::new(array, count));
            "Request_get_status" (request: Handle, flag: usize, status: usize) with status => get_status(Handles::new(&raw const request as usize, 1), OutInt::new(flag));
        }
        // After the arrow: whether the function waits, its requests, its form and its flag.
        $crate::export_rows! { completions, $library;
            "Wait" (request: usize, status: usize) with status => true, Handles::new(request, 1), All, None;
            "Waitall" (count: c_int, array: usize, status: usize) with status => true, Handles::new(array, count), All, None;
            "Waitany" (count: c_int, array: usize, index: usize, status: usize) with status => true, Handles::new(array, count), Any(OutInt::new(index)), None;
            "Waitsome" (count: c_int, array: usize, done: usize, indices: usize, status: usize) with status => true, Handles::new(array, count), Several(OutInt::new(done), OutInt::new(indices)), None;
            "Test" (request: usize, flag: usize, status: usize) with status => false, Handles::new(request, 1), All, Some(flag);
            "Testall" (count: c_int, array: usize, flag: usize, status: usize) with status => false, Handles::new(array, count), All, Some(flag);
            "Testany" (count: c_int, array: usize, index: usize, flag: usize, status: usize) with status => false, Handles::new(array, count), Any(OutInt::new(index)), Some(flag);
            "Testsome" (count: c_int, array: usize, done: usize, indices: usize, status: usize) with status => false, Handles::new(array, count), Several(OutInt::new(done), OutInt::new(indices)), None;
        }
        $crate::export_rows! { collectives, $library, "";
            Barrier "Barrier" Ibarrier "Ibarrier" BarrierInit () => Barrier;
        }
        $crate::export_mpi!(@both_counts collectives $library);
    };

    // `send`, `sends` and `stype` are the send buffer, its count and its datatype. `recv`, `recvs` and
    // `rtype` describe the receive buffer.
    (@collectives $library:ty, $suffix:literal) => {
        $crate::export_rows! { collectives, $library, $suffix;
            Bcast "Bcast" Ibcast "Ibcast" BcastInit (data: usize, count: Count, datatype: Handle, root: c_int)
                => Bcast(Buffer::new(data, count, datatype), root);
            Reduce "Reduce" Ireduce "Ireduce" ReduceInit (send: usize, recv: usize, count: Count, datatype: Handle, op: Handle, root: c_int)
                => Reduce(Buffer::new(send, count, datatype), Buffer::new(recv, count, datatype), op, Some(root));
            Allreduce "Allreduce" Iallreduce "Iallreduce" AllreduceInit (send: usize, recv: usize, count: Count, datatype: Handle, op: Handle)
                => Reduce(Buffer::new(send, count, datatype), Buffer::new(recv, count, datatype), op, None);
            Scan "Scan" Iscan "Iscan" ScanInit (send: usize, recv: usize, count: Count, datatype: Handle, op: Handle)
                => Scan(Buffer::new(send, count, datatype), Buffer::new(recv, count, datatype), op, Inclusive);
            Exscan "Exscan" Iexscan "Iexscan" ExscanInit (send: usize, recv: usize, count: Count, datatype: Handle, op: Handle)
                => Scan(Buffer::new(send, count, datatype), Buffer::new(recv, count, datatype), op, Exclusive);
            ReduceScatterBlock "Reduce_scatter_block" IreduceScatterBlock "Ireduce_scatter_block" ReduceScatterBlockInit (send: usize, recv: usize, count: Count, datatype: Handle, op: Handle)
                => ReduceScatter(Buffer::new(send, 0, datatype), Buffer::new(recv, count, datatype), op, None);
            ReduceScatter "Reduce_scatter" IreduceScatter "Ireduce_scatter" ReduceScatterInit (send: usize, recv: usize, counts: *const Count, datatype: Handle, op: Handle)
                => ReduceScatter(Buffer::new(send, 0, datatype), Buffer::new(recv, 0, datatype), op, Some(Counts::new(counts)));
            Gather "Gather" Igather "Igather" GatherInit (send: usize, sends: Count, stype: Handle, recv: usize, recvs: Count, rtype: Handle, root: c_int)
                => Gather(Buffer::new(send, sends, stype), Buffer::new(recv, recvs, rtype), Some(root));
            Allgather "Allgather" Iallgather "Iallgather" AllgatherInit (send: usize, sends: Count, stype: Handle, recv: usize, recvs: Count, rtype: Handle)
                => Gather(Buffer::new(send, sends, stype), Buffer::new(recv, recvs, rtype), None);
            Gatherv "Gatherv" Igatherv "Igatherv" GathervInit (send: usize, sends: Count, stype: Handle, recv: usize, counts: *const Count, displs: *const Count, rtype: Handle, root: c_int)
                => Gatherv(Buffer::new(send, sends, stype), Buffer::new(recv, 0, rtype), Counts::new(counts), Counts::new(displs), Some(root));
            Allgatherv "Allgatherv" Iallgatherv "Iallgatherv" AllgathervInit (send: usize, sends: Count, stype: Handle, recv: usize, counts: *const Count, displs: *const Count, rtype: Handle)
                => Gatherv(Buffer::new(send, sends, stype), Buffer::new(recv, 0, rtype), Counts::new(counts), Counts::new(displs), None);
            Scatter "Scatter" Iscatter "Iscatter" ScatterInit (send: usize, sends: Count, stype: Handle, recv: usize, recvs: Count, rtype: Handle, root: c_int)
                => Scatter(Buffer::new(send, sends, stype), Buffer::new(recv, recvs, rtype), root);
            Scatterv "Scatterv" Iscatterv "Iscatterv" ScattervInit (send: usize, counts: *const Count, displs: *const Count, stype: Handle, recv: usize, recvs: Count, rtype: Handle, root: c_int)
                => Scatterv(Buffer::new(send, 0, stype), Buffer::new(recv, recvs, rtype), Counts::new(counts), Counts::new(displs), root);
            Alltoall "Alltoall" Ialltoall "Ialltoall" AlltoallInit (send: usize, sends: Count, stype: Handle, recv: usize, recvs: Count, rtype: Handle)
                => Alltoall(Buffer::new(send, sends, stype), Buffer::new(recv, recvs, rtype));
            Alltoallv "Alltoallv" Ialltoallv "Ialltoallv" AlltoallvInit (send: usize, scounts: *const Count, sdispls: *const Count, stype: Handle, recv: usize, counts: *const Count, displs: *const Count, rtype: Handle)
                => Alltoallv(Blocks::new(send, scounts, sdispls, stype), Blocks::new(recv, counts, displs, rtype));
            Alltoallw "Alltoallw" Ialltoallw "Ialltoallw" AlltoallwInit (send: usize, scounts: *const Count, sdispls: *const Count, stypes: usize, recv: usize, counts: *const Count, displs: *const Count, rtypes: usize)
                => Alltoallv(Blocks::typed(send, scounts, sdispls, stypes), Blocks::typed(recv, counts, displs, rtypes));
        }
        $crate::export_rows! { neighborhoods, $library, $suffix;
            NeighborAllgather "Neighbor_allgather" IneighborAllgather "Ineighbor_allgather" NeighborAllgatherInit (a b c d e f);
            NeighborAllgatherv "Neighbor_allgatherv" IneighborAllgatherv "Ineighbor_allgatherv" NeighborAllgathervInit (a b c d e f g);
            NeighborAlltoall "Neighbor_alltoall" IneighborAlltoall "Ineighbor_alltoall" NeighborAlltoallInit (a b c d e f);
            NeighborAlltoallv "Neighbor_alltoallv" IneighborAlltoallv "Ineighbor_alltoallv" NeighborAlltoallvInit (a b c d e f g h);
            NeighborAlltoallw "Neighbor_alltoallw" IneighborAlltoallw "Ineighbor_alltoallw" NeighborAlltoallwInit (a b c d e f g h);
        }
    };

    (@status_arrays $library:ty) => {
        $crate::export_rows! { hooks, $library, "";
            "Request_get_status_all" (count: c_int, array: usize, flag: usize, statuses: usize) with statuses => get_status(Handles::new(array, count), OutInt::new(flag));
            "Request_get_status_any" (count: c_int, array: usize, index: usize, flag: usize, status: usize) with status => get_status(Handles::new(array, count), OutInt::new(flag));
            "Request_get_status_some" (count: c_int, array: usize, done: usize, indices: usize, statuses: usize) with statuses => get_status(Handles::new(array, count), OutInt::new(done));
        }
    };

    (@messages $library:ty) => {
        $crate::export_rows! { hooks, $library, "";
            "Comm_idup" (comm: Handle, created: usize, request: usize) => create_comm(Nonblocking(comm), no_comm_yet(Handles::new(created, 1)));
            "Comm_idup_with_info" (comm: Handle, info: Handle, created: usize, request: usize) => create_comm(Nonblocking(comm), no_comm_yet(Handles::new(created, 1)));
            "Probe" (peer: c_int, tag: c_int, comm: Handle, status: usize) with status => probe(incoming(Buffer::NONE, peer, tag, comm), None);
            "Mprobe" (peer: c_int, tag: c_int, comm: Handle, message: usize, status: usize) with status => probe(incoming(Buffer::NONE, peer, tag, comm), Some(Handles::new(message, 1)));
            "Iprobe" (peer: c_int, tag: c_int, comm: Handle, flag: usize, status: usize) with status => poll_probe(incoming(Buffer::NONE, peer, tag, comm), None, OutInt::new(flag));
            "Improbe" (peer: c_int, tag: c_int, comm: Handle, flag: usize, message: usize, status: usize) with status => poll_probe(incoming(Buffer::NONE, peer, tag, comm), Some(Handles::new(message, 1)), OutInt::new(flag));
        }
        $crate::export_mpi!(@both_counts transfers $library);
    };

    (@transfers $library:ty, $suffix:literal) => {
        // After the arrow: whether the send is synchronous.
        $crate::export_rows! { sends, $library, $suffix;
            "Send" "Isend" "Send_init" => false;
            "Bsend" "Ibsend" "Bsend_init" => false;
            "Rsend" "Irsend" "Rsend_init" => false;
            "Ssend" "Issend" "Ssend_init" => true;
        }
        $crate::export_rows! { hooks, $library, $suffix;
            "Recv" (data: usize, count: Count, datatype: Handle, peer: c_int, tag: c_int, comm: Handle, status: usize) with status
                => receive(None, incoming(Buffer::new(data, count, datatype), peer, tag, comm));
            "Irecv" (data: usize, count: Count, datatype: Handle, peer: c_int, tag: c_int, comm: Handle, request: usize)
                => start_nonblocking(incoming(Buffer::new(data, count, datatype), peer, tag, comm), Handles::new(request, 1));
            "Recv_init" (data: usize, count: Count, datatype: Handle, peer: c_int, tag: c_int, comm: Handle, request: usize)
                => create_persistent(incoming(Buffer::new(data, count, datatype), peer, tag, comm), Handles::new(request, 1));
            "Sendrecv" (send: usize, sends: Count, stype: Handle, to: c_int, stag: c_int, recv: usize, recvs: Count, rtype: Handle, from: c_int, rtag: c_int, comm: Handle, status: usize) with status
                => receive(Some(outgoing(Buffer::new(send, sends, stype), to, stag, comm, false)), incoming(Buffer::new(recv, recvs, rtype), from, rtag, comm));
            "Sendrecv_replace" (data: usize, count: Count, datatype: Handle, to: c_int, stag: c_int, from: c_int, rtag: c_int, comm: Handle, status: usize) with status
                => receive(Some(outgoing(Buffer::new(data, count, datatype), to, stag, comm, false)), incoming(Buffer::new(data, count, datatype), from, rtag, comm));
        }
    };

    (@takeover $library:ty) => {
        $crate::export_rows! { hooks, $library, "";
            "Cancel" (request: usize) => cancel(Handles::new(request, 1));
        }
        $crate::export_mpi!(@both_counts matched $library);
        $crate::export_rows! { others, $library, "";
            "Comm_accept" "Comm_connect" "Comm_join" "Comm_spawn" "Comm_spawn_multiple"
            "Intercomm_create" "Intercomm_create_from_groups"
            "Win_create_dynamic" "Psend_init" "Precv_init"
        }
        $crate::export_rows! { hooks, $library, "";
            "File_open" (comm: Handle, name: usize, mode: usize, info: usize, file: usize) => open_file(comm);
        }
        $crate::export_mpi!(@both_counts others $library);
    };

    (@matched $library:ty, $suffix:literal) => {
        $crate::export_rows! { hooks, $library, $suffix;
            "Mrecv" (data: usize, count: Count, datatype: Handle, message: usize, status: usize) with status
                => receive_matched(Buffer::new(data, count, datatype), Handles::new(message, 1));
            "Imrecv" (data: usize, count: Count, datatype: Handle, message: usize, request: usize)
                => start_matched(Buffer::new(data, count, datatype), Handles::new(message, 1), Handles::new(request, 1));
        }
    };

    (@others $library:ty, $suffix:literal) => {
        $crate::export_rows! { others, $library, $suffix;
            "Win_create" "Win_allocate" "Win_allocate_shared" "Isendrecv" "Isendrecv_replace"
        }
    };

    ($library:ty $(, $section:ident)*) => {
        #[allow(unsafe_code, non_snake_case)]
        const _: () = {
            use $crate::export::*;
            #[used]
            #[unsafe(link_section = ".init_array")]
            static ON_LOAD: extern "C" fn() = on_load;
            $crate::export_mpi!(@core $library);
            $($crate::export_mpi!(@$section $library);)*
        };
    };
}
