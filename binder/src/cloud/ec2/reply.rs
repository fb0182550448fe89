//! What the API answers.

use std::net::IpAddr;

use roxmltree::{Document, Node};

use super::{LEASE_TAG, RUN_TAG};

/// The parser recurses, and the API nests about a dozen deep.
const MOST_DEPTH: i32 = 64;

/// An instance, as the API shows it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Described {
    /// Of letters, digits and hyphens.
    pub id: String,
    state: String,
    reason: Option<String>,
    pub public: Option<IpAddr>,
    pub private: Option<IpAddr>,
    /// Its tags, which are empty on an instance that is not ecost's.
    pub run: String,
    pub lease: String,
}

impl Described {
    pub(crate) fn is_running(&self) -> bool {
        self.state == "running"
    }

    /// Whether it is past being billed, and can never run again.
    pub(crate) fn is_terminated(&self) -> bool {
        matches!(&*self.state, "shutting-down" | "terminated")
    }

    pub(crate) fn why_it_stopped(&self) -> Option<String> {
        let has_stopped = self.is_terminated() || matches!(&*self.state, "stopping" | "stopped");
        let reason = self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        has_stopped.then(|| format!("it is {}{reason}", self.state))
    }
}

/// A part of the answer to `DescribeInstances`.
pub(crate) struct Page {
    pub instances: Vec<Described>,
    pub next: Option<String>,
}

fn parse(text: &str) -> Option<Document<'_>> {
    let mut depth = 0;
    for tag in text.split('<').skip(1) {
        // What merely looks closed, inside an attribute or a comment, must not count as closed.
        let is_plain = !tag.contains(['"', '\'']);
        match tag.as_bytes().first()? {
            b'!' => return None,
            b'?' if tag.contains("?>") => {}
            b'?' => return None,
            b'/' => depth -= 1,
            _ if is_plain && tag.split('>').next()?.ends_with('/') => {}
            _ => depth += 1,
        }
        (depth <= MOST_DEPTH).then_some(())?;
    }
    Document::parse(text).ok()
}

fn child<'a, 'i>(node: Node<'a, 'i>, name: &str) -> Option<Node<'a, 'i>> {
    node.children().find(|child| child.has_tag_name(name))
}

fn items<'a, 'i>(node: Node<'a, 'i>, set: &str) -> Vec<Node<'a, 'i>> {
    child(node, set).iter().flat_map(Node::children).filter(Node::is_element).collect()
}

/// The text at the end of a path of names, if there is any, made fit for a terminal.
fn text(node: Node<'_, '_>, path: &[&str]) -> Option<String> {
    let found = path.iter().try_fold(node, |node, name| child(node, name))?.text()?.trim();
    (!found.is_empty()).then(|| found.replace(char::is_control, " "))
}

fn described(node: Node<'_, '_>) -> Option<Described> {
    let tag = |key: &str| {
        let mut tags = items(node, "tagSet").into_iter();
        let found = tags.find(|tag| text(*tag, &["key"]).as_deref() == Some(key));
        found.and_then(|tag| text(tag, &["value"])).unwrap_or_default()
    };
    let address = |name: &str| text(node, &[name])?.parse().ok();
    let is_plain =
        |id: &String| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    Some(Described {
        id: text(node, &["instanceId"]).filter(is_plain)?,
        state: text(node, &["instanceState", "name"])?,
        reason: text(node, &["stateReason", "message"]),
        public: address("ipAddress").or_else(|| address("ipv6Address")),
        private: address("privateIpAddress"),
        run: tag(RUN_TAG),
        lease: tag(LEASE_TAG),
    })
}

/// Nothing if any of it cannot be read: an instance that was overlooked would be left running.
pub(crate) fn page(answer: &str) -> Option<Page> {
    let document = parse(answer)?;
    let root =
        Some(document.root_element()).filter(|it| it.has_tag_name("DescribeInstancesResponse"))?;
    let all = items(root, "reservationSet").into_iter().flat_map(|it| items(it, "instancesSet"));
    Some(Page {
        instances: all.map(described).collect::<Option<_>>()?,
        next: text(root, &["nextToken"]),
    })
}

/// The code and the message of a refusal.
pub(crate) fn error(answer: &str) -> Option<(String, String)> {
    let document = parse(answer)?;
    let error = document.descendants().find(|node| node.has_tag_name("Error"))?;
    let message = text(error, &["Message"]).unwrap_or_default();
    // Some servers quote the request that they expected, with its session token.
    let first = message.split("The Canonical String").next().unwrap_or_default();
    Some((text(error, &["Code"])?, first.trim().chars().take(300).collect()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PAGE: &str = include_str!("../../../../fuzz/seeds/ec2/instances");

    #[test]
    fn an_instance_has_its_own_addresses_and_tags_and_not_those_of_its_parts() {
        let Page { instances, next } = page(PAGE).unwrap();
        assert_eq!((instances.len(), next.as_deref()), (2, Some("more")));
        let [ours, other] = [&instances[0], &instances[1]];
        assert_eq!((ours.public, &*ours.lease), ("192.0.2.7".parse().ok(), "ecost-r-1"));
        assert_eq!((ours.private, ours.why_it_stopped()), ("10.0.0.7".parse().ok(), None));
        assert_eq!((other.public, &*other.lease, other.is_terminated()), (None, "", true));
        assert!(other.why_it_stopped().unwrap().contains("SpotInstanceTermination"));
    }

    #[test]
    fn what_is_no_listing_is_not_taken_for_an_empty_one() {
        let deep = "<a b='/>'>".repeat(100_000);
        for text in ["", "<html></html>", &PAGE.replace("i-0a", "-o Proxy"), &deep] {
            assert!(page(text).is_none());
        }
    }

    proptest! {
        #[test]
        fn an_answer_that_is_cut_short_is_refused(end in 0..PAGE.trim_end().len()) {
            prop_assert!(page(&PAGE[..end]).is_none());
        }
    }
}
