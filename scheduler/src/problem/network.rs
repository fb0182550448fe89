//! Transfer times between nodes.

use std::collections::HashMap;

use ecost_units::{Bandwidth, Seconds};
use ecost_workflow::{Network, Resources};

/// A path for data.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) latency: f64,
    pub(crate) bandwidth: f64,
}

impl Route {
    fn new(bandwidth: Option<Bandwidth>, latency: Option<Seconds>, default: Network) -> Self {
        Self {
            latency: latency.or(default.latency).map_or(0.0, |latency| latency.0),
            bandwidth: bandwidth.or(default.bandwidth).map_or(f64::INFINITY, |rate| rate.0),
        }
    }

    pub(crate) fn seconds(self, bytes: f64) -> f64 {
        self.latency + bytes / self.bandwidth
    }
}

/// The routes between zones. Zone 0 holds every resource that uses only the default network, so a
/// thousand of them cost no more than one; any other resource is a zone.
#[derive(Debug)]
pub(crate) struct Routes {
    default: Route,
    zone_of: Vec<usize>,
    /// For each zone, the zones that it has a route of its own to, in order.
    special: Vec<Vec<(usize, Route)>>,
}

impl Routes {
    pub(super) fn new(all: &Resources) -> Self {
        let mut routes = Self {
            default: Route::new(None, None, all.network),
            zone_of: vec![0; all.resources.len()],
            special: vec![Vec::new()],
        };
        let mut indices = HashMap::new();
        for (index, resource) in all.resources.iter().enumerate() {
            indices.insert(&resource.name, index);
            if resource.node_count() > 1 && (resource.bandwidth, resource.latency) != (None, None) {
                routes.join(
                    index,
                    index,
                    Route::new(resource.bandwidth, resource.latency, all.network),
                );
            }
        }
        for link in &all.links {
            let [a, b] = link.between.each_ref().map(|name| indices[name]);
            let route = Route::new(link.bandwidth, link.latency, all.network);
            routes.join(a, b, route);
            routes.join(b, a, route);
        }
        routes.special.iter_mut().for_each(|list| list.sort_by_key(|(zone, _)| *zone));
        routes
    }

    fn join(&mut self, from: usize, to: usize, route: Route) {
        for resource in [from, to] {
            if self.zone_of[resource] == 0 {
                self.zone_of[resource] = self.special.len();
                self.special.push(Vec::new());
            }
        }
        self.special[self.zone_of[from]].push((self.zone_of[to], route));
    }

    pub(crate) fn zone(&self, resource: usize) -> usize {
        self.zone_of[resource]
    }

    pub(crate) fn zones(&self) -> usize {
        self.special.len()
    }

    /// The route between two different nodes in these zones.
    #[inline]
    pub(crate) fn between(&self, from: usize, to: usize) -> Route {
        if from == 0 {
            return self.default;
        }
        let special = &self.special[from];
        special.binary_search_by_key(&to, |(zone, _)| *zone).map_or(self.default, |i| special[i].1)
    }
}
