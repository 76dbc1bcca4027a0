//! The boundary with `shim.cpp`.

use std::ffi::c_void;

use netfold_wire::Op;
use netfold_wire::codec::Element;
use netfold_wire::frame::BEAT;
use netfold_wire::registers::PORTS;

pub type Beat = [u8; BEAT];

#[repr(C)]
#[derive(Default)]
pub struct Inputs {
    pub cycle: u64,
    pub wdata: u32,
    pub awaddr: u16,
    pub araddr: u16,
    pub rx_valid: u8,
    pub rx_last: u8,
    pub tx_ready: u8,
    /// The reset, which is active low.
    pub rst_n: bool,
    pub write: bool,
    pub read: bool,
}

/// The outputs after a clock edge. None depends combinationally on an input, so they hold for the next cycle.
#[repr(C)]
#[derive(Default)]
pub struct Outputs {
    pub rdata: u32,
    pub cell: u32,
    pub round: u32,
    pub rx_ready: u8,
    pub tx_valid: u8,
    pub tx_last: u8,
    pub awready: bool,
    pub bvalid: bool,
    pub arready: bool,
    pub rvalid: bool,
    pub idle: bool,
    pub stored: bool,
    pub complete: bool,
}

/// The wide ports, which stay in the model rather than be copied every cycle.
#[repr(C)]
#[derive(Default)]
struct Streams {
    rx_data: *mut [Beat; PORTS],
    rx_keep: *mut [u32; PORTS],
    tx_data: *const [Beat; PORTS],
    tx_keep: *const [u32; PORTS],
    tx_user: *const [u32; PORTS],
}

unsafe extern "C" {
    fn netfold_core_new(streams: *mut Streams, traced: bool) -> *mut c_void;
    fn netfold_core_free(core: *mut c_void);
    fn netfold_core_cycle(core: *mut c_void, inputs: &Inputs, outputs: &mut Outputs);
    fn netfold_waveform_begin(core: *mut c_void, origin: u64, period: u64);
    fn netfold_waveform_take(core: *mut c_void, length: &mut usize) -> *const u8;
    safe fn netfold_alu_new() -> *mut c_void;
    fn netfold_alu_free(alu: *mut c_void);
    fn netfold_alu_cycle(alu: *mut c_void, op: u8, element: u8, a: &Beat, b: &Beat, to: &mut Beat);
}

pub struct Core {
    model: *mut c_void,
    traced: bool,
    streams: Streams,
    pub inputs: Inputs,
    pub outputs: Outputs,
}

// SAFETY: a model has a Verilator context of its own, and only its owner reaches the model or the context.
unsafe impl Send for Core {}

impl Core {
    pub fn new(traced: bool) -> Self {
        let mut streams = Streams::default();
        Self {
            // SAFETY: the shim only fills in `streams`.
            model: unsafe { netfold_core_new(&raw mut streams, traced) },
            traced,
            streams,
            inputs: Inputs::default(),
            outputs: Outputs::default(),
        }
    }

    pub fn cycle(&mut self) {
        // SAFETY: the model lives until `drop`.
        unsafe { netfold_core_cycle(self.model, &self.inputs, &mut self.outputs) }
    }

    pub fn begin_waveform(&mut self, period: u64) {
        if self.traced {
            // SAFETY: the model is live, and was created with tracing.
            unsafe { netfold_waveform_begin(self.model, self.inputs.cycle, period) }
        }
    }

    pub fn take_waveform(&mut self) -> &[u8] {
        if !self.traced {
            return &[];
        }
        let mut length = 0;
        // SAFETY: as in `begin_waveform`. The text lasts until the next call, which the borrow forbids.
        unsafe {
            let text = netfold_waveform_take(self.model, &mut length);
            std::slice::from_raw_parts(text, length)
        }
    }

    /// Puts up to a beat of bytes on a port's input.
    pub fn set_rx(&mut self, port: usize, bytes: &[u8]) {
        // SAFETY: both pointers point into the live model, which runs only within `cycle`.
        let (data, keep) = unsafe { (&mut *self.streams.rx_data, &mut *self.streams.rx_keep) };
        data[port][..bytes.len()].copy_from_slice(bytes);
        keep[port] = u32::MAX >> (BEAT - bytes.len());
    }

    pub fn tx_user(&self, port: usize) -> u32 {
        // SAFETY: as in `set_rx`.
        unsafe { (*self.streams.tx_user)[port] }
    }

    /// The kept bytes of the beat on a port's output.
    pub fn tx(&self, port: usize) -> &[u8] {
        // SAFETY: as in `set_rx`.
        let (data, keep) = unsafe { (&*self.streams.tx_data, &*self.streams.tx_keep) };
        &data[port][..keep[port].trailing_ones() as usize]
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        // SAFETY: the model came from `netfold_core_new` and is not used again.
        unsafe { netfold_core_free(self.model) }
    }
}

/// One of the core's ALUs.
pub struct Alu(*mut c_void);

impl Alu {
    /// [`Self::cycle`] returns the result for the beats that were given this many calls earlier.
    pub const LAG: usize = 8;

    pub fn cycle(&mut self, op: Op, element: impl Into<Element>, a: &Beat, b: &Beat) -> Beat {
        let (element, mut result) = (element.into(), [0; BEAT]);
        // SAFETY: the model lives until `drop`, and the shim copies one beat from or to each array.
        unsafe { netfold_alu_cycle(self.0, op as u8, element as u8, a, b, &mut result) };
        result
    }
}

impl Default for Alu {
    fn default() -> Self {
        Self(netfold_alu_new())
    }
}

impl Drop for Alu {
    fn drop(&mut self) {
        // SAFETY: the model came from `netfold_alu_new` and is not used again.
        unsafe { netfold_alu_free(self.0) }
    }
}
