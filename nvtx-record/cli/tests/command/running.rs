//! A program that runs on while a test attaches to it.

use crate::*;
use nvtx_tests::Outcome;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

/// The program is killed when this is dropped.
pub struct Running {
    pub program: Program,
    pub child: Child,
    pub id: u32,
}

/// Says that the program is ready, and lets the test's other children debug it, as Yama may not.
pub fn be_ready() {
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
    println!("ready");
}

/// The rest of a program's life.
pub fn repeat(work: impl Fn()) {
    work();
    be_ready();
    loop {
        work();
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn tick() {
    nvtx::scope!("tick");
}

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(
            began.elapsed() < Duration::from_secs(60),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Running {
    /// Returns once the program has printed this.
    pub fn until(program: &Program, text: &str) -> Self {
        let name = format!("output-{}", nvtx_tool::now());
        let file = std::fs::File::create(program.path(&name)).unwrap();
        let child = program
            .command()
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        let mut running = Self {
            program: program.clone(),
            id: child.id(),
            child,
        };
        wait_until(|| {
            let (ended, output) = (
                running.child.try_wait().unwrap(),
                std::fs::read_to_string(program.path(&name)).unwrap(),
            );
            assert!(
                ended.is_none() || output.contains(text),
                "{ended:?}: {output}"
            );
            output.contains(text)
        });
        running
    }

    pub fn start(program: &Program) -> Self {
        Self::until(program, "ready")
    }

    /// For a program that was started by another, which waits for it.
    pub fn choose_child(&mut self) {
        let children =
            std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.id)).unwrap();
        self.id = children.trim().parse().unwrap();
    }

    pub fn command(&self, verb: &str, options: &[&str]) -> Program {
        command(
            &self.program,
            &[verb, &self.id.to_string(), "--json", "summary.json"],
        )
        .args(options)
    }

    /// Attaches for a moment, and checks that this name was recorded.
    #[track_caller]
    pub fn assert_records(&self, name: &str) -> Outcome {
        let outcome = self.command("attach", &["--duration", "300ms"]).run();
        assert!(
            row(&self.program, name)["count"].as_u64() > Some(0),
            "{}{}",
            outcome.stdout,
            outcome.stderr
        );
        outcome
    }

    /// An attachment that has begun, and lasts until it is stopped.
    pub fn attached(&self, options: &[&str]) -> Self {
        Self::until(&self.command("attach", options), "recording process")
    }

    pub fn signal(&self, signal: i32) {
        assert_eq!(unsafe { libc::kill(self.id as i32, signal) }, 0);
    }

    pub fn has_log_mapped(&self) -> bool {
        std::fs::read_to_string(format!("/proc/{}/maps", self.id))
            .unwrap()
            .contains("nvtx-record-log")
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.id))
            .unwrap()
            .count()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            unsafe { libc::kill(self.id as i32, libc::SIGKILL) };
        }
        let _ = (self.child.kill(), self.child.wait());
    }
}
