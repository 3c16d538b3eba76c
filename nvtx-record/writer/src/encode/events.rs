//! The events that leave nothing open: marks, deferred events, samples, links and names.

use super::labels::{self, Found};
use super::record::Record;
use super::shapes::{self, Shape};
use super::{triggers, values};
use crate::thread::Session;
use nvtx_record_format::v3::{NO_TIME, half, kind, link, short};
use nvtx_support::cut_text;
use nvtx_tool::__private::{Call, DomainId, Half, Name, Reading, Values, When};

/// Appends a push or a mark, whose first word is given. Just before the commit, `keep` is told the
/// second word: the label, and the length of the values.
#[inline(always)]
pub(super) fn append_short(
    session: Session<'_>,
    [first, label]: [u32; 2],
    values: Values<'_>,
    shape: Shape<'_>,
    deeper: isize,
    keep: impl Fn(u32),
) -> Option<()> {
    match values {
        Values::None => {
            keep(label);
            session.append([first, label], deeper)
        }
        Values::Number(number) => {
            if let Some(word) = values::small(number) {
                keep(label | 1 << 16);
                return session.append([first, label | 1 << 16, word], deeper);
            }
            let (second, [tag, low, high]) =
                (label | 3 << 16, values::scalar(values::encode(number)));
            keep(second);
            session.append([first, second, tag, low, high], deeper)
        }
        Values::Payloads(_) => session.append_with(
            deeper,
            #[inline(always)]
            |encoder| {
                values::write(session, encoder.words([first, 0]), values, shape);
                let second = label | (encoder.len().saturating_sub(2) as u32) << 16;
                encoder.set(1, second);
                keep(second);
            },
        ),
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Mark<'a>(pub(crate) Call<'a>);

impl Record for Mark<'_> {
    type Answer = ();
    const UNRECORDED: () = ();

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0.copied())
    }

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<()> {
        let shape = shapes::of(session, &self.0);
        let Found::At(label) = labels::find(session, &self.0, shape)? else {
            return Some(());
        };
        append_short(
            session,
            [short::MARK | time << 2, label],
            self.0.values,
            shape,
            0,
            |_| (),
        )
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Deferred<'a>(pub(crate) &'a Call<'a>, pub(crate) When);

/// One of `half`, and the range's id or 0.
fn encode_half(which: Half) -> (u32, u64) {
    match which {
        Half::Push => (half::PUSH, 0),
        Half::Pop { is_in_batch } => (
            if is_in_batch {
                half::POP_IN_BATCH
            } else {
                half::POP
            },
            0,
        ),
        Half::Start(id) => (half::START, id),
        Half::End(id) => (half::END, id),
        Half::LostPush => (half::LOST_PUSH, 0),
        Half::LostPop => (half::LOST_POP, 0),
    }
}

impl Record for Deferred<'_> {
    type Answer = ();
    const UNRECORDED: () = ();

    fn write(self, session: Session<'_>, _: u32) -> Option<()> {
        let Self(
            call,
            When {
                start,
                end,
                track,
                half,
            },
        ) = self;
        let Found::At(label) = labels::find(session, call, None)? else {
            return Some(());
        };
        let track = cut_text(track.unwrap_or(""), session.log().longest_text());
        session.append_with(0, |encoder| {
            encoder.record(
                if half.is_some() {
                    kind::HALF
                } else {
                    kind::DEFERRED
                },
                |body| {
                    match half.map(encode_half) {
                        Some((which, id)) => body.words([which, label]).long(start).long(id),
                        None => body.words([label]).long(start).long(end.unwrap_or(NO_TIME)),
                    };
                    values::write(session, body.text(track), call.values, None);
                },
            );
        })?;
        if let Some(end) = end
            && let Some(trigger) = triggers::watching(session, label, call.domain)
        {
            session.log().check_whole(start, end, trigger);
        }
        Some(())
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }

    fn own_start(self) -> Option<u64> {
        Some(self.1.start)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sample<'a>(pub(crate) Reading, pub(crate) Values<'a>);

impl Record for Sample<'_> {
    type Answer = ();
    const UNRECORDED: () = ();

    fn write(self, session: Session<'_>, time: u32) -> Option<()> {
        let Self(
            Reading {
                domain,
                counter,
                time: own_time,
                scope,
            },
            values,
        ) = self;
        let call = Call::new(domain, Name::Text(counter.name.as_bytes()));
        let Found::At(label) = labels::find(session, &call, None)? else {
            return Some(());
        };
        let time = own_time.unwrap_or(session.clock().absolute(time));
        let [unit, scope] = [counter.unit, scope]
            .map(|text| cut_text(text.unwrap_or(""), session.log().longest_text()));
        session.append_with(0, |encoder| {
            encoder.record(kind::SAMPLE, |body| {
                values::write(
                    session,
                    body.words([label]).long(time).text(unit).text(scope),
                    values,
                    None,
                )
            });
        })
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }
}

/// One of the format's `link`, with its two ids.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub(crate) kind: u32,
    pub(crate) domain: DomainId,
    pub(crate) ids: [u64; 2],
    pub(crate) values: Values<'a>,
}

impl Record for Link<'_> {
    type Answer = ();
    const UNRECORDED: () = ();

    fn write(self, session: Session<'_>, time: u32) -> Option<()> {
        if !session.log().keeps(self.domain) {
            return Some(());
        }
        if self.kind == link::FIELDS {
            session.note_start();
        }
        session.append_with(0, |encoder| {
            encoder.record(kind::LINK, |body| {
                body.words([self.kind, self.domain.0])
                    .long(self.ids[0])
                    .long(self.ids[1])
                    .words([time]);
                values::write(session, body, self.values, None);
            });
        })
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.domain)
    }

    /// A device range that is awaited at the end of a recording still gets its arrow.
    fn own_start(self) -> Option<u64> {
        (self.kind == link::DEVICE).then_some(0)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ThreadName<'a>(pub(crate) u32, pub(crate) &'a str);

impl Record for ThreadName<'_> {
    type Answer = ();
    const UNRECORDED: () = ();

    fn write(self, session: Session<'_>, _: u32) -> Option<()> {
        let name = cut_text(self.1, session.log().longest_text());
        session.append_with(0, |encoder| {
            encoder.record(kind::THREAD_NAME, |body| {
                _ = body.words([self.0]).text(name)
            })
        })
    }

    fn domain(self) -> Option<DomainId> {
        None
    }
}
