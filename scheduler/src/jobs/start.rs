//! Starts a job whose id and seeds are given, for a schedule or a stream.

use mosey_frontier::steps::CreateJob;
use mosey_model::JobId;
use mosey_model::job::JobSpec;
use mosey_model::task::Task;
use mosey_runtime::Services;

use super::incremental::Series;
use super::intake::{IntakeError, OpenJob, Seed, accepted};

/// Several processes may do so at once, since each sends the same batches.
pub(crate) async fn start_once(
    services: &Services,
    id: &JobId,
    spec: &JobSpec,
    seeds: Vec<Task>,
) -> Result<(), IntakeError> {
    let mut spec = spec.clone();
    let name = spec.incremental.as_ref().map(|incremental| incremental.name.clone());
    let mut series = None;
    if let (Some(incremental), Some(name)) = (&mut spec.incremental, &name) {
        incremental.thorough =
            series.insert(Series::open(services, name).await?.before(id)).lost_a_listing().await?;
    }
    accepted(services.frontier.run(CreateJob::new(id.clone(), &spec)).await?)?;
    let mut job = OpenJob::created(&services.frontier, id.clone(), spec.max_pages).await?;
    let fed = async {
        if let Some(series) = &series {
            series.continue_in(&mut job).await?;
        }
        job.add(seeds.into_iter().map(|task| Seed::new(task, &spec)).collect(), &mut 0).await?;
        job.seal().await.map(drop)
    };
    match fed.await {
        Err(IntakeError::Closed) => Ok(()),
        fed => fed,
    }
}
