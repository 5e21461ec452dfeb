//! RabbitMQ's address. It displays without its login.

use std::fmt;
use std::str::FromStr;

use lapin::uri::AMQPUri;
use serde::Deserialize;
use url::Url;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct AmqpAddress {
    pub(crate) uri: AMQPUri,
    shown: String,
}

impl FromStr for AmqpAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected amqp://[USER:PASSWORD@]HOST:PORT/VHOST (amqps for TLS), with any password percent-encoded";
        // A password with a bare `/`, `?` or `#` would be read, and then shown, as the port or the vhost.
        let url = Url::parse(text.trim()).ok().filter(|url| !url[url::Position::BeforePath..].contains('@'));
        let url = url.filter(Url::has_host).ok_or(expected)?;
        let mut uri: AMQPUri = url.as_str().parse().or(Err(expected))?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        let shown = format!("{}:{}", uri.authority.host, uri.authority.port);
        Ok(Self { uri, shown })
    }
}

mosey_model::server_address!(AmqpAddress);

impl fmt::Display for AmqpAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_address_with_no_vhost_means_the_default_one() {
        for text in ["amqp://h", "amqp://h/", "amqp://u:p@h:5672/%2f"] {
            let address: AmqpAddress = text.parse().unwrap();
            assert_eq!((&*address.uri.vhost, &*address.to_string()), ("/", "h:5672"));
        }
    }
}
