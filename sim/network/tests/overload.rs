//! A controller on loopback, with clients that idle or flood.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use netfold_controller::openflow::Model;
use netfold_controller::service::Listener;
use netfold_controller::{Client, Controller, Service};
use netfold_driver::ControlClient;
use netfold_network::SharedCard;
use netfold_planning::Topology;
use netfold_wire::Address;
use netfold_wire::control::{FoldScope, Reply, Request, WindowWidth};
use netfold_wire::handshake::VERSION;

const FLOODERS: usize = 24;

/// A controller that logs, for each request, whether a flooder sent it.
struct RequestLog(Controller<SharedCard>, Vec<bool>);

impl Service for RequestLog {
    type Request = Request;
    type Reply = Reply;

    fn handle_request(&mut self, client: Client, request: Request) -> Reply {
        self.1.push(request == Request::Status);
        self.0.handle_request(client, request)
    }

    fn handle_disconnect(&mut self, client: Client) -> io::Result<()> {
        self.0.handle_disconnect(client)
    }

    fn serves(&self, client: Client) -> bool {
        self.0.serves(client)
    }

    fn refusal(message: String) -> Reply {
        Reply::Refused { message }
    }
}

fn serve() -> (Address, Arc<Mutex<RequestLog>>) {
    let (topology, cards) = (
        Topology::load("star:2").unwrap(),
        vec![SharedCard::default()],
    );
    let controller = Controller::new(topology, cards, Vec::<Model>::new()).unwrap();
    let service = Arc::new(Mutex::new(RequestLog(controller, Vec::new())));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let mut listener = runtime
        .block_on(Listener::bind(&Address::loopback(0), None))
        .unwrap();
    listener.most_clients = 2 * FLOODERS;
    let (address, served) = (listener.address().unwrap(), Arc::clone(&service));
    std::thread::spawn(move || runtime.block_on(listener.serve(served, drop)));
    (address, service)
}

fn message(json: &str) -> Vec<u8> {
    [&(json.len() as u32).to_be_bytes(), json.as_bytes()].concat()
}

/// A connection that has said hello, and then these requests.
fn client(address: &Address, requests: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address.to_string()).unwrap();
    let hello = message(&format!(r#"{{"step":"hello","version":{VERSION}}}"#));
    stream.write_all(&[&hello, requests].concat()).unwrap();
    stream
}

fn job(address: &Address) -> (ControlClient, u64) {
    let mut control = ControlClient::connect(address, None).unwrap();
    let group = control
        .open(vec![0, 1], FoldScope::All, WindowWidth::Narrow, 1)
        .unwrap();
    (control, group)
}

#[test]
fn idle_clients_are_turned_out_before_a_job_is() {
    let (address, _) = serve();
    let (mut old, group) = job(&address);
    let idle = Vec::from_iter((0..300).map(|_| client(&address, &[])));
    job(&address);
    old.join(group, 0).unwrap();
    // Reading ends only once the controller has closed the connection.
    for mut stream in &idle[..300 - 2 * FLOODERS] {
        stream
            .set_read_timeout(Some(std::time::Duration::from_secs(30)))
            .unwrap();
        let ending = stream.read_to_end(&mut Vec::new());
        assert!(!ending.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock));
    }
}

#[test]
fn any_number_of_flooders_delay_a_job_as_one_would() {
    let (address, service) = serve();
    let (mut control, group) = job(&address);
    let flood = message(r#"{"request":"status"}"#).repeat(1000);
    // All is sent before anything is served, so that the order does not depend on this thread.
    let mut holder = client(
        &address,
        &message(&format!(
            r#"{{"request":"join","group":{group},"member":0}}"#
        )),
    );
    while service.lock().unwrap().1.len() < 2 {}
    let paused = service.lock().unwrap();
    let _flooders = [(); FLOODERS].map(|()| client(&address, &flood));
    holder
        .write_all(&message(r#"{"request":"host","name":"h0"}"#).repeat(200))
        .unwrap();
    drop(paused);
    let order = loop {
        control.status().unwrap();
        let order = service.lock().unwrap().1.clone();
        if order.iter().filter(|&&flooded| !flooded).count() == 202 {
            break order;
        }
    };
    let floods = order.iter().rposition(|&flooded| !flooded).unwrap() - 201;
    assert!((50..=600).contains(&floods), "{floods} in 200 of the job's");
}
