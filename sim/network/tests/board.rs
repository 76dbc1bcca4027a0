//! The agent's access to registers, through drivers that refuse accesses and lose them.

use netfold_controller::agent::{Access, Board, Family, Ioctl, MappedBar};
use netfold_controller::card;
use netfold_network::SharedCard;
use netfold_network::live::EmulatedBoard;
use netfold_wire::Label;
use netfold_wire::registers::{self as reg, Registers};
use netfold_wire::tables::{Cell, InputRole, Rule, Store};

fn board(family: Family, base: u32, flakiness: f64) -> (Board<EmulatedBoard>, SharedCard) {
    let card = SharedCard::default();
    let mut driver = EmulatedBoard::new(card.clone(), family, 1);
    driver.flakiness = flakiness;
    (Board::new(driver, family, base), card)
}

#[test]
fn every_write_takes_effect_once() {
    for family in [Family::Sume, Family::Plus] {
        let (mut board, mut card) = board(family, family.base(), 0.1);
        board.prepare().unwrap();
        let cell = Cell {
            base: 0,
            slots: 64,
            inputs: 1,
            emits: Label(1),
        };
        let store = Some(Store {
            cell,
            position: 0,
            role: InputRole::Fold,
        });
        for group in 0..10 {
            card::install(
                &mut board,
                &[Rule {
                    group,
                    store,
                    ..Rule::default()
                }],
            )
            .unwrap();
        }
        // Each clears 64 slots, writes a rule and reads it.
        assert_eq!(card.read(reg::COMMAND).unwrap(), 10 * 66);
        for value in [0x5aa5_c33c, !0x5aa5_c33c].repeat(100) {
            board.write(reg::IP, value).unwrap();
            assert_eq!(
                [board.read(reg::IP).unwrap(), card.read(reg::IP).unwrap()],
                [value; 2]
            );
        }
        let pace = if family == Family::Plus {
            reg::UNPACED
        } else {
            reg::DEFAULT_PACE
        };
        assert_eq!(card.read(reg::PACE).unwrap(), pace);
    }
}

#[test]
fn what_never_works_is_an_error_that_names_the_cause() {
    for (family, base, flakiness, words) in [
        (Family::Plus, 0x2_0000, 0.0, "its ID is 0xdeadbeef"),
        (Family::Plus, 0x21_0000, 1.0, "register 0x0 cannot be read"),
        (Family::Sume, 0x4402_0000, 1.0, "the driver stays busy"),
    ] {
        let error = board(family, base, flakiness).0.prepare().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let mut board = board(Family::Sume, Family::Sume.base(), 0.0).0;
    assert!(
        board
            .write(reg::ID, 0)
            .unwrap_err()
            .to_string()
            .contains("does not keep")
    );
    assert!(
        board
            .read(0x1000)
            .unwrap_err()
            .to_string()
            .contains("not one of netfold's")
    );
}

/// A PLUS board whose shell has the registers this far below their usual address.
struct MovedBoard(EmulatedBoard, u32);

impl Ioctl for MovedBoard {
    fn ioctl(&mut self, request: u32, access: &mut Access) -> std::io::Result<()> {
        access.address += self.1;
        self.0.ioctl(request, access)
    }
}

#[test]
fn the_registers_of_plus_are_found_by_their_id() {
    for (base, is_found) in [(0x21_0000, true), (0x2_0000, true), (0x3_0000, false)] {
        let mut card = board(Family::Plus, base, 0.0).1;
        let driver = EmulatedBoard::new(card.clone(), Family::Plus, 1);
        let mut board = Board::at_any_base(MovedBoard(driver, 0x21_0000 - base), Family::Plus);
        assert_eq!(board.prepare().is_ok(), is_found, "{base:#x}");
        let pace = card.read(reg::word(reg::PACE, 0)).unwrap();
        assert_eq!(pace == reg::UNPACED, is_found);
    }
}

#[test]
fn the_registers_of_opennic_are_found_in_its_mapped_bar() {
    use std::os::unix::fs::FileExt;
    for (base, size, failure) in [
        (0x10_0000, 4 << 20, None),
        (0x4_0000, 1 << 20, None),
        (0x20_0000, 4 << 20, Some("wrong bitstream")),
        (0, 4096, Some("not a word of the card's BAR")),
    ] {
        let bar = tempfile::NamedTempFile::new().unwrap();
        let (file, words) = (bar.as_file(), [reg::ID_VALUE, reg::VERSION_VALUE]);
        file.set_len(size).unwrap();
        file.write_all_at(words.map(u32::to_le_bytes).as_flattened(), base)
            .unwrap();
        let driver = MappedBar::open(bar.path().to_str().unwrap()).unwrap();
        let outcome = Board::open_nic(driver, None).prepare();
        let mut pace = [0; 4];
        file.read_exact_at(&mut pace, base + u64::from(reg::PACE))
            .unwrap();
        assert_eq!(u32::from_le_bytes(pace) == reg::UNPACED, failure.is_none());
        if let Some(words) = failure {
            assert!(outcome.unwrap_err().to_string().contains(words));
        }
    }
    let refusal = MappedBar::open("lo").err().unwrap().to_string();
    assert!(refusal.contains("not an interface of an Alveo card"));
}
