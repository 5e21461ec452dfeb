//! Keys and tokens.

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use super::serving;
use crate::support::http::Request;
use crate::support::prelude::*;
use crate::support::redis;

#[test]
fn a_key_is_stored_hashed_ends_when_revoked_and_passes_its_jobs_on() {
    let (fleet, client) = serving(json!({}), json!({}), 0);
    let job = format!("/api/jobs/{}", client.start(json!({ "urls": ["http://127.0.7.1/"] })));
    let stored: Vec<u8> =
        redis::ask(&fleet.setting("redis"), &["HGET", &format!("{}keys", fleet.key_prefix()), "one"])
            .unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains(&client.key[12..]));
    Request::get(client.port, &job)
        .header(&format!("Authorization: Bearer {}", client.key))
        .send()
        .expect(200);
    assert_eq!(Request::get(client.port, &job).send().expect(401).json()["error"], "missing_api_key");
    fleet.run(&["key", "create", "one", "--tier", "test"]).exits(1).says("revoke");
    fleet.run(&["key", "create", "two", "--tier", "gold"]).exits(2).says("starter");

    fleet.ok(&["key", "revoke", "one"]);
    assert_eq!(client.get(&job).expect(401).json()["error"], "invalid_api_key");
    let successor = client.named(&fleet, "one");
    assert_eq!((successor.get(&job).status, successor.remaining(), client.get(&job).status), (200, 999, 401));
}

#[test]
fn the_built_in_tiers_have_their_limits_and_only_an_operators_key_opens_the_metrics() {
    let (fleet, client) = serving(json!({}), json!({}), 0);
    let limits = ["free", "starter", "pro", "enterprise"]
        .map(|tier| client.with(&fleet.ok(&["key", "create", tier, "--tier", tier])).remaining());
    assert_eq!(limits, [20, 200, 2000, 20_000]);
    let operator = client.with(&fleet.ok(&["key", "create", "boss", "--operator"]));
    assert_eq!([&client, &operator].map(|client| client.get("/metrics").status), [401, 200]);
    assert!(operator.get("/metrics").text().contains(r#"mosey_api_requests_total{status="200"} 4"#));
}

#[test]
fn a_token_counts_only_from_the_issuer_for_us_and_in_time() {
    let [ours, other] = [(); 2].map(|()| {
        EncodingKey::from_ec_der(
            &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der(),
        )
    });
    let keys = json!({ "keys": [Jwk::from_encoding_key(&ours, Algorithm::ES256).unwrap()] }).to_string();
    let issuer = Origin::start(&[A], move |_| Some(Reply::of("application/json", keys.as_str())));
    let jwt = json!({ "issuer": "https://id.test", "audience": "mosey", "jwks": issuer.url(A, "/keys"), "tier_claim": "plan" });
    let (_fleet, client) = serving(json!({}), json!({ "api": { "jwt": jwt } }), 0);
    let in_an_hour = jiff::Timestamp::now().as_second() + 3600;
    let bearer = |key: &EncodingKey, algorithm, changes| {
        let claims = json!({ "iss": "https://id.test", "aud": "mosey", "sub": "one", "exp": in_an_hour, "plan": "pro" });
        client.with(
            &jsonwebtoken::encode(
                &Header::new(algorithm),
                &crate::support::settings::merged(claims, changes),
                key,
            )
            .unwrap(),
        )
    };
    let valid = bearer(&ours, Algorithm::ES256, json!({}));
    valid.start(json!({ "urls": ["http://127.0.7.1/"] }));
    assert_eq!((valid.remaining(), client.get("/api/jobs").json()["jobs"].clone()), (1999, json!([])));
    for changes in [
        json!({ "iss": "x" }),
        json!({ "aud": "x" }),
        json!({ "exp": 1 }),
        json!({ "exp": null }),
        json!({ "nbf": in_an_hour }),
    ] {
        bearer(&ours, Algorithm::ES256, changes).get("/me/usage").expect(401);
    }
    bearer(&other, Algorithm::ES256, json!({})).get("/me/usage").expect(401);
    bearer(&EncodingKey::from_secret(b"guess").unwrap(), Algorithm::HS256, json!({}))
        .get("/me/usage")
        .expect(401);
    bearer(&ours, Algorithm::ES256, json!({ "plan": "gold" })).get("/me/usage").expect(403);
}
