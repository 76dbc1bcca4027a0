//! Ports on a plain switch.

use netfold_wire::AttachedPort;

use super::*;

const NUMBER: usize = 0x2a5;
const BROADCAST: [u8; 6] = [0xff; 6];
const NOBODY: Station = Station {
    mac: [0; 6],
    ip: Ipv4Addr::UNSPECIFIED,
};
const REQUEST: u8 = 1;
const REPLY: u8 = 2;

fn address(port: u8) -> Station {
    let port = AttachedPort::new(NUMBER, port);
    let (mac, ip) = (port.mac(), port.ip());
    Station { mac, ip }
}

/// The 42 bytes of an ARP frame.
fn arp(to: [u8; 6], operation: u8, source: Station, target: Station) -> Vec<u8> {
    let kind = [8, 6, 0, 1, 8, 0, 6, 4, 0, operation];
    let (from_ip, to_ip) = (source.ip.octets(), target.ip.octets());
    [
        &to[..],
        &source.mac,
        &kind,
        &source.mac,
        &from_ip,
        &target.mac,
        &to_ip,
    ]
    .concat()
}

fn arp_frames(card: &mut Card) -> Vec<(u8, Vec<u8>)> {
    let sent = run_until_idle(card).into_iter();
    sent.map(|sent| (sent.port, sent.frame[..42].into()))
        .collect()
}

/// A card with all ports attached, and a cell of two inputs whose results have the label `emits` and leave by port 2.
fn attached(emits: Label) -> Card {
    let mut rules = Vec::from_iter((0..2).map(|port| Rule {
        sender: input(port),
        // A rule cannot make an attached port's frames leave by another.
        ports: 0b1_1111,
        ..input_rule(port, 2)
    }));
    for store in rules.iter_mut().flat_map(|rule| &mut rule.store) {
        store.cell.emits = emits;
    }
    rules.push(Rule {
        group: GROUP,
        sender: emits,
        ports: 1 << 2,
        ..Rule::default()
    });
    let mut card = Card::default();
    card::identify(&mut card, STATION).unwrap();
    card::switch(&mut card, 0b1_1111, &[]).unwrap();
    card::attach(&mut card, NUMBER, 0b1111).unwrap();
    card::install(&mut card, &rules).unwrap();
    assert_eq!(run_until_idle(&mut card).len(), 4);
    card
}

fn input(port: u8) -> Label {
    Label::unicast(AttachedPort::new(NUMBER, port), port.into())
}

#[test]
fn each_port_announces_its_address_at_once_and_every_ten_seconds() {
    let probe = |port| {
        let Station { mac, ip } = address(port);
        let frame = arp(
            BROADCAST,
            REQUEST,
            Station { mac, ..NOBODY },
            Station { ip, ..NOBODY },
        );
        (port, frame)
    };
    let mut card = Card::default();
    card::attach(&mut card, NUMBER, 0b1010).unwrap();
    card.read(netfold_wire::registers::COMMAND).unwrap();
    assert_eq!(arp_frames(&mut card), [probe(1), probe(3)]);
    for quarter in 1..=8 {
        card.skip_to(quarter << 30);
        let expected = if quarter % 2 == 0 { 2 } else { 0 };
        assert_eq!(arp_frames(&mut card).len(), expected);
    }
}

/// So a card whose bitstream is loaded again leaves the switch's network as it was.
#[test]
fn a_card_that_has_been_reset_sends_nothing() {
    let mut card = Card::default();
    for port in 0..5 {
        card.feed(port, vec![0xff; 60]);
        card.feed(port, encode(header(RESULT, 0), &[1.0]));
    }
    card.skip_to(1 << 31);
    assert_eq!(run_until_idle(&mut card), []);
    assert_eq!(count(&mut card, Counter::Received), 10);
}

#[test]
fn only_the_port_that_is_asked_for_answers_arp() {
    let mut card = attached(RESULT);
    for asked in 0..4 {
        let ip = address(asked).ip;
        let mut request = arp(BROADCAST, REQUEST, STATION, Station { ip, ..NOBODY });
        request.resize(60, 0);
        (0..4).for_each(|port| card.feed(port, request.clone()));
        let reply = arp(STATION.mac, REPLY, address(asked), STATION);
        assert_eq!(arp_frames(&mut card), [(asked, reply)]);
    }
    assert_eq!(drops(&mut card), [(Counter::NoRoute, 4 * 3)]);
}

#[test]
fn a_port_takes_only_its_own_frames_and_forwards_none() {
    let mut card = attached(RESULT);
    let mut others = vec![encode(header(RESULT, 0), &[1.0]), vec![0xff; 60]];
    others.push(encode(header(input(0), 0), &[1.0]));
    for (port, frame) in (0..4).flat_map(|port| others.iter().map(move |frame| (port, frame))) {
        card.feed(port, frame.clone());
    }
    card.feed(4, vec![0xff; 60]);
    assert_eq!(run_until_idle(&mut card), []);
    assert_eq!(count(&mut card, Counter::Stored), 1);
    assert_eq!(drops(&mut card), [(Counter::NoRoute, 4 * 3)]);
}

#[test]
fn a_result_leaves_once_with_its_port_s_address() {
    for emits in [RESULT, Label::unicast(AttachedPort::new(1023, 3), 700)] {
        let mut card = attached(emits);
        card.feed(0, encode(header(input(0), 7), &[1.0, 2.0]));
        // A sender may use any of the card's ports.
        let by_another = input(1).by_port(AttachedPort::new(NUMBER, 3));
        card.feed(3, encode(header(by_another, 7), &[10.0, 20.0]));
        let mut expected = encode(header(emits, 7), &[11.0, 22.0]);
        expected[6..12].copy_from_slice(&address(2).mac);
        let sent = run_until_idle(&mut card).into_iter();
        assert_eq!(
            Vec::from_iter(sent.map(|sent| (sent.port, sent.frame))),
            [(2, expected)]
        );
    }
}
