//! What a work queue promises, on RabbitMQ and on the channel.

use mosey_model::Layout;
use std::time::{Duration, UNIX_EPOCH};

use mosey_runtime::queue::{self, Lane, Message, WorkQueue};
use mosey_runtime::telemetry::Carried;

use crate::support::amqp::Queues;
use crate::support::servers;

fn messages_arrive_once_and_in_order(queue: &dyn WorkQueue) {
    // With its lane, the longest domain is longer than a routing key may be.
    let domains = ["a.test".to_owned(), "::1".into(), "a".repeat(253)];
    let job = mosey_frontier::new_job_id();
    let message = |n: usize| Message {
        ticket: serde_json::from_value(n.to_string().into()).unwrap(),
        job: job.clone(),
        domain: domains[n / 20].parse().unwrap(),
        url: format!("http://a.test/{n}"),
        lane: Lane::Http,
        trace: n.is_multiple_of(30).then(|| Carried {
            traceparent: format!("00-{n}"),
            sent: UNIX_EPOCH + Duration::from_micros(n as u64),
        }),
    };
    let sent: Vec<_> = (0..60).map(message).collect();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        queue.publisher(Layout::WHOLE).await.unwrap().publish(sent.clone()).await.unwrap();
        let mut subscription = queue.subscribe(Lane::Http, 4, Layout::WHOLE).await.unwrap();
        for message in &sent {
            let delivery = subscription.next().await.unwrap();
            assert_eq!(delivery.message, *message);
            delivery.acknowledge().await;
        }
        subscription.close().await;
    });
}

#[test]
fn messages_arrive_once_and_in_order_on_rabbitmq() {
    let queues = Queues { url: servers::amqp_url(), namespace: servers::fresh_namespace() };
    messages_arrive_once_and_in_order(&*queue::rabbitmq(&queues.url.parse().unwrap(), &queues.namespace));
    queues.delete().unwrap();
}

#[test]
fn messages_arrive_once_and_in_order_on_the_channel() {
    messages_arrive_once_and_in_order(&*queue::in_process());
}
