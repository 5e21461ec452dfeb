//! Reads the values that settings have as text.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use mosey_model::text::duration;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

pub(super) fn some_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration(from).map(Some)
}

pub(crate) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let text = String::deserialize(from)?;
    let size = text.parse::<bytesize::ByteSize>().map(|size| size.0);
    size.map_err(|_| D::Error::custom(format!("{text:?} is not a size, such as \"32MiB\"")))
}

pub(crate) fn ranges<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<IpNet>, D::Error> {
    let range = |text: &String| {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range.map_err(|_| {
            D::Error::custom(format!("{text:?} is not an address range, such as \"10.1.0.0/16\""))
        })
    };
    Vec::<String>::deserialize(from)?.iter().map(range).collect()
}

pub(crate) fn hosts<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, IpAddr>, D::Error> {
    let entry = |(name, address): (String, String)| match (url::Host::parse(&name), address.parse()) {
        (Ok(host), Ok(address)) => Ok((host.to_string(), address)),
        _ => Err(D::Error::custom(format!("{name:?} = {address:?} is not a host name and an IP address"))),
    };
    BTreeMap::<String, String>::deserialize(from)?.into_iter().map(entry).collect()
}
