//! NVTX's scopes, which say where an event or a counter belongs. Here a scope is the name of a
//! track.

use crate::Unsupported;
use crate::registry::{self, DomainId, Table};
use crate::text::Text;
use nvtx_support::scratch::with_values;
use nvtx_sys::*;
use std::io::Write;

/// How many parents of a scope are searched for a clock.
const MAX_ANCESTORS: usize = 32;

struct Registered {
    /// The whole path.
    name: &'static str,
    parent: u64,
}

static SCOPES: Table<Registered> = Table::new();
/// The first time domain that was registered for each scope.
static CLOCKS: Table<u64> = Table::new();

/// Where something belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// A predefined or registered id.
    Id(u64),
    Process(u64),
    Thread(u64),
}

impl Scope {
    pub(crate) fn of(id: u64) -> Option<Self> {
        (id != NVTX_SCOPE_NONE).then_some(Self::Id(id))
    }

    /// `None` for the whole process, and for an id that was never registered.
    pub(crate) fn name(self, domain: DomainId) -> Option<&'static str> {
        match self {
            Self::Process(id) => numbered("process", id),
            Self::Thread(id) => numbered("thread", id),
            Self::Id(NVTX_SCOPE_CURRENT_SW_THREAD | NVTX_SCOPE_CURRENT_SW_INNERMOST) => {
                numbered("thread", crate::thread_id().into())
            }
            Self::Id(NVTX_SCOPE_CURRENT_HW_CPU_LOGICAL | NVTX_SCOPE_CURRENT_HW_INNERMOST) => {
                current_cpu()
            }
            Self::Id(NVTX_SCOPE_CURRENT_HW_SOCKET) => nameless(Unsupported::SocketScope),
            Self::Id(NVTX_SCOPE_CURRENT_HW_CPU_PHYSICAL) => nameless(Unsupported::PhysicalCpuScope),
            Self::Id(NVTX_SCOPE_CURRENT_HW_MACHINE) => Some("machine"),
            Self::Id(NVTX_SCOPE_CURRENT_HYPERVISOR) => Some("hypervisor"),
            Self::Id(NVTX_SCOPE_CURRENT_VM) => Some("virtual machine"),
            Self::Id(NVTX_SCOPE_CURRENT_KERNEL) => Some("kernel"),
            Self::Id(NVTX_SCOPE_CURRENT_CONTAINER) => Some("container"),
            Self::Id(NVTX_SCOPE_CURRENT_OS) => Some("operating system"),
            Self::Id(id) => SCOPES.get(domain, id).map(|scope| scope.name),
        }
    }

    /// The time domain of this scope, or else of the nearest one around it.
    pub(crate) fn clock(self, domain: DomainId) -> Option<u64> {
        let Self::Id(id) = self else { return None };
        let parent = |&id: &u64| SCOPES.get(domain, id).map(|scope| scope.parent);
        let lineage = std::iter::successors(Some(id), parent).take(MAX_ANCESTORS);
        lineage
            .filter(|&id| id != NVTX_SCOPE_NONE)
            .find_map(|id| CLOCKS.get(domain, id).copied())
    }
}

fn nameless(why: Unsupported) -> Option<&'static str> {
    why.report();
    None
}

fn numbered(what: &str, number: u64) -> Option<&'static str> {
    let mut name = [0; 32];
    let _ = write!(&mut name[..], "{what} {number}");
    Text::until_terminator(&name, 1).with_str(registry::intern)
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn current_cpu() -> Option<&'static str> {
    // SAFETY: the call takes nothing.
    numbered("CPU", unsafe { libc::sched_getcpu() }.try_into().ok()?)
}

#[cfg(not(target_os = "linux"))]
fn current_cpu() -> Option<&'static str> {
    nameless(Unsupported::LogicalCpuScope)
}

/// Gives the scope's id.
pub(crate) fn register(domain: DomainId, chosen_id: u64, parent: u64, path: &str) -> Option<u64> {
    let parent_name = SCOPES.get(domain, parent).map(|parent| parent.name);
    let name = joined(parent_name, path.trim_start_matches('/'))?;
    SCOPES.add(domain, chosen_id, Registered { name, parent })
}

pub(crate) fn give_clock(domain: DomainId, scope: u64, clock: u64) {
    CLOCKS.get_or_insert(domain, scope, clock);
}

/// The parent's name and the path, without the backslashes that escape its characters.
fn joined(parent: Option<&str>, path: &str) -> Option<&'static str> {
    let mut path = path.bytes();
    let most = parent.map_or(0, |parent| parent.len() + 1) + path.len();
    let unescaped = std::iter::from_fn(|| {
        path.next().and_then(|byte| {
            if byte == b'\\' {
                path.next()
            } else {
                Some(byte)
            }
        })
    });
    let bytes = parent
        .into_iter()
        .flat_map(|parent| parent.bytes().chain([b'/']))
        .chain(unescaped);
    with_values::<u8, 128, _>(most, u8::default, |name| {
        let len = name
            .iter_mut()
            .zip(bytes)
            .map(|(place, byte)| *place = byte)
            .count();
        Text::narrow(&name[..len]).with_str(registry::intern)
    })
}
