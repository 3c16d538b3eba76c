//! Keeps the layer from changing what the program's other layers see.
//!
//! All that leans on how tracing-subscriber behaves is here and in `probe`, and
//! `tests/tracing/guest.rs` pins each point. Where we cannot tell, we leave things as they are, at
//! our own cost.
//!
//! - **The level hint.** An idle layer says `OFF`. In `other.and_then(ours)` on a bare registry,
//!   and inside `reload`, that would silence the others, so there it gives no hint. `and_then` asks
//!   for our filter before `on_layer`, `with` after it, and `reload` never.
//! - **A global filter after ours.** A layer with no filter drops all hints if it is told that a
//!   per-layer filter lies below it. So the second layer after ours is not told: see `note_asked`.
//! - **What the others want.** We ask the whole subscriber again: see `probe`.
//! - **Hidden spans** are those that only we enable. The registry ignores per-layer filters, so
//!   such a span would be `Span::current()` and would keep its parent from closing. We make it a
//!   root, and take it off the registry's stack as soon as it is entered.

use crate::callsite::Site;
use crate::filter::Wanted;
use crate::probe::{PROBE, Probe, ask_logger, note_foreign_rebuild, others_level, probing};
use crate::{log_level, stored};
use once_cell::race::OnceBox;
use std::any::TypeId;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use tracing_core::dispatcher::{self, WeakDispatch};
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber, span};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Filter};

thread_local! {
    /// The address of the registry whose stack has `NO_SPAN` on top, or 0.
    static MASKED: Cell<usize> = const { Cell::new(0) };
}

/// On top of the registry's stack, it makes the registry see no current span.
const NO_SPAN: span::Id = span::Id::from_non_zero_u64(std::num::NonZeroU64::MAX);

/// Whether it is `tracing::enabled!`, whose answer must stay that of the other layers.
fn is_question(metadata: &Metadata<'_>) -> bool {
    metadata.name().starts_with("enabled ")
}

/// Who besides us wants a call site.
#[derive(Clone, Copy, PartialEq)]
enum Audience {
    /// There is no other layer.
    Alone = 1,
    /// Each of the others refuses it.
    OnlyUs = 2,
    /// Another may want it, unless it is above their level.
    Shared = 3,
}

/// The subscriber that the layer is part of.
struct Host {
    dispatch: WeakDispatch,
    registry_address: usize,
}

/// Our per-layer filter, around the one that was given to the builder.
pub(crate) struct Guest<F> {
    pub(crate) own_filter: Option<F>,
    wanted: Wanted,
    /// `reload` puts a layer in without telling it, and a per-layer filter panics then.
    pub(crate) has_joined: bool,
    is_on_bare_registry: bool,
    was_asked_before_joining: AtomicBool,
    times_asked_after_joining: AtomicU32,
    host: OnceBox<Host>,
}

impl<F> Guest<F> {
    pub(crate) fn new(own_filter: Option<F>, wanted: Wanted) -> Self {
        Self {
            own_filter,
            wanted,
            has_joined: false,
            is_on_bare_registry: false,
            was_asked_before_joining: AtomicBool::new(false),
            times_asked_after_joining: AtomicU32::new(0),
            host: OnceBox::new(),
        }
    }

    pub(crate) fn join<S: 'static>(&mut self) {
        self.has_joined = true;
        self.is_on_bare_registry = TypeId::of::<S>() == TypeId::of::<Registry>();
    }

    /// tracing-subscriber asks whether the layer has a filter of its own. Says whether to answer with
    /// a null pointer, which `with` takes for no and a `Vec` for yes.
    ///
    /// The third question is a `Vec`'s check of its members, or else that of the second layer after
    /// ours. That reaches us only if the first has no filter of its own, and so already stands for
    /// us. The fourth may be a `Vec`'s answer, which must be true.
    pub(crate) fn note_asked(&self) -> bool {
        if !self.has_joined {
            self.was_asked_before_joining.store(true, Relaxed);
            return false;
        }
        let is_third = self.times_asked_after_joining.fetch_add(1, Relaxed) == 2;
        is_third && self.may_have_denied_filter()
    }

    fn may_have_denied_filter(&self) -> bool {
        self.is_on_bare_registry
            && !self.was_asked_before_joining.load(Relaxed)
            && self.times_asked_after_joining.load(Relaxed) >= 3
    }

    fn was_asked_after_joining(&self) -> bool {
        self.times_asked_after_joining.load(Relaxed) > 0
    }

    fn is_known_as_filtered(&self) -> bool {
        self.was_asked_before_joining.load(Relaxed) || self.was_asked_after_joining()
    }

    /// A subscriber in a `Box` or an `Arc` is not told of its dispatcher.
    #[inline]
    pub(crate) fn look_for_host(&self)
    where
        F: 'static,
    {
        if self.host.get().is_none()
            && self.is_known_as_filtered()
            && self.wanted.level() > LevelFilter::OFF
        {
            dispatcher::get_default(|dispatch| {
                if dispatch
                    .downcast_ref()
                    .is_some_and(|guest| std::ptr::eq(guest, self))
                {
                    self.register_dispatch(dispatch);
                }
            });
        }
    }

    pub(crate) fn register_dispatch(&self, dispatch: &Dispatch) {
        if self.is_known_as_filtered()
            && let Some(registry) = dispatch.downcast_ref::<Registry>()
        {
            let _ = self.host.set(Box::new(Host {
                dispatch: dispatch.downgrade(),
                registry_address: std::ptr::from_ref(registry).addr(),
            }));
        }
    }

    fn may_give_hint(&self) -> bool {
        if self.was_asked_before_joining.load(Relaxed) {
            !self.is_on_bare_registry
        } else {
            self.was_asked_after_joining()
        }
    }

    fn dispatch(&self) -> Option<Dispatch> {
        self.host.get()?.dispatch.upgrade()
    }

    /// The default dispatcher is nearly always ours, and using it touches no shared count.
    fn with_registry(&self, work: impl Fn(&Registry)) {
        let Some(host) = self.host.get() else { return };
        let work_if_ours = |dispatch: &Dispatch| match dispatch.downcast_ref::<Registry>() {
            Some(registry) if std::ptr::from_ref(registry).addr() == host.registry_address => {
                work(registry);
                true
            }
            _ => false,
        };
        if !dispatcher::get_default(work_if_ours)
            && let Some(dispatch) = host.dispatch.upgrade()
        {
            work_if_ours(&dispatch);
        }
    }

    /// The answer is kept in the site, for one subscriber at a time.
    fn find_audience(&self, site: &Site) -> Audience {
        let (Some(host), Some(dispatch)) = (self.host.get(), self.dispatch()) else {
            return Audience::Shared;
        };
        let interest = |probe| probing(probe, || dispatch.register_callsite(site.metadata)).0;
        let audience = match (interest(Probe::Refuse), interest(Probe::Accept)) {
            (Some(without), Some(with)) if without.is_never() && with.is_always() => {
                Audience::Alone
            }
            (Some(without), Some(with)) if without.is_never() && with.is_sometimes() => {
                Audience::OnlyUs
            }
            _ => Audience::Shared,
        };
        let tagged = host.registry_address | audience as usize;
        site.audience.store(tagged, Relaxed);
        audience
    }

    #[inline]
    fn audience(&self, site: &Site) -> Audience {
        let address = self.host.get().map_or(0, |host| host.registry_address);
        match site.audience.load(Relaxed) ^ address {
            1 => Audience::Alone,
            2 => Audience::OnlyUs,
            3 => Audience::Shared,
            _ => self.find_audience(site),
        }
    }

    #[inline]
    fn is_above_others_level(&self, metadata: &Metadata<'_>) -> bool {
        self.host.get().is_some() && self.may_give_hint() && *metadata.level() > others_level()
    }

    /// Whether the site's spans would be disabled without us, in a program that could tell.
    #[inline]
    pub(crate) fn hides(&self, site: &Site) -> bool {
        match self.audience(site) {
            Audience::Alone => false,
            Audience::OnlyUs => true,
            Audience::Shared => self.is_above_others_level(site.metadata),
        }
    }

    /// Takes a hidden span that has just been entered off the registry's stack. Its real exit then
    /// finds nothing to do there.
    pub(crate) fn hide_entry(&self, id: &span::Id) {
        self.with_registry(|registry| registry.exit(id));
    }

    /// Makes the span that is about to be made a root, if it is a hidden one. Only its fields are
    /// evaluated between this and the next callback, which calls `unmask`.
    fn mask_if_hidden(&self, metadata: &Metadata<'_>) {
        let Some(site) = Site::known(metadata) else {
            return;
        };
        // A global filter may yet refuse it, and no callback would follow.
        let will_be_made = || {
            let ask = || self.dispatch().is_some_and(|all| all.enabled(metadata));
            self.audience(site) == Audience::OnlyUs || probing(Probe::Accept, ask).0 == Some(true)
        };
        if MASKED.get() == 0 && self.hides(site) && will_be_made() {
            self.with_registry(|registry| {
                registry.enter(&NO_SPAN);
                MASKED.set(std::ptr::from_ref(registry).addr());
            });
        }
    }

    #[inline]
    pub(crate) fn unmask(&self) {
        let masked = MASKED.get();
        if masked != 0 && self.host.get().map(|host| host.registry_address) == Some(masked) {
            MASKED.set(0);
            self.with_registry(|registry| registry.exit(&NO_SPAN));
        }
    }

    /// Whether to refuse something for all layers, because only our level hint has let it get here.
    #[inline]
    pub(crate) fn vetoes<S: Subscriber>(
        &self,
        metadata: &Metadata<'_>,
        context: &Context<'_, S>,
    ) -> bool
    where
        F: Filter<S>,
    {
        match PROBE.get() {
            Probe::None => {}
            Probe::Logger(_) => {
                PROBE.set(Probe::Logger(true));
                return true;
            }
            _ => return false,
        }
        if self.wanted.includes(metadata) && !is_question(metadata) {
            return false;
        }
        if metadata.name() == "log record" {
            return self.vetoes_log_record(metadata, context);
        }
        self.wanted.level() > LevelFilter::OFF && self.is_above_others_level(metadata)
    }

    /// If nobody wants the record, `log`'s level is too high.
    fn vetoes_log_record<S: Subscriber>(
        &self,
        record: &Metadata<'_>,
        context: &Context<'_, S>,
    ) -> bool
    where
        F: Filter<S>,
    {
        let others = if self.is_above_others_level(record) {
            Some(others_level())
        } else {
            self.level_of_global_filter(record, context)
        };
        let Some(others) = others else { return false };
        let level = log_level::as_log((*record.level()).into());
        log_level::fit(others, self.limited(self.wanted.event_level()), || {
            // The logger may serve more than `tracing`.
            let level = level.to_level().unwrap_or(log::Level::Error);
            ask_logger(level, record.target()).0 == Some(false)
        });
        true
    }

    /// A layer with no filter that is added after a per-layer filter cancels all level hints. The
    /// layers before ours still know theirs, and it holds for all if they can refuse the record.
    fn level_of_global_filter<S: Subscriber>(
        &self,
        record: &Metadata<'_>,
        context: &Context<'_, S>,
    ) -> Option<LevelFilter> {
        if LevelFilter::current() < LevelFilter::TRACE {
            return None;
        }
        let level = self.dispatch()?.downcast_ref::<S>()?.max_level_hint()?;
        (*record.level() > level && !context.enabled(record)).then_some(level)
    }

    /// The level, or that of the builder's filter if it is lower.
    fn limited<S>(&self, level: LevelFilter) -> LevelFilter
    where
        F: Filter<S>,
    {
        level.min(self.own_filter.max_level_hint().unwrap_or(level))
    }
}

impl<S, F: Filter<S>> Filter<S> for Guest<F> {
    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        match PROBE.get() {
            Probe::Refuse => return Interest::never(),
            Probe::Accept => return Interest::always(),
            _ => {}
        }
        if *metadata.level() > self.limited(self.wanted.level()) || !self.wanted.includes(metadata)
        {
            return Interest::never();
        }
        let interest = self.own_filter.callsite_enabled(metadata);
        if interest.is_never() {
            return interest;
        }
        // The probes use up the interests that outer layers have left with the registry, so unless
        // we are alone the answer must be "sometimes", which covers whatever those were.
        match self.find_audience(Site::of(metadata)) {
            Audience::Alone => interest,
            Audience::OnlyUs if is_question(metadata) => Interest::never(),
            _ => Interest::sometimes(),
        }
    }

    fn enabled(&self, metadata: &Metadata<'_>, context: &Context<'_, S>) -> bool {
        if PROBE.get() == Probe::Accept {
            return true;
        }
        let is_enabled =
            self.wanted.includes(metadata) && self.own_filter.enabled(metadata, context);
        if is_enabled && metadata.is_span() && !is_question(metadata) {
            self.mask_if_hidden(metadata);
        }
        is_enabled
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        let event_level = self.limited(self.wanted.event_level());
        match PROBE.get() {
            Probe::OthersLevel => return self.may_give_hint().then_some(LevelFilter::OFF),
            Probe::Rebuild(others) => PROBE.set(Probe::Rebuild(others.max(Some(event_level)))),
            _ => note_foreign_rebuild(),
        }
        stored::note_if_unseen();
        let mut level = self.limited(self.wanted.level());
        // If the layer after ours is a `None`, the next would take our level for its own.
        if level > LevelFilter::OFF && self.may_have_denied_filter() {
            level = LevelFilter::TRACE;
        }
        self.may_give_hint().then_some(level)
    }

    fn event_enabled(&self, event: &Event<'_>, context: &Context<'_, S>) -> bool {
        self.own_filter.event_enabled(event, context)
    }

    fn on_new_span(&self, span: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        self.own_filter.on_new_span(span, id, context);
    }
}

/// The next subscriber may need more of `log`.
impl<F> Drop for Guest<F> {
    fn drop(&mut self) {
        log_level::restore();
    }
}
