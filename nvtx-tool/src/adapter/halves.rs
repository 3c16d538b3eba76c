//! Keeps the first half of a deferred range until the second comes, and gives the tool the whole.

use super::values::with_event;
use crate::halves::{Half, Halves, Joined};
use crate::receiver::{Call, When};
use crate::{Category, Deferred, Domain, Event, Fault, Field, Tool};
use parking_lot::Mutex;
use std::time::Duration;

/// A forked child may have inherited the lock held.
const TIMEOUT: Duration = Duration::from_millis(200);

/// A domain and a track, or with no track the thread that submits.
type Stack = (u32, Result<&'static str, u32>);

static WAITING: Mutex<Option<Halves<Stack, Kept>>> = Mutex::new(None);

struct Kept {
    domain: Domain,
    name: String,
    registered: bool,
    category: Option<Category>,
    color: Option<u32>,
    fields: Vec<Field>,
    when: When,
}

pub(super) fn add(tool: &dyn Tool, half: Half, call: &Call<'_>, when: When) {
    with_event(
        call,
        |&Event {
             domain,
             name,
             registered,
             category,
             color,
             fields,
             ..
         }| {
            let kept = Kept {
                domain,
                name: name.into(),
                registered,
                category,
                color,
                fields: fields.into(),
                when,
            };
            let stack = (domain.id, when.track.ok_or_else(crate::thread_id));
            let Some(mut waiting) = WAITING.try_lock_for(TIMEOUT) else {
                return deliver(tool, kept, None);
            };
            let joined = waiting.get_or_insert_default().add(
                half,
                domain.id.into(),
                stack,
                when.start,
                kept,
            );
            drop(waiting);
            match joined {
                Joined::Waiting => {}
                Joined::Range(opening, closing) => deliver(tool, opening, Some(closing)),
                Joined::Untimed(alone) => deliver(tool, alone, None),
                Joined::Stray(stray) => {
                    if matches!(half, Half::Pop { .. }) {
                        Fault::UnbalancedPop
                    } else {
                        Fault::UnknownEnd
                    }
                    .report();
                    deliver(tool, stray, None);
                }
            }
        },
    );
}

/// A half with no other is a mark. What the closing says wins.
fn deliver(tool: &dyn Tool, mut whole: Kept, closing: Option<Kept>) {
    let start = whole.when.start;
    let end = closing
        .as_ref()
        .map(|closing| closing.when.start.max(start));
    if let Some(closing) = closing {
        if !closing.name.is_empty() {
            (whole.name, whole.registered) = (closing.name, closing.registered);
        }
        whole.category = closing.category.or(whole.category);
        whole.color = closing.color.or(whole.color);
        whole.when.track = whole.when.track.or(closing.when.track);
        whole.fields.extend(closing.fields);
    }
    let Kept {
        domain,
        ref name,
        registered,
        category,
        color,
        ref fields,
        when,
    } = whole;
    let event = Event {
        domain,
        name,
        registered,
        category,
        color,
        payload: None,
        fields,
    };
    tool.deferred(&Deferred {
        event,
        start,
        end,
        track: when.track,
    });
}
