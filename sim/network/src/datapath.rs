//! What a network needs of a simulated card, which is either the RTL or its model.

use netfold_bridge::{Card, Sent, Stored};
use netfold_wire::registers::Registers;

/// What simulates a card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CardEngine {
    /// The RTL under Verilator, which is the authority.
    #[default]
    Rtl,
    /// [`CardModel`](crate::CardModel).
    Model,
}

impl CardEngine {
    pub const ALL: [Self; 2] = [Self::Rtl, Self::Model];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Rtl => "rtl",
            Self::Model => "model",
        }
    }
}

/// A card's ports and clock. The methods are those of [`Card`].
pub trait Datapath: Registers + Send {
    fn cycle(&self) -> u64;
    /// The next cycle in which [`Self::tick`] has something to do, unless a frame is fed sooner.
    fn next_busy_cycle(&self) -> Option<u64>;
    fn skip_to(&mut self, cycle: u64);
    fn tick(&mut self);
    fn feed(&mut self, port: u8, frame: Vec<u8>);
    fn backlog(&self, port: u8) -> usize;
    /// A model hands a frame over as soon as it knows the frame's cycle, which may be yet to come.
    fn poll_sent(&mut self) -> Option<Sent>;
    fn watch(&mut self, period: u64);
    fn poll_stored(&mut self) -> Option<Stored>;
    fn poll_waveform(&mut self) -> &[u8];
}

impl Datapath for Card {
    fn cycle(&self) -> u64 {
        self.cycle()
    }

    fn next_busy_cycle(&self) -> Option<u64> {
        (!self.is_idle()).then(|| self.cycle())
    }

    fn skip_to(&mut self, cycle: u64) {
        self.skip_to(cycle);
    }

    fn tick(&mut self) {
        self.tick();
    }

    fn feed(&mut self, port: u8, frame: Vec<u8>) {
        self.feed(port, frame);
    }

    fn backlog(&self, port: u8) -> usize {
        self.backlog(port)
    }

    fn poll_sent(&mut self) -> Option<Sent> {
        self.poll_sent()
    }

    fn watch(&mut self, period: u64) {
        self.watch(period);
    }

    fn poll_stored(&mut self) -> Option<Stored> {
        self.poll_stored()
    }

    fn poll_waveform(&mut self) -> &[u8] {
        self.poll_waveform()
    }
}
