//! Which partitions take this user's jobs, with the account and the QOS that the jobs will have.
//!
//! Root is held to the same rules: a partition that is reserved is not meant for it either.

use std::collections::HashMap;

use super::site::{Settings, Site};

/// Who submits, as far as that is known.
#[derive(Default)]
struct User {
    groups: Vec<String>,
    /// The jobs' account, and then those above it.
    accounts: Vec<String>,
    /// The QOS that the jobs name.
    qos: Option<String>,
    /// That account's associations: the partition that each is for, if any, and its default QOS.
    associations: Vec<(String, Option<String>)>,
}

impl Site<'_> {
    /// For each partition that would not run the user's jobs, the reason.
    pub(crate) fn closed_partitions(&mut self) -> HashMap<String, String> {
        let user = self.user();
        let closed = |(name, settings): (String, Settings)| {
            user.obstacle(&name, &settings).map(|why| (name, why))
        };
        self.partitions().into_iter().filter_map(closed).collect()
    }

    fn lines(&mut self, command: &[&str]) -> Vec<String> {
        let ran = (self.run)(command).ok().filter(|ran| ran.succeeded);
        ran.iter().flat_map(|ran| ran.stdout.lines()).map(|line| line.trim().to_owned()).collect()
    }

    fn user(&mut self) -> User {
        let name = self.lines(&["id", "-un"]).concat();
        let groups = self.lines(&["id", "-Gn"]).concat().split(' ').map(Into::into).collect();
        let queue = self.queue;
        let mut stated = |option, variable| {
            let inherited = || self.lines(&["printenv", variable]).pop();
            ecost_jobscript::sbatch::take(&queue.args, option).0.or_else(inherited)
        };
        let (account, qos) = (stated("account", "SBATCH_ACCOUNT"), stated("qos", "SBATCH_QOS"));
        let cluster = self.config().name.map(|cluster| format!("cluster={cluster}"));
        let mut show = |what: &str, who: &str, format: &str| -> Vec<Vec<String>> {
            let words = ["sacctmgr", "--noheader", "--parsable2", "show", what, who, format];
            let rows = self.lines(&[&words[..], cluster.as_deref().as_slice()].concat());
            rows.iter().map(|row| row.split('|').map(Into::into).collect()).collect()
        };
        let who = format!("user={name}");
        let mut rows = show("assoc", &who, "format=Account,Partition,QOS,DefaultQOS");
        let account = account
            .or_else(|| show("user", &name, "format=DefaultAccount").pop()?.into_iter().next())
            .filter(|account| !account.is_empty())
            .or_else(|| Some(rows.first()?[0].clone()))
            .map(|account| account.to_lowercase());
        rows.retain(|row| Some(&row[0]) == account.as_ref());
        // Since Slurm 23.11, a path such as `/root/physics/lab/0-me/`. Earlier ones refuse the field.
        let paths = show("assoc", &who, "format=Account,Lineage");
        let path =
            paths.iter().find(|row| Some(&row[0]) == account.as_ref()).and_then(|row| row.get(1));
        let above =
            path.filter(|path| path.starts_with('/')).into_iter().flat_map(|path| path.split('/'));
        let association = |row: &Vec<String>| {
            let field = |index: usize| row.get(index).cloned().filter(|field| !field.is_empty());
            (field(1).unwrap_or_default(), field(3).or(field(2).filter(|all| !all.contains(','))))
        };
        User {
            groups,
            accounts: account.iter().cloned().chain(above.map(Into::into)).collect(),
            qos,
            associations: rows.iter().map(association).collect(),
        }
    }
}

impl User {
    fn obstacle(&self, partition: &str, settings: &Settings) -> Option<String> {
        let setting = |key: &str| settings.get(key).map(String::as_str);
        if let Some(state) = setting("State").filter(|state| *state != "UP") {
            return Some(format!("its state is {state}"));
        }
        if setting("RootOnly") == Some("YES") {
            return Some("it is for root only".into());
        }
        let for_partition = |name: &str| self.associations.iter().find(|(only, _)| only == name);
        let association = for_partition(partition).or(for_partition(""));
        if association.is_none() && !self.associations.is_empty() {
            return Some(format!("the account `{}` has no association with it", self.accounts[0]));
        }
        let qos = self.qos.clone().or_else(|| association?.1.clone());
        let qos = [qos.unwrap_or_else(|| "normal".into())];
        let rules: [(&str, &[String]); 3] =
            [("Groups", &self.groups), ("Accounts", &self.accounts), ("Qos", &qos)];
        rules.into_iter().find_map(|(kind, own)| {
            let has_own = |list: &str| {
                list.split(',').any(|name| own.iter().any(|own| own.eq_ignore_ascii_case(name)))
            };
            // A list of those allowed overrides that of those denied.
            match setting(&format!("Allow{kind}")).filter(|list| *list != "ALL") {
                Some(list) => (!has_own(list)).then(|| format!("it has Allow{kind}={list}")),
                None => setting(&format!("Deny{kind}"))
                    .filter(|list| has_own(list))
                    .map(|list| format!("it has Deny{kind}={list}")),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::site::parse_settings;
    use super::*;

    #[test]
    fn a_partition_is_open_only_if_every_rule_lets_the_user_in() {
        let user = User {
            groups: vec!["staff".into()],
            accounts: vec!["lab".into(), "physics".into()],
            qos: None,
            associations: vec![(String::new(), None), ("own".into(), Some("long".into()))],
        };
        for (rules, is_open) in [
            ("p State=UP AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL RootOnly=NO", true),
            ("p AllowGroups=a,staff AllowAccounts=Physics AllowQos=normal", true),
            ("p DenyAccounts=labs DenyQos=long", true),
            ("own AllowQos=long", true),
            ("p AllowQos=long", false),
            ("p DenyQos=normal", false),
            ("p AllowGroups=staffers", false),
            ("p AllowAccounts=other", false),
            ("p AllowAccounts=ALL DenyAccounts=x,lab", false),
            ("p State=INACTIVE", false),
            ("p RootOnly=YES", false),
        ] {
            for (name, settings) in
                parse_settings(&format!("PartitionName={rules}"), "PartitionName")
            {
                assert_eq!(user.obstacle(&name, &settings).is_none(), is_open, "{rules}");
            }
        }
    }
}
