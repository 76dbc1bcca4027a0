//! A Linux bridge as a topology's plain switch.
//!
//! Each of its ports is a veth pair, whose far end the live network reads and writes. So its links have the same
//! faults, cuts and recording as all others.

use std::io;

use netfold_planning::Topology;
use netfold_planning::topology::Port;
use rtnetlink::packet_route::link::{InfoBridge, InfoData};
use rtnetlink::{LinkBridge, LinkUnspec, LinkVeth};

use super::HostPorts;
use super::namespace::{add_link, index_of, set_link_up, with_netlink};

const NAME: &str = "switch";
/// Linux's limit.
const MAX_PORTS: usize = 1023;
/// In hundredths of a second. A bridge floods until this long after its first query.
const QUERY_RESPONSE_TIME: u64 = 10;
const MAX_MULTICAST_GROUPS: u32 = 1 << 16;

/// Makes the bridge in this process's network namespace, and cables it. Does nothing if there is no plain switch.
pub async fn attach(topology: &Topology, host_ports: &mut HostPorts) -> io::Result<()> {
    let (Some(switch), node) = (topology.plain_switch(), topology.nodes() - 1) else {
        return Ok(());
    };
    let numbers = Vec::from_iter(topology.cables(node).iter().map(|cable| cable.0));
    if numbers.len() > MAX_PORTS {
        return Err(io::Error::other(format!(
            "a Linux bridge has at most {MAX_PORTS} ports"
        )));
    }
    let far_end = |number| format!("sw{number}cable");
    with_netlink(async |netlink| {
        let settings = InfoData::Bridge(vec![
            InfoBridge::MulticastQueryResponseInterval(QUERY_RESPONSE_TIME),
            InfoBridge::MulticastHashMax(MAX_MULTICAST_GROUPS),
            InfoBridge::MulticastSnooping(switch.snoops.into()),
        ]);
        add_link(
            netlink,
            LinkBridge::new(NAME).set_info_data(settings).build(),
        )
        .await?;
        // Linux snoops only while some station sends queries. Set with the rest, this would use the default response time.
        let querier = InfoData::Bridge(vec![InfoBridge::MulticastQuerier(switch.snoops.into())]);
        netlink
            .link()
            .set_port(LinkBridge::new(NAME).set_info_data(querier).build())
            .execute()
            .await?;
        let bridge = index_of(netlink, NAME).await?;
        for &number in &numbers {
            let near = format!("sw{number}");
            add_link(netlink, LinkVeth::new(&near, &far_end(number)).build()).await?;
            let port = LinkUnspec::new_with_name(&near).controller(bridge);
            netlink.link().set(port.up().build()).execute().await?;
            set_link_up(netlink, &far_end(number)).await?;
        }
        Ok(())
    })
    .await?;
    let attach = |number| host_ports.attach_bridge(Port { node, number }, &far_end(number));
    numbers.into_iter().try_for_each(attach)
}
