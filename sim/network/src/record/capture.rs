//! Frames as they arrive, in pcapng, with an interface for each direction of each link.

use std::collections::HashMap;
use std::time::Duration;

use netfold_planning::conditions::Picos;
use pcap_file::DataLink;
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};

use super::Output;
use crate::delay_queue::DelayQueue;

const NO_ERROR: &str =
    "an output keeps its errors, and each interface is described before its frames";

pub struct Capture {
    pub is_of_model: bool,
    writer: PcapNgWriter<Output>,
    interfaces: HashMap<String, u32>,
    /// Packets not yet written. A simulation reports arrivals ahead of time and in any order.
    pending: DelayQueue<Picos, EnhancedPacketBlock<'static>>,
}

impl Capture {
    pub fn new(output: Output) -> Self {
        Self {
            writer: PcapNgWriter::new(output).expect(NO_ERROR),
            is_of_model: false,
            interfaces: HashMap::new(),
            pending: DelayQueue::new(),
        }
    }

    pub fn add(&mut self, link: String, at: Picos, frame: &[u8]) {
        let next = self.interfaces.len() as u32;
        let interface_id = *self.interfaces.entry(link).or_insert_with_key(|link| {
            let mut description = InterfaceDescriptionBlock {
                linktype: DataLink::ETHERNET,
                snaplen: 0,
                options: vec![
                    InterfaceDescriptionOption::IfName(link.into()),
                    InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO),
                ],
            };
            let label = InterfaceDescriptionOption::IfDescription(
                "simulated by a model of the cards".into(),
            );
            description
                .options
                .extend(self.is_of_model.then_some(label));
            self.writer.write_pcapng_block(description).expect(NO_ERROR);
            next
        });
        let packet = EnhancedPacketBlock {
            interface_id,
            timestamp: Duration::from_nanos(at / 1000),
            original_len: frame.len() as u32,
            data: frame.to_vec().into(),
            options: Vec::new(),
        };
        self.pending.push(at, packet);
    }

    pub fn write_until(&mut self, now: Picos) {
        while let Some(packet) = self.pending.pop_due(now) {
            self.writer.write_pcapng_block(packet).expect(NO_ERROR);
        }
    }

    pub fn finish(mut self) -> Output {
        self.write_until(Picos::MAX);
        self.writer.into_inner()
    }
}
