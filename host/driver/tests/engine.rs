//! The window and the rules of repair, frame by frame.

use std::time::Duration;

use netfold_driver::{Call, CallData, CallSpec, Engine, Mismatch, RetryTiming, Tuning};
use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::control::MemberConfig;
use netfold_wire::frame::MAX_PAYLOAD;
use netfold_wire::{Label, Op, Station};

const CONFIG: MemberConfig = MemberConfig {
    group: 7,
    station: Station {
        mac: [2; 6],
        ip: std::net::Ipv4Addr::LOCALHOST,
    },
    sender: Label(1),
    result: Label(2),
    window: 4,
    hops: 1,
    first_round: u32::MAX - 1,
};
static DATA: [u8; 100 * MAX_PAYLOAD] = [0; _];

fn us(micros: u64) -> Duration {
    Duration::from_micros(micros)
}

fn result(round: u32) -> Frame<'static> {
    let header = Header {
        group: CONFIG.group,
        sender: CONFIG.result,
        round: CONFIG.first_round.wrapping_add(round),
        op: Op::Sum,
        element: Element::I32,
        marked: false,
        mismatch: false,
    };
    let payload = &DATA[..MAX_PAYLOAD];
    Frame { header, payload }
}

struct Host(Engine, Call<'static>);

impl Host {
    /// A host in a long Reduce, with its first window sent at time 0.
    fn new() -> Self {
        let call = Call::new(
            CallSpec::fold(Op::Sum, Element::I32, DATA.len(), 0..0),
            CallData::Send(&DATA),
        );
        let mut host = Self(
            Engine::new(CONFIG, RetryTiming::default(), Tuning::default()),
            call,
        );
        host.0.begin(us(0), &mut host.1).unwrap();
        assert_eq!(host.sent(0), "0 1 2 3");
        host
    }

    /// The rounds that go out, with a `!` on each retransmission.
    fn sent(&mut self, at: u64) -> String {
        let frames = std::iter::from_fn(|| Some(self.0.poll_frame(us(at), &self.1)?.header));
        let name = |header: Header| {
            let round = header.round.wrapping_sub(CONFIG.first_round);
            format!("{round}{}", if header.marked { "!" } else { "" })
        };
        Vec::from_iter(frames.map(name)).join(" ")
    }

    fn gets(&mut self, at: u64, frame: Frame) -> String {
        self.0.handle_result(us(at), &frame, &mut self.1).unwrap();
        self.sent(at)
    }

    fn times_out(&mut self) -> (u64, String) {
        let at = self.0.poll_timeout().unwrap();
        self.0.handle_timeout(at);
        (at.as_micros() as u64, self.sent(at.as_micros() as u64))
    }
}

#[test]
fn a_round_waits_only_for_the_one_a_window_before_it() {
    let mut host = Host::new();
    assert_eq!(host.gets(20, result(1)), "5");
    assert_eq!(host.gets(21, result(1)), "");
    assert_eq!(host.gets(22, result(4)), "");
}

#[test]
fn a_round_overtaken_three_times_is_resent_at_once() {
    let mut host = Host::new();
    let sent = [1, 2, 3].map(|round| host.gets(20, result(round)));
    assert_eq!(sent, ["5", "6", "0! 7"]);
}

#[test]
fn time_outs_resend_the_oldest_round_and_double_until_progress() {
    let mut host = Host::new();
    assert_eq!(host.gets(20, result(0)), "4");
    let mut last = 20;
    for wait in (0..14).map(|n| 100_000.min(80 << n)) {
        last += wait;
        assert_eq!(host.times_out(), (last, "1!".into()));
    }
    // A late rank has arrived, and the rest of the window is on its way.
    assert_eq!(host.gets(last, result(1)), "5");
    assert_eq!(host.times_out(), (last + 80, "2!".into()));
}

#[test]
fn one_repair_starts_that_of_every_overdue_round() {
    let mut host = Host::new();
    let (at, _) = host.times_out();
    let mut repaired = result(0);
    repaired.header.marked = true;
    assert_eq!(host.gets(at + 20, repaired), "3! 2! 1! 4");
}

#[test]
fn frames_of_others_are_ignored_and_a_result_of_another_call_is_an_error() {
    let mut host = Host::new();
    let changed = |change: fn(&mut Frame)| {
        let mut frame = result(0);
        change(&mut frame);
        frame
    };
    assert_eq!(host.gets(1, changed(|f| f.header.group = 8)), "");
    assert_eq!(
        host.gets(1, changed(|f| f.header.sender = CONFIG.sender)),
        ""
    );
    for frame in [
        changed(|f| f.header.mismatch = true),
        changed(|f| f.header.op = Op::Max),
        changed(|f| f.payload = &[0; 8]),
    ] {
        let Host(mut engine, mut call) = Host::new();
        assert_eq!(
            engine.handle_result(us(1), &frame, &mut call),
            Err(Mismatch)
        );
    }
}
