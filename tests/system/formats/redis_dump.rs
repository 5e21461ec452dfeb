//! A namespace's keys as JSON Lines, with MessagePack spelled out.

use serde::{Deserialize, Serialize};
use serde_json::Value;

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

/// Several values in a row are `{"row": […]}`.
fn readable(bytes: Vec<u8>) -> Value {
    if bytes.is_ascii() {
        return String::from_utf8(bytes).unwrap().into();
    }
    let (mut rest, mut row) = (&bytes[..], Vec::<Value>::new());
    while !rest.is_empty() {
        row.push(rmp_serde::from_read(&mut rest).unwrap());
    }
    if row.len() == 1 { row.remove(0) } else { serde_json::json!({ "row": row }) }
}

fn stored(item: &Value) -> Vec<u8> {
    match (item, &item["row"]) {
        (Value::String(text), _) => text.clone().into(),
        (_, Value::Array(row)) => row.iter().flat_map(|value| rmp_serde::to_vec(value).unwrap()).collect(),
        _ => rmp_serde::to_vec(item).unwrap(),
    }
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
            server::ask::<Vec<Vec<u8>>>(url, read).unwrap().into_iter().map(readable).collect();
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
