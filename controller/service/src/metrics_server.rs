//! Serves the controller's metrics over HTTP.

use std::io;
use std::net::TcpListener;
use std::sync::{Mutex, Weak};
use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, http};
use hyper_util::rt::TokioIo;
use netfold_wire::registers::Registers;
use tokio::task::JoinSet;

use crate::Controller;

pub const PORT: u16 = 20040;
/// Clients need no secret, so they get few of the controller's descriptors, and not for long.
const MAX_CLIENTS: usize = 16;
const CLIENT_TIME: Duration = Duration::from_secs(5);

/// Answers requests for `/metrics` on a thread of its own.
pub fn spawn<R: Registers + Send + 'static>(
    listener: TcpListener,
    controller: Weak<Mutex<Controller<R>>>,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    listener.set_nonblocking(true)?;
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    let serve = async move {
        let mut clients = JoinSet::new();
        while controller.strong_count() > 0 {
            if clients.len() >= MAX_CLIENTS {
                clients.join_next().await;
            }
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(CLIENT_TIME).await;
                continue;
            };
            let controller = controller.clone();
            let service =
                service_fn(move |request| std::future::ready(respond(&request, &controller)));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            clients.spawn(tokio::time::timeout(CLIENT_TIME, connection));
        }
    };
    std::thread::Builder::new()
        .spawn(move || runtime.block_on(serve))
        .map(drop)
}

fn respond<R: Registers, B>(
    request: &Request<B>,
    controller: &Weak<Mutex<Controller<R>>>,
) -> http::Result<Response<String>> {
    let response = Response::builder();
    if request.uri().path() != "/metrics" {
        return response
            .status(StatusCode::NOT_FOUND)
            .body("The metrics are at /metrics\n".into());
    }
    match controller
        .upgrade()
        .and_then(|controller| Some(controller.lock().ok()?.metrics()))
    {
        Some(metrics) => response
            .header(CONTENT_TYPE, prometheus::TEXT_FORMAT)
            .body(metrics),
        None => response
            .status(StatusCode::SERVICE_UNAVAILABLE)
            .body(String::new()),
    }
}
