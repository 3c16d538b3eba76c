//! What `Vec` lacks.

/// Pushes a large item that is made in its place. `Vec::push` would make it on the stack first, in
/// case growing fails, and the copy can cost more than the making. `make` should borrow what it needs.
#[allow(unsafe_code)]
#[inline(always)]
pub fn push_in_place<T>(items: &mut Vec<T>, make: impl FnOnce() -> T) {
    items.reserve(1);
    items.spare_capacity_mut()[0].write(make());
    // SAFETY: the item after the last has just been written.
    unsafe { items.set_len(items.len() + 1) };
}
