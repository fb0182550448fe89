//! Pools: a resource, or one of its slots.

use std::collections::HashMap;
use std::ops::Range;

use ecost_workflow::{Billing, Resource, Resources};

use super::Routes;

/// Nodes that are alike, and on offer for the same span of time. No task spans two pools.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub(crate) resource: usize,
    pub(crate) slot: Option<usize>,
    /// Its nodes, numbered across all pools.
    pub(crate) nodes: Range<usize>,
    /// The number of its resource's first node.
    pub(crate) origin: usize,
    /// How many of its nodes are not lost.
    pub(crate) alive: u32,
    pub(crate) opens: f64,
    pub(crate) closes: f64,
    pub(crate) zone: usize,
    /// Pools of one class have the same predicted costs.
    pub(crate) class: usize,
    pub(crate) speed: f64,
    pub(crate) cores: Option<u32>,
    pub(crate) memory: u64,
    pub(crate) disk: u64,
    pub(crate) gpus: u32,
    pub(crate) max_hosts: u32,
    pub(crate) max_seconds: f64,
    pub(crate) max_node_seconds: f64,
    pub(crate) wait: f64,
    /// Whether the costs may know a better wait.
    pub(crate) queued: bool,
    /// The price of a node-second.
    pub(crate) rate: f64,
    /// The price of using it at all.
    pub(crate) fee: f64,
    /// If its nodes are rented, this prices them in place of `rate`.
    pub(crate) billing: Option<Billing>,
}

impl Pool {
    fn new(index: usize, resource: &Resource, origin: usize, zone: usize, class: usize) -> Self {
        let billing = resource.billing();
        Self {
            resource: index,
            slot: None,
            nodes: origin..origin + resource.node_count() as usize,
            origin,
            alive: 0,
            opens: billing.map_or(0.0, |billing| billing.boot),
            closes: f64::INFINITY,
            zone,
            class,
            speed: resource.speed.unwrap_or(1.0),
            cores: resource.cores,
            memory: resource.memory.map_or(u64::MAX, |memory| memory.0),
            disk: resource.disk.map_or(u64::MAX, |disk| disk.0),
            gpus: resource.gpus.unwrap_or(0),
            // Instances share no folder, and cannot log in to each other.
            max_hosts: billing.map_or(resource.max_nodes.unwrap_or(u32::MAX), |_| 1),
            max_seconds: resource.max_time.map_or(f64::INFINITY, |time| time.0),
            max_node_seconds: resource.max_node_hours.map_or(f64::INFINITY, |hours| hours * 3600.0),
            wait: resource.wait.map_or(0.0, |wait| wait.0),
            queued: resource.queue_log.is_some() || resource.backend.is_batch(),
            rate: resource.price.unwrap_or(0.0) / 3600.0,
            fee: 0.0,
            billing,
        }
    }

    /// How many one-core tasks a node runs at once.
    pub(crate) fn lanes(&self) -> u32 {
        self.cores.unwrap_or(1)
    }
}

pub(super) fn of(all: &Resources, routes: &Routes) -> Vec<Pool> {
    let (mut pools, mut classes, mut next) = (Vec::new(), HashMap::new(), 0);
    for (index, resource) in all.resources.iter().enumerate() {
        let Resource { machine, backend, host, partition, speed, instance_type, .. } = resource;
        let key =
            (machine, backend, host, partition, instance_type, speed.unwrap_or(1.0).to_bits());
        let unseen = classes.len();
        let class = *classes.entry(key).or_insert(unseen);
        let whole = Pool::new(index, resource, next, routes.zone(index), class);
        // A slot is a reservation: it is paid for whole, and its nodes are had without a queue.
        for (number, slot) in resource.slots.iter().enumerate() {
            pools.push(Pool {
                slot: Some(number),
                nodes: next..next + slot.nodes as usize,
                opens: slot.start.0,
                closes: slot.start.0 + slot.duration.0,
                max_seconds: whole.max_seconds.min(slot.duration.0),
                wait: 0.0,
                queued: false,
                rate: 0.0,
                fee: slot.price.unwrap_or(whole.rate * f64::from(slot.nodes) * slot.duration.0),
                ..whole.clone()
            });
            next += slot.nodes as usize;
        }
        next = whole.nodes.end;
        pools.extend(resource.slots.is_empty().then_some(whole));
    }
    pools
}
