//! What is worked out once for each `tracing` call site.

use crate::stored::Turnover;
use nvtx::__private::{Field, FieldType, NameSite, Shape, string_with_origin};
use nvtx::{Color, Domain, Event, RegisteredString};
use nvtx_support::{AppendMap, hash_of};
use once_cell::race::OnceRef;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tracing_core::{Level, Metadata};

/// No reds or oranges: those are for errors and warnings.
const PALETTE: [u32; 12] = [
    0x4E79A7, 0x59A14F, 0x76B7B2, 0x8C6BB1, 0x3C9DD0, 0x86BC6B, 0x2A9D8F, 0xA0A7E0, 0x5C6BC0,
    0x7F9C3A, 0x6D8EA0, 0xB07AA1,
];

/// By the address of their metadata.
static SITES: AppendMap<Site> = AppendMap::new();

pub(crate) struct Site {
    pub(crate) metadata: &'static Metadata<'static>,
    pub(crate) name: RegisteredString,
    /// The origin of a name that the fields give.
    pub(crate) origin: NameSite,
    pub(crate) color: Color,
    pub(crate) fields: Box<[SiteField]>,
    pub(crate) turnover: Turnover,
    /// Which other layers want it, as `guest` has found.
    pub(crate) audience: AtomicUsize,
    crate_domain: OnceRef<'static, Domain>,
}

/// One of a site's fields. Its type is known only from a value, and may differ between values.
pub(crate) struct SiteField {
    pub(crate) role: Role,
    pub(crate) as_type: [Field; 5],
}

#[derive(Clone, Copy)]
pub(crate) enum Type {
    I64,
    U64,
    F64,
    Bool,
    Text,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// An event's message, which `nvtx.name` overrides.
    Message,
    Name,
    Color,
    Category,
    Payload,
    /// Where a `log` record came from: `tracing-log` has one call site for each level.
    LogTarget,
    LogFile,
    LogLine,
    LogOther,
}

impl Site {
    #[inline]
    fn key(metadata: &Metadata<'_>) -> u64 {
        std::ptr::from_ref(metadata).addr() as u64
    }

    /// The site, if it has been seen.
    #[inline]
    pub(crate) fn known(metadata: &Metadata<'_>) -> Option<&'static Self> {
        SITES.get(Self::key(metadata), |_| true)
    }

    #[inline]
    pub(crate) fn of(metadata: &'static Metadata<'static>) -> &'static Self {
        let insert = || SITES.get_or_insert(Self::key(metadata), |_| true, || Self::new(metadata));
        Self::known(metadata).unwrap_or_else(insert)
    }

    #[cold]
    fn new(metadata: &'static Metadata<'static>) -> Self {
        let from_log = metadata.is_event() && metadata.fields().field("log.target").is_some();
        let slot = |name: &'static str| SiteField {
            role: match name {
                "message" if metadata.is_event() => Role::Message,
                "nvtx.name" => Role::Name,
                "nvtx.color" => Role::Color,
                "nvtx.category" => Role::Category,
                "nvtx.payload" => Role::Payload,
                "log.target" if from_log => Role::LogTarget,
                "log.file" if from_log => Role::LogFile,
                "log.line" if from_log => Role::LogLine,
                "log.module_path" if from_log => Role::LogOther,
                _ => Role::Plain,
            },
            as_type: [i64::SHAPE, u64::SHAPE, f64::SHAPE, bool::SHAPE, Shape::TEXT]
                .map(|shape| Field::new(name, shape)),
        };
        let place = metadata
            .file()
            .zip(metadata.line())
            .map(|(file, line)| format!("{file}:{line}"))
            .unwrap_or_default();
        let origin = format!("{place}\t{}\t{}", metadata.target(), metadata.level()).leak();
        Self {
            metadata,
            name: string_with_origin(metadata.name(), origin),
            origin: NameSite::new(origin),
            color: color_of(metadata),
            fields: metadata
                .fields()
                .iter()
                .map(|field| slot(field.name()))
                .collect(),
            turnover: Turnover::default(),
            audience: AtomicUsize::new(0),
            crate_domain: OnceRef::new(),
        }
    }

    /// The origin of a `log` record of this site's level. A bridge from another language may make
    /// up any number of places, so there is a limit.
    pub(crate) fn log_origin(
        &self,
        target: &str,
        file: &str,
        line: u32,
    ) -> Option<&'static NameSite> {
        const MAX_ORIGINS: usize = 10_000;
        static ORIGINS: AppendMap<NameSite> = AppendMap::new();
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let level = self.metadata.level();
        let hash = hash_of((file, line, level));
        if COUNT.load(Relaxed) >= MAX_ORIGINS {
            return ORIGINS.get(hash, |_| true);
        }
        let make = || {
            COUNT.fetch_add(1, Relaxed);
            NameSite::new(format!("{file}:{line}\t{target}\t{level}").leak())
        };
        Some(ORIGINS.get_or_insert(hash, |_| true, make))
    }

    /// The event of a span whose fields set no attribute.
    #[inline]
    pub(crate) fn event(&'static self, domain: &'static Domain) -> Event<'static> {
        Event::new(&self.name).domain(domain).color(self.color)
    }

    pub(crate) fn crate_domain(&self) -> &'static Domain {
        self.crate_domain.get_or_init(|| {
            domain_of(
                self.metadata
                    .module_path()
                    .unwrap_or(self.metadata.target()),
            )
        })
    }
}

/// The domain of the crate that a module path begins with.
pub(crate) fn domain_of(path: &str) -> &'static Domain {
    Domain::named(path.split("::").next().unwrap_or(path))
}

fn color_of(metadata: &Metadata<'_>) -> Color {
    match *metadata.level() {
        Level::ERROR => Color::RED,
        Level::WARN => Color::ORANGE,
        _ => {
            // Not std's hasher, whose results may change with the compiler.
            let text = metadata.target().bytes().chain(metadata.name().bytes());
            let hash = text.fold(0_u32, |hash, byte| {
                hash.wrapping_mul(31).wrapping_add(byte.into())
            });
            Color::from(PALETTE[hash as usize % PALETTE.len()])
        }
    }
}
