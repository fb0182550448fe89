//! Resources that are rented: their instance types, their keys, and how they are billed.

use ecost_units::{Bytes, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::resources::{Link, Resource, Resources, require};

const BOOT_SECONDS: f64 = 90.0;
/// EC2 bills Linux by the second, and a minute at least.
const STEP_SECONDS: f64 = 1.0;
const MINIMUM_SECONDS: f64 = 60.0;
const MOST_INSTANCES: u32 = 1000;
const MOST_TYPES: usize = 100;

/// One kind of instance. What it leaves unstated is as in its resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InstanceType {
    /// The provider's name for it, such as `c7i.large`.
    pub name: String,
    /// The most instances of this type at once.
    pub nodes: Option<u32>,
    /// Its cores.
    pub cores: Option<u32>,
    /// Its memory.
    #[serde(default, deserialize_with = "super::size::field")]
    pub memory: Option<Bytes>,
    /// Its GPUs.
    pub gpus: Option<u32>,
    /// Its scratch space.
    #[serde(default, deserialize_with = "super::size::field")]
    pub disk: Option<Bytes>,
    /// Its architecture.
    pub arch: Option<String>,
    /// The image that it boots.
    pub image: Option<String>,
    /// Divides plain seconds.
    pub speed: Option<f64>,
    /// The machine that models predict for.
    pub machine: Option<String>,
    /// The price of an hour.
    pub price: Option<f64>,
}

/// What an instance costs. Its age is the seconds since its launch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Billing {
    /// The price of an hour.
    pub price: f64,
    /// The age at which it can take a task.
    pub boot: f64,
    /// Each step that has begun is paid whole.
    pub step: f64,
    /// The fewest seconds that are paid.
    pub minimum: f64,
}

impl Billing {
    /// The seconds that are paid for an instance that ends at this age.
    pub fn seconds(&self, age: f64) -> f64 {
        // The rounding of a sum of times must not begin a step.
        let steps = ((age.max(self.minimum) - 1e-6) / self.step).ceil();
        steps.max(1.0) * self.step
    }

    /// The price of an instance that ends at this age.
    pub fn bill(&self, age: f64) -> f64 {
        self.price * self.seconds(age) / 3600.0
    }

    /// Whether idling for `gap` seconds from this age costs no more than booting another instance.
    pub fn is_worth_keeping(&self, age: f64, gap: f64) -> bool {
        self.seconds(age + gap) <= self.seconds(age) + self.seconds(self.boot)
    }
}

impl Resource {
    /// How its nodes are billed, if they are rented.
    pub fn billing(&self) -> Option<Billing> {
        (self.backend == Backend::Ec2).then(|| Billing {
            price: self.price.unwrap_or(0.0),
            boot: self.boot_time.map_or(BOOT_SECONDS, |time| time.0),
            step: self.billing_step.map_or(STEP_SECONDS, |time| time.0),
            minimum: self.billing_minimum.map_or(MINIMUM_SECONDS, |time| time.0),
        })
    }

    /// Whether this is its name, or that of the resource of which it is one instance type.
    pub fn is_called(&self, name: &str) -> bool {
        let own = self.name.strip_prefix(name).and_then(|rest| rest.strip_prefix('/'));
        self.name == name || own.is_some() && own == self.instance_type.as_deref()
    }

    /// A resource for each of its instance types, or itself if it lists none.
    pub(super) fn by_type(&self) -> Vec<Self> {
        if self.types.is_empty() {
            return vec![self.clone()];
        }
        let all = Self { types: Vec::new(), ..self.clone() };
        let one = |own: InstanceType| Self {
            name: format!("{}/{}", all.name, own.name),
            instance_type: Some(own.name),
            nodes: own.nodes.or(all.nodes),
            cores: own.cores.or(all.cores),
            memory: own.memory.or(all.memory),
            gpus: own.gpus.or(all.gpus),
            disk: own.disk.or(all.disk),
            arch: own.arch.or(all.arch.clone()),
            image: own.image.or(all.image.clone()),
            speed: own.speed.or(all.speed),
            machine: own.machine.or(all.machine.clone()),
            price: own.price.or(all.price),
            ..all.clone()
        };
        self.types.iter().cloned().map(one).collect()
    }

    /// Refuses the keys of a cloud on any other resource, and the reverse.
    pub(super) fn check_cloud_keys(&self) -> Result<()> {
        let stated = |keys: &[(&'static str, bool)]| keys.iter().find(|key| key.1).map(|key| key.0);
        let (misplaced, cause, remedy) = if self.backend == Backend::Ec2 {
            let keys = [
                ("host", self.host.is_some()),
                ("hosts", !self.hosts.is_empty()),
                ("partition", self.partition.is_some()),
                ("slot", !self.slots.is_empty()),
                ("wait", self.wait.is_some()),
                ("queue_log", self.queue_log.is_some()),
            ];
            (stated(&keys), "does not apply to instances", "remove it")
        } else {
            let keys = [
                ("region", self.region.is_some()),
                ("endpoint", self.endpoint.is_some()),
                ("profile", self.profile.is_some()),
                ("image", self.image.is_some()),
                ("instance_type", self.instance_type.is_some()),
                ("type", !self.types.is_empty()),
                ("key_pair", self.key_pair.is_some()),
                ("user", self.user.is_some()),
                ("identity_file", self.identity_file.is_some()),
                ("subnet", self.subnet.is_some()),
                ("security_groups", !self.security_groups.is_empty()),
                ("private_address", self.private_address),
                ("spot", self.spot),
                ("boot_time", self.boot_time.is_some()),
                ("billing_step", self.billing_step.is_some()),
                ("billing_minimum", self.billing_minimum.is_some()),
            ];
            (stated(&keys), "is for a cloud", "remove it, or add backend = \"ec2\"")
        };
        misplaced.map_or(Ok(()), |key| require(false, &format!("`{key}` {cause}"), remedy))?;
        let one_way = self.instance_type.is_none() || self.types.is_empty();
        require(one_way, "it has both `instance_type` and [[resource.type]]", "keep one")?;
        let too_many = format!("there are more instance types than the limit of {MOST_TYPES}");
        require(self.types.len() <= MOST_TYPES, &too_many, "list those that a plan could use")
    }

    /// Checks one instance type.
    pub(super) fn check_instances(&self, billing: Billing) -> Result<()> {
        let is_stated = |key: &Option<String>| key.as_ref().is_some_and(|text| !text.is_empty());
        let remedy = "add `instance_type`, or a [[resource.type]] with a `name` for each";
        require(is_stated(&self.instance_type), "it has no instance type", remedy)?;
        require(is_stated(&self.image), "it has no `image`", "add one, as image = \"ami-…\"")?;
        let remedy = "add the price of an hour, or 0 if it is free";
        require(self.price.is_some(), "it has no `price`, so no limit on cost could hold", remedy)?;
        let remedy = "state the most that you would pay for an hour";
        require(!self.spot || billing.price > 0.0, "a spot instance has the `price` 0", remedy)?;
        require(billing.step >= 1.0, "`billing_step` is below a second", "use \"1 s\" or more")?;
        let is_short = billing.boot.max(billing.step).max(billing.minimum) <= 1e8;
        require(is_short, "a time to boot or bill is out of range", "use at most 1e8 s")?;
        let too_many = format!("there are more instances than the limit of {MOST_INSTANCES}");
        require(self.node_count() <= MOST_INSTANCES, &too_many, "lower `nodes`")
    }
}

impl Resources {
    /// The same with a resource for each instance type, each linked as the whole was.
    pub(super) fn by_type(self) -> Self {
        if self.resources.iter().all(|resource| resource.types.is_empty()) {
            return self;
        }
        let resources: Vec<_> = self.resources.iter().flat_map(Resource::by_type).collect();
        let called = |name: &str| Vec::from_iter(resources.iter().filter(|r| r.is_called(name)));
        let mut links = Vec::new();
        for link in &self.links {
            for a in called(&link.between[0]) {
                let to =
                    |b: &Resource| Link { between: [a, b].map(|r| r.name.clone()), ..link.clone() };
                links.extend(called(&link.between[1]).into_iter().map(to));
            }
        }
        Self { resources, links, ..self }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FILE: &str = "[[resource]]\nname = 'here'\n[[resource]]\nname = 'c'\nbackend = 'ec2'\n";
    const TYPES: &str = "image = 'i'\nnodes = 4\n\
        [[resource.type]]\nname = 's'\nprice = 1\n\
        [[resource.type]]\nname = 'l'\nprice = 3\nnodes = 2\n";

    #[test]
    fn each_type_is_a_resource_with_the_keys_and_links_of_the_whole() {
        let text = format!("{FILE}{TYPES}[[link]]\nbetween = ['here', 'c']\nlatency = 1");
        let all = Resources::parse(&text).unwrap();
        let found = all.resources.iter().map(|r| (r.name.as_str(), r.node_count(), r.price));
        assert!(found.eq([("here", 1, None), ("c/s", 4, Some(1.0)), ("c/l", 2, Some(3.0))]));
        assert!(all.links.iter().map(|link| &link.between[1]).eq(["c/s", "c/l"]));
        assert_eq!((all.find("c"), all.find("c/l")), (Ok(1), Ok(2)));
        assert_eq!(Resources::parse(&all.to_toml()).unwrap().resources, all.resources);
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (keys, fault) in [
            ("image = 'i'\nprice = 1", "no instance type"),
            ("instance_type = 't'\nprice = 1", "no `image`"),
            ("image = 'i'\n[[resource.type]]\nname = 't'", "`c/t`: it has no `price`"),
            (&format!("billing_step = 0\n{TYPES}"), "below a second"),
            (&format!("host = 'h'\n{TYPES}"), "`host` does not apply"),
            (&format!("{TYPES}[[resource.type]]\nname = 's'\nprice = 1"), "repeated"),
            (&format!("{TYPES}cores = 0"), "`cores` is 0"),
        ] {
            let error = Resources::parse(&format!("{FILE}{keys}")).unwrap_err();
            assert!(error.to_string().contains(fault) && error.line() == Some(3), "{error}");
        }
        let error = Resources::parse("[[resource]]\nname = 'a'\nspot = true").unwrap_err();
        assert!(error.cause().contains("`spot` is for a cloud"), "{error}");
    }

    proptest! {
        #[test]
        fn a_bill_is_the_fewest_whole_steps_that_cover_the_age_and_the_minimum(
            (step, minimum, boot) in (1..4000u32, 0..4000u32, 0..300u32),
            age in 0..20_000u32,
        ) {
            let [step, minimum, boot, age] = [step, minimum, boot, age].map(f64::from);
            let billing = Billing { price: 3600.0, boot, step, minimum };
            let mut paid = step;
            while paid < age.max(minimum) {
                paid += step;
            }
            prop_assert_eq!(billing.bill(age), paid);
            // Otherwise two instances of one node would overlap.
            prop_assert!(billing.is_worth_keeping(age, boot));
        }
    }
}
