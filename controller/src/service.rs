//! Serves a [`Controller`] on a Unix socket.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use netfold_wire::control::{MAX_MESSAGE, Reply};
use netfold_wire::registers::Registers;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::codec::LengthDelimitedCodec;

use crate::{Client, Controller};

/// Runs until the listener fails, or a card does while a client's groups are being released.
pub async fn serve<R>(listener: UnixListener, controller: Controller<R>) -> io::Result<Infallible>
where
    R: Registers + Send + 'static,
{
    let controller = Arc::new(Mutex::new(controller));
    let mut connections = JoinSet::new();
    let mut client = Client(0);
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (stream, controller) = (accepted?.0, Arc::clone(&controller));
                client.0 += 1;
                connections.spawn(async move {
                    // A broken connection is a client that has gone, like any other.
                    converse(stream, client, &controller).await.ok();
                    lock(&controller).handle_disconnect(client)
                });
            }
            Some(ended) = connections.join_next() => ended??,
        }
    }
}

async fn converse<R: Registers>(
    stream: UnixStream,
    client: Client,
    controller: &Mutex<Controller<R>>,
) -> io::Result<()> {
    let mut messages = LengthDelimitedCodec::builder()
        .max_frame_length(MAX_MESSAGE)
        .new_framed(stream);
    while let Some(message) = messages.next().await {
        let reply = match serde_json::from_slice(&message?) {
            Ok(request) => lock(controller).handle_request(client, request),
            Err(error) => Reply::Refused {
                message: format!("not a request: {error}"),
            },
        };
        messages
            .send(Bytes::from(serde_json::to_vec(&reply)?))
            .await?;
    }
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the service")
}
