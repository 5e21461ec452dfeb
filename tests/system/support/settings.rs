//! Settings are written as JSON in the tests, and as TOML for mosey.

use serde_json::Value;

/// Lays `changes` over `base`, table by table. A null removes its key.
pub(crate) fn merged(mut base: Value, changes: Value) -> Value {
    match (&mut base, changes) {
        (Value::Object(table), Value::Object(changes)) => {
            for (key, change) in changes {
                let old = table.remove(&key).unwrap_or_default();
                if !change.is_null() {
                    table.insert(key, merged(old, change));
                }
            }
            base
        }
        (_, changes) => changes,
    }
}

pub(crate) fn to_toml(settings: &Value) -> String {
    pairs(settings).join("\n") + "\n"
}

fn pairs(table: &Value) -> Vec<String> {
    table.as_object().unwrap().iter().map(|(key, value)| format!("{key:?} = {}", inline(value))).collect()
}

fn inline(value: &Value) -> String {
    match value {
        Value::Object(_) => format!("{{ {} }}", pairs(value).join(", ")),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        _ => value.to_string(),
    }
}
