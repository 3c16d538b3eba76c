//! Only Linux can be attached to from outside.

pub(crate) fn serve() {}
