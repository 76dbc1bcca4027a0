//! Frames as they arrive, in pcapng, with an interface for each direction of each link.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use netfold_planning::conditions::Picos;
use pcap_file::DataLink;
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};

use super::Output;

const SURE: &str = "an output keeps its errors, and each interface is described before its frames";

pub struct Capture {
    writer: PcapNgWriter<Output>,
    interfaces: HashMap<String, u32>,
    /// A simulation knows of arrivals ahead of time and in any order. By time and serial number.
    ahead: BTreeMap<(Picos, u64), (u32, Vec<u8>)>,
    serial: u64,
}

impl Capture {
    pub fn new(output: Output) -> Self {
        Self {
            writer: PcapNgWriter::new(output).expect(SURE),
            interfaces: HashMap::new(),
            ahead: BTreeMap::new(),
            serial: 0,
        }
    }

    pub fn add(&mut self, link: String, at: Picos, frame: &[u8]) {
        let next = self.interfaces.len() as u32;
        let interface = *self.interfaces.entry(link).or_insert_with_key(|link| {
            let description = InterfaceDescriptionBlock {
                linktype: DataLink::ETHERNET,
                snaplen: 0,
                options: vec![
                    InterfaceDescriptionOption::IfName(link.into()),
                    InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO),
                ],
            };
            self.writer.write_pcapng_block(description).expect(SURE);
            next
        });
        self.serial += 1;
        self.ahead
            .insert((at, self.serial), (interface, frame.into()));
    }

    pub fn write_until(&mut self, now: Picos) {
        while let Some(entry) = self
            .ahead
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let ((at, _), (interface_id, frame)) = entry.remove_entry();
            let packet = EnhancedPacketBlock {
                interface_id,
                timestamp: Duration::from_nanos(at / 1000),
                original_len: frame.len() as u32,
                data: frame.into(),
                options: Vec::new(),
            };
            self.writer.write_pcapng_block(packet).expect(SURE);
        }
    }

    pub fn finish(mut self) -> Output {
        self.write_until(Picos::MAX);
        self.writer.into_inner()
    }
}
