//! `stream …`.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use indicatif::HumanCount;
use mosey_model::job::{JobName, JobSpec};
use mosey_runtime::Services;
use mosey_runtime::queue::{StreamBroker, queue_of_stream};
use mosey_runtime::settings::Settings;
use mosey_scheduler::streams::row_options;
use mosey_store::standing::Stream;
use serde_json::{Value, json};

use crate::exit::{Exit, usage};
use crate::job_args::{DepthArg, JobOptions, refuse_credentials};
use crate::schedule::require_free_name;
use crate::terminal::{print, say};

const LONGEST_RELEASE: Duration = Duration::from_secs(20);

#[derive(Subcommand)]
pub(crate) enum StreamCommand {
    /// Declare a queue, fetch the URLs that are published to it, and print its name
    Create(Box<NewStream>),
    /// List the streams, and how many messages wait for each
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove a stream and its queue, which must be empty; the URLs that it has taken still get their results
    Delete {
        /// The stream's name
        name: JobName,
    },
}

#[derive(Args)]
pub(crate) struct NewStream {
    /// The stream's name
    name: JobName,
    /// Include the content in each result
    #[arg(long, value_parser = ["raw", "text", "markdown"], conflicts_with = "no_bodies")]
    body: Option<String>,
    /// Extract a value, as `export` does; may be repeated
    #[arg(long, value_name = "NAME=HOW", conflicts_with = "no_bodies")]
    field: Vec<String>,
    #[command(flatten)]
    options: JobOptions,
}

pub(crate) async fn run(settings: Settings, command: StreamCommand) -> Result<Exit> {
    let Some(address) = settings.amqp.clone() else {
        return Err(usage("streams are a fleet's: set `redis` and `amqp`"));
    };
    let services = Services::open(settings).await?;
    services.check_store().await?;
    let Services { store, settings, .. } = &services;
    let namespace = &settings.namespace;
    let broker = StreamBroker::open(&address, namespace).await?;
    let names = store.defined::<Stream>(namespace).await?;
    match command {
        StreamCommand::Create(new) => create(&services, &broker, *new).await?,
        StreamCommand::List { json } => {
            let mut streams = Vec::new();
            for name in names.iter().flat_map(|name| name.parse::<JobName>()) {
                streams.push((queue_of_stream(namespace, &name), broker.declare(&name).await?.waiting, name));
            }
            if json {
                let as_json =
                    |(queue, waiting, name)| json!({ "name": name, "queue": queue, "waiting": waiting });
                print(Value::from_iter(streams.into_iter().map(as_json)))?;
            } else {
                print(format!("{:24} {:>11}  QUEUE", "NAME", "WAITING"))?;
                for (queue, waiting, name) in streams {
                    print(format!("{name:24} {:>11}  {queue}", HumanCount(waiting.into()).to_string()))?;
                }
            }
        }
        StreamCommand::Delete { name } if !names.contains(&name.to_string()) => {
            bail!("there is no stream named {name}: `mosey stream list` has them all")
        }
        StreamCommand::Delete { name } => delete(&services, &broker, &name).await?,
    }
    broker.close().await;
    Ok(Exit::Done)
}

/// The queue counts only the messages that no scheduler holds, so the schedulers must first let go of it.
async fn delete(
    Services { store, settings, .. }: &Services,
    broker: &StreamBroker,
    name: &JobName,
) -> Result<()> {
    let (namespace, own_name) = (&settings.namespace, name.to_string());
    let Some(stream) = store.definition::<Stream>(namespace, &own_name).await? else { return Ok(()) };
    let mut queue = broker.declare(name).await?;
    if queue.waiting == 0 {
        store.undefine::<Stream>(namespace, &own_name).await?;
        let began = Instant::now();
        let released = async {
            while queue.consumers > 0 && began.elapsed() < LONGEST_RELEASE {
                tokio::time::sleep(Duration::from_millis(100)).await;
                queue = broker.declare(name).await?;
            }
            anyhow::Ok(queue.waiting == 0 && queue.consumers == 0)
        };
        let released = released.await;
        if matches!(released, Ok(true)) {
            return Ok(broker.delete(name).await?);
        }
        store.define(namespace, &own_name, &stream).await?;
        released?;
    }
    let queue_name = queue_of_stream(namespace, name);
    match queue.waiting {
        0 => bail!("{queue_name} still has a consumer: is a scheduler stalled?"),
        waiting => {
            bail!("{queue_name} still has {waiting} messages: wait for them, or purge the queue")
        }
    }
}

async fn create(
    services: &Services,
    broker: &StreamBroker,
    NewStream { name, body, field, options }: NewStream,
) -> Result<()> {
    let Services { store, settings, .. } = services;
    let (spec, _) = options.spec(settings, Some(name.clone()), DepthArg(Some(0)))?;
    refuse_credentials(&spec)?;
    if spec.incremental.is_some() {
        return Err(usage("a stream answers every message, so it cannot be --incremental"));
    }
    let stream = Stream { spec: JobSpec { publish: false, ..spec }, body, fields: field };
    row_options(&stream).map_err(usage)?;
    let (namespace, own_name) = (&settings.namespace, name.to_string());
    store.create().await?;
    require_free_name(services, &own_name).await?;
    broker.declare(&name).await?;
    if !store.define(namespace, &own_name, &stream).await? {
        bail!("another command has just created a stream named {name}");
    }
    print(queue_of_stream(namespace, &name))?;
    say(format!(
        "Its results go to the exchange {namespace}.results. Bind a queue to that with the key {name}.# first."
    ));
    Ok(())
}
