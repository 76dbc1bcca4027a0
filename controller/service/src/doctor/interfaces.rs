//! What a host's interface, or a VLAN on the way, does to frames that a cable would carry.

use std::io;
use std::time::Duration;

use netfold_wire::agent::InterfaceDetails;
use netfold_wire::control::{MemberConfig, WIDE_WINDOW};
use netfold_wire::frame::{MAX_PAYLOAD, payload_within};
use netfold_wire::registers::{self as reg, Counter, DMA_PORT, Registers};
use netfold_wire::tables::{Route, Words};
use netfold_wire::{AttachedPort, Label};

use super::probe::{ALL_PORTS, REQUEST, member_config};
use super::{Doctor, Finding};
use crate::card;

/// A card drops longer frames.
const CARD_MTU: usize = 1500;
/// What the kernel may count against a socket's buffer for a full frame.
const BYTES_PER_FRAME: usize = 4096;
/// The results of a window, and as many direct copies.
const MIN_BUFFER: usize = 2 * WIDE_WINDOW as usize * BYTES_PER_FRAME;
const PROBE_TIME: Duration = Duration::from_millis(100);

/// `crosses_cards` says whether the host's other traffic does.
fn judge(
    InterfaceDetails {
        mtu,
        is_vlan,
        buffers,
    }: InterfaceDetails,
    crosses_cards: bool,
) -> Vec<String> {
    let (mut faults, payload) = (Vec::new(), payload_within(mtu));
    if payload < MAX_PAYLOAD {
        faults.push(format!("its MTU of {mtu} is too small for full frames, so its groups use payloads of {payload} bytes: set {CARD_MTU}"));
    } else if mtu > CARD_MTU && crosses_cards {
        faults.push(format!("its MTU of {mtu} is too large, as the cards drop MPI's own frames of that size: set {CARD_MTU}"));
    }
    if is_vlan && crosses_cards {
        faults.push("its interface is a VLAN, whose tags the cards cannot read: give the interface beneath it".into());
    }
    for (bytes, setting) in buffers
        .into_iter()
        .zip(["rmem_max", "wmem_max"])
        .filter(|&(bytes, _)| bytes < MIN_BUFFER)
    {
        // Linux grants twice the setting.
        let limit = bytes / 2;
        faults.push(format!("its socket buffers are capped at {limit} bytes, too low for a window of frames: run `sysctl net.core.{setting}=4194304`"));
    }
    faults
}

impl Doctor {
    pub(super) fn check_interfaces(&mut self) {
        let crosses_cards = self.plain_switch.is_none();
        for (name, (remote, _)) in &mut self.hosts {
            let faults = remote.interface().map_or_else(
                |error| vec![error.to_string()],
                |details| judge(details, crosses_cards),
            );
            self.findings.extend(
                faults
                    .into_iter()
                    .map(|fault| Finding::Fault(format!("host {name}: {fault}"))),
            );
        }
    }

    /// For hosts whose probes no card has stored. A tag makes a probe other traffic, so the cards count it if they have a
    /// route for its address. They forward nothing between their Ethernet ports meanwhile.
    pub(super) fn check_for_tags(&mut self, hosts: &[String]) -> io::Result<()> {
        // A switch that snoops drops the first sender's frames, but floods those of the second, whose port no card has.
        let senders = [
            REQUEST,
            Label::unicast(AttachedPort::new(AttachedPort::MAX_CARDS - 1, 3), 0),
        ];
        let routes = senders.map(|sender| Route {
            mac: sender.mac(),
            port: DMA_PORT,
        });
        for (host, (remote, station)) in self
            .hosts
            .iter_mut()
            .filter(|(name, _)| hosts.contains(name))
        {
            let mut counts = Vec::new();
            for card in self.cards.values_mut() {
                card.write(reg::SELF_TEST, reg::ISOLATED)?;
                card::attach(card, 0, 0)?;
                card::switch(card, ALL_PORTS, &routes)?;
                counts.push(card.read(Counter::Switched.address())?);
            }
            for sender in senders {
                remote
                    .call(
                        MemberConfig {
                            sender,
                            ..member_config(rand::random(), *station)
                        },
                        0,
                        PROBE_TIME,
                    )
                    .ok();
            }
            for ((name, card), before) in self.cards.iter_mut().zip(counts) {
                card::switch(card, 0, &[])?;
                (routes.iter()).try_for_each(|route| {
                    card::write_entry(card, route.index(), Words::default())
                })?;
                card.write(reg::SELF_TEST, 0)?;
                if card.read(Counter::Switched.address())? != before {
                    self.tagged.insert(host.clone());
                    self.findings.push(Finding::Fault(format!(
                        "host {host}: its frames reach card {name} with a VLAN tag, which a card cannot read: have the switch untag them at the card's ports"
                    )));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linux_defaults_pass_and_each_bad_setting_is_named() {
        let sound = InterfaceDetails {
            mtu: 1500,
            is_vlan: false,
            buffers: [2 * 212_992; 2],
        };
        let tagged = InterfaceDetails {
            mtu: 9000,
            is_vlan: true,
            ..sound
        };
        assert_eq!([judge(sound, true), judge(tagged, false)].concat(), [""; 0]);
        let faults = judge(
            InterfaceDetails {
                buffers: [2 * 65_536, 1 << 20],
                ..tagged
            },
            true,
        );
        assert_eq!(faults.len(), 3);
        for (fault, words) in faults.iter().zip([
            "9000 is too large",
            "VLAN",
            "65536 bytes, too low for a window of frames: run `sysctl net.core.rmem_max",
        ]) {
            assert!(fault.contains(words), "{fault}");
        }
    }
}
