//! The OpenFlow controller and the switch model, against Open vSwitch.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use netfold_controller::openflow::{Listener, Model, Remote};
use netfold_controller::{Client, Controller, Service};
use netfold_network::SharedCard;
use netfold_network::live::OpenVSwitch;
use netfold_planning::Topology;
use netfold_planning::topology::Port;
use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::control::{FoldScope, Reply, Request, WindowWidth};
use netfold_wire::{Label, Op};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const HOSTS: u16 = 6;
const TIMEOUT: Duration = Duration::from_secs(60);

struct Testbed {
    topology: Topology,
    ovs: OpenVSwitch,
    remote: Remote,
    controller: Controller<SharedCard>,
    _folder: tempfile::TempDir,
}

fn controller(
    topology: &Topology,
    switch: impl netfold_controller::openflow::Switch + 'static,
) -> Controller<SharedCard> {
    let cards = topology
        .cards()
        .iter()
        .map(|_| SharedCard::default())
        .collect();
    Controller::new(topology.clone(), cards, vec![switch]).unwrap()
}

fn open(controller: &mut Controller<SharedCard>, hosts: &[u32]) -> Reply {
    let (hosts, fold, width) = (hosts.into(), FoldScope::All, WindowWidth::Narrow);
    controller.handle_request(
        Client(0),
        Request::Open {
            hosts,
            fold,
            width,
            call: 1,
        },
    )
}

fn wait_until(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < TIMEOUT);
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Testbed {
    fn new() -> Self {
        let (topology, folder) = (
            Topology::load(&format!("openflow:{HOSTS}")).unwrap(),
            tempfile::tempdir().unwrap(),
        );
        let listener = Listener::bind(
            &OpenVSwitch::controller(folder.path()),
            &topology,
            |error| eprintln!("{error}"),
        );
        let ovs = OpenVSwitch::start(&topology, folder.path()).unwrap();
        let remote = listener.unwrap().wait(TIMEOUT).unwrap().remove(0);
        Self {
            controller: controller(&topology, remote.clone()),
            topology,
            ovs,
            remote,
            _folder: folder,
        }
    }

    /// Runs `ovs-vsctl` or `ovs-ofctl`.
    fn tool(&self, line: &str) -> String {
        let (program, rest) = line.split_once(' ').unwrap();
        let mut command = self.ovs.command(program);
        command.args((program == "ovs-ofctl").then_some("-OOpenFlow13"));
        let output = command.args(rest.split(' ')).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The flows and the groups, as Open vSwitch's own tool lists them.
    fn tables(&self) -> Vec<String> {
        let text = self.tool("ovs-ofctl dump-flows s0 --no-stats")
            + &self.tool("ovs-ofctl dump-groups s0");
        let mut lines = Vec::from_iter(
            text.lines()
                .filter(|line| line.contains("actions="))
                .map(String::from),
        );
        lines.sort();
        lines
    }
}

#[test]
fn the_model_and_open_vswitch_deliver_the_same_frames() {
    let (mut testbed, model) = (Testbed::new(), Model::default());
    let mut modelled = controller(&testbed.topology, model.clone());
    for hosts in [&[0, 1, 2, 3, 4, 5][..], &[4, 1], &[5, 0, 3, 2]] {
        assert!(matches!(
            [
                open(&mut testbed.controller, hosts),
                open(&mut modelled, hosts)
            ],
            [Reply::Opened { .. }, Reply::Opened { .. }]
        ));
    }
    let port = |number| Port {
        node: HOSTS.into(),
        number,
    };
    let mut cables = Vec::from_iter(
        (1..=HOSTS).map(|number| UnixStream::connect(testbed.ovs.port(port(number))).unwrap()),
    );
    let flows = testbed.tables().concat();
    let labels = Vec::from_iter(flows.split("nw_dst=").skip(1).map(|rest| {
        let ip: std::net::Ipv4Addr = rest.split(' ').next().unwrap().parse().unwrap();
        Label(ip.to_bits() & 0xff_ffff)
    }));

    let (mut rng, station) = (
        ChaCha8Rng::seed_from_u64(1),
        testbed.topology.host_station(0),
    );
    let (mut copies, mut sent, before) = (
        [0; HOSTS as usize],
        0,
        testbed.remote.counters().unwrap().sent,
    );
    for round in 0..1500 {
        let header = Header {
            group: 0,
            sender: *labels
                .get(rng.random_range(0..=labels.len()))
                .unwrap_or(&Label(77)),
            round,
            op: Op::Copy,
            element: Element::U8,
            marked: false,
            mismatch: false,
        };
        let mut frame = Frame {
            header,
            payload: &[],
        }
        .to_vec(station);
        // Some become other traffic: to a host, to no one known, or with damaged headers.
        match rng.random_range(0..8) {
            0 => frame[12] = 0x88,
            1 => drop(
                frame.splice(
                    ..14,
                    [
                        &testbed.topology.host_station(round as usize % 6).mac[..],
                        &[2; 8],
                    ]
                    .concat(),
                ),
            ),
            2 => frame[rng.random_range(15..38)] ^= 1 << rng.random_range(0..8),
            _ => {}
        }
        let (from, message) = (
            rng.random_range(1..=HOSTS),
            [&(frame.len() as u16).to_be_bytes(), &frame[..]].concat(),
        );
        cables[usize::from(from) - 1].write_all(&message).unwrap();
        let ports = model.forward(from, &frame);
        for &to in &ports {
            let (cable, mut got) = (&mut cables[usize::from(to) - 1], vec![0; message.len()]);
            cable
                .set_read_timeout(Some(Duration::from_secs(10)))
                .unwrap();
            cable
                .read_exact(&mut got)
                .unwrap_or_else(|_| panic!("{frame:02x?} from {from} to {to}"));
            assert_eq!(got, message);
        }
        copies[ports.len()] += 1;
        sent += ports.len() as u64;
    }
    wait_until(|| testbed.remote.counters().unwrap().received == 1500);
    assert_eq!(testbed.remote.counters().unwrap().sent - before, sent);
    assert!(
        [0, 1, 5].iter().all(|&count| copies[count] > 20),
        "{copies:?}"
    );
}

#[test]
fn it_reconciles_after_a_reconnect_and_removes_only_its_own() {
    let mut testbed = Testbed::new();
    testbed.tool("ovs-ofctl add-group s0 group_id=7,type=all,bucket=output:1");
    testbed.tool("ovs-ofctl add-flow s0 cookie=0x5,priority=9,arp,actions=group:7");
    let idle = testbed.tables();
    open(&mut testbed.controller, &[0, 1, 2, 3, 4, 5]);
    let busy = testbed.tables();
    assert!(busy.len() > idle.len() + 5);

    testbed.tool("ovs-ofctl del-flows s0 ip");
    let floods = idle
        .iter()
        .find(|line| line.matches("bucket").count() == 6)
        .unwrap();
    let id = floods.trim().split(',').next().unwrap();
    testbed.tool(&format!(
        "ovs-ofctl mod-group s0 {id},type=all,bucket=output:2"
    ));
    testbed.tool("ovs-ofctl add-group s0 group_id=0x4e000009,type=all");
    testbed.tool("ovs-ofctl add-flow s0 cookie=0x4e46000000000001,priority=3,actions=drop");
    testbed.tool("ovs-appctl bridge/reconnect s0");
    wait_until(|| testbed.tables() == busy);

    testbed.controller.handle_disconnect(Client(0)).unwrap();
    wait_until(|| testbed.tables() == idle);
    testbed.remote.clear().unwrap();
    assert!(
        matches!(&testbed.tables()[..], [flow, group] if flow.contains("cookie=0x5,") && group.contains("group_id=7,"))
    );
}

#[test]
fn a_full_table_is_a_lack_of_room_and_leaves_nothing() {
    let mut testbed = Testbed::new();
    let (idle, limit) = (
        testbed.tables(),
        testbed.remote.counters().unwrap().flows + 3,
    );
    testbed.tool(&format!("ovs-vsctl -- --id=@t create flow_table flow_limit={limit} overflow_policy=refuse -- set bridge s0 flow_tables:0=@t"));
    let message = "switch s0: its flow table is full".into();
    assert_eq!(
        open(&mut testbed.controller, &[0, 1, 2, 3, 4, 5]),
        Reply::NoRoom { message }
    );
    assert_eq!(testbed.tables(), idle);
    let Reply::Status(status) = testbed
        .controller
        .handle_request(Client(0), Request::Status)
    else {
        panic!("no status");
    };
    assert!(status.cards.iter().all(|card| card.free_slots == 512));
    assert!(matches!(
        open(&mut testbed.controller, &[0, 1]),
        Reply::Opened { .. }
    ));
}

#[test]
fn a_port_that_goes_down_is_not_planned_on() {
    let mut testbed = Testbed::new();
    testbed.tool("ovs-ofctl mod-port s0 2 down");
    let message = "no working links join c0 to c1".to_owned();
    wait_until(|| {
        open(&mut testbed.controller, &[0, 1])
            == Reply::NoRoom {
                message: message.clone(),
            }
    });
    assert!(matches!(
        open(&mut testbed.controller, &[0, 2]),
        Reply::Opened { .. }
    ));
    testbed.tool("ovs-ofctl mod-port s0 2 up");
    wait_until(|| matches!(open(&mut testbed.controller, &[0, 1]), Reply::Opened { .. }));
}

#[test]
fn it_answers_echoes_and_turns_away_an_older_version() {
    let (topology, folder) = (
        Topology::load("openflow:2").unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let _listener =
        Listener::bind(&OpenVSwitch::controller(folder.path()), &topology, drop).unwrap();
    let replies = |version: u8| {
        let mut switch = UnixStream::connect(folder.path().join("openflow")).unwrap();
        switch
            .write_all(&[version, 0, 0, 8, 0, 0, 0, 0, 4, 2, 0, 10, 0, 0, 0, 9, 1, 2])
            .unwrap();
        switch.shutdown(std::net::Shutdown::Write).unwrap();
        let mut bytes = Vec::new();
        switch.read_to_end(&mut bytes).ok();
        bytes
    };
    assert!(
        replies(5)
            .windows(10)
            .any(|message| message == [4, 3, 0, 10, 0, 0, 0, 9, 1, 2])
    );
    assert_eq!(replies(1), [4, 0, 0, 8, 0, 0, 0, 0]);
}
