//! A host's IGMP membership of its results' multicast group.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;

use netfold_wire::Label;
use socket2::{Domain, InterfaceIndexOrAddress, Socket, Type};

use crate::socket::FrameSocket;

/// The kernel sends the reports, and answers queries, for as long as the socket is open.
pub struct Membership {
    socket: Socket,
    group: Ipv4Addr,
    interface: InterfaceIndexOrAddress,
}

impl Membership {
    /// `joined` is a UDP socket that is a member already. A raw socket cannot be one, and needs another beside it.
    pub fn new(interface: &str, results: Label, joined: Option<&FrameSocket>) -> io::Result<Self> {
        let interface = InterfaceIndexOrAddress::Index(nix::net::if_::if_nametoindex(interface)?);
        let (group, socket) = match joined {
            Some(socket) => (results.ip(), socket.as_fd().try_clone_to_owned()?.into()),
            None => (results.ip(), Socket::new(Domain::IPV4, Type::DGRAM, None)?),
        };
        if joined.is_none() {
            socket.join_multicast_v4_n(&group, &interface)?;
        }
        Ok(Self {
            socket,
            group,
            interface,
        })
    }

    /// Makes the kernel send a report. A snooping switch forgets members after some minutes if nothing queries them.
    pub fn renew(&self) -> io::Result<()> {
        self.socket
            .leave_multicast_v4_n(&self.group, &self.interface)?;
        self.socket
            .join_multicast_v4_n(&self.group, &self.interface)
    }
}
