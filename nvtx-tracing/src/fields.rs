//! Turns the fields of a span or event into NVTX attributes.
//!
//! This runs the user's `Debug`, so it is never called with a lock or borrow held that such code
//! could want.

use crate::callsite::{Role, Site, Type, domain_of};
use crate::number::Number;
use crate::options::Fields;
use nvtx::__private::{FieldSet, FieldType, NameSite, Scalar, SetPayload, Source, name_at};
use nvtx::{Color, Domain, Event, Name};
use std::cell::{Cell, RefCell};
use std::fmt::{self, Debug, Display};
use std::sync::Arc;
use tracing_core::field::{Field, Visit};

/// A `Debug` may log, and what it logs may have a `Debug` that does. Past this depth none is run.
const MAX_DEPTH: u8 = 3;
const MAX_SPARE: usize = 32;

thread_local!(static SPARE: RefCell<Vec<Arc<Values>>> = const { RefCell::new(Vec::new()) });

/// What the fields said.
#[derive(Clone, Default)]
pub(crate) struct Values {
    name: String,
    named_by: Option<Role>,
    color: Option<Color>,
    category: Option<u32>,
    scalar: Option<Scalar>,
    fields: FieldSet,
    /// The fields as text, for [`Fields::InName`].
    in_name: Vec<(&'static str, String)>,
    pub(crate) log_domain: Option<&'static Domain>,
    /// The target and the file of a `log` record, until its line comes and gives its origin.
    log_target: String,
    log_file: String,
    log_origin: Option<&'static NameSite>,
}

impl Values {
    /// Those of a span that has no fields.
    pub(crate) fn none() -> &'static Self {
        static NONE: Values = Values {
            name: String::new(),
            named_by: None,
            color: None,
            category: None,
            scalar: None,
            fields: FieldSet::new(),
            in_name: Vec::new(),
            log_domain: None,
            log_target: String::new(),
            log_file: String::new(),
            log_origin: None,
        };
        &NONE
    }

    /// Makes values with `fill`, in buffers that this thread has used before.
    #[inline]
    pub(crate) fn make(fill: impl FnOnce(&mut Self)) -> Arc<Self> {
        let spare = SPARE.try_with(|spare| spare.try_borrow_mut().ok()?.pop());
        let mut shared = spare.ok().flatten().unwrap_or_default();
        let values = Arc::make_mut(&mut shared);
        values.clear();
        fill(values);
        shared
    }

    /// Keeps the buffers for `make`.
    #[inline]
    pub(crate) fn recycle(self: Arc<Self>) {
        let _ = SPARE.try_with(|spare| {
            if let Ok(mut spare) = spare.try_borrow_mut()
                && spare.len() < MAX_SPARE
            {
                spare.push(self);
            }
        });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty()
            && self.named_by.is_none()
            && self.color.is_none()
            && self.category.is_none()
            && self.scalar.is_none()
            && self.in_name.is_empty()
    }

    /// Adds the ids of a span and of its parent, if it has one.
    pub(crate) fn add_ids(&mut self, span: u64, parent: Option<u64>) {
        static SPAN: nvtx::__private::Field = nvtx::__private::Field::new("span_id", u64::SHAPE);
        static PARENT: nvtx::__private::Field =
            nvtx::__private::Field::new("parent_id", u64::SHAPE);
        self.fields.add(&SPAN, &span);
        if let Some(parent) = parent {
            self.fields.add(&PARENT, &parent);
        }
    }

    /// Empties it and keeps the buffers.
    #[inline]
    fn clear(&mut self) {
        self.name.clear();
        self.fields.clear();
        self.in_name.clear();
        self.named_by = None;
        self.color = None;
        self.category = None;
        self.scalar = None;
        self.log_domain = None;
        self.log_origin = None;
    }

    /// These values, with `newer` in place of those that it has too.
    pub(crate) fn updated(&self, newer: &Self) -> Self {
        let named = if newer.named_by.is_some() {
            newer
        } else {
            self
        };
        let kept = self
            .in_name
            .iter()
            .filter(|(old, _)| newer.in_name.iter().all(|(new, _)| new != old));
        Self {
            name: named.name.clone(),
            named_by: named.named_by,
            color: newer.color.or(self.color),
            category: newer.category.or(self.category),
            scalar: newer.scalar.or(self.scalar),
            fields: self.fields.updated(&newer.fields),
            in_name: kept.chain(&newer.in_name).cloned().collect(),
            ..Self::default()
        }
    }

    /// As `step{batch=7}`.
    fn name_with_fields(&self, site: &Site) -> String {
        let name = match self.named_by {
            Some(_) => &self.name,
            None => site.metadata.name(),
        };
        let pairs = self.in_name.iter();
        let fields: Vec<_> = pairs
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        format!("{name}{{{}}}", fields.join(" "))
    }

    /// Passes on the event that these values make at a site.
    #[inline(always)]
    pub(crate) fn with_event<R>(
        &self,
        site: &'static Site,
        domain: &'static Domain,
        then: impl FnOnce(Event<'_, SetPayload<'_>>) -> R,
    ) -> R {
        let with_fields;
        let origin = self.log_origin.unwrap_or(&site.origin);
        let name = if !self.in_name.is_empty() {
            with_fields = self.name_with_fields(site);
            name_at(Name::from(&with_fields), origin)
        } else if self.named_by.is_some() {
            name_at(Name::from(&self.name), origin)
        } else {
            Name::from(&site.name)
        };
        let event = Event::new(name)
            .domain(domain)
            .color(self.color.unwrap_or(site.color));
        then(
            event
                .category(self.category.unwrap_or(0))
                .payload(SetPayload(&self.fields, self.scalar)),
        )
    }
}

pub(crate) struct FieldReader<'a> {
    pub(crate) values: &'a mut Values,
    pub(crate) site: &'static Site,
    pub(crate) mode: Fields,
    pub(crate) wants_log_domain: bool,
}

impl FieldReader<'_> {
    #[inline]
    fn role(&self, field: &Field) -> Role {
        self.site
            .fields
            .get(field.index())
            .map_or(Role::LogOther, |slot| slot.role)
    }

    /// The payload field, if this one simply goes there.
    #[inline(always)]
    fn ordinary(&self, field: &Field, kind: Type) -> Option<&'static nvtx::__private::Field> {
        let slot = self
            .site
            .fields
            .get(field.index())
            .filter(|slot| slot.role == Role::Plain && self.mode == Fields::Payloads)?;
        Some(&slot.as_type[kind as usize])
    }

    #[inline]
    fn add<T: FieldType + Display + ?Sized>(&mut self, field: &Field, kind: Type, value: &T) {
        match self.mode {
            Fields::Payloads => self.values.fields.add(
                &self.site.fields[field.index()].as_type[kind as usize],
                value,
            ),
            Fields::InName => self.add_to_name(field, format_args!("{value}")),
            Fields::Dropped => {}
        }
    }

    #[cold]
    fn add_to_name(&mut self, field: &Field, value: fmt::Arguments<'_>) {
        self.values
            .in_name
            .push((field.name(), Source::Format(value).with_str(str::to_owned)));
    }

    /// `word` has the value at its start.
    #[inline(always)]
    fn number<T: Number>(&mut self, field: &Field, value: T, word: [u8; 8]) {
        let is_added = self
            .ordinary(field, T::TYPE)
            .is_some_and(|field| self.values.fields.try_add_word(field, word));
        if !is_added {
            self.any_number(field, value);
        }
    }

    #[inline(never)]
    fn any_number<T: Number>(&mut self, field: &Field, value: T) {
        match (self.role(field), value.small()) {
            (Role::Payload, _) => self.values.scalar = Some(value.scalar()),
            (Role::Category, Some(id)) => self.values.category = Some(id),
            (Role::Color, Some(argb)) => self.values.color = Some(argb.into()),
            (role @ (Role::Name | Role::Message), _) => {
                self.name(role, Source::Format(format_args!("{value}")))
            }
            (Role::LogLine, Some(line)) => {
                let Values {
                    log_target,
                    log_file,
                    ..
                } = &self.values;
                self.values.log_origin = self.site.log_origin(log_target, log_file, line);
            }
            (Role::LogOther, _) => {}
            _ => self.add(field, T::TYPE, &value),
        }
    }

    #[inline(never)]
    fn text<T: FieldType + Display + ?Sized>(
        &mut self,
        field: &Field,
        value: &T,
        source: Source<'_>,
    ) {
        match self.role(field) {
            role @ (Role::Name | Role::Message) => self.name(role, source),
            Role::Color => source.with_str(|text| match Color::parse(text.trim_matches('"')) {
                Some(color) => self.values.color = Some(color),
                None => self.add(field, Type::Text, text),
            }),
            Role::LogTarget => source.with_str(|target| {
                target.clone_into(&mut self.values.log_target);
                self.values.log_file.clear();
                if self.wants_log_domain {
                    self.values.log_domain = Some(domain_of(target));
                } else {
                    self.add(field, Type::Text, target);
                }
            }),
            Role::LogFile => source.with_str(|file| self.values.log_file.push_str(file)),
            Role::LogOther => {}
            _ => self.add(field, Type::Text, value),
        }
    }

    #[inline(never)]
    fn any_str(&mut self, field: &Field, value: &str) {
        self.text(field, value, Source::Str(value));
    }

    fn formatted(&mut self, field: &Field, text: fmt::Arguments<'_>) {
        self.text(field, &text, Source::Format(text));
    }

    /// When an event has both a message and `nvtx.name`, the message becomes a field.
    fn name(&mut self, role: Role, source: Source<'_>) {
        let earlier = self
            .values
            .named_by
            .map(|_| std::mem::take(&mut self.values.name));
        source.with_str(|name| self.values.name.push_str(name));
        self.values.named_by = Some(role);
        if let Some(mut message) = earlier
            && let Some(field) = self.site.metadata.fields().field("message")
        {
            if role == Role::Message {
                std::mem::swap(&mut message, &mut self.values.name);
            }
            self.add(&field, Type::Text, &message);
        }
    }
}

impl Visit for FieldReader<'_> {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.number(field, value, value.to_ne_bytes());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.number(field, value, value.to_ne_bytes());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.number(field, value, value.to_ne_bytes());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.number(field, value, [value.into(); 8]);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        let is_added = self
            .ordinary(field, Type::Text)
            .is_some_and(|field| self.values.fields.try_add_text(field, value));
        if !is_added {
            self.any_str(field, value);
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        thread_local!(static DEPTH: Cell<u8> = const { Cell::new(0) });
        let depth = DEPTH.get();
        if depth >= MAX_DEPTH {
            return self.record_str(field, "(nested too deeply)");
        }
        // `nvtx` cuts the text short and stops a panic, so the depth is always put back.
        DEPTH.set(depth + 1);
        self.formatted(field, format_args!("{value:?}"));
        DEPTH.set(depth);
    }
}
