//! What the dashboard's routes share.

use mosey_runtime::Services;

use super::feed::Feed;
use super::standing::StandingWork;

pub(super) struct Dashboard {
    pub services: Services,
    pub feed: Feed,
    pub standing: StandingWork,
}
