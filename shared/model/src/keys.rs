//! API keys. A key is `mosey_NAME_RANDOM`, and Redis has only its SHA-256, which is enough for so much chance.

use data_encoding::{BASE64, HEXLOWER};
use serde::Serialize;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::text::is_word;

fn random() -> Vec<u8> {
    [Uuid::new_v4(), Uuid::new_v4()].iter().flat_map(|id| id.into_bytes()).collect()
}

pub fn generate(name: &str) -> String {
    format!("mosey_{name}_{}", HEXLOWER.encode(&random()))
}

/// For the dashboard of a process that has no `api.operator_key`.
pub fn generate_login() -> String {
    HEXLOWER.encode(&random())
}

/// Comparing digests takes a time that says nothing of either key.
pub fn are_equal(one: &str, other: &str) -> bool {
    digest(one) == digest(other)
}

/// In the form that Standard Webhooks has for it.
pub fn generate_webhook_secret() -> String {
    format!("whsec_{}", BASE64.encode(&random()))
}

pub fn digest(text: impl AsRef<[u8]>) -> String {
    HEXLOWER.encode(&Sha256::digest(text))
}

/// For the names of stored files.
pub fn short_digest(text: impl AsRef<[u8]>) -> String {
    digest(text)[..24].into()
}

pub fn is_name(text: &str) -> bool {
    is_word(text, "_-.")
}

/// Whose key it claims to be.
pub fn caller(key: &str) -> Option<Caller> {
    let (name, _) = key.strip_prefix("mosey_")?.rsplit_once('_').filter(|(name, _)| is_name(name))?;
    Some(Caller { name: name.into(), proof: Proof::Digest(digest(key)) })
}

/// Stands for a tenant in the store's names, whatever characters its own has.
pub fn folder_of(tenant: &str) -> String {
    short_digest(tenant)
}

#[derive(Clone, Debug, Hash, Serialize)]
pub struct Caller {
    pub name: String,
    pub proof: Proof,
}

#[derive(Clone, Debug, Hash, Serialize)]
pub enum Proof {
    /// Of a key.
    Digest(String),
    /// From a token that has been verified.
    Tier(String),
}
