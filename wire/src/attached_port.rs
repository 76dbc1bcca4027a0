//! The addresses of a card's ports on a plain switch.

use std::net::Ipv4Addr;

use crate::registers::DMA_PORT;

/// An Ethernet port of a card that is cabled to a plain switch. Such a port has addresses of its own, takes only the
/// frames that are sent to them, and forwards nothing.
///
/// The addresses follow from the card's number and the port's. The IP address is link-local, so it suits any subnet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttachedPort(pub(crate) u16);

impl AttachedPort {
    pub(crate) const BITS: usize = 12;
    pub(crate) const FIRST_MAC: u64 = 0x024e_4602_0000;
    pub(crate) const FIRST_IP: Ipv4Addr = Ipv4Addr::new(169, 254, 64, 0);
    pub const MAX_CARDS: usize = (1 << Self::BITS) / DMA_PORT as usize;

    /// `card` is below [`Self::MAX_CARDS`], and `port` below 4.
    pub const fn new(card: usize, port: u8) -> Self {
        assert!(card < Self::MAX_CARDS && port < DMA_PORT);
        Self(card as u16 * DMA_PORT as u16 + port as u16)
    }

    pub const fn card(self) -> usize {
        self.0 as usize / DMA_PORT as usize
    }

    pub const fn port(self) -> u8 {
        (self.0 % DMA_PORT as u16) as u8
    }

    pub fn mac(self) -> [u8; 6] {
        let [_, _, mac @ ..] = (Self::FIRST_MAC + u64::from(self.0)).to_be_bytes();
        mac
    }

    pub fn ip(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(Self::FIRST_IP.to_bits() + u32::from(self.0))
    }
}
