//! Which networks a container joins, and the host's addresses on them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::Value;

/// The networks that these `run` flags join, leaving out the modes that have no gateway. `None` is the default.
pub(super) fn joined(run_args: &[String]) -> Vec<Option<String>> {
    let values = run_args.iter().enumerate().filter_map(|(at, word)| match word.split_once('=') {
        Some(("--network" | "--net", value)) => Some(value),
        None if word == "--network" || word == "--net" => run_args.get(at + 1).map(String::as_str),
        _ => None,
    });
    let names: Vec<&str> = values
        .map(|value| value.split(',').find_map(|field| field.strip_prefix("name=")).unwrap_or(value))
        .filter_map(|value| value.split(':').next())
        .collect();
    if names.is_empty() {
        return vec![None];
    }
    let has_gateway = |name: &&str| !["none", "host", "container", "ns", "slirp4netns", "pasta"].contains(name);
    names.into_iter().filter(has_gateway).map(|name| (name != "private").then(|| name.to_owned())).collect()
}

/// The gateways in the output of `network inspect`, Docker's or Podman's.
pub(super) fn gateways(described: &Value) -> Vec<IpAddr> {
    let network = &described[0];
    let subnets = [&network["IPAM"]["Config"], &network["subnets"]].into_iter().filter_map(Value::as_array).flatten();
    let gateway = |subnet: &Value| match subnet["Gateway"].as_str().or(subnet["gateway"].as_str()) {
        Some(address) => address.split('/').next()?.parse().ok(),
        // A Docker daemon that has never been restarted leaves the gateway out. It is the subnet's first address.
        None => Some(match subnet["Subnet"].as_str()?.split('/').next()?.parse().ok()? {
            IpAddr::V4(base) => Ipv4Addr::from_bits(base.to_bits() | 1).into(),
            IpAddr::V6(base) => Ipv6Addr::from_bits(base.to_bits() | 1).into(),
        }),
    };
    subnets.filter_map(gateway).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_of_the_network_flag_is_understood() {
        let of = |flags: &str| joined(&flags.split_whitespace().map(String::from).collect::<Vec<_>>());
        assert_eq!(of("--rm"), [None]);
        assert_eq!(of("--network none"), []);
        assert_eq!(of("--net=container:other"), []);
        assert_eq!(of("--network=a --net name=b,alias=c"), [Some("a".into()), Some("b".into())]);
    }

    #[test]
    fn gateways_are_read_from_either_engine() {
        let address: IpAddr = "10.88.0.1".parse().unwrap();
        assert_eq!(gateways(&json!([{"subnets": [{"subnet": "10.88.0.0/16", "gateway": "10.88.0.1"}]}])), [address]);
        assert_eq!(gateways(&json!([{"IPAM": {"Config": [{"Subnet": "10.88.0.0/16"}]}}])), [address]);
        assert_eq!(gateways(&json!([{"IPAM": {"Config": null}}])), [] as [IpAddr; 0]);
    }
}
