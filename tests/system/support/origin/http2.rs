//! HTTP/2, by hyper.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use super::log::Site;
use super::reply::Reply;

pub(super) async fn serve(stream: TlsStream<TcpStream>, site: Arc<Site>) -> io::Result<()> {
    let service = service_fn(move |request| answer(request, site.clone()));
    Builder::new(TokioExecutor::new())
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}

async fn answer(request: Request<Incoming>, site: Arc<Site>) -> Result<Response<Full<Bytes>>, h2::Error> {
    let fields =
        request.headers().iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
    let mut headers: HashMap<_, _> = fields.collect();
    headers.insert("host".into(), request.uri().authority().unwrap().to_string());

    let (open, reply) =
        site.receive(request.uri().path_and_query().unwrap().as_str(), headers, String::new(), true);
    tokio::time::sleep(reply.delay).await;
    open.answer(reply.status);
    if reply.status == Reply::HTTP_1_1_REQUIRED {
        return Err(h2::Reason::HTTP_1_1_REQUIRED.into());
    }
    let mut response = Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    Ok(response.body(reply.body.into()).unwrap())
}
