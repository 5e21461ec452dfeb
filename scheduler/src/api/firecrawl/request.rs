//! A request's options. Each is taken out as it is read, and one that is left over is refused by name.

use mosey_model::redact;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use url::Url;

use crate::api::options;
use crate::api::refusal::Refusal;

/// They say who is calling.
const LABELS: [&str; 2] = ["origin", "integration"];

pub(super) struct Options(Map<String, Value>);

pub(super) fn unsupported(what: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!("mosey does not support {what}"))
}

/// Firecrawl takes one with no scheme too.
pub(super) fn url(name: &str, text: &str) -> Result<Url, Refusal> {
    let text = text.trim();
    let has_scheme = text
        .split(['/', '?'])
        .next()
        .is_some_and(|start| start.ends_with(':') || start.starts_with("mailto:"));
    let url = options::url(name, &if has_scheme { text.into() } else { format!("https://{text}") })?;
    // A word is no address.
    let is_address =
        has_scheme || url.port().is_some() || url.host_str().is_some_and(|host| host.contains(['.', ':']));
    is_address.then_some(url).ok_or_else(|| Refusal::invalid(format!("`{name}` is not a URL")))
}

impl Options {
    pub(super) fn parse(body: &[u8]) -> Result<Self, Refusal> {
        options::parse(body).map(Self)
    }

    /// `None` if it is absent or null.
    pub(super) fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Refusal> {
        serde_json::from_value(self.0.remove(name).unwrap_or_default())
            .map_err(|error| Refusal::invalid(format!("`{name}`: {:.300}", redact::type_error(error))))
    }

    pub(super) fn take_or_default<T: DeserializeOwned + Default>(
        &mut self,
        name: &str,
    ) -> Result<T, Refusal> {
        Ok(self.take(name)?.unwrap_or_default())
    }

    /// With the way in which it was written.
    pub(super) fn take_url(&mut self) -> Result<(Url, String), Refusal> {
        let written: String = self.take("url")?.ok_or_else(|| Refusal::invalid("`url` is missing"))?;
        Ok((url("url", &written)?, written))
    }

    pub(super) fn take_nested(&mut self, name: &str) -> Result<Self, Refusal> {
        self.take_or_default(name).map(Self)
    }

    /// For an option of which these values ask for what mosey does anyway.
    pub(super) fn allow(&mut self, name: &str, values: &[Value]) -> Result<(), Refusal> {
        match self.take::<Value>(name)? {
            Some(value) if !values.contains(&value) => {
                Err(unsupported(format_args!("`{name}`: {:.100}", redact::urls(&value.to_string()))))
            }
            _ => Ok(()),
        }
    }

    /// Clients send many options that are switched off.
    pub(super) fn finish(self) -> Result<(), Refusal> {
        let is_off = |value: &Value| match value {
            Value::Null | Value::Bool(false) => true,
            Value::Array(items) => items.is_empty(),
            Value::Object(members) => members.is_empty(),
            _ => false,
        };
        let left = self.0.iter().filter(|(name, value)| !LABELS.contains(&name.as_str()) && !is_off(value));
        let names: Vec<_> = left.take(20).map(|(name, _)| format!("`{name:.50}`")).collect();
        if names.is_empty() { Ok(()) } else { Err(unsupported(names.join(", "))) }
    }
}
