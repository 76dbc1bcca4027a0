//! A board's driver, opened by the name of one of its interfaces, or a simulated driver, by the path of its socket.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use socket2::{Domain, Socket, Type};

use super::{Access, Ioctl};

pub enum Device {
    Interface {
        socket: Socket,
        name: String,
    },
    /// A simulated driver. It receives the request, address and value, and replies with an errno and the value: all
    /// `u32`s.
    StandIn(UnixStream),
}

impl Device {
    pub fn open(name: &str) -> io::Result<Self> {
        if name.contains('/') {
            return UnixStream::connect(name).map(Self::StandIn);
        }
        if name.len() >= libc::IFNAMSIZ {
            return Err(io::Error::other("an interface's name has 15 bytes at most"));
        }
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
        Ok(Self::Interface {
            socket,
            name: name.into(),
        })
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self, Self::StandIn(_))
    }
}

impl Ioctl for Device {
    fn ioctl(&mut self, request: u32, access: &mut Access) -> io::Result<()> {
        match self {
            Self::Interface { socket, name } => {
                let mut argument = libc::ifreq {
                    ifr_name: std::array::from_fn(|i| {
                        name.as_bytes().get(i).map_or(0, |&b| b as _)
                    }),
                    ifr_ifru: libc::__c_anonymous_ifr_ifru {
                        ifru_data: std::ptr::from_mut(access).cast(),
                    },
                };
                // SAFETY: both boards' drivers take an `ifreq` whose data is the 8 bytes of `access`.
                if unsafe { libc::ioctl(socket.as_raw_fd(), request.into(), &raw mut argument) }
                    >= 0
                {
                    return Ok(());
                }
                let error = io::Error::last_os_error();
                let hint = match error.raw_os_error() {
                    Some(libc::EOPNOTSUPP | libc::ENOTTY) => {
                        ": it is no NetFPGA, or its driver needs ndo_siocdevprivate"
                    }
                    _ => "",
                };
                Err(io::Error::new(
                    error.kind(),
                    format!("{name}: {error}{hint}"),
                ))
            }
            Self::StandIn(stream) => {
                let words = [request, access.address, access.value];
                stream.write_all(words.map(u32::to_ne_bytes).as_flattened())?;
                let mut answer = [[0; 4]; 2];
                stream.read_exact(answer.as_flattened_mut())?;
                let errno;
                [errno, access.value] = answer.map(u32::from_ne_bytes);
                if errno == 0 {
                    Ok(())
                } else {
                    Err(io::Error::from_raw_os_error(errno as i32))
                }
            }
        }
    }
}
