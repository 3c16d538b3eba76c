//! Programs that end normally with no tool, and must do so under `attach` and `run` too.

use crate::running::*;
use crate::*;
use nvtx_tests::{library, program};
use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, CString, c_long, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{sleep, spawn};
use std::time::Duration;

const KILL: u32 = libc::SECCOMP_RET_KILL_PROCESS;

/// A call, perhaps the place and the value of one of its arguments, and the action.
type Rule = (c_long, Option<(u32, u32)>, u32);

/// Gives this thread, and those that it starts, a filter.
pub fn filter(rules: &[Rule], otherwise: u32) {
    let step = |code, jf, k| libc::sock_filter { code, jt: 0, jf, k };
    let (load, skip_unless, answer) = (0x20, 0x15, 6);
    let mut steps = Vec::new();
    for &(call, argument, action) in rules {
        let (offset, value) = argument.map_or((0, call as u32), |(at, value)| (16 + 8 * at, value));
        steps.extend([step(load, 0, 0), step(skip_unless, 3, call as u32)]);
        steps.extend([step(load, 0, offset), step(skip_unless, 1, value)]);
        steps.push(step(answer, 0, action));
    }
    steps.push(step(answer, 0, otherwise));
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, 2, &program), 0);
    }
}

pub fn kill_on(call: c_long) {
    filter(&[(call, None, KILL)], libc::SECCOMP_RET_ALLOW);
}

fn refuse(call: c_long, argument: Option<(u32, u32)>, error: i32) {
    let action = libc::SECCOMP_RET_ERRNO | error as u32;
    filter(&[(call, argument, action)], libc::SECCOMP_RET_ALLOW);
}

/// The program must still be making events after the attachment.
fn assert_unharmed_by_attach(program: &Program) {
    let mut running = Running::start(program);
    running.assert_records("tick");
    running.assert_records("tick");
    assert_eq!(running.child.try_wait().unwrap(), None);
}

#[test]
fn a_call_site_may_hold_a_lock_that_is_wanted_under_the_loaders() {
    static REGISTRY: Mutex<()> = Mutex::new(());
    extern "C" fn register(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> i32 {
        drop(REGISTRY.lock());
        0
    }
    assert_unharmed_by_attach(&program(|| {
        spawn(|| {
            loop {
                unsafe { libc::dl_iterate_phdr(Some(register), std::ptr::null_mut()) };
                sleep(Duration::from_micros(100));
            }
        });
        repeat(|| {
            let _held = REGISTRY.lock();
            sleep(Duration::from_millis(2));
            tick();
        });
    }));
}

/// Once it is switched on, it has a lock and makes an event under that.
struct Annotated;

static IS_ANNOTATING: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static ALLOCATOR: Annotated = Annotated;

unsafe impl GlobalAlloc for Annotated {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        static LOCK: Mutex<()> = Mutex::new(());
        if IS_ANNOTATING.load(SeqCst) {
            let _held = LOCK.lock();
            tick();
        }
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}

#[test]
fn a_call_site_may_hold_the_allocators_lock() {
    assert_unharmed_by_attach(&program(|| {
        tick();
        IS_ANNOTATING.store(true, SeqCst);
        repeat(|| drop(std::hint::black_box(Box::new(1))));
    }));
}

#[test]
#[cfg_attr(slowed, ignore = "a sanitizer's frames are larger")]
fn a_call_site_may_have_little_stack_and_a_pending_dlerror() {
    /// What a debug build needs for an event, with the C library's part.
    const LEFT: usize = 12 << 10;
    fn descend(floor: usize) {
        let frame = std::hint::black_box([0_u8; 256]);
        if frame.as_ptr().addr() > floor + LEFT {
            descend(floor);
        } else {
            tick();
        }
        std::hint::black_box(frame);
    }
    assert_unharmed_by_attach(&program(|| unsafe {
        let (mut attributes, mut floor) = (std::mem::zeroed(), std::ptr::null_mut());
        libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
        libc::pthread_attr_getstack(&attributes, &mut floor, &mut 0);
        tick();
        repeat(|| {
            libc::dlopen(c"no-such-library.so".as_ptr(), libc::RTLD_NOW);
            descend(floor.addr());
            assert!(!libc::dlerror().is_null(), "the error was cleared");
        });
    }));
}

#[test]
fn a_thread_may_always_have_signals_blocked() {
    assert_unharmed_by_attach(&program(|| unsafe {
        let mut blocked = std::mem::zeroed();
        libc::sigaddset(&mut blocked, libc::SIGUSR1);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
        repeat(tick);
    }));
}

fn assert_refused_for_seccomp(program: &Program) {
    let mut running = Running::start(program);
    let outcome = running.command("attach", &["--duration", "50ms"]).try_run();
    let names_all = ["seccomp", "memfd_create"].map(|word| outcome.stderr.contains(word));
    assert_eq!(
        (outcome.status.code(), names_all),
        (Some(125), [true; 2]),
        "{}",
        outcome.stderr
    );
    sleep(Duration::from_millis(50));
    assert_eq!(running.child.try_wait().unwrap(), None);
}

#[test]
fn a_filter_that_kills_is_never_risked() {
    let program = program(|| {
        kill_on(std::env::var("CALL").unwrap().parse().unwrap());
        repeat(tick);
    });
    for call in [
        libc::SYS_memfd_create,
        libc::SYS_membarrier,
        libc::SYS_mremap,
    ] {
        assert_refused_for_seccomp(&program.env("CALL", call.to_string()));
    }
}

#[test]
fn a_containers_filter_needs_no_flag() {
    let program = program(|| repeat(tick));
    // Both the program and the command inherit this thread's.
    refuse(libc::SYS_reboot, None, libc::EPERM);
    assert_unharmed_by_attach(&program);
}

#[test]
fn a_containers_filter_is_tried_too() {
    let program = program(|| repeat(tick));
    kill_on(libc::SYS_membarrier);
    assert_refused_for_seccomp(&program);
}

#[test]
#[ignore = "needs root, outside any container"]
fn a_privileged_process_reads_a_harmless_filter_and_interrupts_no_call() {
    assert_unharmed_by_attach(&program(|| unsafe {
        kill_on(libc::SYS_munlock);
        let poll = libc::epoll_create1(0);
        repeat(|| {
            assert_eq!(libc::epoll_wait(poll, &mut std::mem::zeroed(), 1, 50), 0);
            tick();
        });
    }));
}

/// Each has enough events for several windows of the log.
fn events_on_threads_and_in_a_child() {
    let work = || (0..200_000).for_each(|_| tick());
    (0..3).for_each(|_| spawn(work).join().unwrap());
    nvtx_tests::in_fork(work);
}

#[test]
fn once_recording_has_begun_only_ordinary_calls_are_made() {
    let program = program(|| {
        nvtx::mark!("first");
        for call in [
            libc::SYS_tgkill,
            libc::SYS_kill,
            libc::SYS_getppid,
            libc::SYS_truncate,
            libc::SYS_statfs,
            libc::SYS_munlock,
            libc::SYS_membarrier,
        ] {
            kill_on(call);
        }
        kill_on(libc::SYS_prctl);
        events_on_threads_and_in_a_child();
        std::process::exit(0);
    });
    for options in [&[][..], &["--ring", "64M"], &["--duration", "60s"]] {
        recorded(&program, options).run();
        assert_eq!(row(&program, "tick")["count"], 800_000, "{options:?}");
    }
}

fn address_space() -> u64 {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    4096 * pages.split(' ').next().unwrap().parse::<u64>().unwrap()
}

#[test]
fn the_log_takes_address_space_only_as_it_is_needed() {
    let program = program(|| {
        let before = address_space();
        nvtx::mark!("first");
        let limit = libc::rlimit {
            rlim_cur: (before + (32 << 20)) as _,
            rlim_max: libc::RLIM_INFINITY,
        };
        unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) };
        // That is 60 MB of log.
        let long = "x".repeat(3000);
        (0..20_000).for_each(|number| nvtx::mark!("{number} {long}"));
        std::hint::black_box(vec![1_u8; 10 << 20]);
    });
    recorded(&program, &[]).run();
    assert_eq!(summary(&program)["dropped"], 0);
}

#[test]
fn a_fork_is_noticed_without_the_kernels_help() {
    let program = program(|| {
        refuse(
            libc::SYS_madvise,
            Some((2, libc::MADV_WIPEONFORK as u32)),
            libc::EINVAL,
        );
        tick();
        events_on_threads_and_in_a_child();
        tick();
    });
    recorded(&program, &[]).run();
    let summary = summary(&program);
    assert_eq!(row(&program, "tick")["count"], 800_002);
    assert_eq!(
        summary["processes"][1]["parent"],
        summary["processes"][0]["process"]
    );
    assert_eq!(summary["notes"], serde_json::json!([]));
}

fn refuse_shared_mappings() {
    #[cfg(target_pointer_width = "64")]
    let mmap = libc::SYS_mmap;
    #[cfg(target_pointer_width = "32")]
    let mmap = libc::SYS_mmap2;
    refuse(mmap, Some((3, libc::MAP_SHARED as u32)), libc::ENODEV);
}

#[test]
fn a_job_that_cannot_be_recorded_does_not_seem_to_have_been() {
    let program = program(|| {
        refuse_shared_mappings();
        tick();
        println!("ran");
    });
    let late = recorded(&program, &[]).try_run();
    assert_eq!(late.status.code(), Some(125), "{}", late.stderr);
    refuse_shared_mappings();
    let early = recorded(&program, &[]).try_run();
    assert_eq!(
        (early.status.code(), early.stdout.contains("ran")),
        (Some(125), false)
    );
    assert!(early.stderr.contains("--log-dir"), "{}", early.stderr);
}

/// Loads the plugin, has it make events for a while, and checks that it is unloaded again.
fn use_plugin(path: &CStr, events: u32) {
    extern "C" fn pause() {
        sleep(Duration::from_millis(1));
    }
    unsafe {
        let plugin = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        let work = libc::dlsym(plugin, c"plugin_work".as_ptr());
        let work = std::mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn())>(work);
        (0..events).for_each(|_| work(pause));
        libc::dlclose(plugin);
    }
    // The thread that loads the recorder may have a reference for a moment.
    let name = path.to_str().unwrap();
    wait_until(|| {
        !std::fs::read_to_string("/proc/self/maps")
            .unwrap()
            .contains(name)
    });
}

#[test]
fn a_plugin_is_recorded_when_it_is_loaded_meanwhile_and_can_be_reloaded() {
    let program = program(|| {
        let path = library("test_plugin").canonicalize().unwrap();
        let path = CString::new(path.to_str().unwrap()).unwrap();
        spawn(|| repeat(tick));
        loop {
            use_plugin(&path, 800);
            nvtx::mark!("unloaded");
            sleep(Duration::from_millis(20));
        }
    });
    let mut running = Running::start(&program);
    running
        .command("attach", &["--delay", "1200ms", "--duration", "4s"])
        .run();
    let count = |name| row(&program, name)["count"].as_u64().unwrap_or(0);
    assert!(
        count("plugin") > 800 && count("unloaded") >= 2,
        "{:?}",
        rows(&program)
    );
    assert_eq!(running.child.try_wait().unwrap(), None);
}
