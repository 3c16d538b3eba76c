//! Tells the user's own functions from those of the system, of the language and of dependencies.

use foldhash::HashSet;
use memchr::memmem;

/// A source file or a library with one of these in its path is somebody else's.
const FOREIGN_PATHS: [&str; 12] = [
    "/rustc/",
    "/rust/deps/",
    "/rustlib/",
    "/registry/src/",
    "/git/checkouts/",
    "/vendor/",
    "/usr/include/",
    "/usr/lib",
    "/site-packages/",
    "/dist-packages/",
    "/nix/store/",
    "/include/nvtx3/",
];
const RUNTIMES: [&str; 11] = [
    "libc.so",
    "libc-",
    "libm.so",
    "libpthread",
    "libstdc++",
    "libgomp",
    "ld-",
    "[vdso]",
    "python",
    "libpython",
    "libnvtx",
];
/// Rust's own crates and ours.
const FOREIGN_CRATES: [&str; 13] = [
    "std",
    "core",
    "alloc",
    "test",
    "hashbrown",
    "nvtx",
    "nvtx_sys",
    "nvtx_support",
    "nvtx_tool",
    "nvtx_tracing",
    "nvtx_record",
    "nvtx_record_writer",
    "__rustc",
];

/// One program or library.
pub(crate) struct Owner<'a> {
    is_foreign: bool,
    /// Whether it is written in Rust, so that any other function is a dependency's.
    is_rust: bool,
    /// The crates that the messages of its panics show to be from a registry.
    dependencies: HashSet<&'a [u8]>,
}

impl<'a> Owner<'a> {
    /// `constants` are the file's.
    pub(crate) fn new(path: &str, constants: &'a [u8]) -> Self {
        /// Larger constants are data, such as a model's.
        const MAX_SEARCHED: usize = 128 << 20;
        const REGISTRY: &str = "/registry/src/";
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_foreign = path.starts_with("/lib")
            || FOREIGN_PATHS.iter().any(|part| path.contains(part))
            || RUNTIMES.iter().any(|runtime| name.starts_with(runtime));
        let constants = &constants[..if is_foreign {
            0
        } else {
            constants.len().min(MAX_SEARCHED)
        }];
        let package = |place: usize| {
            let folder = constants[place + REGISTRY.len()..]
                .splitn(3, |&byte| byte == b'/')
                .nth(1)?;
            let version = folder
                .windows(3)
                .position(|part| matches!(part, [b'-', b'0'..=b'9', b'.' | b'0'..=b'9']))?;
            Some(&folder[..version])
        };
        Self {
            is_foreign,
            is_rust: memmem::find(constants, b"library/core/src/").is_some(),
            dependencies: memmem::find_iter(constants, REGISTRY)
                .filter_map(package)
                .collect(),
        }
    }

    pub(crate) fn is_own(&self, function: &str, file: Option<&str>) -> bool {
        let path = function
            .trim_start_matches(['<', '&', '*'])
            .trim_start_matches("dyn ")
            .trim_start_matches("mut ");
        let first = path.split_once("::").map(|(first, _)| first);
        if self.is_foreign || first.is_some_and(|first| FOREIGN_CRATES.contains(&first)) {
            return false;
        }
        if let Some(file) = file {
            return !FOREIGN_PATHS.iter().any(|part| file.contains(part))
                && !file.contains("/nvtx/src/");
        }
        match first {
            Some(name) if self.is_rust => {
                let is_dependency = |name: &str| self.dependencies.contains(name.as_bytes());
                // `<F as Trait>::method` has no crate of its own.
                !name.contains([' ', '<'])
                    && !is_dependency(name)
                    && !is_dependency(&name.replace('_', "-"))
            }
            _ => !self.is_rust && !function.starts_with('_') && !function.starts_with("nvtx"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Owner;

    #[test]
    fn without_debug_information_the_panics_tell_the_dependencies() {
        let constants = b"library/core/src/x.rs/home/a/.cargo/registry/src/index-1/candle-core-0.11.0/src/lib.rs";
        let owner = Owner::new("/srv/app", constants);
        let functions = [
            "app::work",
            "<app::Model>::run",
            "candle_core::add",
            "<F as app::T>::f",
            "std::thread::sleep",
            "memcpy",
        ];
        assert_eq!(
            functions.map(|function| owner.is_own(function, None)),
            [true, true, false, false, false, false]
        );
        assert!(Owner::new("/srv/app", b"").is_own("work", None));
        assert!(!Owner::new("/opt/env/lib/libc.so.6", b"").is_own("read", None));
    }
}
