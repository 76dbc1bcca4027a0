//! A card's AXI-Lite registers. All are 32 bits wide and lie within 4 KiB.

use std::io;

/// Ports 0 to 3 are Ethernet, and the last is the host's DMA.
pub const PORTS: usize = 5;
pub const DMA_PORT: u8 = 4;

/// Reads as [`ID_VALUE`].
pub const ID: u16 = 0x000;
pub const ID_VALUE: u32 = 0x4e46_4f4c;
/// Reads as [`VERSION_VALUE`], which changes with this map, the tables' layout or the frame format.
pub const VERSION: u16 = 0x004;
pub const VERSION_VALUE: u32 = 2;
/// Counts cycles. A simulator that has left an idle card unclocked writes this register to catch up.
pub const CLOCK: u16 = 0x008;
/// For this many cycles after a slot emits, a retransmitted frame does not make the slot emit again.
pub const HOLD_OFF: u16 = 0x00c;
/// The first four bytes of the card's MAC address, the first in the low byte.
pub const MAC_LOW: u16 = 0x010;
pub const MAC_HIGH: u16 = 0x014;
/// The card's IPv4 address, the first octet in the low byte.
pub const IP: u16 = 0x018;
/// The ports on the spanning tree, as a mask.
pub const FLOOD: u16 = 0x01c;
/// One register for each port: the port's rate in 1/256 bytes a cycle, framing included.
pub const PACE: u16 = 0x020;
/// Takes [`attached`]. A write makes each of those ports announce its address, as it then does every 2^31 cycles.
pub const ATTACHED: u16 = 0x034;
/// A mask of the Ethernet ports whose output is turned back into their input, and [`ISOLATED`].
pub const SELF_TEST: u16 = 0x038;
/// In [`SELF_TEST`]: no frame goes from one Ethernet port to another, so that a cable between them makes no loop.
pub const ISOLATED: u32 = 1 << DMA_PORT;
/// A mask of the ports that have refused a beat for [`STALL_CYCLES`]. Results do not wait for those.
pub const STALLED: u16 = 0x03c;
pub const STALL_CYCLES: u64 = 1 << 14;
/// Takes [`Command::word`] or [`write_slot`], and answers the write once the command is done. A read returns the number of
/// commands done, which shows whether a write was lost.
pub const COMMAND: u16 = 0x040;
/// [`DATA_WORDS`] registers that hold a command's table entry, low word first.
pub const DATA: u16 = 0x060;
pub const DATA_WORDS: usize = 5;
/// The low half is a mask of the board's Ethernet ports, and the high half the clock that it should have, in MHz.
pub const BOARD: u16 = 0x080;
/// What `hw/checksum` printed when the bitstream was built, and the first eight digits of git's commit. Zero is unknown.
pub const SOURCE: u16 = 0x084;
pub const COMMIT: u16 = 0x088;
/// The cycles between the last two of netfold's frames that were forwarded.
pub const INTERVAL: u16 = 0x08c;
/// One register for each [`Counter`], and then [`heard`] and [`overruns`]. They wrap, and reading does not clear them.
pub const COUNTERS: u16 = 0x100;

/// 10 µs at 200 MHz. A core that is built for another clock scales it.
pub const DEFAULT_HOLD_OFF: u32 = 2000;
/// 10 Gb/s at 200 MHz.
pub const DEFAULT_PACE: u32 = 1600;
/// Faster than the datapath, so no pacing.
pub const UNPACED: u32 = 0xffff;

/// The address of word `index` of the array at `base`.
pub const fn word(base: u16, index: usize) -> u16 {
    base + 4 * index as u16
}

/// The value of [`ATTACHED`] that makes `ports`, a mask, the [attached ports](crate::AttachedPort) of card number `card`.
pub const fn attached(card: usize, ports: u8) -> u32 {
    (card as u32) << DMA_PORT | ports as u32
}

/// The address of the count of undamaged frames that have come in by a port.
pub const fn heard(port: u8) -> u16 {
    word(COUNTERS, Counter::ALL.len() + port as usize)
}

/// The address of the count of frames that an Ethernet port's receive buffer has dropped. SUME has no such buffer.
pub const fn overruns(port: u8) -> u16 {
    word(heard(0), PORTS + port as usize)
}
/// In reports, the name of all ports' [`overruns`] together.
pub const OVERRUN: &str = "overrun";

/// The command that copies the data registers into a slot, to test the table.
pub const fn write_slot(index: usize) -> u32 {
    (Command::ALL.len() as u32) << 16 | index as u32
}

named_enum! {
    Command {
        WriteRule = "write_rule",
        ReadRule = "read_rule",
        ClearSlot = "clear_slot",
        ReadSlot = "read_slot",
        /// Empties the rule table, as a reset does.
        ClearRules = "clear_rules",
        /// Emits an empty frame of round 0, with the group and sender of the rule in the data registers. The
        /// frame is matched against the rules like any result, so it can probe a cable.
        Emit = "emit",
    }
}

impl Command {
    pub const fn word(self, index: usize) -> u32 {
        (self as u32) << 16 | index as u32
    }
}

named_enum! {
    Counter {
        /// Frames that came in on any port.
        Received = "received",
        /// Frames stored as an input of a cell.
        Stored = "stored",
        /// Slots that became complete, and so were folded.
        Folds = "folds",
        /// Complete slots that a retransmitted frame made emit again.
        Repeats = "repeats",
        /// netfold frames sent on to one or more ports.
        Forwarded = "forwarded",
        /// Other frames sent on to one or more ports.
        Switched = "switched",
        Crc = "crc",
        Malformed = "malformed",
        Oversize = "oversize",
        /// Frames whose group and sender have no rule.
        NoRule = "no_rule",
        /// Frames that are not netfold's and have no port to go to.
        NoRoute = "no_route",
        /// Frames whose slot already holds a later round.
        Stale = "stale",
        /// Frames that their slot has already stored.
        Duplicate = "duplicate",
        /// Frames dropped for at least one port, whose queue was full.
        QueueFull = "queue_full",
        /// A complete slot could not join the queue of those waiting to be folded.
        FoldQueueFull = "fold_queue_full",
    }
}

impl Counter {
    pub fn is_drop(self) -> bool {
        self >= Self::Crc
    }

    pub const fn address(self) -> u16 {
        word(COUNTERS, self as usize)
    }
}

/// Access to one card's registers, on a board or in a simulation.
pub trait Registers {
    fn read(&mut self, address: u16) -> io::Result<u32>;
    fn write(&mut self, address: u16, value: u32) -> io::Result<()>;
}
