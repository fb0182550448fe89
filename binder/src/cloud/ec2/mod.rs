//! The three calls of the EC2 API that start, list and end instances.

mod account;
mod http;
pub(crate) mod reply;
mod sign;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use ecost_units::{Error, Result};
use ecost_workflow::Resource;

pub(crate) use account::Account;
use account::Credentials;
pub(crate) use reply::Described;

/// The tag with the name of a workflow's runs in one folder.
pub(super) const RUN_TAG: &str = "ecost-run";
/// The tag with the name of an instance's lease.
pub(super) const LEASE_TAG: &str = "ecost-lease";

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A launch is tried for well under [`super::FLIGHT_SECONDS`].
const LAUNCH_PATIENCE: Duration = Duration::from_secs(90);
/// Whoever lists or terminates tries again later.
const PATIENCE: Duration = Duration::from_secs(4);
/// Credentials are read again after this, since temporary ones are replaced as a run goes.
const FRESH: Duration = Duration::from_secs(60);
const MOST_PAGES: usize = 1000;

type Parameters = Vec<(String, String)>;

/// An instance to ask for.
pub(super) struct Request<'a> {
    pub resource: &'a Resource,
    pub run: &'a str,
    pub lease: &'a str,
    pub user_data: String,
}

/// A call that gave no result.
pub(super) struct Failure {
    pub error: Error,
    /// Whether it may have taken effect all the same.
    pub may_have_worked: bool,
    /// Whether another try may work.
    is_passing: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, may_have_worked: false, is_passing: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub(crate) struct Api {
    account: Account,
    credentials: Mutex<Option<(Instant, Credentials)>>,
}

impl Api {
    pub(super) fn new(account: Account) -> Self {
        Self { account, credentials: Mutex::default() }
    }

    pub(super) fn account(&self) -> &Account {
        &self.account
    }

    /// Asks for one instance, for as long as it `is_wanted`. Every try bears the lease's name as its
    /// token, so that a lost answer makes no second instance.
    pub(super) fn run(
        &self,
        request: &Request,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<(), Failure> {
        let goes_on = |elapsed| elapsed < LAUNCH_PATIENCE && is_wanted();
        self.call("RunInstances", &request.parameters(), &goes_on).map(drop)
    }

    /// The instances whose tag `key` has this value.
    pub(super) fn tagged(&self, key: &str, value: &str) -> Result<Vec<Described>> {
        let filter = [
            ("Filter.1.Name", format!("tag:{key}")),
            ("Filter.1.Value.1", value.to_owned()),
            ("MaxResults", "1000".to_owned()),
        ];
        let (mut found, mut next) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let pairs = filter.clone().into_iter().chain(next.map(|token| ("NextToken", token)));
            let pairs: Parameters = pairs.map(|(name, value)| (name.to_owned(), value)).collect();
            let text = self.call("DescribeInstances", &pairs, &|elapsed| elapsed < PATIENCE)?;
            let page = reply::page(&text).ok_or_else(|| self.is_no_api())?;
            // Not every server applies filters, and no stranger's instance may be taken for ours.
            let tag =
                |it: &Described| if key == RUN_TAG { it.run == value } else { it.lease == value };
            found.extend(page.instances.into_iter().filter(tag));
            next = page.next;
            if next.is_none() {
                return Ok(found);
            }
        }
        Err(self.is_no_api())
    }

    pub(super) fn terminate(&self, ids: &[&str]) -> Result<()> {
        let numbered = (1..).zip(ids).map(|(n, id)| (format!("InstanceId.{n}"), (*id).to_owned()));
        let pairs: Parameters = numbered.collect();
        self.call("TerminateInstances", &pairs, &|elapsed| elapsed < PATIENCE)?;
        Ok(())
    }

    fn is_no_api(&self) -> Error {
        let cause = format!("{} does not answer as the EC2 API does", self.account.url);
        Error::new(cause, "check the resource's `endpoint`, and AWS_ENDPOINT_URL")
    }

    /// Repeats a call that may yet work, after pauses that double, while it `goes_on`.
    fn call(
        &self,
        action: &str,
        parameters: &Parameters,
        goes_on: &dyn Fn(Duration) -> bool,
    ) -> Result<String, Failure> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("Action", action), ("Version", "2016-11-15")]);
        let (body, since) = (form.extend_pairs(parameters).finish(), Instant::now());
        let (mut pause, mut may_have_worked) = (FIRST_PAUSE, false);
        loop {
            let failure = match self.send(action, &body) {
                Ok(text) => return Ok(text),
                Err(failure) => failure,
            };
            may_have_worked |= failure.may_have_worked;
            if failure.is_passing {
                // Those who were throttled together must not come back together.
                let chance = (RandomState::new().hash_one(()) % 1000) as f64 / 1000.0;
                std::thread::sleep(pause.mul_f64(0.5 + chance));
                pause = (pause * 2).min(Duration::from_secs(8));
            }
            if !failure.is_passing || !goes_on(since.elapsed()) {
                return Err(Failure { may_have_worked, ..failure });
            }
        }
    }

    fn send(&self, action: &str, body: &str) -> Result<String, Failure> {
        let headers =
            sign::headers(&self.account, &self.credentials()?, body, jiff::Timestamp::now());
        let (status, text) = http::post(&self.account.url, &headers, body)?;
        if status == 200 {
            return Ok(text);
        }
        let Some((code, message)) = reply::error(&text) else {
            let error = self.is_no_api().context(format_args!("HTTP status {status}"));
            let may_have_worked = status >= 500;
            return Err(Failure {
                error,
                may_have_worked,
                is_passing: may_have_worked || status == 429,
            });
        };
        let is_any = |words: &[&str]| words.iter().any(|word| code.contains(word));
        let is_throttled = status == 429 || is_any(&["RequestLimitExceeded", "Throttl"]);
        let is_full = !is_throttled && is_any(&["Insufficient", "Exceeded", "SpotMaxPriceTooLow"]);
        let may_have_worked = status >= 500 && !is_throttled && !is_full;
        let remedy = match () {
            () if is_throttled || may_have_worked => "try again later",
            () if is_full => "list other instance types, or use another `subnet` or `price`",
            () if is_any(&["Unauthorized", "AccessDenied"]) => {
                "allow ec2:RunInstances, CreateTags, DescribeInstances and TerminateInstances"
            }
            () if matches!(status, 401 | 403) || is_any(&["Expired"]) => {
                "check the credentials, the region and this machine's clock"
            }
            () => "check the resource's keys",
        };
        let error = Error::new(format!("{action} was refused: {code}: {message}"), remedy);
        Err(Failure { error, may_have_worked, is_passing: is_throttled || may_have_worked })
    }

    fn credentials(&self) -> Result<Credentials> {
        let mut known = self.credentials.lock().unwrap_or_else(PoisonError::into_inner);
        match known.as_ref().filter(|(since, _)| since.elapsed() < FRESH) {
            Some((_, credentials)) => Ok(credentials.clone()),
            None => Ok(known.insert((Instant::now(), self.account.credentials()?)).1.clone()),
        }
    }
}

impl Request<'_> {
    fn parameters(&self) -> Parameters {
        let Self { resource, run, lease, user_data } = self;
        let mut all = Parameters::new();
        let mut set = |name: &str, value: &str| all.push((name.to_owned(), value.to_owned()));
        set("MinCount", "1");
        set("MaxCount", "1");
        set("ClientToken", lease);
        set("InstanceInitiatedShutdownBehavior", "terminate");
        set("UserData", &base64::engine::general_purpose::STANDARD.encode(user_data));
        let stated = [
            ("ImageId", &resource.image),
            ("InstanceType", &resource.instance_type),
            ("KeyName", &resource.key_pair),
            ("SubnetId", &resource.subnet),
        ];
        stated.iter().for_each(|(name, value)| value.iter().for_each(|value| set(name, value)));
        let (ids, names) = resource.security_groups.iter().partition(|it| it.starts_with("sg-"));
        for (list, groups) in [("SecurityGroupId", ids), ("SecurityGroup", names)] {
            let groups: Vec<&String> = groups;
            (1..).zip(groups).for_each(|(n, group)| set(&format!("{list}.{n}"), group));
        }
        set("TagSpecification.1.ResourceType", "instance");
        for (n, (key, value)) in (1..).zip([("Name", lease), (RUN_TAG, run), (LEASE_TAG, lease)]) {
            set(&format!("TagSpecification.1.Tag.{n}.Key"), key);
            set(&format!("TagSpecification.1.Tag.{n}.Value"), value);
        }
        if let Some(price) = resource.price.filter(|_| resource.spot) {
            set("InstanceMarketOptions.MarketType", "spot");
            set("InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time");
            // The budget counts this price, so no higher one may be paid.
            set("InstanceMarketOptions.SpotOptions.MaxPrice", &price.to_string());
        }
        all
    }
}
