//! A store on S3, set up by the standard `AWS_*` variables. Each commit is a WARC file.

use std::io::{self, Read, Seek};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, Error, GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion,
};
use url::Url;

use crate::identity::signed_warc_name;
use crate::objects::{Objects, PIECE, WarcWriter};
use crate::spool::Spool;

/// A black-holed connection is given up after this, plus the time that its bytes may take.
const TIMEOUT: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;
/// What a listing's page of 1,000 names is given time for.
const LISTING_BYTES: u64 = 1 << 20;

pub(crate) struct S3 {
    files: PrefixStore<AmazonS3>,
    /// The same with no prefix, which alone lists a page at a time.
    bucket: AmazonS3,
    prefix: Path,
}

impl S3 {
    pub(crate) fn new(bucket: &str, prefix: &str) -> io::Result<Self> {
        // Brief, because callers stop fetching and then try again for as long as it takes.
        let retry =
            RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(3), ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_retry(retry)
            // `ask` sets each request's own limit.
            .with_config(Key::Client(ClientConfigKey::Timeout), "1h")
            // Under `TIMEOUT`, or each connection that an outage broke would cost a timeout of its own.
            .with_config(Key::Client(ClientConfigKey::PoolIdleTimeout), "5s");
        let endpoint = [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
        if let Some(endpoint) = endpoint {
            // The client panics on an endpoint that is no URL, and its errors would show a login.
            let url = Url::parse(&endpoint)
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https") && !endpoint.contains(['@', ' ']));
            let expected =
                "AWS_ENDPOINT (or AWS_ENDPOINT_URL_S3) must be http://HOST:PORT or https://HOST:PORT";
            // Whoever names an http:// endpoint means it.
            builder = builder.with_allow_http(url.ok_or(io::Error::other(expected))?.scheme() == "http");
        }
        let (bucket, prefix) = (builder.build()?, Path::parse(prefix).map_err(io::Error::other)?);
        Ok(Self { files: PrefixStore::new(bucket.clone(), prefix.clone()), bucket, prefix })
    }
}

async fn ask<T>(bytes: u64, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    let limit = TIMEOUT + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, request).await.map_err(silent)?.map_err(explain)
}

/// The client gives S3's error document only as part of a message.
fn error_code(error: &Error) -> Option<String> {
    Some(error.to_string().split_once("<Code>")?.1.split_once("</Code>")?.0.to_owned())
}

/// Keeps only the code of an error document, since the rest may quote the request's credentials.
fn explain(error: Error) -> io::Error {
    let Some(code) = error_code(&error) else { return error.into() };
    let meaning = match code.as_str() {
        "NoSuchBucket" => "the bucket does not exist: create it, or correct `store`",
        "InvalidAccessKeyId" => "S3 does not know the key: check AWS_ACCESS_KEY_ID",
        "SignatureDoesNotMatch" => "S3 refused the signature: check AWS_SECRET_ACCESS_KEY",
        "AccessDenied" => "S3 denied access: AWS_ACCESS_KEY_ID must be allowed to read, write and list here",
        "ExpiredToken" | "InvalidToken" => "S3 refused the session: check AWS_SESSION_TOKEN",
        "AuthorizationHeaderMalformed" | "PermanentRedirect" => "S3 refused the request: check AWS_REGION",
        "NotImplemented" => "the service lacks a part of S3, such as the If-None-Match that mosey needs",
        _ => "S3 answered with an error",
    };
    io::Error::other(format!("{meaning} ({code})"))
}

#[async_trait]
impl Objects for S3 {
    async fn put(&self, name: &str, bytes: Vec<u8>, replace: bool) -> io::Result<bool> {
        let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
        ask(bytes.len() as u64, async {
            match self.files.put_opts(&name.into(), bytes.into(), mode.into()).await {
                // Any 409 is reported so, and after one that met an overwrite nothing is stored.
                Err(Error::AlreadyExists { .. }) if !replace => Ok(false),
                put => put.map(|_| true),
            }
        })
        .await
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Vec<u8>>> {
        let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
        let found = ask(0, async {
            match self.files.get_opts(&name.into(), options).await {
                Err(error @ Error::NotFound { .. })
                    if error_code(&error).as_deref() != Some("NoSuchBucket") =>
                {
                    Ok(None)
                }
                found => found.map(Some),
            }
        });
        let Some(object) = found.await? else { return Ok(None) };
        Ok(Some(ask(object.range.end - object.range.start, object.bytes()).await?.into()))
    }

    async fn list(&self, name: &str) -> io::Result<Vec<String>> {
        let folder = format!("{}/", Path::from_iter(self.prefix.parts().chain(Path::from(name).parts())));
        let (mut names, mut page_token) = (Vec::new(), None);
        loop {
            let options =
                PaginatedListOptions { delimiter: Some("/".into()), page_token, ..Default::default() };
            let page = ask(LISTING_BYTES, self.bucket.list_paginated(Some(&folder), options)).await?;
            let objects = page.result.objects.iter().map(|object| &object.location);
            names.extend(
                page.result
                    .common_prefixes
                    .iter()
                    .chain(objects)
                    .filter_map(Path::filename)
                    .map(String::from),
            );
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok(names);
            }
        }
    }

    async fn size(&self, name: &str) -> io::Result<u64> {
        ask(0, async {
            match self.files.head(&name.into()).await {
                Err(Error::NotFound { .. }) => Ok(0),
                found => found.map(|object| object.size),
            }
        })
        .await
    }

    async fn remove(&self, name: &str) -> io::Result<()> {
        ask(0, self.files.delete(&name.into())).await
    }

    /// It fails if another purge has written the object meanwhile.
    async fn blank(&self, name: &str, places: Vec<Range<u64>>) -> io::Result<()> {
        if self.size(name).await? == 0 {
            return Ok(());
        }
        let object = ask(0, self.files.get(&name.into())).await?;
        let as_read =
            UpdateVersion { e_tag: object.meta.e_tag.clone(), version: object.meta.version.clone() };
        let mut bytes = Vec::from(ask(object.meta.size, object.bytes()).await?);
        for Range { start, end } in places {
            let mut place =
                bytes.get_mut(start as usize..end as usize).ok_or(io::ErrorKind::UnexpectedEof)?;
            crate::warc::write_filler(&mut place, end - start)?;
        }
        let size = bytes.len() as u64;
        ask(size, self.files.put_opts(&name.into(), bytes.into(), PutMode::Update(as_read).into()))
            .await
            .map(drop)
    }

    fn warc_writer(self: Arc<Self>) -> Box<dyn WarcWriter> {
        Box::new(Uploader { s3: self, identity: None, unconfirmed: None })
    }
}

struct Uploader {
    s3: Arc<S3>,
    /// `store.json`, once it has been read.
    identity: Option<Vec<u8>>,
    /// The name and the first record of a commit that failed. It may have arrived all the same, so the next try
    /// writes the same object.
    unconfirmed: Option<(String, Vec<u8>)>,
}

#[async_trait]
impl WarcWriter for Uploader {
    async fn commit(&mut self, members: &mut Vec<Spool>) -> io::Result<(String, u64)> {
        let (name, start) = match self.unconfirmed.take() {
            Some(unconfirmed) => unconfirmed,
            None => {
                if self.identity.is_none() {
                    self.identity = self.s3.get("store.json", None).await?;
                }
                let identity =
                    self.identity.as_ref().ok_or_else(|| io::Error::other("store.json is missing"))?;
                let name = signed_warc_name(identity)?;
                let start = crate::warc::info_member(&name, &[])?;
                (name, start)
            }
        };
        let uploaded = self.s3.upload(&name, start.clone(), members).await;
        let place = (name.clone(), start.len() as u64);
        self.unconfirmed = uploaded.is_err().then_some((name, start));
        uploaded.map(|()| place)
    }

    /// S3 charges by the request.
    fn interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}

impl S3 {
    async fn upload(&self, name: &str, start: Vec<u8>, members: &mut [Spool]) -> io::Result<()> {
        let mut upload = None;
        let uploaded = self.send_parts(name, start, members, &mut upload).await;
        // S3 keeps the parts, unlisted and charged for, until it is told otherwise.
        if let Some(mut upload) = upload.filter(|_| uploaded.is_err()) {
            let _ = ask(0, upload.abort()).await;
        }
        uploaded
    }

    async fn send_parts(
        &self,
        name: &str,
        mut bytes: Vec<u8>,
        members: &mut [Spool],
        upload: &mut Option<Box<dyn MultipartUpload>>,
    ) -> io::Result<()> {
        for member in members {
            member.rewind()?;
            // A large commit goes in parts, so that it is never in memory whole.
            while member.take(PIECE - bytes.len() as u64).read_to_end(&mut bytes)? > 0 {
                if bytes.len() as u64 == PIECE {
                    let upload = match upload {
                        Some(upload) => upload,
                        None => upload.insert(ask(0, self.files.put_multipart(&name.into())).await?),
                    };
                    ask(PIECE, upload.put_part(std::mem::take(&mut bytes).into())).await?;
                }
            }
        }
        let Some(upload) = upload else {
            return self.put(name, bytes, true).await.map(drop);
        };
        if !bytes.is_empty() {
            ask(PIECE, upload.put_part(bytes.into())).await?;
        }
        ask(PIECE, upload.complete()).await.map(drop)
    }
}
