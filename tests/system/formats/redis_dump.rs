//! A namespace's keys as JSON Lines, with MessagePack spelled out.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::contract::bench::Home;
use crate::support::redis as server;

#[derive(Serialize, Deserialize)]
struct Key {
    name: String,
    kind: String,
    expires: bool,
    /// Text, or an unpacked map or array. A hash or a sorted set has pairs, one after the other.
    items: Vec<Value>,
}

fn parts(home: &Home) -> (&str, String) {
    let Home::Redis { url, namespace } = home else { panic!("not Redis") };
    (url, format!("{{{namespace}}}:"))
}

/// A value in MessagePack. A text that is not UTF-8 is packed itself.
#[derive(Deserialize)]
#[serde(untagged)]
enum Unpacked<'a> {
    Plain(Value),
    Packed(&'a [u8]),
    Map(#[serde(borrow)] BTreeMap<String, Unpacked<'a>>),
}

impl From<Unpacked<'_>> for Value {
    fn from(unpacked: Unpacked<'_>) -> Self {
        match unpacked {
            Unpacked::Plain(value) => value,
            Unpacked::Packed(bytes) => json!({ "packed": readable(bytes) }),
            Unpacked::Map(fields) => fields.into_iter().collect(),
        }
    }
}

/// Several values in a row are `{"row": […]}`.
fn readable(bytes: &[u8]) -> Value {
    if bytes.is_ascii() {
        return str::from_utf8(bytes).unwrap().into();
    }
    let (mut rest, mut row) = (bytes, Vec::<Value>::new());
    while !rest.is_empty() {
        row.push(rmp_serde::from_slice::<Unpacked<'_>>(rest).unwrap().into());
        rmp_serde::from_read::<_, IgnoredAny>(&mut rest).unwrap();
    }
    if row.len() == 1 { row.remove(0) } else { json!({ "row": row }) }
}

fn pack(value: &Value, bytes: &mut Vec<u8>) {
    if let Some(packed) = value.get("packed").map(stored) {
        rmp::encode::write_str_len(bytes, packed.len() as u32).unwrap();
        bytes.extend(packed);
    } else if let Value::Object(fields) = value {
        rmp::encode::write_map_len(bytes, fields.len() as u32).unwrap();
        for (name, field) in fields {
            rmp::encode::write_str(bytes, name).unwrap();
            pack(field, bytes);
        }
    } else {
        rmp_serde::encode::write(bytes, value).unwrap();
    }
}

fn stored(item: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    match (item, &item["row"]) {
        (Value::String(text), _) => bytes.extend(text.as_bytes()),
        (_, Value::Array(row)) => row.iter().for_each(|value| pack(value, &mut bytes)),
        _ => pack(item, &mut bytes),
    }
    bytes
}

pub(super) fn dump(home: &Home) -> String {
    let (url, prefix) = parts(home);
    let mut keys = server::keys(url, &format!("{prefix}*")).unwrap();
    keys.sort();
    let line = |key: &String| {
        let kind: String = server::ask(url, &["TYPE", key]).unwrap();
        let (read, width): (&[&str], _) = match kind.as_str() {
            "string" => (&["MGET", key], 1),
            "list" => (&["LRANGE", key, "0", "-1"], 1),
            "set" => (&["SMEMBERS", key], 1),
            "hash" => (&["HGETALL", key], 2),
            _ => (&["ZRANGE", key, "0", "-1", "WITHSCORES"], 2),
        };
        let items: Vec<_> =
            server::ask::<Vec<Vec<u8>>>(url, read).unwrap().iter().map(|item| readable(item)).collect();
        // The server's own id differs from run to run.
        let mut groups: Vec<_> = items.chunks(width).filter(|group| group[0] != "run_id").collect();
        if matches!(kind.as_str(), "set" | "hash") {
            groups.sort_by_key(|group| group[0].to_string());
        }
        let expires = server::ask::<i64>(url, &["PTTL", key]).unwrap() > 0;
        serde_json::to_string(&Key {
            name: key[prefix.len()..].into(),
            kind,
            expires,
            items: groups.concat(),
        })
        .unwrap()
            + "\n"
    };
    keys.iter().map(line).collect()
}

pub(super) fn load(home: &Home, dump: &str) {
    let (url, prefix) = parts(home);
    let mut connection = redis::Client::open(url).unwrap().get_connection().unwrap();
    for Key { name, kind, mut items, .. } in dump.lines().map(|line| serde_json::from_str(line).unwrap()) {
        let write = match kind.as_str() {
            "string" => "SET",
            "list" => "RPUSH",
            "set" => "SADD",
            "hash" => "HSET",
            _ => {
                items.chunks_mut(2).for_each(<[Value]>::reverse);
                "ZADD"
            }
        };
        redis::cmd(write)
            .arg(format!("{prefix}{name}"))
            .arg(items.iter().map(stored).collect::<Vec<_>>())
            .exec(&mut connection)
            .unwrap();
    }
}
