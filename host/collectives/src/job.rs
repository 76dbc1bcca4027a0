//! A call with its data, which another thread can run without MPI.

use std::borrow::Cow;
use std::ffi::c_int;

use netfold_abi::{Buffer, Held, Mpi};
use netfold_driver::{Call, CallData, CallSpec};
use netfold_wire::calls::Reason;

pub type Input = Cow<'static, [u8]>;
/// Puts a result into the program's buffer, or fails with MPI's code.
type Unpack = Box<dyn FnOnce(&Mpi, &[u8]) -> Result<(), c_int> + Send>;

pub enum Output {
    Direct(&'static mut [u8]),
    /// A buffer that holds the input and is overwritten with the result.
    InPlace(&'static mut [u8]),
    Staged(Vec<u8>, Unpack),
}

impl Default for Output {
    fn default() -> Self {
        Self::Direct(&mut [])
    }
}

impl Output {
    pub fn staged(
        size: usize,
        unpack: impl FnOnce(&Mpi, &[u8]) -> Result<(), c_int> + Send + 'static,
    ) -> Self {
        Self::Staged(vec![0; size], Box::new(unpack))
    }

    /// The output for a buffer of `size` bytes, of any datatype.
    pub fn to(mpi: &Mpi, buffer: Buffer, size: usize) -> Result<Self, Reason> {
        if mpi.is_plain_memory(&buffer, size) {
            let bytes = buffer.bytes_mut(size).ok_or(Reason::InvalidArgument)?;
            return Ok(Self::Direct(bytes));
        }
        Ok(Self::staged(size, move |mpi, bytes| {
            mpi.unpack(bytes, buffer)
        }))
    }
}

/// The data of a buffer of `size` bytes, of any datatype and in any memory.
pub fn read(mpi: &Mpi, buffer: Buffer, size: usize) -> Result<Input, Reason> {
    if mpi.is_plain_memory(&buffer, size) {
        return Ok(buffer.bytes(size).ok_or(Reason::InvalidArgument)?.into());
    }
    let mut packed = vec![0; size];
    mpi.pack(buffer, &mut packed)
        .map_err(|_| Reason::InvalidArgument)?;
    Ok(packed.into())
}

/// Fills a buffer of any datatype.
pub fn write(mpi: &Mpi, bytes: &[u8], buffer: Buffer) -> Result<(), c_int> {
    if mpi.is_plain_memory(&buffer, bytes.len())
        && let Some(place) = buffer.bytes_mut(bytes.len())
    {
        place.copy_from_slice(bytes);
        return Ok(());
    }
    mpi.unpack(bytes, buffer)
}

pub struct Job {
    pub spec: CallSpec,
    pub input: Input,
    pub output: Output,
    pub held: Held,
}

impl Job {
    pub fn call(&mut self) -> Call<'_> {
        let data = match &mut self.output {
            Output::Direct(output) => CallData::Exchange(&self.input, output),
            Output::InPlace(whole) => CallData::InPlace(whole),
            Output::Staged(output, _) => CallData::Exchange(&self.input, output),
        };
        Call::new(self.spec.clone(), data)
    }

    /// The bytes of `spec.gives`.
    pub fn input(&self) -> &[u8] {
        match &self.output {
            Output::InPlace(whole) => &whole[self.spec.gives.clone()],
            _ => &self.input,
        }
    }

    /// Takes the bytes of `spec.takes`, from a call that was run elsewhere.
    pub fn set_output(&mut self, result: &[u8]) {
        match &mut self.output {
            Output::Direct(output) => output.copy_from_slice(result),
            Output::InPlace(whole) => whole[self.spec.takes.clone()].copy_from_slice(result),
            Output::Staged(output, _) => output.copy_from_slice(result),
        }
    }

    /// Ends a job that has been run, on a thread that may call MPI.
    pub fn finish(self, mpi: &Mpi) -> Result<(), c_int> {
        match self.output {
            Output::Staged(result, unpack) => unpack(mpi, &result),
            Output::Direct(_) | Output::InPlace(_) => Ok(()),
        }
    }
}
