//! Categories: numbered groups of events inside a domain.

use crate::domain::{Domain, Target};
use crate::name::Name;
use crate::per_domain::PerDomain;
use crate::text::Source;
use nvtx_sys::__private::extension::early;
use nvtx_sys::__private::{Attached, may_attach_later};

/// A numbered group of events with a name, which the tool learns in each domain that uses it.
///
/// ```
/// static DECODE: nvtx::Category = nvtx::Category::new(1, "decode");
/// nvtx::mark!(category: DECODE, "frame");
/// nvtx::mark!(category: 2, "a category needs no name");
/// ```
#[derive(Debug)]
pub struct Category {
    id: u32,
    name: &'static str,
    named: PerDomain,
}

impl Category {
    /// A category to keep in a `static`. To NVTX, id 0 means no category.
    pub const fn new(id: u32, name: &'static str) -> Self {
        Self {
            id,
            name,
            named: PerDomain::new(),
        }
    }
}

impl Domain {
    /// Names a category of this domain at run time. A static [`Category`](crate::Category) names
    /// itself.
    ///
    /// With no tool, the name is kept for a recording that begins later.
    #[inline]
    pub fn name_category<'a>(&'static self, id: u32, name: impl Into<Name<'a>>) {
        match Attached::present() {
            Some(tool) => self.target(tool).name_category(id, name.into().source()),
            None if may_attach_later() => Source::Str(self.name).with_str(|domain| {
                name.into()
                    .source()
                    .with_str(|name| early::name_category(domain, id, name));
            }),
            None => {}
        }
    }
}

/// A category as an event holds it: made from a `u32` or a `&'static Category`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CategoryRef {
    id: u32,
    named: Option<&'static Category>,
}

impl CategoryRef {
    #[cfg(feature = "cuda")]
    pub(crate) fn is_none(self) -> bool {
        self.id == 0
    }

    /// The number, once the tool knows its name.
    #[inline(always)]
    pub(crate) fn id(self, target: Target) -> u32 {
        if let Some(category) = self.named {
            category.named.get(target, move |target| {
                target.name_category(category.id, Source::Str(category.name));
                0
            });
        }
        self.id
    }
}

impl From<u32> for CategoryRef {
    #[inline(always)]
    fn from(id: u32) -> Self {
        Self { id, named: None }
    }
}

impl From<&'static Category> for CategoryRef {
    #[inline(always)]
    fn from(category: &'static Category) -> Self {
        Self {
            id: category.id,
            named: Some(category),
        }
    }
}

// The macros borrow what follows `category:`, since a static cannot be moved.
#[doc(hidden)]
impl From<&u32> for CategoryRef {
    #[inline(always)]
    fn from(id: &u32) -> Self {
        (*id).into()
    }
}

#[doc(hidden)]
impl From<&&'static Category> for CategoryRef {
    #[inline(always)]
    fn from(category: &&'static Category) -> Self {
        (*category).into()
    }
}
