//! The OpenFlow client against a stand-in switch that does what the 1.3 specification allows, and Open vSwitch does not.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Buf, BufMut};
use netfold_controller::openflow::{Flow, Listener, Match, Remote, Switch};
use netfold_planning::Topology;
use netfold_wire::{Address, Label};

/// Table 0 is read-only.
const TABLE: u8 = 100;
const PORTS: [u32; 6] = [1, 2, 70_001, 70_002, 11, 12];

/// A flow's priority, and its match with the padding.
type Key = (u16, Vec<u8>);

#[derive(Default)]
struct Tables {
    has_groups: bool,
    delay: Duration,
    /// Each flow's cookie and instructions.
    flows: BTreeMap<Key, (u64, Vec<u8>)>,
    /// Each group's buckets.
    groups: BTreeMap<u32, Vec<u8>>,
}

#[derive(Clone, Default)]
struct StandIn(Arc<Mutex<Tables>>);

fn message(kind: u8, xid: u32, body: &[u8]) -> Vec<u8> {
    [
        &[4, kind],
        &(8 + body.len() as u16).to_be_bytes()[..],
        &xid.to_be_bytes(),
        body,
    ]
    .concat()
}

fn with_length(mut entry: Vec<u8>) -> Vec<u8> {
    let length = entry.len() as u16;
    entry[..2].copy_from_slice(&length.to_be_bytes());
    entry
}

fn table_features(id: u8, instruction: u8, actions: &[u8]) -> Vec<u8> {
    let mut table = vec![0; 64];
    (table[2], table[62]) = (id, 8);
    let ids = |types: &[u8]| Vec::from_iter(types.iter().flat_map(|&kind| [0, kind, 0, 4]));
    let fields = [0, 3, 5, 10, 12, 16]
        .into_iter()
        .flat_map(|field| [0x80, 0, field << 1, 0]);
    for (kind, contents) in [
        (0, ids(&[instruction])),
        (6, ids(actions)),
        (8, fields.collect()),
    ] {
        table.extend([0, kind, 0, 4 + contents.len() as u8]);
        table.extend(contents);
        table.resize(table.len().next_multiple_of(8), 0);
    }
    with_length(table)
}

impl Tables {
    /// An error is its type and its code. Masks of cookies are ignored.
    fn flow_mod(&mut self, body: &[u8]) -> Result<(), [u8; 2]> {
        let end = 40 + usize::from((&body[42..]).get_u16()).next_multiple_of(8);
        let (key, instructions) = (
            ((&body[22..]).get_u16(), body[40..end].to_vec()),
            &body[end..],
        );
        let is_group_missing =
            |action: &[u8]| action[1] == 22 && !self.groups.contains_key(&(&action[4..]).get_u32());
        match (body[16], body[17]) {
            (_, 3) => self.flows.clear(),
            (table, _) if table != TABLE => return Err([5, 4]),
            (_, 4) => drop(self.flows.remove(&key)),
            _ if instructions.get(8..16).is_some_and(is_group_missing) => return Err([2, 9]),
            _ => {
                std::thread::sleep(self.delay);
                self.flows
                    .insert(key, ((&body[..]).get_u64(), instructions.into()));
            }
        }
        Ok(())
    }

    fn group_mod(&mut self, body: &[u8]) -> Result<(), [u8; 2]> {
        let id = (&body[4..]).get_u32();
        match body[1] {
            _ if !self.has_groups => return Err([1, 1]),
            0 if self.groups.contains_key(&id) => return Err([6, 0]),
            2 => drop(self.groups.remove(&id)),
            _ => drop(self.groups.insert(id, body[8..].into())),
        }
        Ok(())
    }

    fn list(&self, subtype: u8) -> Result<Vec<Vec<u8>>, [u8; 2]> {
        let flow = |((priority, fields), (cookie, instructions)): (&Key, &(u64, Vec<u8>))| {
            let mut entry = vec![0, 0, TABLE, 0, 0, 0, 0, 0, 0, 0, 0, 0];
            entry.put_u16(*priority);
            entry.put_bytes(0, 10);
            entry.put_u64(*cookie);
            with_length([&entry[..], &[0; 16], fields, instructions].concat())
        };
        let group = |(id, buckets): (&u32, &Vec<u8>)| {
            with_length([&[0; 4], &id.to_be_bytes(), &buckets[..]].concat())
        };
        Ok(match subtype {
            1 => self.flows.iter().map(flow).collect(),
            7 if self.has_groups => self.groups.iter().map(group).collect(),
            8 if self.has_groups => vec![
                [1u32, 0, 1024, 0, 0, 0, 1, 0, 0, 0]
                    .map(u32::to_be_bytes)
                    .concat(),
            ],
            12 => vec![
                table_features(0, 1, &[]),
                table_features(TABLE, 4, &[0, 22]),
            ],
            13 => PORTS
                .map(|port| [&port.to_be_bytes()[..], &[0; 60]].concat())
                .into(),
            _ => return Err([1, 2]),
        })
    }
}

impl StandIn {
    /// Serves one connection. A reply has one entry in each part, and its parts are slow to come.
    fn serve(&self, mut stream: UnixStream, auxiliary: u8) -> std::io::Result<()> {
        stream.write_all(&message(0, 0, &[]))?;
        loop {
            let mut header = [0; 8];
            stream.read_exact(&mut header)?;
            let (xid, mut body) = (
                (&header[4..]).get_u32(),
                vec![0; usize::from((&header[2..]).get_u16()) - 8],
            );
            stream.read_exact(&mut body)?;
            let mut tables = self.0.lock().unwrap();
            let replies = match header[1] {
                0 | 3 => Ok(Vec::new()),
                2 => Ok(vec![message(3, xid, &body)]),
                5 => Ok(vec![message(
                    6,
                    xid,
                    &[
                        &1u64.to_be_bytes()[..],
                        &[0, 0, 0, 0, 2, auxiliary],
                        &[0; 10],
                    ]
                    .concat(),
                )]),
                _ if auxiliary != 0 => Err([1, 5]),
                14 => tables.flow_mod(&body).map(|()| Vec::new()),
                15 => tables.group_mod(&body).map(|()| Vec::new()),
                18 => tables.list(body[1]).map(|entries| {
                    let part = |more, entry: &[u8]| {
                        message(
                            19,
                            xid,
                            &[&[0, body[1], 0, more, 0, 0, 0, 0], entry].concat(),
                        )
                    };
                    entries
                        .iter()
                        .map(|entry| part(1, entry))
                        .chain([part(0, &[])])
                        .collect()
                }),
                20 => Ok(vec![message(21, xid, &[])]),
                _ => Err([1, 1]),
            };
            drop(tables);
            for reply in
                replies.unwrap_or_else(|[kind, code]| vec![message(1, xid, &[0, kind, 0, code])])
            {
                stream.write_all(&reply)?;
                std::thread::sleep(Duration::from_micros(200));
            }
        }
    }

    fn connect(&self, folder: &tempfile::TempDir, auxiliary: u8) {
        let (this, stream) = (
            self.clone(),
            UnixStream::connect(folder.path().join("socket")).unwrap(),
        );
        std::thread::spawn(move || this.serve(stream, auxiliary));
    }

    /// A new controller that has `ports` of the switch, with their numbers in its topology. `keys` are the switch's.
    fn controller(&self, ports: &[u32], keys: &str) -> (Remote, Vec<u16>, tempfile::TempDir) {
        let mut text = format!(
            "version = 1\nhost = [{{ name = 'h' }}]\ncard = [{{ name = 'c' }}]\nswitch = [{{ name = 's'{keys} }}]\n"
        );
        text += "[[link]]\nends = ['h', 'c:dma']\n";
        for (own, port) in ports.iter().enumerate() {
            text += &format!("[[link]]\nends = ['c:{own}', 's:{port}']\n");
        }
        let (topology, folder) = (
            Topology::from_toml(&text).unwrap(),
            tempfile::tempdir().unwrap(),
        );
        let listener = Listener::bind(
            &Address::Unix(folder.path().join("socket")),
            &topology,
            |error| eprintln!("{error}"),
        )
        .unwrap();
        self.connect(&folder, 0);
        let numbers = ports
            .iter()
            .map(|&port| topology.numbered_port(1, port).unwrap().number);
        (
            listener.wait(Duration::from_secs(20)).unwrap().remove(0),
            numbers.collect(),
            folder,
        )
    }

    fn cookies(&self) -> Vec<u64> {
        self.0
            .lock()
            .unwrap()
            .flows
            .values()
            .map(|flow| flow.0)
            .collect()
    }
}

/// For each label, a flow from the first port to all.
fn flows(ports: &[u16], labels: std::ops::Range<u32>) -> Vec<Flow> {
    let flow = |label| Flow {
        takes: Match::Sender(ports[0], Label(label)),
        ports: ports.into(),
    };
    labels.map(flow).collect()
}

#[test]
fn with_no_groups_a_flow_has_several_outputs_in_the_table_that_can_hold_it() {
    let switch = StandIn::default();
    let (mut remote, ports, folder) = switch.controller(&PORTS[..4], "");
    switch.connect(&folder, 1);
    std::thread::sleep(Duration::from_millis(200));
    assert!(ports.iter().all(|&port| remote.is_up(port)));
    remote.replace(&[], &flows(&ports, 1..2)).unwrap();
    let (cookie, instructions) = switch.0.lock().unwrap().flows.pop_first().unwrap().1;
    let outputs = instructions[8..]
        .chunks(16)
        .map(|action| (&action[4..]).get_u32());
    assert_eq!(Vec::from_iter(outputs), PORTS[1..4]);
    assert_eq!(
        cookie, 0x4e46_6a85_8aea_46ee,
        "a cookie is the same in every build"
    );
}

#[test]
fn an_error_names_its_request() {
    let (mut remote, ports, _folder) = StandIn::default().controller(&PORTS[..2], ", table = 0");
    let error = remote.add(&flows(&ports, 1..2)).unwrap_err().to_string();
    assert!(
        error.contains("refused to add the flow 0x4e46")
            && error.contains("in table 0: the table is read-only"),
        "{error}"
    );
}

#[test]
fn controllers_leave_each_others_flows_and_anyone_elses() {
    let switch = StandIn::default();
    let mut tables = switch.0.lock().unwrap();
    tables.has_groups = true;
    tables
        .flows
        .insert((0, vec![0, 1, 0, 4, 0, 0, 0, 0]), (5, Vec::new()));
    drop(tables);
    let (mut first, ports, _folder) = switch.controller(&PORTS[..4], "");
    first.replace(&[], &flows(&ports, 1..20)).unwrap();
    let before = switch.cookies();

    let (mut second, others, _folder) = switch.controller(&PORTS[4..], "");
    second.replace(&[], &flows(&others, 1..9)).unwrap();
    second.add(&flows(&others, 9..12)).unwrap();
    second.remove(&flows(&others, 1..10));
    assert_eq!(
        (
            switch.cookies().len(),
            switch.0.lock().unwrap().groups.len()
        ),
        (before.len() + 2, 2)
    );
    // Its successor finds the flows that are left, in a dump of many parts.
    switch
        .controller(&PORTS[4..], "")
        .0
        .replace(&[], &[])
        .unwrap();
    assert_eq!(
        (switch.cookies(), switch.0.lock().unwrap().groups.len()),
        (before, 1)
    );
    first.clear().unwrap();
    assert_eq!(switch.cookies(), [5]);
}

#[test]
fn a_slow_switch_may_take_longer_than_one_time_out_for_all_flows() {
    let switch = StandIn::default();
    switch.0.lock().unwrap().delay = Duration::from_millis(250);
    let (mut remote, ports, _folder) = switch.controller(&PORTS[..2], "");
    remote.add(&flows(&ports, 0..44)).unwrap();
    assert_eq!(switch.cookies().len(), 44);
}
