//! Declares an enum whose every occurrence is counted, and told to the process's receiver.

macro_rules! counted {
    (
        $(#[$doc:meta])* $enum:ident {
            $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $enum {
            $($(#[$variant_doc])* $variant,)*
        }

        const _: () = {
            use std::sync::OnceLock;
            use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

            static COUNTS: [AtomicU64; $enum::ALL.len()] =
                [const { AtomicU64::new(0) }; $enum::ALL.len()];
            static RECEIVER: OnceLock<fn($enum)> = OnceLock::new();

            impl $enum {
                /// Every kind. New kinds go at the end.
                pub const ALL: &[Self] = &[$(Self::$variant),*];

                /// How often this has happened in the process.
                pub fn count(self) -> u64 {
                    COUNTS[self as usize].load(Relaxed)
                }

                #[cold]
                #[inline(never)]
                pub(crate) fn report(self) {
                    COUNTS[self as usize].fetch_add(1, Relaxed);
                    if let Some(receive) = RECEIVER.get() {
                        receive(self);
                    }
                }

                /// Sets who is told of each.
                pub(crate) fn send_to(receiver: fn(Self)) {
                    let _ = RECEIVER.set(receiver);
                }
            }

            impl std::fmt::Display for $enum {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.write_str(match self {
                        $(Self::$variant => $text,)*
                    })
                }
            }
        };
    };
}

pub(crate) use counted;
