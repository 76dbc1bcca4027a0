//! PLUS's wrapper, through the test bench `plus.cpp`.

use std::io::{self, BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use netfold_controller::card;
use netfold_wire::frame::MAX_PAYLOAD;
use netfold_wire::registers::{self as reg, Registers};
use netfold_wire::tables::{Cell, InputRole, Rule, Store};
use netfold_wire::{Element, Frame, Header, Label, Op, Station};

const STATION: Station = Station {
    mac: [2; 6],
    ip: std::net::Ipv4Addr::new(10, 0, 0, 1),
};

struct Plus(Child, Lines<BufReader<ChildStdout>>);

struct Sent {
    port: usize,
    cycle: u32,
    user: u32,
    hex: String,
}

fn hex(frame: &[u8]) -> String {
    frame.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Plus {
    fn build() -> Self {
        let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/plus");
        let built = Command::new("verilator")
            .args([
                "--cc",
                "--exe",
                "--build",
                "-j",
                "2",
                "-MAKEFLAGS",
                "OPT_FAST=-O0",
                "--Mdir",
                folder,
            ])
            .args([
                "--top-module",
                "nf_datapath",
                "-F",
                "../../hw/core.f",
                "-F",
                "../../hw/boards/plus/files.f",
            ])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plus.cpp"))
            .output()
            .unwrap();
        assert!(
            built.status.success(),
            "{}",
            String::from_utf8_lossy(&built.stderr)
        );
        let mut bench = Command::new(format!("{folder}/Vnf_datapath"));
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

    fn run(&mut self, stalls: bool) -> Vec<Sent> {
        self.send_line(format!("g {}", u8::from(stalls)));
        let lines = self
            .1
            .by_ref()
            .map(Result::unwrap)
            .take_while(|line| line != "end");
        Vec::from_iter(lines.map(|line| {
            let words = Vec::from_iter(line.split(' '));
            let [port, cycle, user] = [0, 1, 2].map(|i| words[i].parse().unwrap());
            Sent {
                port: port as usize,
                cycle,
                user,
                hex: words[3].into(),
            }
        }))
    }
}

impl Registers for Plus {
    fn read(&mut self, address: u16) -> io::Result<u32> {
        self.send_line(format!("r {address}"));
        Ok(self.1.next().unwrap()?.parse().unwrap())
    }

    fn write(&mut self, address: u16, value: u32) -> io::Result<()> {
        self.send_line(format!("w {address} {value}"));
        Ok(())
    }
}

fn switches_every_length(plus: &mut Plus) {
    card::switch(plus, 0b1_0011, &[]).unwrap();
    for from in 0..3 {
        let lengths = (60..=260).chain([1407, 1408, 1409, 1514]);
        let frames =
            Vec::from_iter(lengths.map(|n| hex(&Vec::from_iter((0..n).map(|i| !(i as u8))))));
        frames
            .iter()
            .for_each(|frame| plus.send_line(format!("f {from} {frame}")));
        let sent = plus.run(true);
        assert_eq!(sent.len(), 2 * frames.len());
        for port in (0..3).filter(|&port| port != from) {
            for (sent, frame) in sent.iter().filter(|sent| sent.port == port).zip(&frames) {
                assert_eq!(
                    (&sent.hex, sent.user),
                    (frame, [1, 4, 2][port] << 24 | (frame.len() as u32 / 2))
                );
            }
        }
    }
}

/// Returns the Gb/s of payload at 200 MHz.
fn folds_both_macs(plus: &mut Plus) -> f64 {
    const ROUNDS: u32 = 128;
    let frame = |sender, round, byte| {
        let header = Header {
            group: 1,
            sender: Label(sender),
            round,
            op: Op::Sum,
            element: Element::U32,
            marked: false,
            mismatch: false,
        };
        hex(&Frame {
            header,
            payload: &[byte; MAX_PAYLOAD],
        }
        .to_vec(STATION))
    };
    let cell = Cell {
        base: 0,
        slots: 128,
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
    let input = |position| {
        rule(
            u32::from(position),
            0,
            Some(Store {
                cell,
                position,
                role: InputRole::Fold,
            }),
        )
    };
    card::install(plus, &[input(0), input(1), rule(2, 0b11, None)]).unwrap();
    for (round, port) in (0..ROUNDS).flat_map(|round| [(round, 0), (round, 1)]) {
        plus.send_line(format!("f {port} {}", frame(port, round, round as u8 / 2)));
    }
    let sent = plus.run(false);
    for port in 0..2 {
        let results = sent
            .iter()
            .filter(|sent| sent.port == port)
            .map(|sent| sent.hex.clone());
        assert!(results.eq((0..ROUNDS).map(|round| frame(2, round, round as u8 & !1))));
    }
    let cycles = f64::from(sent[sent.len() - 1].cycle - sent[0].cycle) / f64::from(ROUNDS - 1);
    MAX_PAYLOAD as f64 * 8.0 * 0.2 / cycles
}

#[test]
fn the_wrapper_switches_and_folds() {
    let mut plus = Plus::build();
    card::identify(&mut plus, STATION).unwrap();
    (0..reg::PORTS).for_each(|port| {
        plus.write(reg::word(reg::PACE, port), reg::UNPACED)
            .unwrap()
    });
    switches_every_length(&mut plus);
    let rate = folds_both_macs(&mut plus);
    assert_eq!(format!("{rate:.0}"), "43", "the manual gives this rate");
    assert!(plus.0.wait().unwrap().success());
}
