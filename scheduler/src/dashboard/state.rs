//! What the dashboard's routes share.

use mosey_runtime::Services;

use super::feed::Feed;

pub(super) struct Dashboard {
    pub services: Services,
    pub feed: Feed,
}
