//! The predefined handles of both ABIs: Open MPI's by symbol, MPICH's by value.

use std::ffi::{CStr, c_int};

use netfold_wire::Element::{self, F32, F64, I32, I64, U32, U64};
use netfold_wire::Op;

use super::{Handle, symbols};

const ELEMENTS: [(&CStr, Handle, Element); 22] = [
    (c"ompi_mpi_double", 0x4c00_080b, F64),
    (c"ompi_mpi_int", 0x4c00_0405, I32),
    (c"ompi_mpi_float", 0x4c00_040a, F32),
    (c"ompi_mpi_unsigned", 0x4c00_0406, U32),
    (c"ompi_mpi_long", 0x4c00_0807, I64),
    (c"ompi_mpi_unsigned_long", 0x4c00_0808, U64),
    (c"ompi_mpi_long_long_int", 0x4c00_0809, I64),
    (c"ompi_mpi_unsigned_long_long", 0x4c00_0819, U64),
    (c"ompi_mpi_int32_t", 0x4c00_0439, I32),
    (c"ompi_mpi_uint32_t", 0x4c00_043d, U32),
    (c"ompi_mpi_int64_t", 0x4c00_083a, I64),
    (c"ompi_mpi_uint64_t", 0x4c00_083e, U64),
    (c"ompi_mpi_aint", 0x4c00_0843, I64),
    (c"ompi_mpi_offset", 0x4c00_0844, I64),
    (c"ompi_mpi_count", 0x4c00_0845, I64),
    (c"ompi_mpi_integer", 0x4c00_041b, I32),
    (c"ompi_mpi_integer4", 0x4c00_0430, I32),
    (c"ompi_mpi_integer8", 0x4c00_0831, I64),
    (c"ompi_mpi_real", 0x4c00_041c, F32),
    (c"ompi_mpi_real4", 0x4c00_0427, F32),
    (c"ompi_mpi_real8", 0x4c00_0829, F64),
    (c"ompi_mpi_dblprec", 0x4c00_081f, F64),
];

const OPS: [(&CStr, Handle, Op); 3] = [
    (c"ompi_mpi_op_sum", 0x5800_0003, Op::Sum),
    (c"ompi_mpi_op_max", 0x5800_0001, Op::Max),
    (c"ompi_mpi_op_min", 0x5800_0002, Op::Min),
];

pub struct Constants {
    /// The bits of a register that hold a handle.
    pub handle_mask: Handle,
    pub world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub datatype_null: Handle,
    pub byte: Handle,
    pub packed: Handle,
    pub uint64: Handle,
    pub sum: Handle,
    pub in_place: usize,
    pub status_ignore: usize,
    pub combiner_named: c_int,
    pub elements: Vec<(Handle, Element)>,
    pub ops: Vec<(Handle, Op)>,
}

impl Constants {
    /// `None` where the library is neither Open MPI nor of MPICH's family.
    pub fn find() -> Option<Self> {
        let open_mpi = symbols::variable(c"ompi_mpi_comm_world").is_some();
        if !open_mpi {
            symbols::function(c"MPIR_Dup_fn")?;
        }
        let handle = |symbol: &CStr, mpich: Handle| match open_mpi {
            true => symbols::variable(symbol).map(|address| address.as_ptr() as Handle),
            false => Some(mpich),
        };
        Some(Self {
            handle_mask: if open_mpi { !0 } else { 0xffff_ffff },
            world: handle(c"ompi_mpi_comm_world", 0x4400_0000)?,
            comm_self: handle(c"ompi_mpi_comm_self", 0x4400_0001)?,
            comm_null: handle(c"ompi_mpi_comm_null", 0x0400_0000)?,
            datatype_null: handle(c"ompi_mpi_datatype_null", 0x0c00_0000)?,
            byte: handle(c"ompi_mpi_byte", 0x4c00_010d)?,
            packed: handle(c"ompi_mpi_packed", 0x4c00_010f)?,
            uint64: handle(c"ompi_mpi_uint64_t", 0x4c00_083e)?,
            sum: handle(OPS[0].0, OPS[0].1)?,
            in_place: if open_mpi { 1 } else { !0 },
            status_ignore: if open_mpi { 0 } else { 1 },
            combiner_named: if open_mpi { 0 } else { 1 },
            elements: (ELEMENTS.iter())
                .filter_map(|&(symbol, mpich, element)| Some((handle(symbol, mpich)?, element)))
                .collect(),
            ops: (OPS.iter())
                .filter_map(|&(symbol, mpich, op)| Some((handle(symbol, mpich)?, op)))
                .collect(),
        })
    }
}
