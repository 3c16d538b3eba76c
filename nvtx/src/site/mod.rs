//! What the macros call. Each use of a macro is a *site*, and has a static of its own.
//!
//! | The site | Its static | Goes on in |
//! |---|---|---|
//! | `range!("kernel")`, or `#[annotate]` with no keys | [`CachedSite`] | `cached`, which calls the tool itself |
//! | Anything with keys or a computed name | [`NameSite`](crate::origin::NameSite) | `general`, and then `call` |

mod cached;
mod general;
mod keys;

pub use cached::{CachedSite, is_plain};
pub use general::{function_name, keep_for_later, send_formatted, send_function};
pub use keys::{category, color, domain, payload};
