//! Each kind of event as a [`Record`], which writes itself in the layout of the format's `v3`.

pub(crate) mod events;
mod ids;
mod labels;
pub(crate) mod prologue;
pub(crate) mod ranges;
mod record;
pub(crate) mod scopes;
mod shapes;
pub(crate) mod spans;
mod triggers;
mod values;

pub(crate) use record::Record;
