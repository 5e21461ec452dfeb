//! The address guard: a crawled link must not reach the network that the crawler runs in.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

pub fn allows(address: IpAddr, allowed: &[IpNet]) -> bool {
    let address = address.to_canonical();
    allowed.iter().any(|range| range.contains(&address))
        || match address {
            IpAddr::V4(address) => is_public_v4(address),
            IpAddr::V6(address) => is_public_v6(address),
        }
}

/// By IANA's registry of special-purpose addresses.
fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0 | 10 | 127 | 224.., ..]
            | [100, 64..=127, ..]
            | [169, 254, ..]
            | [172, 16..=31, ..]
            | [192, 0, 0, _]
            | [192, 168, ..]
            | [198, 18 | 19, ..]
    );
    !special && !address.is_documentation()
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        [0x2001, 0..0x200 | 0xdb8, ..] => false,
        [first, ..] => (0x2000..0x3fff).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(address: &str, allowed: &[&str]) -> bool {
        allows(
            address.parse().unwrap(),
            &allowed.iter().map(|range| range.parse().unwrap()).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn only_public_addresses_pass() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.8 \
                       192.168.1.1 198.19.0.1 203.0.113.5 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 \
                       64:ff9b::7f00:1 64:ff9b:1::1 2001::1 2001:db8::1 2002:c0a8:101:: fd00:ec2::254 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!passes(address, &[]), "{address}");
        }
        for address in
            "1.1.1.1 100.128.0.0 172.32.0.0 223.1.1.1 ::ffff:8.8.8.8 64:ff9b::808:808 2606:4700::1".split(' ')
        {
            assert!(passes(address, &[]), "{address}");
        }
    }

    #[test]
    fn a_listed_range_passes_and_its_neighbours_do_not() {
        let listed = ["10.1.0.0/16"];
        let results = ["10.1.9.9", "::ffff:10.1.9.9", "10.2.0.1"].map(|address| passes(address, &listed));
        assert_eq!(results, [true, true, false]);
    }
}
