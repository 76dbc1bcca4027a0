//! The far end, which sends back what it gets.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;

use netfold_driver::Port;
use netfold_wire::Label;
use netfold_wire::codec::Frame;
use nix::poll::{PollFd, PollFlags, poll};

/// A peer ends with the process. If it fails sooner, nothing would answer, so it ends the process.
pub fn spawn(peer: impl FnOnce() -> io::Result<()> + Send + 'static) {
    std::thread::spawn(|| {
        if let Err(cause) = peer() {
            eprintln!("the peer failed: {cause}");
            std::process::exit(1);
        }
    });
}

/// Sends each frame back as its own result, as the cell of a one-member group does. Each port receives one stripe.
pub fn answer_frames(mut ports: Vec<Port>, result: Label) -> io::Result<()> {
    let mut batch = ports[0].new_batch();
    loop {
        let mut waits = Vec::from_iter(
            ports
                .iter()
                .map(|port| PollFd::new(port.as_fd(), PollFlags::POLLIN)),
        );
        poll(&mut waits, 1000u16)?;
        for stripe in 0..ports.len() {
            for datagram in ports[stripe].receive(&mut batch)? {
                let mut frame = Frame::parse_datagram(datagram).map_err(io::Error::other)?;
                frame.header.sender = result;
                ports[0].queue(&frame);
            }
        }
        ports[0].flush()?;
    }
}

pub fn answer_bytes(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut buffer = vec![0; crate::BYTES];
    while let count @ 1.. = stream.read(&mut buffer)? {
        stream.write_all(&buffer[..count])?;
    }
    Ok(())
}
