//! A buffer for a body of any size.

use std::io;

use tempfile::SpooledTempFile;

/// Bytes that move from memory to a temporary file once they are many.
pub type Spool = SpooledTempFile;

const IN_MEMORY: usize = 256 << 10;

pub fn spool() -> Spool {
    SpooledTempFile::new(IN_MEMORY)
}

/// With room for so many bytes, so that it need not grow while they are written.
pub fn spool_for(bytes: u64) -> io::Result<Spool> {
    let mut spool = spool();
    if bytes <= IN_MEMORY as u64 {
        spool.set_len(bytes)?;
        spool.set_len(0)?;
    }
    Ok(spool)
}
