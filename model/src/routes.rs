//! A guest's route tables, as `/proc/net/route` and `/proc/net/ipv6_route` have them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The kernel's routing tables, below `/proc` or a process's folder there.
pub const ROUTE_FILES: [&str; 2] = ["net/route", "net/ipv6_route"];

/// A route through some other device than loopback.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Route {
    pub device: String,
    /// It is a default route or has a gateway, so it goes beyond its device's own network.
    pub leaves_link: bool,
    pub network: IpAddr,
    prefix: u32,
    /// The destination as the table writes it, by which a guest knows that it has this route.
    pub written: String,
}

impl Route {
    pub fn parse(line: &str) -> Option<Self> {
        let is_zero = |digits: &str| digits.bytes().all(|digit| digit == b'0');
        let (device, written, gateway, network, prefix) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [to, prefix, _, _, gateway, _, _, _, _, device] if to.len() == 32 => {
                let network = Ipv6Addr::from_bits(u128::from_str_radix(to, 16).ok()?);
                (!network.is_unicast_link_local() && !network.is_multicast()).then_some(())?;
                (device, to, gateway, network.into(), u32::from_str_radix(prefix, 16).ok()?)
            }
            [device, to, gateway, _, _, _, _, mask, ..] => {
                let [network, mask] = [to, mask].map(|digits| u32::from_str_radix(digits, 16).ok());
                (device, to, gateway, Ipv4Addr::from(network?.to_ne_bytes()).into(), mask?.count_ones())
            }
            _ => return None,
        };
        let leaves_link = prefix == 0 || !is_zero(gateway);
        (device != "lo").then(|| Self { device: device.into(), leaves_link, network, prefix, written: written.into() })
    }

    /// Whether `address` is on the device's own network.
    pub fn is_link_of(&self, address: IpAddr) -> bool {
        let same_bits = match (self.network, address) {
            (IpAddr::V4(network), IpAddr::V4(address)) => (network.to_bits() ^ address.to_bits()).leading_zeros(),
            (IpAddr::V6(network), IpAddr::V6(address)) => (network.to_bits() ^ address.to_bits()).leading_zeros(),
            _ => return false,
        };
        !self.leaves_link && same_bits >= self.prefix
    }
}

#[cfg(test)]
mod tests {
    use super::Route;

    fn leaves(line: &str) -> Option<bool> {
        Route::parse(line).map(|route| route.leaves_link)
    }

    #[test]
    fn only_routes_that_leave_the_guest_count() {
        assert_eq!(leaves("Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT"), None);
        assert_eq!(leaves("eth0 00000000 010011AC 0003 0 0 0 00000000 0 0 0"), Some(true));
        assert_eq!(leaves("eth0 000011AC 00000000 0001 0 0 0 0000FFFF 0 0 0"), Some(false));
        let zero = "0".repeat(32);
        assert_eq!(leaves(&format!("{zero} 00 {zero} 00 {zero} ffffffff 1 0 00200200 lo")), None);
        assert_eq!(leaves(&format!("fe80{} 40 {zero} 00 {zero} 100 1 0 1 eth0", &zero[4..])), None);
        assert_eq!(leaves(&format!("{zero} 00 {zero} 00 fd{} 400 1 0 3 eth0", &zero[2..])), Some(true));
    }

    #[test]
    fn a_link_holds_the_addresses_of_its_subnet() {
        let link = Route::parse("eth0 000011AC 00000000 0001 0 0 0 0000FFFF 0 0 0").unwrap();
        assert!(link.is_link_of([172, 17, 0, 1].into()));
        assert!(!link.is_link_of([172, 18, 0, 1].into()));
    }
}
