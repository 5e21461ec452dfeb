//! A buffer for a body of any size.

use tempfile::SpooledTempFile;

/// Bytes that move from memory to a temporary file once they are many.
pub type Spool = SpooledTempFile;

pub fn spool() -> Spool {
    SpooledTempFile::new(256 << 10)
}
