//! Gathers basic blocks into loops: busy neighbours that grow alike.

use std::collections::BTreeMap;

use ecost_model::{Formula, Loop, Place};
use ecost_profile::{Block, Profile, Site};
use ecost_units::significant;
use rayon::prelude::*;

use crate::Traced;
use crate::curve::Style;
use crate::growth::{Kind, Trend, add};

/// A block is busy from this share of the instructions.
const BUSY_SHARE: f64 = 2e-4;
/// The most loops with a place of their own. The rest is pooled by its kind of growth.
const MOST_LOOPS: usize = 40;
/// Busy blocks this near, in one function, are one loop.
const NEIGHBOURING_BYTES: u64 = 400;

/// What some blocks did, run by run.
#[derive(Clone, Default)]
struct Counts {
    instructions: Vec<f64>,
    flops: Vec<f64>,
    cycles: Vec<f64>,
    chained: Vec<f64>,
    restarts: Vec<f64>,
    mispredicted: Vec<f64>,
}

impl Counts {
    fn zero(runs: usize) -> Self {
        let zeros = vec![0.0; runs];
        Self {
            instructions: zeros.clone(),
            flops: zeros.clone(),
            cycles: zeros.clone(),
            chained: zeros.clone(),
            restarts: zeros.clone(),
            mispredicted: zeros,
        }
    }

    fn record(&mut self, run: usize, block: &Block) {
        self.instructions[run] += block.instructions as f64;
        self.flops[run] += block.flops as f64;
        self.cycles[run] += block.cycles as f64;
        self.chained[run] += block.chained as f64;
        self.restarts[run] += block.restarts as f64;
        self.mispredicted[run] += block.mispredicted as f64;
    }

    fn absorb(&mut self, other: &Self) {
        add(&mut self.instructions, &other.instructions);
        add(&mut self.flops, &other.flops);
        add(&mut self.cycles, &other.cycles);
        add(&mut self.chained, &other.chained);
        add(&mut self.restarts, &other.restarts);
        add(&mut self.mispredicted, &other.mispredicted);
    }
}

/// A module, and an offset in it.
type Address = (u32, u64);

struct Gathered {
    kind: Kind,
    /// Its first and last blocks and its busiest; `None` for a pool.
    span: Option<Span>,
    counts: Counts,
    outlook: f64,
}

struct Span {
    first: Address,
    last: Address,
    busiest: (f64, u32),
}

pub(crate) struct Loops(Vec<Gathered>);

fn address(site: &Site) -> Address {
    (site.module, site.offset)
}

impl Loops {
    pub(crate) fn find(traced: &Traced, trend: &Trend) -> Self {
        let sites = &traced.profile.sites;
        let mut blocks: BTreeMap<(Address, u32), Counts> = BTreeMap::new();
        for (run, (_, trace)) in traced.runs.iter().enumerate() {
            for block in &trace.blocks {
                let key = (address(&sites[block.site as usize]), block.site);
                blocks
                    .entry(key)
                    .or_insert_with(|| Counts::zero(traced.runs.len()))
                    .record(run, block);
            }
        }
        let total: f64 = blocks.values().map(|counts| trend.outlook(&counts.instructions)).sum();
        let mut loops: Vec<Gathered> = Vec::new();
        let mut rest = Vec::new();
        for ((at, site), counts) in blocks {
            let (kind, outlook) =
                (trend.kind(&counts.instructions), trend.outlook(&counts.instructions));
            let span = Some(Span { first: at, last: at, busiest: (outlook, site) });
            let block = Gathered { kind, span, counts, outlook };
            if outlook < BUSY_SHARE * total || kind == Kind::Erratic {
                rest.push(block);
            } else if let Some(near) =
                loops.iter_mut().rev().find(|near| near.adjoins(&block, sites))
            {
                near.absorb(block);
            } else {
                loops.push(block);
            }
        }
        loops.sort_by(|a, b| b.outlook.total_cmp(&a.outlook));
        rest.extend(loops.split_off(loops.len().min(MOST_LOOPS)));
        let mut pools: BTreeMap<Kind, Gathered> = BTreeMap::new();
        let pool = |kind| Gathered {
            kind,
            span: None,
            counts: Counts::zero(traced.runs.len()),
            outlook: 0.0,
        };
        pools.insert(Kind::Erratic, pool(Kind::Erratic));
        for code in rest {
            pools.entry(code.kind).or_insert_with(|| pool(code.kind)).absorb(code);
        }
        Self(loops.into_iter().chain(pools.into_values()).collect())
    }

    /// The loop of a reference: the nearest one around it that grows most like it, or else a pool.
    pub(crate) fn around(&self, site: &Site, kind: Kind) -> usize {
        let at = address(site);
        let unlike = |code: &Gathered| match (code.kind, kind) {
            (Kind::Steady(own), Kind::Steady(other)) => own.abs_diff(other),
            (own, other) => {
                if own == other {
                    0
                } else {
                    u8::MAX
                }
            }
        };
        let enclosing = self.0.iter().enumerate().filter_map(|(index, code)| {
            let span = code.span.as_ref()?;
            let inside =
                span.first <= at && at <= (span.last.0, span.last.1 + 4 * NEIGHBOURING_BYTES);
            (inside && unlike(code) <= 1)
                .then(|| ((unlike(code), at.1.saturating_sub(span.last.1)), index))
        });
        enclosing.min().map_or_else(|| self.pool(kind), |(_, index)| index)
    }

    /// The pool for code of one kind.
    pub(crate) fn pool(&self, kind: Kind) -> usize {
        let pool = self.0.iter().position(|code| code.span.is_none() && code.kind == kind);
        pool.unwrap_or(self.0.len() - 1)
    }

    /// Where a loop stands.
    pub(crate) fn place(&self, index: usize, profile: &Profile) -> Place {
        self.0[index]
            .span
            .as_ref()
            .map(|span| Place::of_site(profile, span.busiest.1))
            .unwrap_or_default()
    }

    pub(crate) fn fit(&self, traced: &Traced) -> Vec<Loop> {
        let fit = |(index, code): (usize, &Gathered)| {
            let counts = &code.counts;
            let instructions = traced.fitter.formula(&counts.instructions, Style::COUNT);
            let busiest = counts.instructions.iter().rposition(|count| *count > 0.0).unwrap_or(0);
            let rate = |of: &[f64]| of[busiest] / counts.instructions[busiest].max(1.0);
            Loop {
                place: self.place(index, traced.profile),
                flops: traced.fitter.formula(&counts.flops, Style::COUNT),
                // A profile that counted no cycles is taken to start two instructions in each.
                cycles_per_instruction: significant(
                    Some(rate(&counts.cycles)).filter(|c| *c > 0.0).unwrap_or(0.5),
                    4,
                ),
                chained_per_instruction: significant(rate(&counts.chained), 4),
                restarts: traced.fitter.formula(&counts.restarts, Style::COUNT).rounded(4),
                mispredicted: mispredictions(
                    traced,
                    counts,
                    instructions.clone().scaled(rate(&counts.mispredicted)),
                ),
                instructions,
            }
        };
        self.0.par_iter().enumerate().map(fit).collect()
    }
}

/// Mispredictions are simulated on samples, so their own formula is only used where it is clear, and
/// where they grow rarer, as the ends of loops do. Otherwise they keep the rate of the largest run.
fn mispredictions(traced: &Traced, counts: &Counts, at_last_rate: Formula) -> Formula {
    const CLEAR: f64 = 0.03;
    const RARER: f64 = 0.9;
    let rate = |run: usize| counts.mispredicted[run] / counts.instructions[run].max(1.0);
    let is_falling = rate(traced.runs.len() - 1) < RARER * rate((traced.runs.len() - 1) / 2);
    let fit = is_falling.then(|| traced.fitter.fit(&counts.mispredicted, Style::NOISY));
    fit.filter(|fit| fit.error < CLEAR).map_or(at_last_rate, |fit| fit.formula).rounded(4)
}

impl Gathered {
    /// Whether `block`, which stands after this loop, continues it.
    fn adjoins(&self, block: &Self, sites: &[Site]) -> bool {
        let Some((own, next)) = self.span.as_ref().zip(block.span.as_ref()) else { return false };
        let function = |span: &Span| &sites[span.busiest.1 as usize].function;
        self.kind == block.kind
            && own.last.0 == next.first.0
            && next.first.1 - own.last.1 <= NEIGHBOURING_BYTES
            && function(own) == function(next)
    }

    fn absorb(&mut self, other: Self) {
        self.counts.absorb(&other.counts);
        self.outlook += other.outlook;
        if let Some((own, next)) = self.span.as_mut().zip(other.span) {
            own.last = next.last;
            if next.busiest.0 > own.busiest.0 {
                own.busiest = next.busiest;
            }
        }
    }
}
