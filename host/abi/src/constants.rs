//! The predefined handles of the three ABIs: Open MPI's by symbol, and then MPICH's and MPI 5's standard ones by value.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use netfold_wire::Op;
use rustc_hash::FxHashMap;

use self::Kind::*;
use super::Handle;
use crate::symbols::{self, Library};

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

const KINDS: &[(&CStr, Handle, Handle, Kind)] = &[
    (c"ompi_mpi_double", 0x4c00_080b, 0x214, Float),
    (c"ompi_mpi_int", 0x4c00_0405, 0x209, Signed),
    (c"ompi_mpi_float", 0x4c00_040a, 0x210, Float),
    // The standard allows no reduction of `MPI_CHAR`. Every library takes it for C's `char`, which is signed here.
    (c"ompi_mpi_char", 0x4c00_0101, 0x243, Signed),
    (c"ompi_mpi_signed_char", 0x4c00_0118, 0x244, Signed),
    (c"ompi_mpi_unsigned_char", 0x4c00_0102, 0x245, Unsigned),
    (c"ompi_mpi_short", 0x4c00_0203, 0x208, Signed),
    (c"ompi_mpi_unsigned_short", 0x4c00_0204, 0x20c, Unsigned),
    (c"ompi_mpi_unsigned", 0x4c00_0406, 0x20d, Unsigned),
    (c"ompi_mpi_long", 0x4c00_0807, 0x20a, Signed),
    (c"ompi_mpi_unsigned_long", 0x4c00_0808, 0x20e, Unsigned),
    (c"ompi_mpi_long_long_int", 0x4c00_0809, 0x20b, Signed),
    (c"ompi_mpi_unsigned_long_long", 0x4c00_0819, 0x20f, Unsigned),
    (c"ompi_mpi_int8_t", 0x4c00_0137, 0x240, Signed),
    (c"ompi_mpi_int16_t", 0x4c00_0238, 0x248, Signed),
    (c"ompi_mpi_int32_t", 0x4c00_0439, 0x250, Signed),
    (c"ompi_mpi_int64_t", 0x4c00_083a, 0x258, Signed),
    (c"ompi_mpi_uint8_t", 0x4c00_013b, 0x241, Unsigned),
    (c"ompi_mpi_uint16_t", 0x4c00_023c, 0x249, Unsigned),
    (c"ompi_mpi_uint32_t", 0x4c00_043d, 0x251, Unsigned),
    (c"ompi_mpi_uint64_t", 0x4c00_083e, 0x259, Unsigned),
    (c"ompi_mpi_aint", 0x4c00_0843, 0x201, Integer),
    (c"ompi_mpi_offset", 0x4c00_0844, 0x203, Integer),
    (c"ompi_mpi_count", 0x4c00_0845, 0x202, Integer),
    (c"ompi_mpi_integer", 0x4c00_041b, 0x219, Integer),
    (c"ompi_mpi_integer1", 0x4c00_012d, 0x2c1, Integer),
    (c"ompi_mpi_integer2", 0x4c00_022f, 0x2c9, Integer),
    (c"ompi_mpi_integer4", 0x4c00_0430, 0x2d1, Integer),
    (c"ompi_mpi_integer8", 0x4c00_0831, 0x2d9, Integer),
    (c"ompi_mpi_real", 0x4c00_041c, 0x21a, Float),
    (c"ompi_mpi_real4", 0x4c00_0427, 0x2d2, Float),
    (c"ompi_mpi_real8", 0x4c00_0829, 0x2da, Float),
    (c"ompi_mpi_dblprec", 0x4c00_081f, 0x21c, Float),
    (c"ompi_mpi_c_float_complex", 0x4c00_0840, 0x212, Complex),
    (c"ompi_mpi_c_double_complex", 0x4c00_1041, 0x216, Complex),
    (c"ompi_mpi_cxx_cplex", 0x4c00_0834, 0x213, Complex),
    (c"ompi_mpi_cxx_dblcplex", 0x4c00_1035, 0x217, Complex),
    (c"ompi_mpi_cplex", 0x4c00_081e, 0x21b, Complex),
    (c"ompi_mpi_dblcplex", 0x4c00_1022, 0x21d, Complex),
    (c"ompi_mpi_complex8", 0x4c00_0828, 0x2db, Complex),
    (c"ompi_mpi_complex16", 0x4c00_102a, 0x2e3, Complex),
    (c"ompi_mpi_c_bool", 0x4c00_013f, 0x238, Logical),
    (c"ompi_mpi_cxx_bool", 0x4c00_0133, 0x239, Logical),
    (c"ompi_mpi_logical", 0x4c00_041d, 0x218, Logical),
    (c"ompi_mpi_logical1", 0x4c00_0147, 0x2c0, Logical),
    (c"ompi_mpi_logical2", 0x4c00_0248, 0x2c8, Logical),
    (c"ompi_mpi_logical4", 0x4c00_0449, 0x2d0, Logical),
    (c"ompi_mpi_logical8", 0x4c00_084a, 0x2d8, Logical),
    (c"ompi_mpi_byte", 0x4c00_010d, 0x247, Byte),
    (c"ompi_mpi_2int", 0x4c00_0816, 0x22b, IntegerAndInt),
    (c"ompi_mpi_2integer", 0x4c00_0820, 0x232, TwoIntegers),
    (c"ompi_mpi_2real", 0x4c00_0821, 0x230, TwoFloats),
    (c"ompi_mpi_2dblprec", 0x4c00_1023, 0x231, TwoFloats),
    (c"ompi_mpi_float_int", 0x8c00_0000, 0x228, FloatAndInt),
    (c"ompi_mpi_double_int", 0x8c00_0001, 0x229, FloatAndInt),
    (c"ompi_mpi_long_int", 0x8c00_0002, 0x22a, IntegerAndInt),
    (c"ompi_mpi_short_int", 0x8c00_0003, 0x22c, IntegerAndInt),
];

/// The 16-bit floats, which only some builds of each library have.
const OPEN_MPI_HALVES: &[&CStr] = &[c"ompi_mpi_short_float", c"ompi_mpi_real2"];
/// `MPIX_C_FLOAT16` and `MPI_REAL2`.
const MPICH_HALVES: &[Handle] = &[0x4c00_0246, 0x4c00_0226];
/// `MPIX_BFLOAT16`, in MPICH and in Intel MPI.
pub(crate) const MPICH_BFLOATS: &[Handle] = &[0x4c00_024c, 0x4c00_0247];
const STANDARD_REAL2: Handle = 0x2ca;

const OPS: &[(&CStr, Handle, Handle, Op)] = &[
    (c"ompi_mpi_op_sum", 0x5800_0003, 0x21, Op::Sum),
    (c"ompi_mpi_op_max", 0x5800_0001, 0x23, Op::Max),
    (c"ompi_mpi_op_min", 0x5800_0002, 0x22, Op::Min),
    (c"ompi_mpi_op_prod", 0x5800_0004, 0x24, Op::Prod),
    (c"ompi_mpi_op_land", 0x5800_0005, 0x30, Op::Land),
    (c"ompi_mpi_op_band", 0x5800_0006, 0x28, Op::Band),
    (c"ompi_mpi_op_lor", 0x5800_0007, 0x31, Op::Lor),
    (c"ompi_mpi_op_bor", 0x5800_0008, 0x29, Op::Bor),
    (c"ompi_mpi_op_lxor", 0x5800_0009, 0x32, Op::Lxor),
    (c"ompi_mpi_op_bxor", 0x5800_000a, 0x2a, Op::Bxor),
    (c"ompi_mpi_op_minloc", 0x5800_000b, 0x38, Op::Minloc),
    (c"ompi_mpi_op_maxloc", 0x5800_000c, 0x39, Op::Maxloc),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    OpenMpi,
    /// Intel MPI has it too.
    Mpich,
    /// MPI 5's.
    Standard,
}

impl Abi {
    /// Fails with what was found, for a library that netfold is not tested with.
    fn find() -> Result<Self, String> {
        let library = Library::get().ok_or("no MPI library is loaded")?;
        let version = library.version();
        match library.abi_version() {
            1 => Ok(Self::Standard),
            ..1 if version.starts_with("Open MPI") => Ok(Self::OpenMpi),
            ..1 if version.starts_with("MPICH") || version.starts_with("Intel(R) MPI") => {
                Ok(Self::Mpich)
            }
            _ => Err(format!(
                "{} ({}) is neither Open MPI nor MPICH nor Intel MPI, and lacks MPI 5's standard ABI",
                library.path.to_string_lossy(),
                if version.is_empty() {
                    "of no version"
                } else {
                    &version
                },
            )),
        }
    }
}

pub struct AbiConstants {
    pub abi: Abi,
    /// The bits of a register that hold a handle.
    pub handle_mask: Handle,
    pub world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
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
    pub any_tag: c_int,
    pub info_null: Handle,
    pub errors_return: Handle,
    pub thread_multiple: c_int,
    pub combiner_named: c_int,
    /// The combiners of `MPI_Type_create_f90_complex` and `_integer` follow this one.
    pub combiner_f90_real: c_int,
    /// The `int`s of an `MPI_Status`, and the index of its source, which its tag and its error follow.
    pub status_layout: (usize, usize),
    /// The kind of each predefined datatype, and its size once MPI has been asked for it.
    pub kinds: FxHashMap<Handle, (Kind, OnceLock<Option<usize>>)>,
    pub ops: Vec<(Handle, Op)>,
}

impl AbiConstants {
    /// The same in every ABI.
    pub const UNDEFINED: c_int = -32766;

    /// Fails with what was found, for a library that netfold is not tested with.
    pub fn find() -> Result<Self, String> {
        Self::of(Abi::find()?).ok_or_else(|| "this Open MPI lacks a predefined handle".into())
    }

    pub(crate) fn of(abi: Abi) -> Option<Self> {
        let handle = |symbol: &CStr, mpich: Handle, standard: Handle| match abi {
            Abi::OpenMpi => symbols::variable(symbol).map(|address| address.as_ptr() as Handle),
            Abi::Mpich => Some(mpich),
            Abi::Standard => Some(standard),
        };
        let kind = |&(symbol, mpich, standard, kind)| {
            Some((handle(symbol, mpich, standard)?, (kind, OnceLock::new())))
        };
        let halves = match abi {
            Abi::OpenMpi => Vec::from_iter(
                OPEN_MPI_HALVES
                    .iter()
                    .filter_map(|symbol| handle(symbol, 0, 0)),
            ),
            Abi::Mpich => [MPICH_HALVES, MPICH_BFLOATS].concat(),
            Abi::Standard => vec![STANDARD_REAL2],
        };
        let halves = halves
            .into_iter()
            .map(|half| (half, (Float, OnceLock::new())));
        let abi_index = abi as usize;
        Some(Self {
            abi,
            handle_mask: [!0, 0xffff_ffff, !0][abi_index],
            world: handle(c"ompi_mpi_comm_world", 0x4400_0000, 0x101)?,
            comm_self: handle(c"ompi_mpi_comm_self", 0x4400_0001, 0x102)?,
            comm_null: handle(c"ompi_mpi_comm_null", 0x0400_0000, 0x100)?,
            request_null: handle(c"ompi_request_null", 0x2c00_0000, 0x180)?,
            op_null: handle(c"ompi_mpi_op_null", 0x1800_0000, 0x20)?,
            byte: handle(c"ompi_mpi_byte", 0x4c00_010d, 0x247)?,
            packed: handle(c"ompi_mpi_packed", 0x4c00_010f, 0x207)?,
            uint64: handle(c"ompi_mpi_uint64_t", 0x4c00_083e, 0x259)?,
            sum: handle(OPS[0].0, OPS[0].1, OPS[0].2)?,
            info_null: handle(c"ompi_mpi_info_null", 0x1c00_0000, 0x130)?,
            errors_return: handle(c"ompi_mpi_errors_return", 0x5400_0001, 0x143)?,
            in_place: [1, !0, 1][abi_index],
            status_ignore: [0, 1, 0][abi_index],
            proc_null: [-2, -1, -3][abi_index],
            any_source: [-1, -2, -1][abi_index],
            any_tag: [-1, -1, -2][abi_index],
            thread_multiple: [3, 3, 4096][abi_index],
            combiner_named: [0, 1, 101][abi_index],
            combiner_f90_real: [14, 15, 113][abi_index],
            status_layout: [(6, 0), (5, 2), (8, 0)][abi_index],
            kinds: KINDS.iter().filter_map(kind).chain(halves).collect(),
            ops: (OPS.iter())
                .filter_map(|&(symbol, mpich, standard, op)| {
                    Some((handle(symbol, mpich, standard)?, op))
                })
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
            match self.abi {
                _ if from.is_null() => 0,
                Abi::Mpich => *from.cast::<u32>() as Handle,
                _ => *from,
            }
        }
    }
}
