//! Runs a step in a transaction.

use super::state::Tx;
use crate::steps::{Step, StepReply, StepRequest, with_all_steps};

pub(super) trait Apply: Step {
    fn apply(&self, tx: &mut Tx<'_>) -> rusqlite::Result<Self::Reply>;
}

macro_rules! only_in_a_fleet {
    ($($step:ident),*) => {$(
        impl Apply for crate::steps::$step {
            fn apply(&self, _: &mut Tx<'_>) -> rusqlite::Result<Self::Reply> {
                Err(rusqlite::Error::ToSqlConversionFailure("only a fleet has this step".into()))
            }
        }
    )*};
}

only_in_a_fleet!(
    SetTiers,
    HasTier,
    Unflag,
    ReadKeys,
    ReadSchedulers,
    ReadSettings,
    ReadDurability,
    ReadOrderState,
    ApplyOrders,
    EndRestore,
    ListKeys,
    ListOwnJobs,
    Decide,
    HoldCall,
    Lend,
    ReadLoan,
    EndLoan,
    TakeWebhooks,
    EndWebhook,
    TakeChores,
    EndChore,
    ReadBacklog,
    ReadOverflow,
    Spill,
    Unspill,
    ReadLayout,
    Resize,
    ReadPart,
    Enrol,
    Align,
    NoteAligned,
    Amend,
    Finish,
    Discard,
    ReadOutbox,
    Deliver,
    NoteDelivered,
    AcquireShared,
    ReleaseShared,
    JudgeOrigin
);

/// All but the steps of a page, which are the many.
fn may_read_unsettled(request: &StepRequest) -> bool {
    use StepRequest::{Acquire, AddLinks, Claim, Dispatch, Release, Settle};
    !matches!(request, Dispatch(_) | Claim(_) | Acquire(_) | Release(_) | AddLinks(_) | Settle(_))
}

macro_rules! apply_any {
    ($($step:ident -> $reply:ty,)*) => {
        pub(super) fn apply(request: &StepRequest, tx: &mut Tx<'_>) -> rusqlite::Result<StepReply> {
            if may_read_unsettled(request) {
                tx.write_unsettled()?;
            }
            match request {
                $(StepRequest::$step(step) => step.apply(tx).map(StepReply::$step),)*
            }
        }
    };
}

with_all_steps!(apply_any);
