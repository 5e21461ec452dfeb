//! Adds to the handlers' own descriptions what `call.rs` makes true of them all.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use bytes::Bytes;
use mosey_runtime::listener::ProblemDocument;
use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

const REFUSALS: [(&str, &str); 10] = [
    ("400", "The request is malformed"),
    ("401", "The key is missing, wrong or revoked"),
    ("403", "The tier does not allow it, or the domain is blocked"),
    ("404", "The key has no such job, body or permit"),
    ("408", "The body did not arrive in time"),
    ("409", "The job's state does not allow it"),
    ("413", "The body is too large"),
    ("422", "It could never be admitted as it is"),
    ("429", "A limit is reached: see Retry-After"),
    ("503", "The fleet cannot take it for now"),
];

pub(super) fn complete(routes: OpenApi) -> impl IntoResponse + Clone {
    let mut document = json!(routes);
    document["info"] =
        json!({ "title": "mosey", "version": env!("CARGO_PKG_VERSION"), "license": { "name": "MIT" } });
    document["components"]["schemas"]["ProblemDocument"] = json!(ProblemDocument::schema());
    document["components"]["securitySchemes"] = json!({ "key": { "type": "apiKey", "in": "header", "name": "X-API-Key" }, "bearer": { "type": "http", "scheme": "bearer" } });
    document["security"] = json!([{ "key": [] }, { "bearer": [] }]);
    let problem = json!({ "application/problem+json": { "schema": { "$ref": "#/components/schemas/ProblemDocument" } } });
    for operation in values(&mut document["paths"]).flat_map(values) {
        let responses = &mut operation["responses"];
        for (status, description) in REFUSALS {
            responses[status] = json!({ "description": description, "content": problem });
        }
        for response in values(responses) {
            for name in ["X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset"] {
                response["headers"][name] = json!({ "schema": { "type": "integer" } });
            }
        }
        responses["429"]["headers"]["Retry-After"] =
            json!({ "required": true, "schema": { "type": "integer" } });
    }
    ([(CONTENT_TYPE, "application/json")], Bytes::from(document.to_string()))
}

fn values(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|object| object.values_mut())
}
