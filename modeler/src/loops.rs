//! Gathers basic blocks into loops: busy neighbours that grow alike.

use std::collections::BTreeMap;

use ecost_model::{Formula, Loop, Place};
use ecost_profile::{Block, Profile, Site};
use ecost_units::significant;
use rayon::prelude::*;

use crate::Traced;
use crate::curve::Style;
use crate::growth::{Kind, Trend};

/// A block is busy from this share of the instructions.
const BUSY_SHARE: f64 = 2e-4;
/// The most loops with a place of their own. The rest is pooled by its kind of growth.
const MOST_LOOPS: usize = 40;
/// Busy blocks this near, in one function, are one loop.
const NEIGHBOURING_BYTES: u64 = 400;

/// Blocks, each with the index of its run.
type Blocks<'a> = Vec<(usize, &'a Block)>;

/// The sum of one `count` of the blocks, run by run.
fn sums(traced: &Traced, blocks: &Blocks, count: fn(&Block) -> u64) -> Vec<f64> {
    let mut sums = vec![0.0; traced.runs.len()];
    blocks.iter().for_each(|(run, block)| sums[*run] += count(block) as f64);
    sums
}

/// A module, and an offset in it.
type Address = (u32, u64);

struct Gathered<'a> {
    kind: Kind,
    /// Its first and last blocks and its busiest; `None` for a pool.
    span: Option<Span>,
    blocks: Blocks<'a>,
    outlook: f64,
}

struct Span {
    first: Address,
    last: Address,
    busiest: (f64, u32),
}

pub(crate) struct Loops<'a>(Vec<Gathered<'a>>);

fn address(site: &Site) -> Address {
    (site.module, site.offset)
}

impl<'a> Loops<'a> {
    pub(crate) fn find(traced: &Traced<'a>, trend: &Trend) -> Self {
        let sites = &traced.profile.sites;
        let mut by_site: BTreeMap<(Address, u32), Blocks> = BTreeMap::new();
        for (run, (_, trace)) in traced.runs.iter().enumerate() {
            for block in &trace.blocks {
                let key = (address(&sites[block.site as usize]), block.site);
                by_site.entry(key).or_default().push((run, block));
            }
        }
        let instructions = |blocks: &Blocks| sums(traced, blocks, |block| block.instructions);
        let total: f64 = by_site.values().map(|blocks| trend.outlook(&instructions(blocks))).sum();
        let mut loops: Vec<Gathered> = Vec::new();
        let mut rest = Vec::new();
        for ((at, site), blocks) in by_site {
            let counts = instructions(&blocks);
            let (kind, outlook) = (trend.kind(&counts), trend.outlook(&counts));
            let span = Some(Span { first: at, last: at, busiest: (outlook, site) });
            let block = Gathered { kind, span, blocks, outlook };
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
        let pool = |kind| Gathered { kind, span: None, blocks: Vec::new(), outlook: 0.0 };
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
            (Kind::Erratic, Kind::Erratic) => 0,
            _ => u8::MAX,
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
        let span = self.0[index].span.as_ref();
        span.map(|span| Place::of_site(profile, span.busiest.1)).unwrap_or_default()
    }

    pub(crate) fn fit(&self, traced: &Traced) -> Vec<Loop> {
        let fit = |(index, code): (usize, &Gathered)| {
            let sums = |count: fn(&Block) -> u64| sums(traced, &code.blocks, count);
            let formula = |counts: &[f64]| traced.fitter.formula(counts, Style::COUNT);
            let (executed, missed) =
                (sums(|block| block.instructions), sums(|block| block.mispredicted));
            let busiest = executed.iter().rposition(|count| *count > 0.0).unwrap_or(0);
            let rate = |of: &[f64]| of[busiest] / executed[busiest].max(1.0);
            let instructions = formula(&executed);
            let at_last_rate = instructions.clone().scaled(rate(&missed));
            let cycles = rate(&sums(|block| block.cycles));
            Loop {
                place: self.place(index, traced.profile),
                flops: formula(&sums(|block| block.flops)),
                // A profile that counted no cycles is taken to start two instructions in each.
                cycles_per_instruction: if cycles > 0.0 { significant(cycles, 4) } else { 0.5 },
                chained_per_instruction: significant(rate(&sums(|block| block.chained)), 4),
                restarts: formula(&sums(|block| block.restarts)).rounded(4),
                mispredicted: mispredictions(traced, &missed, &executed, at_last_rate),
                instructions,
            }
        };
        self.0.par_iter().enumerate().map(fit).collect()
    }
}

/// Mispredictions are simulated on samples, so their own formula is only used where it is clear, and
/// where they grow rarer, as the ends of loops do. Otherwise they keep the rate of the largest run.
fn mispredictions(
    traced: &Traced,
    missed: &[f64],
    executed: &[f64],
    at_last_rate: Formula,
) -> Formula {
    const CLEAR: f64 = 0.03;
    const RARER: f64 = 0.9;
    let rate = |run: usize| missed[run] / executed[run].max(1.0);
    let is_falling = rate(traced.runs.len() - 1) < RARER * rate((traced.runs.len() - 1) / 2);
    let fit = is_falling.then(|| traced.fitter.fit(missed, Style::NOISY));
    fit.filter(|fit| fit.error < CLEAR).map_or(at_last_rate, |fit| fit.formula).rounded(4)
}

impl Gathered<'_> {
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
        self.blocks.extend(other.blocks);
        self.outlook += other.outlook;
        if let Some((own, next)) = self.span.as_mut().zip(other.span) {
            own.last = next.last;
            if next.busiest.0 > own.busiest.0 {
                own.busiest = next.busiest;
            }
        }
    }
}
