//! Serves the controller's metrics over HTTP.

use std::io;
use std::net::TcpListener;
use std::sync::{Mutex, Weak};

use netfold_wire::registers::Registers;
use tiny_http::{Header, Response, Server};

use crate::Controller;

pub const PORT: u16 = 20040;

/// Answers requests for `/metrics` on a thread of its own, for as long as the controller lasts.
pub fn spawn<R: Registers + Send + 'static>(
    listener: TcpListener,
    controller: Weak<Mutex<Controller<R>>>,
) -> io::Result<()> {
    let server = Server::from_listener(listener, None).map_err(io::Error::other)?;
    let format = Header::from_bytes("Content-Type", prometheus::TEXT_FORMAT).expect("it is ASCII");
    let serve = move || {
        for request in server.incoming_requests() {
            let response = match request.url().split('?').next() {
                Some("/metrics") => {
                    Response::from_string(controller.upgrade()?.lock().ok()?.metrics())
                        .with_header(format.clone())
                }
                _ => Response::from_string("The metrics are at /metrics\n").with_status_code(404),
            };
            // An error means that the client has gone.
            request.respond(response).ok();
        }
        Some(())
    };
    std::thread::Builder::new().spawn(serve).map(drop)
}
