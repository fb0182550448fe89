//! Finding the earliest time at which several batch systems will all reserve what is wanted.
//!
//! No system says when it has room, but room comes only when a job or a reservation ends. So those
//! times are tried in order, each at every site, and what was got for a time that fails is given back.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use super::{Kind, Leases};
use crate::attempt::now;
use crate::batch::reserver::{Denial, Need, Purpose, Window};
use crate::connection::host::Host;
use crate::transport::files::Store;
use crate::work::Endpoint;

/// The most times that are tried for a first booking, and for an earlier one.
const MOST_TRIES: (usize, usize) = (64, 4);
/// A later start than this is left to the queue: the jobs ahead have no real limit.
const HORIZON: f64 = 14.0 * 86400.0;
/// The seconds that are added to an end, since the systems count whole ones.
const ROUNDING: f64 = 3.0;
/// A booking that begins within so many seconds stands, and its jobs are submitted.
pub(crate) const NOTICE: f64 = 30.0;

/// One reservation that is wanted.
#[derive(Clone)]
pub(crate) struct Wish {
    /// What its maker knows it by.
    pub key: usize,
    pub endpoint: Endpoint,
    pub need: Need,
    pub seconds: f64,
    /// How long the same would take to get from the queue.
    pub lead: f64,
}

/// A reservation that is released when this is dropped.
pub(crate) struct Reservation {
    pub name: String,
    leases: Leases,
}

impl Reservation {
    /// Releases it without waiting for that.
    pub(crate) fn release_soon(self) {
        std::thread::spawn(move || drop(self));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // After a failure the session's end tries again, and reports.
        let _ = self.leases.release(&self.name);
    }
}

/// Reservations with one start, by the keys of their wishes. Times are in seconds since 1970.
pub(crate) struct Booking {
    pub start: f64,
    pub reservations: HashMap<usize, Reservation>,
}

/// When a booking may begin, and when it must end.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub earliest: f64,
    pub latest: f64,
    pub end: f64,
}

struct Site {
    store: Store,
    /// The words that ask for each need so far.
    terms: BTreeMap<Need, Vec<String>>,
}

pub(crate) struct Negotiation {
    leases: Leases,
    sites: HashMap<Endpoint, Site>,
    wishes: Vec<Wish>,
    pub booking: Option<Booking>,
    /// The wishes that are left to the queue.
    pub denied: Vec<(Wish, Denial)>,
}

impl Negotiation {
    pub(crate) fn new(leases: &Leases) -> Self {
        let (sites, wishes, denied) = Default::default();
        Self { leases: leases.clone(), sites, wishes, booking: None, denied }
    }

    pub(crate) fn add(&mut self, host: &Host, wish: Wish) {
        let site = || Site { store: host.store(), terms: BTreeMap::new() };
        self.sites.entry(wish.endpoint.clone()).or_insert_with(site);
        self.wishes.push(wish);
    }

    /// Books the wishes of a gang from `earliest` on, or moves their booking forward if it can.
    pub(crate) fn improve(&mut self, mut earliest: f64) {
        if let Some(start) = self.booking.as_ref().map(|booking| booking.start) {
            let whole = Span { earliest, latest: start - NOTICE, end: f64::INFINITY };
            // The old booking may itself be in the way. Then one that lasts until the old one's start
            // is enough to start the jobs, which hold their cores from there on.
            let bridge = Span { latest: whole.latest.min(now() + 1.0), end: start - 1.0, ..whole };
            let mut find = |span| self.book(span, Purpose::Job, MOST_TRIES.1).ok().flatten();
            if let Some(better) = find(whole).or_else(|| find(bridge)) {
                self.booking = Some(better);
            }
            return;
        }
        while self.booking.is_none() && !self.wishes.is_empty() {
            let span = Span { earliest, latest: earliest + HORIZON, end: f64::INFINITY };
            match self.book(span, Purpose::Job, MOST_TRIES.0) {
                Ok(Some(booking)) => self.booking = Some(booking),
                Ok(None) => {
                    self.denied.extend(self.wishes.drain(..).map(|wish| (wish, Denial::Busy)))
                }
                Err((index, denial)) => {
                    let Wish { endpoint, need, .. } = self.wishes[index].clone();
                    let is_alike = |wish: &mut Wish| {
                        wish.endpoint == endpoint
                            && (wish.need == need || denial == Denial::Forbidden)
                    };
                    for wish in self.wishes.extract_if(.., is_alike) {
                        earliest = earliest.max(now() + wish.lead);
                        self.denied.push((wish, denial.clone()));
                    }
                }
            }
        }
    }

    /// Books the one wish of a slot.
    pub(crate) fn book_slot(&mut self, span: Span) -> Result<Reservation, Denial> {
        let booking = self.book(span, Purpose::Slot, MOST_TRIES.0).map_err(|(_, denial)| denial)?;
        booking.and_then(|booking| booking.reservations.into_values().next()).ok_or(Denial::Busy)
    }

    fn book(
        &mut self,
        span: Span,
        purpose: Purpose,
        tries: usize,
    ) -> Result<Option<Booking>, (usize, Denial)> {
        let count = self.wishes.len();
        let first = Vec::from_iter(Some(span.earliest).filter(|start| *start <= span.latest));
        let mut found =
            earliest(count, &first, |i, start| self.reserve(i, start, span.end, purpose))?;
        if found.is_none() && span.latest > span.earliest + ROUNDING {
            let later = thinned(self.ends(), span, tries);
            let purpose = if purpose == Purpose::Slot { Purpose::LateSlot } else { purpose };
            found = earliest(count, &later, |i, start| self.reserve(i, start, span.end, purpose))?;
        }
        Ok(found.map(|(start, made)| {
            let keyed = made.into_iter().map(|(index, it)| (self.wishes[index].key, it));
            Booking { start, reservations: keyed.collect() }
        }))
    }

    /// The times at which any of the sites may have more room.
    fn ends(&mut self) -> Vec<f64> {
        let of_site = |(endpoint, Site { store, .. }): (&Endpoint, &mut Site)| {
            let (queue, reserver) = endpoint.reserver()?;
            let (ends, now) = (reserver.ends(queue, &mut |words| store.run(words, &[])), now());
            Some(ends.into_iter().map(move |end| now + end + ROUNDING))
        };
        self.sites.iter_mut().filter_map(of_site).flatten().collect()
    }

    fn reserve(
        &mut self,
        index: usize,
        start: f64,
        end: f64,
        purpose: Purpose,
    ) -> Result<Reservation, Denial> {
        let wish = &self.wishes[index];
        let (queue, reserver) = wish.endpoint.reserver().ok_or(Denial::Forbidden)?;
        let Site { store, terms } = self.sites.get_mut(&wish.endpoint).ok_or(Denial::Forbidden)?;
        let mut run = |words: &[&str]| store.run(words, &[]);
        let terms = match terms.entry(wish.need.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(reserver.terms(queue, &mut run, &wish.need)?),
        };
        let (kind, end) =
            (Kind::Reservation(wish.endpoint.clone()), end.min(start.max(now()) + wish.seconds));
        let taken = self.leases.take(kind, end + NOTICE);
        let mut lease = taken.map_err(|error| Denial::Unfit(error.cause().to_owned()))?;
        let window = Window { start: start - now(), end: end - now(), purpose };
        let made = reserver.reserve(queue, &mut run, &lease.name, terms, window);
        match made {
            Ok(()) => self.leases.confirm(&mut lease),
            Err(Denial::Unanswered(_)) => {}
            Err(_) => self.leases.forget(&lease.name),
        }
        let reservation = Reservation { name: lease.name, leases: self.leases.clone() };
        made.map(|()| reservation)
    }
}

/// At most `most` of the `times` in `span`, in order: the first ones, and an even choice of the rest
/// that ends with the last.
fn thinned(mut times: Vec<f64>, span: Span, most: usize) -> Vec<f64> {
    times.retain(|time| span.earliest < *time && *time <= span.latest);
    times.sort_by(f64::total_cmp);
    times.dedup();
    if times.len() > most {
        let rest = times.split_off(most / 2);
        let count = most - times.len();
        times.extend((1..=count).map(|step| rest[step * rest.len() / count - 1]));
    }
    times
}

/// A start, and what each wish got for it.
type Agreement<T> = (f64, Vec<(usize, T)>);

/// The first of `starts` for which all `count` wishes are granted. Any denial but
/// [`Denial::Busy`] ends the search.
fn earliest<T>(
    count: usize,
    starts: &[f64],
    mut reserve: impl FnMut(usize, f64) -> Result<T, Denial>,
) -> Result<Option<Agreement<T>>, (usize, Denial)> {
    let mut turns = Vec::from_iter(0..count);
    for &start in starts {
        let ask = |(turn, index): (usize, &usize)| {
            reserve(*index, start).map(|made| (*index, made)).map_err(|denial| (turn, denial))
        };
        match turns.iter().enumerate().map(ask).collect() {
            Ok(made) => return Ok(Some((start, made))),
            // The busiest site is asked first, which spares the others.
            Err((turn, Denial::Busy)) => turns[..=turn].rotate_right(1),
            Err((turn, denial)) => return Err((turns[turn], denial)),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_first_time_that_suits_all_is_booked_and_nothing_else_is_kept(
            free in prop::collection::vec(prop::collection::vec(prop::bool::weighted(0.7), 12), 1..5),
            refusing in 0..20usize,
        ) {
            let (starts, held) = (Vec::from_iter((0..12).map(f64::from)), Rc::new(()));
            let found = earliest(free.len(), &starts, |site, start| match free[site][start as usize] {
                _ if site == refusing => Err(Denial::Forbidden),
                true => Ok(held.clone()),
                false => Err(Denial::Busy),
            });
            let first = starts.iter().find(|start| free.iter().all(|site| site[**start as usize]));
            match &found {
                Ok(Some((start, made))) => {
                    prop_assert!(Some(start) == first && refusing >= free.len());
                    prop_assert!((0..free.len()).all(|site| made.iter().any(|(own, _)| *own == site)));
                }
                Ok(None) => prop_assert_eq!(first, None),
                Err((site, _)) => prop_assert_eq!(*site, refusing),
            }
            let kept = if matches!(found, Ok(Some(_))) { free.len() } else { 0 };
            prop_assert_eq!(Rc::strong_count(&held), 1 + kept);
        }

        #[test]
        fn thinning_keeps_the_first_time_and_the_last(
            times in prop::collection::vec(0..300u32, 0..200),
            most in 2..70usize,
        ) {
            let span = Span { earliest: 10.0, latest: 250.0, end: f64::INFINITY };
            let kept = thinned(times.iter().copied().map(f64::from).collect(), span, most);
            let within = || times.iter().copied().filter(|time| (11..=250).contains(time));
            prop_assert!(kept.len() <= most && kept.is_sorted_by(|a, b| a < b));
            prop_assert_eq!(kept.first().copied(), within().min().map(f64::from));
            prop_assert_eq!(kept.last().copied(), within().max().map(f64::from));
        }
    }
}
