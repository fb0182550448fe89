//! Where the API is and who calls it, from the resource's keys, the standard variables and the files
//! in `~/.aws`. The instance metadata service is never asked.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use configparser::ini::Ini;
use ecost_units::{Error, Result};
use ecost_workflow::Resource;
use serde::{Deserialize, Serialize};

use crate::stamp::optional;

/// All that is needed to call the API again, and no secret.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(super) url: String,
    pub(super) region: String,
    /// Without one, the credentials are in the environment.
    pub(super) profile: Option<String>,
}

/// Named as a `credential_process` prints them.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

/// The value of a variable, unless it is unset or empty.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// One profile, in files that are read only if they are needed.
struct Profile<'a> {
    name: String,
    variables: Variables<'a>,
}

impl Profile<'_> {
    fn file(&self, variable: &str, usual: &str) -> Result<Ini> {
        let (mut ini, home) = (Ini::new_cs(), (self.variables)("HOME").map(PathBuf::from));
        ini.set_multiline(true);
        ini.set_inline_comment_symbols(Some(&[]));
        let named = (self.variables)(variable).unwrap_or_else(|| format!("~/.aws/{usual}"));
        let path = match (named.strip_prefix("~/"), home) {
            (Some(below), Some(home)) => home.join(below),
            _ => named.into(),
        };
        let text = optional(std::fs::read_to_string(&path));
        let text = text.map_err(|error| Error::io("read", &path, &error))?;
        let unreadable = |why| Error::new(why, "mend it with `aws configure`").in_file(&path);
        ini.read(text.unwrap_or_default()).map_err(unreadable)?;
        Ok(ini)
    }

    fn config(&self) -> Result<Ini> {
        self.file("AWS_CONFIG_FILE", "config")
    }

    fn get(&self, key: &str) -> Result<Option<String>> {
        let secrets = self.file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let (config, name) = (self.config()?, &self.name);
        let found = (secrets.get(name, key))
            .or_else(|| config.get(&format!("profile {name}"), key))
            .or_else(|| config.get(name, key).filter(|_| name == "default"));
        Ok(found.filter(|value| !value.is_empty()))
    }

    fn endpoint(&self) -> Result<Option<String>> {
        let services = format!("services {}", self.get("services")?.unwrap_or_default());
        let nested = self.config()?.get(&services, "ec2").unwrap_or_default();
        let mut pairs = nested.lines().filter_map(|line| line.split_once('='));
        match pairs.find(|(key, _)| key.trim() == "endpoint_url") {
            Some((_, url)) => Ok(Some(url.trim().to_owned())),
            None => self.get("endpoint_url"),
        }
    }

    fn credentials(&self) -> Result<Credentials> {
        let name = &self.name;
        let lacking = |what: &str| {
            let remedy = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run `aws configure`; \
                for SSO or a role, use a profile with \
                `credential_process = aws configure export-credentials --profile NAME`";
            Error::new(format!("the AWS profile `{name}` {what}"), remedy)
        };
        // Its keys, if it has any, are not those of the account that is meant.
        if self.get("role_arn")?.is_some() {
            return Err(lacking("assumes a role"));
        }
        let keys = self.get("aws_access_key_id")?.zip(self.get("aws_secret_access_key")?);
        if let Some((access_key_id, secret_access_key)) = keys {
            let session_token = self.get("aws_session_token")?;
            return Ok(Credentials { access_key_id, secret_access_key, session_token });
        }
        let words = self.get("credential_process")?.and_then(|line| shlex::split(&line));
        let words = words.unwrap_or_default();
        let (program, arguments) =
            words.split_first().ok_or_else(|| lacking("has no credentials"))?;
        let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().ok();
        // What it prints may be secret, so none of it is quoted.
        let printed = output.filter(|output| output.status.success()).map(|output| output.stdout);
        printed.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(|| {
            let cause =
                format!("the `credential_process` of the AWS profile `{name}` gave no credentials");
            Error::new(cause, "run it yourself to see why, and log in again if need be")
        })
    }
}

impl Account {
    pub(crate) fn of(resource: &Resource) -> Result<Self> {
        Self::under(resource, &variable)
    }

    fn under(resource: &Resource, variables: Variables) -> Result<Self> {
        let first = |own: &Option<String>, names: &[&str]| {
            own.clone().or_else(|| names.iter().find_map(|name| variables(name)))
        };
        let name = first(&resource.profile, &["AWS_PROFILE"]).unwrap_or_else(|| "default".into());
        let profile = Profile { name, variables };
        let region = first(&resource.region, &["AWS_REGION", "AWS_DEFAULT_REGION"]);
        let region = region.map_or_else(|| profile.get("region"), |region| Ok(Some(region)))?;
        let is_of = |text: &str, marks: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let region = region.filter(|region| is_of(region, "-_")).ok_or_else(|| {
            Error::new("it has no valid region", "add region = \"eu-west-1\", or set AWS_REGION")
        })?;
        let url = first(&resource.endpoint, &["AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL"]);
        let url =
            url.map_or_else(|| profile.endpoint(), |url| Ok(Some(url)))?.unwrap_or_else(|| {
                let china = if region.starts_with("cn-") { ".cn" } else { "" };
                format!("https://ec2.{region}.amazonaws.com{china}/")
            });
        let has_variables = resource.profile.is_none() && variables("AWS_ACCESS_KEY_ID").is_some();
        let account = Self { url, region, profile: (!has_variables).then_some(profile.name) };
        let (host, path) = account.host_and_path();
        let is_web = ["https://", "http://"].iter().any(|scheme| account.url.starts_with(scheme));
        if !(is_web && is_of(host, "-_.:[]") && is_of(path, "-_.~/")) {
            let remedy = "write it as https://HOST:PORT/PATH, with no user or query";
            return Err(Error::new("its endpoint is not a plain URL", remedy));
        }
        Ok(account)
    }

    pub(super) fn host_and_path(&self) -> (&str, &str) {
        let rest = self.url.split_once("://").map_or("", |(_, rest)| rest);
        rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash))
    }

    pub(super) fn credentials(&self) -> Result<Credentials> {
        self.credentials_under(&variable)
    }

    fn credentials_under(&self, variables: Variables) -> Result<Credentials> {
        if let Some(name) = self.profile.clone() {
            return Profile { name, variables }.credentials();
        }
        let needed = |name: &str| {
            variables(name).ok_or_else(|| Error::new(format!("{name} is not set"), "set it"))
        };
        Ok(Credentials {
            access_key_id: needed("AWS_ACCESS_KEY_ID")?,
            secret_access_key: needed("AWS_SECRET_ACCESS_KEY")?,
            session_token: variables("AWS_SESSION_TOKEN"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = r#"
# A comment
[default]
region = eu-west-1
s3 =
  endpoint_url = http://storage.example

[profile lab]
region=lab-1
services = own
credential_process = echo '{"Version": 1, "AccessKeyId": "made", "SecretAccessKey": "s#;"}'

[services own]
ec2 =
  endpoint_url = https://lab.example:8773/compute

[profile admin]
region = cn-north-1
role_arn = arn:aws:iam::1:role/admin
"#;

    /// The URL, the region and the key's id. Nothing is sent.
    fn found(resource: Resource, set: &[(&str, &str)]) -> Result<String> {
        let home = tempfile::tempdir().unwrap();
        let secrets = "[default]\naws_access_key_id = filed\naws_secret_access_key = s\n";
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        std::fs::write(home.path().join(".aws/config"), CONFIG).unwrap();
        std::fs::write(home.path().join(".aws/credentials"), secrets).unwrap();
        let set = [set, &[("HOME", home.path().to_str().unwrap())]].concat();
        let variables = |name: &str| Some(set.iter().find(|it| it.0 == name)?.1.to_owned());
        let account = Account::under(&resource, &variables)?;
        let id = account.credentials_under(&variables)?.access_key_id;
        Ok(format!("{} {} {id}", account.url, account.region))
    }

    #[test]
    fn keys_come_before_variables_and_variables_before_files() {
        let plain = Resource::default;
        let lab = "https://lab.example:8773/compute lab-1 made";
        let set = [
            ("AWS_ACCESS_KEY_ID", "set"),
            ("AWS_SECRET_ACCESS_KEY", "s"),
            ("AWS_REGION", "r"),
            ("AWS_ENDPOINT_URL", "http://all.example"),
            ("AWS_ENDPOINT_URL_EC2", "http://ec2.example"),
        ];
        let endpoint = Some("http://own.example".into());
        for (resource, set, expected) in [
            (plain(), &[][..], "https://ec2.eu-west-1.amazonaws.com/ eu-west-1 filed"),
            (plain(), &[("AWS_PROFILE", "lab")], lab),
            (plain(), &set[..4], "http://all.example r set"),
            (plain(), &set, "http://ec2.example r set"),
            (Resource { profile: Some("lab".into()), ..plain() }, &set[..2], lab),
            (
                Resource { endpoint, region: Some("o".into()), ..plain() },
                &set,
                "http://own.example o set",
            ),
        ] {
            assert_eq!(found(resource, set).unwrap(), expected);
        }
    }

    #[test]
    fn what_is_lacking_or_odd_is_an_error() {
        for (set, cause) in [
            (&[("AWS_PROFILE", "admin")][..], "assumes a role"),
            (&[("AWS_PROFILE", "none")], "no valid region"),
            (&[("AWS_PROFILE", "none"), ("AWS_REGION", "r")], "has no credentials"),
            (&[("AWS_REGION", "x.example/")], "no valid region"),
            (&[("AWS_ENDPOINT_URL", "https://me:secret@x.example")], "not a plain URL"),
            (&[("AWS_ENDPOINT_URL", "x.example")], "not a plain URL"),
            (&[("AWS_ACCESS_KEY_ID", "set")], "AWS_SECRET_ACCESS_KEY is not set"),
        ] {
            let error = found(Resource::default(), set).unwrap_err();
            assert!(error.cause().contains(cause), "{error}");
        }
    }
}
