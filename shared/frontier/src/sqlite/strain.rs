//! Adds up how an origin copes. A worker judges each window, and may lower the origin's rate.

use std::time::Duration;

use mosey_model::report::Sample;
use mosey_model::{Domain, Origin};
use rusqlite::Result;

use super::apply::Apply;
use super::state::Tx;
use crate::limits::{IDLE, MEMORY, RAMP, WINDOW, WINDOW_ERRORS};
use crate::steps::{Hold, SetThrottle, Strain, Throttle, Window};

const SECOND: Duration = Duration::from_secs(1);

impl Tx<'_> {
    pub(super) fn throttle_at(&mut self, origin: &Origin) -> Result<Option<&Throttle>> {
        let throttle = self.sites.get(origin.as_str())?.throttle.as_ref();
        Ok(throttle.filter(|(_, ends)| *ends > self.now).map(|(throttle, _)| throttle))
    }

    /// Returns the window if this sample closes it.
    pub(super) fn add_sample(
        &mut self,
        domain: &Domain,
        origin: &Origin,
        sample: Sample,
    ) -> Result<Option<Strain>> {
        let now = self.now;
        let cell = self.sites.cell(origin.as_str())?;
        if cell.value.health.trouble.is_some() || now < cell.value.cut_at + sample.took {
            return Ok(None);
        }
        let site = cell.keep(now);
        let window = &mut site.window;
        window.answers += 1;
        window.took += Duration::from_micros(sample.took.as_micros() as u64);
        window.errors += u32::from(sample.error);
        window.recovered += u32::from(sample.recovered);
        window.span += (now - site.sampled.replace(now).unwrap_or(now)).min(SECOND + sample.took);
        if window.errors < WINDOW_ERRORS && (window.answers < WINDOW || window.span < SECOND) {
            return Ok(None);
        }
        let window = std::mem::take(window);
        Ok(Some(Strain {
            at: now,
            window,
            budget: self.budget_for(domain)?.rate,
            throttle: self.throttle_at(origin)?.cloned(),
        }))
    }
}

impl Apply for SetThrottle {
    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        if tx.sites.get(self.origin.as_str())?.cut_at > self.judged || self.judged + IDLE <= tx.now {
            return Ok(());
        }
        let site = tx.sites.cell(self.origin.as_str())?.keep(tx.now + MEMORY);
        site.throttle = Some((self.throttle.clone(), tx.now + MEMORY));
        if self.cut {
            (site.cut_at, site.window, site.sampled) = (tx.now, Window::default(), None);
            tx.note_hold(&self.domain, self.origin.as_str(), Hold::BY_STRAIN, tx.now + RAMP)?;
        }
        Ok(())
    }
}
