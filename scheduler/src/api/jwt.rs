//! Tokens from the issuer in `api.jwt`.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Validation};
use mosey_frontier::Outage;
use mosey_model::Fault;
use mosey_model::keys::{self, Caller, Proof};
use mosey_model::text::is_word;
use mosey_runtime::settings::Jwt;
use serde_json::Value;

const READ_AGAIN: Duration = Duration::from_secs(60);

pub(super) struct Issuer {
    settings: Jwt,
    /// Each with its id.
    keys: RwLock<Vec<(Option<String>, DecodingKey)>>,
}

impl Issuer {
    /// A file must be there at the start, but a server may come later.
    pub(super) async fn start(settings: &Jwt) -> Result<Arc<Self>, Fault> {
        let issuer = Arc::new(Self { settings: settings.clone(), keys: RwLock::default() });
        let outage = Outage::of("the keys in `api.jwt.jwks`");
        let mut is_read = outage.sift(issuer.read_keys().await)?.is_some();
        let follower = issuer.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(if is_read { READ_AGAIN } else { READ_AGAIN / 20 }).await;
                let read = follower.read_keys().await.map_err(|fault| Fault::Unavailable(fault.to_string()));
                is_read = matches!(outage.sift(read), Ok(Some(())));
            }
        });
        Ok(issuer)
    }

    async fn read_keys(&self) -> Result<(), Fault> {
        let place = &self.settings.jwks;
        let json = if place.starts_with("https://") || place.starts_with("http://") {
            download(place).await.map_err(|error| Fault::Unavailable(error.without_url().to_string()))?
        } else {
            std::fs::read(place)
                .map_err(|error| Fault::Fatal(format!("cannot read `api.jwt.jwks`: {error}")))?
        };
        let set: Value = serde_json::from_slice(&json).unwrap_or_default();
        let usable = |key: &Value| {
            let key: Jwk = serde_json::from_value(key.clone()).ok().filter(|_| key["use"] != "enc")?;
            Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))
        };
        let keys: Vec<_> = set["keys"].as_array().into_iter().flatten().filter_map(usable).collect();
        if keys.is_empty() {
            return Err(Fault::Fatal("`api.jwt.jwks` is not a JSON Web Key Set with a signing key".into()));
        }
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys;
        Ok(())
    }

    /// The key decides the family of algorithms, and never the token.
    pub(super) fn caller(&self, token: &str) -> Option<Caller> {
        let id = jsonwebtoken::decode_header(token).ok()?.kid;
        let keys = self.keys.read().unwrap_or_else(PoisonError::into_inner);
        let claims = keys
            .iter()
            .filter(|(own, _)| id.is_none() || *own == id)
            .find_map(|(_, key)| {
                let mut validation = Validation::new_for_family(key.family());
                validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
                validation.set_issuer(&[&self.settings.issuer]);
                validation.set_audience(&[&self.settings.audience]);
                (validation.validate_nbf, validation.leeway) = (true, 10);
                jsonwebtoken::decode::<Value>(token, key, &validation).ok()
            })?
            .claims;
        let subject = claims["sub"].as_str()?;
        let tier = &claims[self.settings.tier_claim.as_deref().unwrap_or("tier")];
        // The colon keeps it apart from any key's name.
        let name = if is_word(subject, "_-.|@") {
            format!("jwt:{subject}")
        } else {
            format!("jwt:#{}", keys::folder_of(subject))
        };
        Some(Caller { name, proof: Proof::Tier(tier.as_str().unwrap_or("free").into()) })
    }
}

#[expect(clippy::disallowed_methods, reason = "the operator's own issuer is no crawled site")]
async fn download(url: &str) -> reqwest::Result<Vec<u8>> {
    let client = reqwest::Client::builder().timeout(Duration::from_secs(5)).build()?;
    Ok(client.get(url).send().await?.error_for_status()?.bytes().await?.into())
}
