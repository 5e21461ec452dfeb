use std::fmt;

use mosey_model::{Domain, JobId};
use serde::Serialize;

/// Only workers read it.
#[derive(Clone, Serialize)]
pub struct JarCookie {
    /// It replaces the one of this name.
    pub name: String,
    pub cookie: String,
}

impl fmt::Debug for JarCookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Adds to the job's jar, which lasts until the job is retired.
#[derive(Clone, Debug, Serialize)]
pub struct SaveCookies {
    pub job: JobId,
    pub domain: Domain,
    pub cookies: Vec<JarCookie>,
}

/// The oldest first.
#[derive(Clone, Debug, Serialize)]
pub struct ReadCookies {
    pub job: JobId,
    pub domain: Domain,
}
