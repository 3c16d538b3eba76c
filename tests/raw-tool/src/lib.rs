//! A tool for tests that logs every call as a line of text, and misbehaves on request.
//!
//! It shares only the function table with the product. It appends to the file in `RAW_TOOL_LOG`,
//! and `RAW_TOOL` holds its options, separated by spaces:
//!
//! | Option | Effect |
//! |---|---|
//! | `refuse`, `refuse=ID` | Fills the slots, then refuses everything or that extension |
//! | `only=A,B`, `without=A,B` | Fills only these slots, or all but these |
//! | `slow`, `slow=FUNCTION` | Takes 300 ms to initialise, or over that function |
//! | `answer=N` | Answers every call with this number |
//! | `addresses` | Follows no pointer |
//! | `silent` | Logs no call, and allocates nothing |
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, non_snake_case)]

mod show;

use nvtx_sys::__private::{FUNCTIONS, Module};
use nvtx_sys::*;
use show::{Answer, Show};
use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::*};
use std::sync::{Mutex, OnceLock};

/// In the tool's own process, a test can watch or disturb every call with this.
pub static HOOK: OnceLock<fn(&str)> = OnceLock::new();
/// If not `u64::MAX`, the answer to every call.
pub static ANSWER: AtomicU64 = AtomicU64::new(u64::MAX);
static IS_SILENT: AtomicBool = AtomicBool::new(false);
/// Every slot that a client has offered, with its function's name.
static SLOTS: Mutex<Vec<(&str, &AtomicPtr<()>)>> = Mutex::new(Vec::new());

fn option(name: &str) -> Option<&'static str> {
    static OPTIONS: OnceLock<String> = OnceLock::new();
    let options = OPTIONS.get_or_init(|| std::env::var("RAW_TOOL").unwrap_or_default());
    options
        .split(' ')
        .map(|option| option.split_once('=').unwrap_or((option, "")))
        .find(|option| option.0 == name)
        .map(|option| option.1)
}

fn log(line: String) {
    if let Some(path) = std::env::var_os("RAW_TOOL_LOG") {
        // Wine's appends are not atomic. Elsewhere a lock could hang a forked child.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = cfg!(windows).then(|| ONE_AT_A_TIME.lock().unwrap());
        let mut file = std::fs::File::options()
            .append(true)
            .create(true)
            .open(path)
            .unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
    if let Some(hook) = HOOK.get() {
        hook(&line);
    }
}

fn dawdle(over: &str) {
    if option("slow") == Some(over) {
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
}

macro_rules! callbacks {
    ($($module:ident $abi:literal {
        $(
            $(#[$doc:meta])*
            $slot:literal $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty = $default:expr)?;
        )*
    })*) => {
        fn callback(name: &str) -> *mut () {
            $($(unsafe extern $abi fn $name($($arg: $type),*) $(-> $result)? {
                let mut _label = None;
                if !IS_SILENT.load(Relaxed) {
                    let arguments: &[String] = &[$($arg.show()),*];
                    log(format!("{}({})", &stringify!($name)[4..], arguments.join(", ")));
                    _label = arguments.last().cloned();
                    dawdle(&stringify!($name)[4..]);
                }
                $(<$result>::answer(_label))?
            })*)*
            match name {
                $($(stringify!($name) => $name as *mut (),)*)*
                _ => unreachable!(),
            }
        }
    };
}

with_function_table!(callbacks);

/// Fills or empties every slot, by its function's name without `nvtx`.
pub fn set_slots(fill: impl Fn(&str) -> bool) {
    for (name, slot) in SLOTS.lock().unwrap().iter() {
        slot.store(
            if fill(&name[4..]) {
                callback(name)
            } else {
                std::ptr::null_mut()
            },
            Relaxed,
        );
    }
}

unsafe fn take(module: Module, slot_of: impl Fn(usize) -> *mut *mut ()) {
    for function in FUNCTIONS
        .iter()
        .filter(|function| function.module == module)
    {
        let (slot, name) = (AtomicPtr::from_ptr(slot_of(function.slot)), function.name);
        let listed = |option: &str| option.split(',').any(|listed| listed == &name[4..]);
        if option("only").is_none_or(listed) && !option("without").is_some_and(listed) {
            slot.store(callback(name), Relaxed);
        }
        SLOTS.lock().unwrap().push((name, slot));
    }
}

/// # Safety
/// The caller must be an NVTX client.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn InitializeInjectionNvtx2(tables: NvtxGetExportTableFunc_t) -> c_int {
    let versions = *tables(NVTX_ETID_VERSIONINFO).cast::<NvtxExportTableVersionInfo>();
    versions.SetInjectionNvtxVersion.unwrap()(3);
    let get_table = (*tables(NVTX_ETID_CALLBACKS).cast::<NvtxExportTableCallbacks>())
        .GetModuleFunctionTable
        .unwrap();
    assert!(
        tables(NVTX_ETID_RESERVED0).is_null()
            && get_table(99, std::ptr::null_mut(), std::ptr::null_mut()) == 0,
        "an unknown table was answered"
    );
    let sizes = Module::CLASSIC.map(|module| {
        let (mut table, mut size) = (std::ptr::null_mut(), 0);
        assert_eq!(get_table(module.id(), &raw mut table, &raw mut size), 1);
        assert!(
            table.read().is_null() && table.add(size as usize).read().is_null(),
            "the table does not begin and end with null"
        );
        take(module, |slot| table.add(slot).read().cast());
        size
    });
    IS_SILENT.store(option("silent").is_some(), Relaxed);
    if let Some(answer) = option("answer") {
        ANSWER.store(answer.parse().unwrap(), Relaxed);
    }
    log(format!("init version {} sizes {sizes:?}", versions.version));
    dawdle("");
    log("init done".into());
    (option("refuse") != Some("")).into()
}

/// # Safety
/// The caller must be an NVTX client.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn InitializeInjectionNvtxExtension(
    info: *mut nvtxExtModuleInfo_t,
) -> c_int {
    let (info, segment) = (*info, *(*info).segments);
    let module = Module::EXTENSIONS
        .into_iter()
        .find(|module| module.id() == u32::from(info.moduleId))
        .unwrap();
    take(module, |slot| segment.functionSlots.add(slot).cast());
    // The last three types exist only in later editions of C.
    let types = info.extInfo.cast::<[u16; 50]>().as_ref();
    log(format!(
        "init extension {} version {} revision {:#x} size {} segments {} id {} slots {} types \
         {types:?}",
        info.moduleId,
        info.nvtxVer,
        info.compatId,
        info.structSize,
        info.segmentsCount,
        segment.segmentId,
        segment.slotCount
    ));
    (option("refuse") != Some(&info.moduleId.to_string())).into()
}

/// Attaches this tool from Rust.
pub fn attach() -> Result<(), ToolStatus> {
    // SAFETY: these are entry points by the protocol.
    nvtx_sys::attach("raw tool", unsafe {
        Injection::new(
            InitializeInjectionNvtx2,
            Some(InitializeInjectionNvtxExtension),
        )
    })
}
