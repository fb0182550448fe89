//! The value of `--input`.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use ecost_units::{Error, Result};

/// A file or folder, and the placeholder that stands for it: `r1=a_1.fq.gz`, or a plain path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// The placeholder, without braces.
    pub name: Option<String>,
    /// The file or folder.
    pub path: PathBuf,
}

impl From<PathBuf> for Named {
    fn from(path: PathBuf) -> Self {
        Self { name: None, path }
    }
}

impl FromStr for Named {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named =
            text.split_once('=').filter(|(name, _)| is_name(name) && !Path::new(text).exists());
        let (name, path) = named.map_or((None, text), |(name, path)| (Some(name.into()), path));
        if path.is_empty() {
            let remedy = "write a path, or NAME=PATH as in r1=reads_1.fq.gz";
            return Err(Error::new(format!("the input `{text}` names no file"), remedy));
        }
        Ok(Self { name, path: path.into() })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
