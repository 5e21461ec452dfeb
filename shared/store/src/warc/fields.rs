//! The fields that mosey adds to a record.

/// Names the `conversion` that follows a `response`, so that a reader knows before it has read the body.
/// Other programs ignore a field that they do not know.
pub(super) const CONVERTED_TO: &str = "Mosey-Converted-To";
/// The request's head, as a JSON string.
pub(super) const REQUEST: &str = "Mosey-Request";
/// In base 64.
pub(super) const REQUEST_BODY: &str = "Mosey-Request-Body";

/// As it was sent, but for its credentials.
#[derive(Clone, Default)]
pub struct Request {
    /// With its blank line. Empty if it is not known.
    pub head: String,
    pub body: Vec<u8>,
}
