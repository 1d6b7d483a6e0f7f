//! Choosing a number of CPUs from a zone's free ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use numaloom_topology::{CacheId, CpuSet, PackageId};

/// How a claim would like its CPUs laid out. It never decides whether they can be had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Whole cores first, then one cache, then the least fragmentation.
    #[default]
    Pack,
    /// As many cores, and then as many caches, as there are.
    Spread,
}

/// A last-level cache. Where the kernel describes none, the socket stands in for it.
type Cache = (Option<CacheId>, Option<PackageId>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Core {
    pub(crate) free: CpuSet,
    /// How many online threads it has, free or not.
    pub(crate) threads: usize,
    pub(crate) cache: Cache,
}

impl Core {
    pub(crate) fn is_whole(&self) -> bool {
        self.free.len() == self.threads
    }
}

/// Chooses `count` CPUs, or `None` if too few are free. Cores are handed out in units of `step` threads.
pub(crate) fn choose(
    cores: &[Core],
    count: usize,
    step: usize,
    strategy: Strategy,
) -> Option<CpuSet> {
    let cores: Vec<&Core> = cores.iter().filter(|core| !core.free.is_empty()).collect();
    if free_in(&cores) < count || !count.is_multiple_of(step) {
        return None;
    }
    match strategy {
        Strategy::Pack => pack(cores, count),
        Strategy::Spread => spread(&cores, count, step),
    }
}

fn free_in(cores: &[&Core]) -> usize {
    cores.iter().map(|core| core.free.len()).sum()
}

fn pack(mut cores: Vec<&Core>, mut count: usize) -> Option<CpuSet> {
    let mut chosen = CpuSet::new();
    while count > 0 {
        let mut caches: BTreeMap<Cache, Vec<&Core>> = BTreeMap::new();
        for core in &cores {
            caches.entry(core.cache).or_default().push(core);
        }
        let most_whole = Fill::of(&cores, count).whole.len();
        let fills: Vec<_> = caches
            .values()
            .map(|cache| (Fill::of(cache, count), free_in(cache)))
            .collect();

        // The tightest cache that holds the rest, and costs no whole core, leaves the roomy ones for large claims.
        let fitting = fills
            .iter()
            .filter(|(fill, free)| *free >= count && fill.whole.len() >= most_whole);
        if let Some((fill, _)) = fitting.min_by_key(|(fill, free)| (fill.breaks_a_core, *free)) {
            return Some(&chosen | &(&fill.whole | &fill.loose));
        }

        // None does, so the fewest caches are spanned by emptying the roomiest.
        let (fill, _) = fills
            .iter()
            .min_by_key(|(fill, free)| Reverse((fill.whole.len(), *free)))?;
        let taken = if fill.whole.is_empty() {
            &fill.loose
        } else {
            &fill.whole
        };
        count -= taken.len();
        chosen |= taken;
        cores.retain(|core| core.free.is_disjoint(taken));
    }
    Some(chosen)
}

/// Up to a number of CPUs from some cores: whole cores, then the threads that others have left.
struct Fill {
    whole: CpuSet,
    loose: CpuSet,
    breaks_a_core: bool,
}

impl Fill {
    fn of(cores: &[&Core], mut count: usize) -> Self {
        let mut fill = Self {
            whole: CpuSet::new(),
            loose: CpuSet::new(),
            breaks_a_core: false,
        };
        let (mut whole, mut broken): (Vec<&Core>, Vec<&Core>) =
            cores.iter().partition(|core| core.is_whole());
        whole.sort_by_key(|core| Reverse(core.threads));
        let mut spare = None;
        for core in whole {
            if core.threads <= count {
                count -= core.threads;
                fill.whole.extend(core.free.iter());
            } else if spare.is_none() {
                spare = Some(core);
            }
        }

        if let Some(core) = spare.filter(|_| free_in(&broken) < count) {
            fill.loose.extend(core.free.iter().take(count));
            fill.breaks_a_core = true;
            return fill;
        }
        // The tightest core that holds the rest; failing that, the roomiest ones.
        broken.sort_by_key(|core| (core.free.len() < count, core.free.len().abs_diff(count)));
        fill.loose
            .extend(broken.iter().flat_map(|core| core.free.iter()).take(count));
        fill
    }
}

fn spread(cores: &[&Core], count: usize, step: usize) -> Option<CpuSet> {
    let mut chosen = CpuSet::new();
    let mut from_core = vec![0; cores.len()];
    let mut from_cache: BTreeMap<Cache, usize> = BTreeMap::new();
    for _ in 0..count / step {
        let open = cores
            .iter()
            .enumerate()
            .filter(|(index, core)| from_core[*index] + step <= core.free.len());
        let (index, core) = open.min_by_key(|(index, core)| {
            (
                from_core[*index],
                from_cache.get(&core.cache).copied().unwrap_or(0),
                !core.is_whole(),
            )
        })?;
        chosen.extend(core.free.iter().skip(from_core[index]).take(step));
        from_core[index] += step;
        *from_cache.entry(core.cache).or_default() += step;
    }
    Some(chosen)
}
