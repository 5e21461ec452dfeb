//! Passwords, vhosts, permissions and TLS for RabbitMQ.

use super::servers::certificate::Certificate;
use super::{ENCODED_PASSWORD, PASSWORD, assert_crawls, assert_refused, assert_waits};
use crate::faults::fleet;
use crate::support::prelude::*;
use crate::support::rabbitmq::RabbitMq;
use crate::support::{ports, turns};

/// Its one user may do no more than the docs ask for, in any test's namespace.
struct Broker {
    url: String,
    certificate: Certificate,
    _server: RabbitMq,
}

impl Broker {
    fn start() -> Self {
        turns::take();
        let (certificate, port) = (Certificate::new(), ports::free());
        let [authority, own, key] = certificate.paths().map(|path| path.display().to_string());
        let server = RabbitMq::start_with(&format!(
            r"listeners.ssl.default = 127.0.0.1:{port}
ssl_options.cacertfile = {authority}
ssl_options.certfile = {own}
ssl_options.keyfile = {key}
ssl_options.verify = verify_none
default_vhost = crawls/eu
default_user = mosey
default_pass = {PASSWORD}
default_user_tags.administrator = false
default_permissions.configure = ^test-\w+\.
default_permissions.write = ^(test-\w+\.|amq\.default$)
default_permissions.read = ^(test-\w+\.|amq\.default$)"
        ));
        wait_until("the TLS port", PATIENCE, || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let url = format!("amqps://mosey:{ENCODED_PASSWORD}@127.0.0.1:{port}/crawls%2Feu");
        Self { url, certificate, _server: server }
    }

    fn fleet(&self, changes: Value) -> Fleet {
        let mut fleet = fleet(json!({ "amqp": self.url }));
        fleet.configure(changes);
        fleet.trust(&self.certificate.authority_pem);
        fleet
    }
}

#[test]
fn a_user_with_the_documented_permissions_crawls_over_tls_in_a_vhost_of_its_own() {
    let broker = Broker::start();

    assert_crawls(broker.fleet(json!({})));
}

#[test]
fn a_wrong_login_vhost_or_namespace_is_refused_by_name() {
    let broker = Broker::start();
    let with = |right, wrong| broker.fleet(json!({ "amqp": broker.url.replace(right, wrong) }));

    assert_refused(&with("s3cret", "s3cret-wrong"), "password");
    assert_refused(&with("%2Feu", "%2Fus"), "vhost");
    let namespace = format!("other-{:08x}", fastrand::u32(..));
    assert_refused(&broker.fleet(json!({ "namespace": namespace })), &format!("{namespace}.dead"));
}

#[test]
fn a_certificate_that_is_not_trusted_is_named_as_the_trouble() {
    let broker = Broker::start();
    let mut fleet = broker.fleet(json!({}));
    fleet.trust(&Certificate::new().authority_pem);

    assert_waits(&fleet, "invalid peer certificate");
}
