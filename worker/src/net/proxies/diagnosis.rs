//! Whether a failure is the proxy's or the site's. The HTTP client's errors do not say, and a site
//! could forge a proxy's reply, so the proxy itself is asked. None of this sends the site a request.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mosey_model::failure::{Failure, Kind};
use mosey_model::record::Reason;
use percent_encoding::percent_decode_str;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::Url;

use super::proxy::Proxy;
use crate::net::errors::root_cause;
use crate::reply::Reply;

/// The most that it takes. A slot is leased for this much longer, so that the verdict still counts.
pub(crate) const DIAGNOSIS: Duration = Duration::from_secs(4);
const LOGIN_REFUSED: &str = "it refused the user name and password";

impl Proxy {
    /// The same answer, or else a failure of the proxy.
    pub(crate) async fn answer_for(
        &self,
        url: &Url,
        answer: Result<Box<Reply>, Failure>,
    ) -> Result<Box<Reply>, Failure> {
        let is_readable = self.reads(url);
        let status =
            answer.as_ref().map_or_else(|failure| failure.status, |reply| Some(reply.status.as_u16()));
        let fault = match &answer {
            // Such an answer would allow everything, so it must be the site's own.
            _ if is_readable && url.path() == "/robots.txt" && matches!(status, Some(401..=403 | 407)) => {
                match self.try_tunnel(url).await {
                    Ok(false) => {
                        return Err(Failure::new(
                            Kind::Transient,
                            Reason::RobotsUnreachable,
                            "the refusal may be the proxy's own",
                        ));
                    }
                    tried => tried.map(drop),
                }
            }
            // Some proxies say 401 where they mean 407.
            Ok(reply) if is_readable && matches!(reply.status.as_u16(), 401 | 402 | 407) => {
                self.try_tunnel(url).await.map(drop)
            }
            Err(failure @ Failure { kind: Kind::Unreachable | Kind::Hopeless, .. }) if is_readable => {
                Err(failure.detail.clone())
            }
            Err(Failure { kind: Kind::Unreachable | Kind::Hopeless, .. }) if !self.is_socks() => {
                tokio::try_join!(self.greet(), self.try_tunnel(url)).map(drop)
            }
            Err(Failure {
                reason: Reason::Connection | Reason::Timeout | Reason::BadReply | Reason::Tls,
                ..
            }) => self.greet().await,
            _ => Ok(()),
        };
        match (fault, answer) {
            (Err(why), _) => Err(Failure::new(Kind::Proxy, Reason::Connection, why)),
            (Ok(()), Ok(reply)) => Ok(Box::new(Reply { address: None, ..*reply })),
            (Ok(()), Err(failure)) => Err(Failure { proxy: Some(self.id), ..failure }),
        }
    }

    /// Whether it is given the request itself, and not a tunnel to carry.
    pub(crate) fn reads(&self, url: &Url) -> bool {
        url.scheme() == "http" && !self.is_socks()
    }

    fn is_socks(&self) -> bool {
        self.address.reveal().scheme().starts_with("socks")
    }

    /// Whether it opens one. Silence here is the site's: the proxy is waiting for its connection.
    async fn try_tunnel(&self, url: &Url) -> Result<bool, String> {
        let port = url.port_or_known_default().unwrap_or_default();
        let connect = self
            .client
            .unpooled
            .request(Method::CONNECT, format!("http://{}:{port}/", url.host_str().unwrap_or_default()));
        match timeout(DIAGNOSIS, connect.send()).await {
            Ok(Ok(reply)) if matches!(reply.status().as_u16(), 401 | 407) => Err(LOGIN_REFUSED.into()),
            Ok(Ok(reply)) if matches!(reply.status().as_u16(), 402 | 429) => {
                Err(format!("it answered {}", reply.status()))
            }
            Ok(Err(error)) if error.is_connect() => Err(root_cause(&error)),
            tried => Ok(matches!(tried, Ok(Ok(reply)) if reply.status().is_success())),
        }
    }

    /// Whether it takes a connection and speaks.
    pub(super) async fn greet(&self) -> Result<(), String> {
        let address = self.address.reveal();
        let greeting = async {
            let port = address.port_or_known_default().unwrap_or(1080);
            let found =
                self.addresses.of_proxy(address).await.map_err(|failure| io::Error::other(failure.detail))?;
            let sockets: Vec<_> = found.into_iter().map(|ip| SocketAddr::new(ip, port)).collect();
            let mut stream = TcpStream::connect(&sockets[..]).await?;
            if self.is_socks() {
                return log_in_to_socks(&mut stream, address).await;
            }
            // Any proxy answers this with an error, and one that expects TLS with an alert or by hanging up.
            stream.write_all(b"OPTIONS * HTTP/1.0\r\n\r\n").await?;
            stream
                .read_u8()
                .await
                .map(drop)
                .or_else(|error| if address.scheme() == "https" { Ok(()) } else { Err(error) })
        };
        timeout(DIAGNOSIS, greeting).await.or(Err("it does not answer"))?.map_err(|error| error.to_string())
    }
}

/// RFC 1928 and RFC 1929, up to the request.
async fn log_in_to_socks(stream: &mut TcpStream, address: &Url) -> io::Result<()> {
    let method = if address.username().is_empty() { 0 } else { 2 };
    stream.write_all(&[5, 1, method]).await?;
    if stream.read_u16().await?.to_be_bytes() != [5, method] {
        return Err(io::Error::other("it is no SOCKS5 proxy, or wants another kind of login"));
    } else if method == 0 {
        return Ok(());
    }
    let mut login = vec![1];
    for part in [address.username(), address.password().unwrap_or_default()] {
        let part: Vec<u8> = percent_decode_str(part).collect();
        login.push(part.len().try_into().map_err(io::Error::other)?);
        login.extend(part);
    }
    stream.write_all(&login).await?;
    if stream.read_u16().await?.to_be_bytes()[1] == 0 { Ok(()) } else { Err(io::Error::other(LOGIN_REFUSED)) }
}
