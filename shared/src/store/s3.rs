//! A store on S3, set up by the standard `AWS_*` variables. Each commit is a WARC file.

use std::io::{self, Read, Seek};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, GetOptions, ObjectStore, PutMode, RetryConfig};

use super::{Objects, Spool, WarcWriter, new_warc_name};

pub(super) struct S3(PrefixStore<AmazonS3>);

impl S3 {
    pub(super) fn new(bucket: &str, prefix: &str) -> object_store::Result<Self> {
        // Brief, because callers stop fetching and then try again for as long as it takes.
        let retry =
            RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(3), ..RetryConfig::default() };
        let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        // Whoever names an http:// endpoint means it.
        let endpoint = builder.get_config_value(&object_store::aws::AmazonS3ConfigKey::Endpoint);
        let builder = match endpoint {
            Some(endpoint) if endpoint.starts_with("http://") => builder.with_allow_http(true),
            _ => builder,
        };
        Ok(Self(PrefixStore::new(builder.build()?, Path::parse(prefix)?)))
    }
}

#[async_trait]
impl Objects for S3 {
    async fn put(&self, name: &str, bytes: Vec<u8>, replace: bool) -> io::Result<()> {
        let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
        match self.0.put_opts(&name.into(), bytes.into(), mode.into()).await {
            Ok(_) | Err(Error::AlreadyExists { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Vec<u8>>> {
        let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
        match self.0.get_opts(&name.into(), options).await {
            Err(Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?.into())),
        }
    }

    async fn list(&self, name: &str) -> io::Result<Vec<String>> {
        let listed = self.0.list_with_delimiter(Some(&name.into())).await?;
        let paths = listed.common_prefixes.iter().chain(listed.objects.iter().map(|object| &object.location));
        Ok(paths.filter_map(|path| path.filename().map(String::from)).collect())
    }

    fn warc_writer(self: Arc<Self>) -> Box<dyn WarcWriter> {
        Box::new(self)
    }
}

#[async_trait]
impl WarcWriter for Arc<S3> {
    async fn commit(&mut self, members: &mut Vec<Spool>) -> io::Result<(String, u64)> {
        let name = new_warc_name();
        let mut bytes = crate::warc::info_member(&name)?;
        let first = bytes.len() as u64;
        for member in members {
            member.rewind()?;
            member.read_to_end(&mut bytes)?;
        }
        self.put(&name, bytes, true).await?;
        Ok((name, first))
    }

    /// S3 charges by the request.
    fn interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}
