//! The handshake and the limits of a service, on loopback.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use netfold_channel::{Channel, Secret};
use netfold_controller::service::Listener;
use netfold_controller::{Client, Service};
use netfold_wire::Address;
use tokio::runtime::{Builder, Runtime};

struct Echo;

impl Service for Echo {
    type Request = String;
    type Reply = String;

    fn handle_request(&mut self, _: Client, request: String) -> String {
        request
    }

    fn handle_disconnect(&mut self, _: Client) -> io::Result<()> {
        Ok(())
    }

    fn serves(&self, client: Client) -> bool {
        client == Client(1)
    }

    fn refusal(message: String) -> String {
        message
    }
}

fn secret(text: &str) -> io::Result<Secret> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    Secret::read(file.path())
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn serve(secret: Option<Secret>) -> Address {
    let runtime = runtime();
    let listener = runtime
        .block_on(Listener::bind(&Address::loopback(0), secret))
        .unwrap();
    let address = listener.address().unwrap();
    std::thread::spawn(move || {
        runtime.block_on(listener.serve(std::sync::Mutex::new(Echo).into(), drop))
    });
    address
}

fn connect(address: &Address, secret: Option<&Secret>) -> io::Result<Channel> {
    Channel::connect(address, secret, Duration::from_secs(60))
}

#[test]
fn only_the_secret_opens_a_service_that_has_one() {
    let address = serve(secret("0123456789abcdef\n").ok());
    let same = secret("\u{feff}0123456789abcdef\r\n").ok();
    assert_eq!(
        connect(&address, same.as_ref())
            .unwrap()
            .ask::<String>(&"hi")
            .unwrap(),
        "hi"
    );
    for (tried, words) in [
        (None, "wants the secret"),
        (secret("0123456789abcdeF").ok(), "is wrong"),
    ] {
        let error = connect(&address, tried.as_ref()).err().unwrap().to_string();
        assert!(error.contains(words) && !error.contains("0123"), "{error}");
    }
    assert!(secret("short").is_err());
}

#[test]
fn beyond_loopback_a_secret_is_required() {
    let everywhere = Address::parse("0.0.0.0", 0).unwrap();
    let error = runtime()
        .block_on(Listener::bind(&everywhere, None))
        .err()
        .unwrap();
    assert!(error.to_string().contains("needs a secret"));
}

#[test]
fn another_version_is_told_which_is_spoken() {
    let mut stream = TcpStream::connect(serve(None).to_string()).unwrap();
    let hello = br#"{"step":"hello","version":9}"#;
    stream
        .write_all(&[&[0, 0, 0, hello.len() as u8], &hello[..]].concat())
        .unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    assert!(String::from_utf8_lossy(&reply).contains("it speaks version 2, not 9"));
}

#[test]
fn a_wrong_request_is_refused_and_one_too_long_ends_only_its_connection() {
    let address = serve(None);
    let [mut first, mut second] = [(); 2].map(|()| connect(&address, None).unwrap());
    assert!(first.ask::<String>(&5).unwrap().contains("not a request"));
    assert!(first.ask::<String>(&"x".repeat(5 << 20)).is_err());
    assert_eq!(second.ask::<String>(&"hi").unwrap(), "hi");
}
