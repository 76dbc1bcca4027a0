//! The predefined handles of both ABIs: Open MPI's by symbol, MPICH's by value.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use netfold_wire::Op;
use rustc_hash::FxHashMap;

use self::Kind::*;
use super::{Handle, symbols};

/// What a predefined datatype holds. MPI is asked for the size, as Fortran's sizes differ between builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// C's integers.
    Signed,
    Unsigned,
    /// Fortran's integers and MPI's own, such as `MPI_AINT`, which allow no logical op.
    Integer,
    Float,
    Complex,
    Logical,
    Byte,
    IntegerAndInt,
    FloatAndInt,
    TwoIntegers,
    TwoFloats,
}

const KINDS: &[(&CStr, Handle, Kind)] = &[
    (c"ompi_mpi_double", 0x4c00_080b, Float),
    (c"ompi_mpi_int", 0x4c00_0405, Signed),
    (c"ompi_mpi_float", 0x4c00_040a, Float),
    (c"ompi_mpi_signed_char", 0x4c00_0118, Signed),
    (c"ompi_mpi_unsigned_char", 0x4c00_0102, Unsigned),
    (c"ompi_mpi_short", 0x4c00_0203, Signed),
    (c"ompi_mpi_unsigned_short", 0x4c00_0204, Unsigned),
    (c"ompi_mpi_unsigned", 0x4c00_0406, Unsigned),
    (c"ompi_mpi_long", 0x4c00_0807, Signed),
    (c"ompi_mpi_unsigned_long", 0x4c00_0808, Unsigned),
    (c"ompi_mpi_long_long_int", 0x4c00_0809, Signed),
    (c"ompi_mpi_unsigned_long_long", 0x4c00_0819, Unsigned),
    (c"ompi_mpi_int8_t", 0x4c00_0137, Signed),
    (c"ompi_mpi_int16_t", 0x4c00_0238, Signed),
    (c"ompi_mpi_int32_t", 0x4c00_0439, Signed),
    (c"ompi_mpi_int64_t", 0x4c00_083a, Signed),
    (c"ompi_mpi_uint8_t", 0x4c00_013b, Unsigned),
    (c"ompi_mpi_uint16_t", 0x4c00_023c, Unsigned),
    (c"ompi_mpi_uint32_t", 0x4c00_043d, Unsigned),
    (c"ompi_mpi_uint64_t", 0x4c00_083e, Unsigned),
    (c"ompi_mpi_aint", 0x4c00_0843, Integer),
    (c"ompi_mpi_offset", 0x4c00_0844, Integer),
    (c"ompi_mpi_count", 0x4c00_0845, Integer),
    (c"ompi_mpi_integer", 0x4c00_041b, Integer),
    (c"ompi_mpi_integer1", 0x4c00_012d, Integer),
    (c"ompi_mpi_integer2", 0x4c00_022f, Integer),
    (c"ompi_mpi_integer4", 0x4c00_0430, Integer),
    (c"ompi_mpi_integer8", 0x4c00_0831, Integer),
    (c"ompi_mpi_real", 0x4c00_041c, Float),
    (c"ompi_mpi_real4", 0x4c00_0427, Float),
    (c"ompi_mpi_real8", 0x4c00_0829, Float),
    (c"ompi_mpi_dblprec", 0x4c00_081f, Float),
    (c"ompi_mpi_c_float_complex", 0x4c00_0840, Complex),
    (c"ompi_mpi_c_double_complex", 0x4c00_1041, Complex),
    (c"ompi_mpi_cxx_cplex", 0x4c00_0834, Complex),
    (c"ompi_mpi_cxx_dblcplex", 0x4c00_1035, Complex),
    (c"ompi_mpi_cplex", 0x4c00_081e, Complex),
    (c"ompi_mpi_dblcplex", 0x4c00_1022, Complex),
    (c"ompi_mpi_complex8", 0x4c00_0828, Complex),
    (c"ompi_mpi_complex16", 0x4c00_102a, Complex),
    (c"ompi_mpi_c_bool", 0x4c00_013f, Logical),
    (c"ompi_mpi_cxx_bool", 0x4c00_0133, Logical),
    (c"ompi_mpi_logical", 0x4c00_041d, Logical),
    (c"ompi_mpi_logical1", 0x4c00_0147, Logical),
    (c"ompi_mpi_logical2", 0x4c00_0248, Logical),
    (c"ompi_mpi_logical4", 0x4c00_0449, Logical),
    (c"ompi_mpi_logical8", 0x4c00_084a, Logical),
    (c"ompi_mpi_byte", 0x4c00_010d, Byte),
    (c"ompi_mpi_2int", 0x4c00_0816, IntegerAndInt),
    (c"ompi_mpi_2integer", 0x4c00_0820, TwoIntegers),
    (c"ompi_mpi_2real", 0x4c00_0821, TwoFloats),
    (c"ompi_mpi_2dblprec", 0x4c00_1023, TwoFloats),
    (c"ompi_mpi_float_int", 0x8c00_0000, FloatAndInt),
    (c"ompi_mpi_double_int", 0x8c00_0001, FloatAndInt),
    (c"ompi_mpi_long_int", 0x8c00_0002, IntegerAndInt),
    (c"ompi_mpi_short_int", 0x8c00_0003, IntegerAndInt),
];

const OPS: &[(&CStr, Handle, Op)] = &[
    (c"ompi_mpi_op_sum", 0x5800_0003, Op::Sum),
    (c"ompi_mpi_op_max", 0x5800_0001, Op::Max),
    (c"ompi_mpi_op_min", 0x5800_0002, Op::Min),
    (c"ompi_mpi_op_prod", 0x5800_0004, Op::Prod),
    (c"ompi_mpi_op_land", 0x5800_0005, Op::Land),
    (c"ompi_mpi_op_band", 0x5800_0006, Op::Band),
    (c"ompi_mpi_op_lor", 0x5800_0007, Op::Lor),
    (c"ompi_mpi_op_bor", 0x5800_0008, Op::Bor),
    (c"ompi_mpi_op_lxor", 0x5800_0009, Op::Lxor),
    (c"ompi_mpi_op_bxor", 0x5800_000a, Op::Bxor),
    (c"ompi_mpi_op_minloc", 0x5800_000b, Op::Minloc),
    (c"ompi_mpi_op_maxloc", 0x5800_000c, Op::Maxloc),
];

pub struct Constants {
    pub is_open_mpi: bool,
    /// The bits of a register that hold a handle.
    pub handle_mask: Handle,
    pub world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub datatype_null: Handle,
    pub request_null: Handle,
    pub op_null: Handle,
    pub byte: Handle,
    pub packed: Handle,
    pub uint64: Handle,
    pub sum: Handle,
    pub in_place: usize,
    pub status_ignore: usize,
    pub proc_null: c_int,
    pub any_source: c_int,
    pub combiner_named: c_int,
    /// The kind of each predefined datatype, and its size once MPI has been asked for it.
    pub kinds: FxHashMap<Handle, (Kind, OnceLock<Option<usize>>)>,
    pub ops: Vec<(Handle, Op)>,
}

impl Constants {
    /// These two are the same in both ABIs.
    pub const ANY_TAG: c_int = -1;
    pub const UNDEFINED: c_int = -32766;

    /// Returns `None` if the MPI library is neither Open MPI nor of MPICH's family.
    pub fn find() -> Option<Self> {
        let open_mpi = symbols::variable(c"ompi_mpi_comm_world").is_some();
        if !open_mpi {
            symbols::function(c"MPIR_Dup_fn")?;
        }
        let handle = |symbol: &CStr, mpich: Handle| match open_mpi {
            true => symbols::variable(symbol).map(|address| address.as_ptr() as Handle),
            false => Some(mpich),
        };
        let kind = |&(symbol, mpich, kind)| Some((handle(symbol, mpich)?, (kind, OnceLock::new())));
        Some(Self {
            is_open_mpi: open_mpi,
            handle_mask: if open_mpi { !0 } else { 0xffff_ffff },
            world: handle(c"ompi_mpi_comm_world", 0x4400_0000)?,
            comm_self: handle(c"ompi_mpi_comm_self", 0x4400_0001)?,
            comm_null: handle(c"ompi_mpi_comm_null", 0x0400_0000)?,
            datatype_null: handle(c"ompi_mpi_datatype_null", 0x0c00_0000)?,
            request_null: handle(c"ompi_request_null", 0x2c00_0000)?,
            op_null: handle(c"ompi_mpi_op_null", 0x1800_0000)?,
            byte: handle(c"ompi_mpi_byte", 0x4c00_010d)?,
            packed: handle(c"ompi_mpi_packed", 0x4c00_010f)?,
            uint64: handle(c"ompi_mpi_uint64_t", 0x4c00_083e)?,
            sum: handle(OPS[0].0, OPS[0].1)?,
            in_place: if open_mpi { 1 } else { !0 },
            status_ignore: if open_mpi { 0 } else { 1 },
            proc_null: if open_mpi { -2 } else { -1 },
            any_source: if open_mpi { -1 } else { -2 },
            combiner_named: if open_mpi { 0 } else { 1 },
            kinds: KINDS.iter().filter_map(kind).collect(),
            ops: (OPS.iter())
                .filter_map(|&(symbol, mpich, op)| Some((handle(symbol, mpich)?, op)))
                .collect(),
        })
    }

    pub fn handle_size(&self) -> usize {
        self.handle_mask.count_ones() as usize / 8
    }

    /// # Safety
    ///
    /// `from` is null or points to a handle.
    pub unsafe fn read_handle(&self, from: *const Handle) -> Handle {
        // SAFETY: only as many bytes are read as this MPI's handles have.
        unsafe {
            match self.is_open_mpi {
                _ if from.is_null() => 0,
                true => *from,
                false => *from.cast::<u32>() as Handle,
            }
        }
    }
}
