//! Joins the halves of deferred ranges: a push and a pop, or a start and an end, that are submitted
//! apart.
//!
//! It allocates, so the recorder only writes the halves down, and its converter uses this.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// Which half of a range a deferred event is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    /// It opens a range on the stack of its track.
    Push,
    /// It closes the range that was pushed last before its time.
    Pop {
        /// A batch has only pops, so the order of calls says nothing of equal times.
        is_in_batch: bool,
    },
    /// It starts the range with this id.
    Start(u64),
    /// It ends the range with this id.
    End(u64),
    /// It stands in for a push whose time could not be converted, so that the right pop is used up.
    /// The push itself has been delivered as a mark.
    LostPush,
    /// The same for a pop.
    LostPop,
}

impl Half {
    /// Whether it is the second half.
    pub fn is_closing(self) -> bool {
        matches!(self, Self::Pop { .. } | Self::End(_) | Self::LostPop)
    }

    /// Whether it only stands in for a half that has no time.
    pub fn is_lost(self) -> bool {
        matches!(self, Self::LostPush | Self::LostPop)
    }
}

/// What came of adding a half.
#[derive(Debug, PartialEq)]
pub enum Joined<T> {
    /// It waits for the other half, or there is nothing to show.
    Waiting,
    /// The opening and the closing.
    Range(T, T),
    /// This half will never have another: a pop with no push, or one whose id has been used again.
    Stray(T),
    /// This half's other has no time, so the two give no range.
    Untimed(T),
}

/// The halves that wait. `S` tells stacks apart, and `T` is what is kept of a half.
pub struct Halves<S, T> {
    /// Each stack's pushes, by their times and then in the order of their coming. A lost one is
    /// `None`.
    stacks: HashMap<S, BTreeMap<(u64, u64), Option<T>>>,
    pushes: u64,
    /// By domain and id, with whether it is an end.
    by_id: HashMap<(u64, u64), (bool, T)>,
}

impl<S, T> Default for Halves<S, T> {
    fn default() -> Self {
        Self {
            stacks: HashMap::new(),
            pushes: 0,
            by_id: HashMap::new(),
        }
    }
}

impl<S: Hash + Eq, T> Halves<S, T> {
    /// Ids are unique within a `domain`.
    pub fn add(&mut self, half: Half, domain: u64, stack: S, time: u64, kept: T) -> Joined<T> {
        match half {
            Half::Push | Half::LostPush => {
                self.pushes += 1;
                let pushes = self.stacks.entry(stack).or_default();
                if half.is_lost() {
                    // All that is known is that it lies inside those that came before it.
                    let latest = pushes.last_key_value().map_or(0, |(key, _)| key.0);
                    pushes.insert((latest, self.pushes), None);
                } else {
                    pushes.insert((time, self.pushes), Some(kept));
                }
                Joined::Waiting
            }
            Half::Pop { is_in_batch } => match self.pop(&stack, time, is_in_batch) {
                Some(Some(push)) => Joined::Range(push, kept),
                Some(None) => Joined::Untimed(kept),
                None => Joined::Stray(kept),
            },
            Half::LostPop => {
                let push = self.pop(&stack, u64::MAX, false).flatten();
                push.map_or(Joined::Waiting, Joined::Untimed)
            }
            Half::Start(id) | Half::End(id) => {
                match (self.by_id.remove(&(domain, id)), half.is_closing()) {
                    (Some((false, start)), true) => Joined::Range(start, kept),
                    (Some((true, end)), false) => Joined::Range(kept, end),
                    (earlier, is_end) => {
                        self.by_id.insert((domain, id), (is_end, kept));
                        earlier.map_or(Joined::Waiting, |(_, earlier)| Joined::Stray(earlier))
                    }
                }
            }
        }
    }

    fn pop(&mut self, stack: &S, time: u64, is_in_batch: bool) -> Option<Option<T>> {
        let pushes = self.stacks.get_mut(stack)?;
        // In batches, a push at the pop's own time is likelier to be the next range's.
        let earlier = pushes
            .range(..(time, 0))
            .next_back()
            .filter(|_| is_in_batch);
        let key = *earlier
            .or_else(|| pushes.range(..=(time, u64::MAX)).next_back())?
            .0;
        let push = pushes.remove(&key);
        if pushes.is_empty() {
            self.stacks.remove(stack);
        }
        push
    }

    /// The halves that are still waiting.
    pub fn into_rest(self) -> impl Iterator<Item = T> {
        let pushes = self
            .stacks
            .into_values()
            .flat_map(BTreeMap::into_values)
            .flatten();
        pushes.chain(self.by_id.into_values().map(|(_, kept)| kept))
    }
}
