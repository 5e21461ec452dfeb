//! Where the store is.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum StoreAddress {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
}

impl FromStr for StoreAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "expected a folder or s3://BUCKET/PREFIX, with credentials in the AWS_* variables";
        match text.split_once("://") {
            None if text.starts_with("~/") => {
                Err("only a shell expands `~`: write the folder in full, or start it with ./")
            }
            None if !text.is_empty() => Ok(Self::Folder(text.into())),
            Some(("s3", rest)) if !rest.contains('@') && !rest.is_empty() && !rest.starts_with('/') => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                Ok(Self::S3 { bucket: bucket.into(), prefix: prefix.trim_matches('/').into() })
            }
            _ => Err(expected),
        }
    }
}

impl fmt::Display for StoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}

mosey_model::server_address!(StoreAddress);
