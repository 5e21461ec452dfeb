//! HTTP/1.1 by hand, since a library would refuse to send a broken reply.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::log::Site;
use super::reply::{Framing, Reply};

pub(super) async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, site: Arc<Site>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let path = head.split(' ').nth(1).unwrap_or_default();
        let fields = head.lines().skip(1).filter_map(|line| line.split_once(':'));
        let headers: HashMap<_, _> =
            fields.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect();

        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length: &String| length.parse().unwrap())];
        stream.read_exact(&mut body).await?;
        let (open, reply) = site.receive(path, headers, String::from_utf8_lossy(&body).into(), false);
        // No client pipelines, so anything to read during the delay is a hang-up.
        if !reply.delay.is_zero() && tokio::time::timeout(reply.delay, stream.fill_buf()).await.is_ok() {
            return Ok(());
        }
        open.answer(reply.status);
        stream.write_all(&encode(&reply)?).await?;
        stream.flush().await?;
        while let Framing::Endless(pause) = reply.framing {
            stream.write_all(&reply.body).await?;
            tokio::time::sleep(pause).await;
        }
        if let Framing::Raw { close: true } = reply.framing {
            return Ok(());
        }
    }
}

fn encode(reply: &Reply) -> io::Result<Vec<u8>> {
    let mut bytes = format!("HTTP/1.1 {} Scripted\r\n", reply.status).into_bytes();
    for (name, value) in &reply.headers {
        write!(bytes, "{name}: {value}\r\n")?;
    }
    match reply.framing {
        Framing::Raw { .. } => bytes.clone_from(&reply.body),
        Framing::Endless(_) => bytes.extend(b"\r\n"),
        Framing::Length => {
            write!(bytes, "content-length: {}\r\n\r\n", reply.body.len())?;
            bytes.extend(&reply.body);
        }
        Framing::Chunked => {
            bytes.extend(b"transfer-encoding: chunked\r\n\r\n");
            for chunk in reply.body.chunks(1000).chain([&[][..]]) {
                write!(bytes, "{:x}\r\n", chunk.len())?;
                bytes.extend(chunk);
                bytes.extend(b"\r\n");
            }
        }
    }
    Ok(bytes)
}
