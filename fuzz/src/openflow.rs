//! Fuzzes the OpenFlow decoder. The input is the bytes that a switch sends.
//!
//! An echo must be answerable, other versions must be refused, and a list must neither lose nor gain entries.

use netfold_controller::openflow::message::{self, HEADER, Reply, Request, VERSION};
use netfold_controller::openflow::{Entry, GroupEntry, TableFeatures};

/// The bytes of a multipart reply before its list.
const MULTIPART_HEADER: usize = 8;

pub fn run(mut stream: &[u8]) {
    while let Some((&header, rest)) = stream.split_first_chunk::<HEADER>()
        && let Ok(length) = Reply::body_length(header)
        && let Some((body, rest)) = rest.split_at_checked(length)
        && let Ok(reply) = Reply::decode(header, body)
    {
        check(header, body, reply);
        stream = rest;
    }
}

fn check(header: [u8; HEADER], body: &[u8], reply: Reply) {
    assert!(header[0] == VERSION || matches!(reply, Reply::Hello(_) | Reply::Error(..)));
    let list = body.get(MULTIPART_HEADER..).unwrap_or_default();
    for entry in Entry::decode_all(list).unwrap_or_default() {
        assert!(entry.ports().count() <= list.len() && entry.delete().len() < 2048);
    }
    let counts = [
        GroupEntry::decode_all(list).map(|all| all.len()),
        TableFeatures::decode_all(list).map(|all| all.len()),
    ];
    assert!(
        counts
            .into_iter()
            .all(|count| count <= Some(list.len() / 8))
    );
    let twice = match reply {
        Reply::Error(kind, code) => return drop(message::error(kind, code)),
        Reply::Echo(xid, echoed) => {
            let answer = Request::EchoReply(&echoed).encode(xid);
            return assert_eq!(answer[2..], [&header[2..], body].concat());
        }
        Reply::Flows(cookies) => Reply::Flows(cookies.repeat(2)),
        Reply::Groups(groups) => Reply::Groups(groups.repeat(2)),
        Reply::Ports(ports) if header[1] == 19 => {
            assert_eq!(ports.len() * 64, list.len());
            Reply::Ports(ports.repeat(2))
        }
        Reply::PortCounters(ports) => {
            assert_eq!(ports.len() * 112, list.len());
            Reply::PortCounters(ports.repeat(2))
        }
        _ => return,
    };
    assert_eq!(
        Reply::decode(header, &[body, list].concat()).unwrap(),
        twice
    );
}

pub fn seeds() -> Vec<Vec<u8>> {
    // netfold writes no replies, so each seed is one of its requests with another message type and a longer body.
    let reply = |kind: u8, request: Request, entry: usize| {
        let mut body = request.encode(0).split_off(HEADER);
        body.truncate(MULTIPART_HEADER);
        for _ in 0..2 {
            body.extend((0..entry).map(|at| if at == 1 { entry as u8 } else { 0 }));
        }
        let mut message = Request::EchoReply(&body).encode(7);
        message[1] = kind;
        message
    };
    let mut seeds = vec![
        Request::Hello.encode(0),
        reply(1, Request::Echo, 4),
        reply(2, Request::Echo, 4),
        reply(6, Request::Features, 12),
        reply(12, Request::Echo, 36),
        reply(19, Request::Flows(0, 0), 56),
        reply(19, Request::Groups, 8),
        reply(19, Request::Ports, 64),
        reply(19, Request::PortCounters, 112),
        reply(21, Request::Barrier, 0),
    ];
    seeds.push(seeds.concat());
    seeds
}
