//! Sets of CPUs or NUMA nodes, in the kernel's list syntax: `0-3,8`.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};
use std::str::FromStr;

use crate::{CpuId, NumaId};

/// The highest id that a list may name. Linux stops at 8,191 CPUs.
pub(crate) const MAX_ID: u32 = 65_535;

/// A set of CPUs.
pub type CpuSet = IdSet<CpuId>;

/// A set of NUMA nodes.
pub type NumaSet = IdSet<NumaId>;

/// A set of small ids. `&a | &b`, `&a & &b` and `&a - &b` make new sets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct IdSet<T> {
    /// One bit for each id. The last word is never 0, so equal sets have equal words.
    words: Vec<u64>,
    id: PhantomData<T>,
}

impl<T> Default for IdSet<T> {
    fn default() -> Self {
        Self {
            words: Vec::new(),
            id: PhantomData,
        }
    }
}

impl<T: Copy + From<u32> + Into<u32>> IdSet<T> {
    /// The empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one id.
    pub fn insert(&mut self, id: T) {
        let (word, bit) = position(id.into());
        if self.words.len() <= word {
            self.words.resize(word + 1, 0);
        }
        self.words[word] |= bit;
    }

    /// Whether `id` is in the set.
    pub fn contains(&self, id: T) -> bool {
        let (word, bit) = position(id.into());
        self.word(word) & bit != 0
    }

    /// How many ids the set has.
    pub fn len(&self) -> usize {
        self.words
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum()
    }

    /// Whether the set has no id.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The lowest id.
    pub fn first(&self) -> Option<T> {
        self.iter().next()
    }

    /// The ids, rising.
    pub fn iter(&self) -> impl Iterator<Item = T> + '_ {
        self.words
            .iter()
            .zip((0..).step_by(64))
            .flat_map(|(&word, base): (_, u32)| {
                let rests =
                    std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
                rests
                    .take_while(|rest| *rest != 0)
                    .map(move |rest| T::from(base + rest.trailing_zeros()))
            })
    }

    /// Whether every id is in `other` too.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.words
            .iter()
            .enumerate()
            .all(|(index, word)| word & !other.word(index) == 0)
    }

    /// Whether no id is in `other` too.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.words
            .iter()
            .zip(&other.words)
            .all(|(ours, theirs)| ours & theirs == 0)
    }

    /// Fills whole words, so that a long list of wide ranges parses quickly.
    fn insert_range(&mut self, first: u32, last: u32) {
        self.insert(T::from(last));
        let ((first_word, first_bit), (last_word, last_bit)) = (position(first), position(last));
        for index in first_word..=last_word {
            let from = if index == first_word {
                !(first_bit - 1)
            } else {
                u64::MAX
            };
            let to = if index == last_word {
                last_bit | (last_bit - 1)
            } else {
                u64::MAX
            };
            self.words[index] |= from & to;
        }
    }

    fn word(&self, index: usize) -> u64 {
        self.words.get(index).copied().unwrap_or(0)
    }

    fn combine(&self, other: &Self, bits: impl Fn(u64, u64) -> u64) -> Self {
        let length = self.words.len().max(other.words.len());
        let mut words: Vec<u64> = (0..length)
            .map(|index| bits(self.word(index), other.word(index)))
            .collect();
        while words.last() == Some(&0) {
            words.pop();
        }
        Self {
            words,
            id: PhantomData,
        }
    }
}

fn position(id: u32) -> (usize, u64) {
    (id as usize / 64, 1 << (id % 64))
}

impl<T: Copy + From<u32> + Into<u32>> BitOr for &IdSet<T> {
    type Output = IdSet<T>;

    fn bitor(self, other: Self) -> IdSet<T> {
        self.combine(other, |ours, theirs| ours | theirs)
    }
}

impl<T: Copy + From<u32> + Into<u32>> BitOrAssign<&Self> for IdSet<T> {
    fn bitor_assign(&mut self, other: &Self) {
        *self = &*self | other;
    }
}

impl<T: Copy + From<u32> + Into<u32>> BitAnd for &IdSet<T> {
    type Output = IdSet<T>;

    fn bitand(self, other: Self) -> IdSet<T> {
        self.combine(other, |ours, theirs| ours & theirs)
    }
}

impl<T: Copy + From<u32> + Into<u32>> Sub for &IdSet<T> {
    type Output = IdSet<T>;

    fn sub(self, other: Self) -> IdSet<T> {
        self.combine(other, |ours, theirs| ours & !theirs)
    }
}

impl<T: Copy + From<u32> + Into<u32>> Extend<T> for IdSet<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, ids: I) {
        ids.into_iter().for_each(|id| self.insert(id));
    }
}

impl<T: Copy + From<u32> + Into<u32>> FromIterator<T> for IdSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        let mut set = Self::new();
        set.extend(ids);
        set
    }
}

impl<T: Copy + From<u32> + Into<u32>> fmt::Display for IdSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut runs = Vec::new();
        let mut ids = self.iter().map(Into::into).peekable();
        while let Some(first) = ids.next() {
            let mut last: u32 = first;
            while let Some(next) = ids.next_if(|next| next - 1 == last) {
                last = next;
            }
            runs.push(if last == first {
                first.to_string()
            } else {
                format!("{first}-{last}")
            });
        }
        f.pad(&runs.join(","))
    }
}

impl<T: Copy + From<u32> + Into<u32>> fmt::Debug for IdSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

/// Text that is not a list of ids.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an id or a rising range such as 4-7, with ids up to {MAX_ID}")]
pub struct ParseListError(String);

impl<T: Copy + From<u32> + Into<u32>> FromStr for IdSet<T> {
    type Err = ParseListError;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let id = |text: &str| text.trim().parse::<u32>().ok().filter(|id| *id <= MAX_ID);
        let mut set = Self::new();
        if list.trim().is_empty() {
            return Ok(set);
        }
        for item in list.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (id(first), id(last)) {
                (Some(first), Some(last)) if first <= last => set.insert_range(first, last),
                _ => return Err(ParseListError(item.trim().chars().take(40).collect())),
            }
        }
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::fixture::seeded;

    fn set(ids: &BTreeSet<u32>) -> IdSet<u32> {
        ids.iter().copied().collect()
    }

    fn ids() -> impl Strategy<Value = BTreeSet<u32>> {
        (1u32..200)
            .prop_flat_map(|end| prop::collection::vec(0..end, 0..120))
            .prop_map(BTreeSet::from_iter)
    }

    #[test]
    fn lists_are_printed_in_their_shortest_form() {
        for (list, shortest) in [
            ("", ""),
            (" 8, 0-3 ,2\n", "0-3,8"),
            ("63,64", "63-64"),
            ("65535", "65535"),
        ] {
            assert_eq!(list.parse::<CpuSet>().unwrap().to_string(), shortest);
        }
    }

    #[test]
    fn a_bad_list_names_its_bad_item() {
        for item in ["7-3", "x", "-1", "1-", "1-2-3", "65536", "0-4294967295", ""] {
            let error = format!("0,{item}").parse::<CpuSet>().unwrap_err();
            assert!(
                error.to_string().starts_with(&format!("{item:?} is not")),
                "{error}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn it_behaves_as_an_ordered_set(a in ids(), b in ids(), id in 0u32..300) {
            let (ours, theirs) = (set(&a), set(&b));
            prop_assert!(ours.iter().eq(a.iter().copied()));
            prop_assert_eq!((ours.len(), ours.is_empty(), ours.first()), (a.len(), a.is_empty(), a.first().copied()));
            prop_assert_eq!(ours.contains(id), a.contains(&id));
            prop_assert_eq!(&ours | &theirs, set(&(&a | &b)));
            prop_assert_eq!(&ours & &theirs, set(&(&a & &b)));
            prop_assert_eq!(&ours - &theirs, set(&(&a - &b)));
            prop_assert_eq!(ours.is_subset(&theirs), a.is_subset(&b));
            prop_assert_eq!(ours.is_disjoint(&theirs), a.is_disjoint(&b));
        }

        #[test]
        fn what_is_printed_parses_back(ids in ids()) {
            prop_assert_eq!(set(&ids).to_string().parse(), Ok(set(&ids)));
        }

        #[test]
        fn a_range_has_exactly_its_ids(first in 0u32..200, more in 0u32..200) {
            let last = first + more;
            prop_assert_eq!(format!("{first}-{last}").parse::<IdSet<u32>>(), Ok((first..=last).collect()));
        }
    }
}
