//! The parts of a worker that answer a rendered page's requests.

use crate::bodies::Bodies;
use crate::cache::Cache;
use crate::net::Net;
use crate::robots::RobotsCache;

#[derive(Clone, Copy)]
pub(crate) struct Backing<'a> {
    pub net: &'a Net,
    pub robots: &'a RobotsCache,
    pub cache: &'a Cache,
    pub bodies: &'a Bodies,
}
