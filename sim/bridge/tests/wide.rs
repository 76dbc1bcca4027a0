//! The wrappers of the boards with wide streams, PLUS and OpenNIC, through the test bench `wide.cpp`.

use std::io::{self, BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use netfold_controller::card;
use netfold_wire::codec::{Element, Frame, Header};
use netfold_wire::frame::{MAX_FRAME, MAX_PAYLOAD};
use netfold_wire::registers::{self as reg, Counter, Registers};
use netfold_wire::tables::{Cell, InputRole, Route, Rule, Store};
use netfold_wire::{Label, Op, Station};

const STATION: Station = Station {
    mac: [2; 6],
    ip: std::net::Ipv4Addr::new(10, 0, 0, 1),
};
/// The widest window that a group gets.
const WINDOW: u32 = 128;

struct Board(Child, Lines<BufReader<ChildStdout>>);

struct Sent {
    stream: usize,
    cycle: u32,
    destination: u32,
    length: usize,
    hex: String,
}

fn hex(frame: &[u8]) -> String {
    frame.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Board {
    fn build(name: &str, top: &str) -> Self {
        let folder = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
        let built = Command::new("verilator")
            .args(
                "--cc --exe --build --output-split 0 --output-split-cfuncs 3000 --prefix Vboard -MAKEFLAGS OPT_FAST=-O0"
                    .split(' '),
            )
            .args(["--Mdir", &folder, "--top-module", top])
            .args(["-CFLAGS", &format!("-D{}", name.to_uppercase())])
            .args([
                "-F",
                "../../hw/core.f",
                "-F",
                &format!("../../hw/boards/{name}/files.f"),
            ])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wide.cpp"))
            .output()
            .unwrap();
        assert!(
            built.status.success(),
            "{}",
            String::from_utf8_lossy(&built.stderr)
        );
        let mut bench = Command::new(format!("{folder}/Vboard"));
        let mut child = bench
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    fn send_line(&mut self, line: String) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn queue(&mut self, stream: usize, hex: &str) {
        self.send_line(format!("f {stream} {hex}"));
    }

    /// Each stream starts a frame at most every `period` cycles.
    fn run(&mut self, stalls: bool, period: u32) -> Vec<Sent> {
        self.send_line(format!("g {} {period}", u8::from(stalls)));
        let lines =
            std::iter::repeat_with(|| self.1.next().expect("the bench has failed").unwrap());
        Vec::from_iter(lines.take_while(|line| line != "end").map(|line| {
            let words = Vec::from_iter(line.split(' '));
            let [stream, cycle, destination, length] =
                [0, 1, 2, 3].map(|i| words[i].parse().unwrap());
            Sent {
                stream: stream as usize,
                cycle,
                destination,
                length: length as usize,
                hex: words[4].into(),
            }
        }))
    }

    fn overruns(&mut self) -> [u32; 2] {
        [0, 1].map(|port| self.read(reg::overruns(port)).unwrap())
    }
}

impl Registers for Board {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        self.send_line(format!("r {address}"));
        Ok(self.1.next().unwrap()?.parse().unwrap())
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        self.send_line(format!("w {address} {value}"));
        Ok(())
    }
}

/// Other traffic, to the address that starts with `to`.
fn plain(to: u8, number: usize, length: usize) -> String {
    let body = (0..length - 6).map(|i| !((i + number) as u8));
    hex(&Vec::from_iter([to, 0, 0, 0, 0, 0].into_iter().chain(body)))
}

fn switches_every_length(board: &mut Board, destinations: [u32; 3]) {
    card::switch(board, 0b1_0011, &[]).unwrap();
    for from in 0..3 {
        let lengths = (60..=260).chain([1407, 1408, 1409, MAX_FRAME]);
        let frames = Vec::from_iter(lengths.map(|length| plain(0xff, length, length)));
        // Frames that are too long are dropped whole, whether or not the receive buffer cuts them.
        for length in [MAX_FRAME + 1, 1536, 1537, 9014] {
            board.queue(from, &plain(0xff, 0, length));
        }
        frames.iter().for_each(|frame| board.queue(from, frame));
        let sent = board.run(true, 24);
        assert_eq!(sent.len(), 2 * frames.len());
        for stream in (0..3).filter(|&stream| stream != from) {
            for (sent, frame) in sent
                .iter()
                .filter(|sent| sent.stream == stream)
                .zip(&frames)
            {
                assert_eq!(
                    (&sent.hex, sent.destination, sent.length),
                    (frame, destinations[stream], frame.len() / 2)
                );
            }
        }
    }
    assert_eq!(board.read(Counter::Oversize.address()).unwrap(), 3 * 4);
}

fn frame(sender: usize, round: u32, byte: u8) -> String {
    let header = Header {
        group: 1,
        sender: Label(sender as u32),
        round,
        op: Op::Sum,
        element: Element::U32,
        marked: false,
        mismatch: false,
    };
    let payload = &[byte; MAX_PAYLOAD];
    hex(&Frame { header, payload }.to_vec(STATION))
}

/// A cell that sums the frames of both MACs, and sends the results back.
fn install_cell(board: &mut Board) {
    let cell = Cell {
        base: 0,
        slots: 2 * WINDOW as u16,
        inputs: 2,
        emits: Label(2),
    };
    let rule = |sender, ports, store| Rule {
        group: 1,
        sender: Label(sender),
        ports,
        store,
        ..Rule::default()
    };
    let role = InputRole::Fold;
    let input = |position: u8| {
        rule(
            position.into(),
            0,
            Some(Store {
                cell,
                position,
                role,
            }),
        )
    };
    card::install(board, &[input(0), input(1), rule(2, 0b11, None)]).unwrap();
}

fn assert_results(sent: &[Sent], rounds: std::ops::Range<u32>) {
    for stream in 0..2 {
        let results = sent
            .iter()
            .filter(|sent| sent.stream == stream)
            .map(|sent| sent.hex.clone());
        assert!(
            results.eq(rounds
                .clone()
                .map(|round| frame(2, round, 2 * (round % 128) as u8)))
        );
    }
}

/// Both MACs send a whole window with no gap, which is faster than their links. Returns the cycles of a round.
fn folds_a_burst(board: &mut Board) -> f64 {
    for (round, stream) in (0..WINDOW).flat_map(|round| [(round, 0), (round, 1)]) {
        board.queue(stream, &frame(stream, round, round as u8));
    }
    let sent = board.run(false, 0);
    assert_results(&sent, 0..WINDOW);
    assert_eq!(board.overruns(), [0, 0]);
    f64::from(sent[sent.len() - 1].cycle - sent[0].cycle) / f64::from(WINDOW - 1)
}

/// Both MACs flood the DMA port, with a window of rounds in between.
fn survives_a_flood(board: &mut Board) {
    let (mac, port) = ([2, 0, 0, 0, 0, 0], reg::DMA_PORT);
    card::switch(board, 0b1_0011, &[Route { mac, port }]).unwrap();
    let (rounds, mut flood) = (WINDOW..WINDOW + 32, Vec::new());
    let before = board.read(Counter::QueueFull.address()).unwrap();
    for (round, stream) in rounds.clone().flat_map(|round| [(round, 0), (round, 1)]) {
        for length in [MAX_FRAME, 60, MAX_FRAME, 700, MAX_FRAME, 129] {
            flood.push(plain(2, flood.len(), length));
            board.queue(stream, &flood[flood.len() - 1]);
        }
        board.queue(stream, &frame(stream, round, (round % 128) as u8));
    }
    let sent = board.run(false, 0);
    assert_results(&sent, rounds);
    let passed = Vec::from_iter(sent.iter().filter(|sent| sent.stream == 2));
    assert!(passed.iter().all(|sent| flood.contains(&sent.hex)));
    let (overruns, queue_full) = (
        board.overruns(),
        board.read(Counter::QueueFull.address()).unwrap() - before,
    );
    assert!(overruns.iter().all(|&dropped| dropped > 0) && passed.len() > 40);
    assert_eq!(
        passed.len() as u32 + overruns[0] + overruns[1] + queue_full,
        flood.len() as u32
    );
}

/// Returns the Gb/s of payload that each port folds.
fn test(mut board: Board, destinations: [u32; 3], clock_mhz: u32) -> String {
    card::identify(&mut board, STATION).unwrap();
    let built_for = [reg::BOARD, reg::HOLD_OFF].map(|address| board.read(address).unwrap());
    assert_eq!(built_for, [clock_mhz << 16 | 0b11, 10 * clock_mhz]);
    for port in 0..reg::PORTS {
        board
            .write(reg::word(reg::PACE, port), reg::UNPACED)
            .unwrap();
    }
    switches_every_length(&mut board, destinations);
    install_cell(&mut board);
    let cycles = folds_a_burst(&mut board);
    survives_a_flood(&mut board);
    for counter in [Counter::Crc, Counter::Malformed] {
        assert_eq!(board.read(counter.address()).unwrap(), 0);
    }
    assert!(board.0.wait().unwrap().success());
    format!(
        "{:.0}",
        MAX_PAYLOAD as f64 * 8e-3 * f64::from(clock_mhz) / cycles
    )
}

#[test]
fn plus_switches_and_folds_and_never_stalls_a_mac() {
    let rate = test(Board::build("plus", "nf_datapath"), [0x01, 0x04, 0x02], 200);
    assert_eq!(rate, "41", "the manual gives this rate");
}

#[test]
fn opennic_switches_and_folds_and_never_stalls_a_mac() {
    let rate = test(
        Board::build("opennic", "netfold_opennic"),
        [0x40, 0x80, 0x01],
        250,
    );
    assert_eq!(rate, "51", "the manual gives this rate");
}
