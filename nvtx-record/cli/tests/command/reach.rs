//! A process that has changed its user, its files or its environment before its first NVTX call is
//! recorded, or else named.

use crate::running::tick;
use crate::*;
use nvtx_tests::program;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

fn become_nobody() {
    assert_eq!(
        unsafe { (libc::setgid(65534), libc::setuid(65534)) },
        (0, 0)
    );
}

/// Lives long enough to be noticed on a loaded machine.
fn tick_and_linger() {
    tick();
    std::thread::sleep(Duration::from_secs(3));
}

fn notes(program: &Program) -> Vec<String> {
    serde_json::from_value(summary(program)["notes"].clone()).unwrap()
}

#[track_caller]
fn assert_named(program: &Program, cause: &str) {
    let mut missing = notes(program);
    missing.retain(|note| note.starts_with("any events of process "));
    assert!(
        missing.len() == 1 && missing[0].contains(cause),
        "{:?}",
        notes(program)
    );
}

#[test]
#[ignore = "needs root"]
fn a_privileged_process_may_change_its_user_before_its_first_call() {
    let program = program(|| {
        become_nobody();
        tick();
    });
    for options in [&["--keep-log"][..], &["--ring", "1M"]] {
        recorded(&program, options).run();
        assert_eq!(rows(&program), ["1 tick@"]);
    }
    let log = program.path(&files(&program, ".nvtxlog")[0]);
    let about = log.join(&files_in(&log, ".log")[0]).metadata().unwrap();
    assert_eq!((about.uid(), about.mode() & 0o777), (0, 0o600));
}

#[test]
#[ignore = "needs root and unshare"]
fn a_privileged_process_may_see_the_logs_folder_read_only() {
    let program = program(|| tick());
    let script = r#"mount --bind -o ro "$NVTX_RECORD_LOG" "$NVTX_RECORD_LOG" && exec "$@""#;
    let boxed = program.under(["unshare", "--mount", "sh", "-c", script, "sh"]);
    recorded(&boxed, &[]).run();
    assert_eq!(rows(&program), ["1 tick@"]);
}

#[test]
fn others_can_read_the_library_but_not_change_it_or_find_the_socket() {
    let program = program(|| {
        let library = std::path::PathBuf::from(std::env::var(nvtx_sys::PATH_VARIABLE).unwrap());
        let mode = |path: &std::path::Path| path.metadata().unwrap().mode() & 0o777;
        assert_eq!(mode(&library), 0o644);
        assert_eq!(mode(library.parent().unwrap()), 0o711);
        let socket = std::env::var("NVTX_RECORD_SOCKET").unwrap();
        let (_, key) = socket.rsplit_once('/').unwrap();
        let sockets = std::fs::read("/proc/net/unix").unwrap();
        assert!(!String::from_utf8_lossy(&sockets).contains(key));
    });
    recorded(&program, &[]).run();
}

#[test]
#[cfg_attr(slowed, ignore = "an emulator does not show its program's code")]
fn a_client_with_a_cleared_environment_is_named_and_no_other_program() {
    let program = program(|| tick_and_linger());
    let script = r#"env -i sleep 2 & exec env -u "$0" "$@""#;
    let cleared = program.under(["sh", "-c", script, nvtx_sys::PATH_VARIABLE]);
    recorded(&cleared, &["--no-sampling"]).run();
    assert_named(&program, "the environment was cleared");
    assert!(!notes(&program).concat().contains("sleep"));
}

#[test]
#[ignore = "needs root and unshare"]
fn a_privileged_process_that_cannot_reach_the_library_is_named() {
    let program = program(|| {
        become_nobody();
        tick_and_linger();
    });
    let script = r#"mount -t tmpfs none "${NVTX_INJECTION64_PATH%/*}" && exec "$@""#;
    let boxed = program.under(["unshare", "--mount", "sh", "-c", script, "sh"]);
    recorded(&boxed, &[]).run();
    assert_named(&program, "library was out of reach");

    let closed = program.path("closed");
    std::fs::create_dir(&closed).unwrap();
    std::fs::set_permissions(&closed, PermissionsExt::from_mode(0o700)).unwrap();
    recorded(&program, &[]).env("TMPDIR", closed).run();
    assert_named(&program, "library was out of reach");
}

#[test]
#[ignore = "needs root"]
fn a_privileged_process_with_a_filter_of_its_own_is_named_and_opens_no_socket() {
    let program = program(|| {
        crate::harmless::kill_on(libc::SYS_socket);
        become_nobody();
        tick_and_linger();
    });
    recorded(&program, &[]).run();
    assert_named(&program, "no log could be made");
}
