//! Lets ranks write straight to netfold's own standard output and error. `mpirun` would forward each rank's lines on its
//! own, in an order that differs from run to run.

use std::convert::Infallible;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::unistd::{dup2_stderr, dup2_stdout};
use tokio::net::UnixListener;

use crate::Job;

const SOCKET: &str = "streams";

/// Hands both streams to each rank that starts from now on, for as long as the returned future runs.
pub fn share(job: &Job) -> io::Result<impl Future<Output = io::Result<Infallible>> + use<>> {
    let listener = UnixListener::bind(job.folder().join(SOCKET))?;
    Ok(async move {
        loop {
            let (rank, _) = listener.accept().await?;
            let (byte, streams) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(&[1, 2])]);
            // A rank that has gone already is for `mpirun` to report.
            _ = sendmsg::<()>(
                rank.as_raw_fd(),
                &byte,
                &streams,
                MsgFlags::MSG_NOSIGNAL,
                None,
            );
        }
    })
}

/// Makes the streams this process's own, if the job in `folder` shares them.
pub(crate) fn adopt(folder: &Path) -> io::Result<()> {
    let path = folder.join(SOCKET);
    if !path.exists() {
        return Ok(());
    }
    let (socket, mut byte) = (UnixStream::connect(path)?, [0]);
    let (mut data, mut space) = ([IoSliceMut::new(&mut byte)], nix::cmsg_space!([RawFd; 2]));
    let message = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut data,
        Some(&mut space),
        MsgFlags::empty(),
    )?;
    let Some(ControlMessageOwned::ScmRights(received)) = message.cmsgs()?.next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    // SAFETY: the kernel has just opened these descriptors for this process.
    let streams = received
        .into_iter()
        .map(|fd| unsafe { OwnedFd::from_raw_fd(fd) });
    for (stream, replace) in streams.zip([dup2_stdout::<OwnedFd>, dup2_stderr::<OwnedFd>]) {
        replace(stream)?;
    }
    Ok(())
}
