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
    let pair = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => format!("{key:?} = {{ {} }}", pairs(value).join(", ")),
        _ => format!("{key:?} = {value}"),
    };
    table.as_object().unwrap().iter().map(pair).collect()
}
