//! Runs part of a test in a process of its own, since a process finds its tool only once.

use crate::library;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const CHILD: &str = "NVTX_TEST_CHILD";
const TIMEOUT: Duration = Duration::from_secs(600);

/// A command line, an environment and a folder to run them in. Clones share the folder.
#[derive(Clone)]
pub struct Program {
    line: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    folder: Arc<TempDir>,
    is_test: bool,
}

/// What a program did.
#[derive(Debug)]
pub struct Outcome {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    /// The raw tool's log.
    pub log: Vec<String>,
}

/// The program whose `main` is `body`: this test binary again, running only the calling test.
///
/// In that process this call runs `body` and exits, so it must come first in the test.
pub fn program<F: FnOnce()>(body: F) -> Program {
    program_of::<F>(body)
}

/// The same for a helper, where `F` is a closure that was written in the test.
pub fn program_of<F>(body: impl FnOnce()) -> Program {
    if std::env::var_os(CHILD).is_some() {
        eprintln!("{CHILD}");
        body();
        std::process::exit(0);
    }
    let (_crate, path) = std::any::type_name::<F>().split_once("::").unwrap();
    let test = path.split("::{{closure}}").next().unwrap();
    let program = Program::new(std::env::current_exe().unwrap()).args([
        "--exact",
        test,
        "--nocapture",
        "--include-ignored",
        "--quiet",
    ]);
    Program {
        is_test: true,
        ..program
    }
    .env(CHILD, "1")
}

/// What must stand before a program of this target, such as an emulator.
pub fn launcher() -> Option<OsString> {
    std::env::var_os("TEST_RUNNER")
}

impl Program {
    /// A program of this target.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::host(program).under(launcher())
    }

    /// A program of the machine that runs the tests.
    pub fn host(program: impl AsRef<OsStr>) -> Self {
        Self {
            line: vec![program.as_ref().into()],
            variables: Vec::new(),
            folder: Arc::new(TempDir::new().unwrap()),
            is_test: false,
        }
    }

    /// Adds arguments.
    pub fn args(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let mut program = self.clone();
        program.line.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().into()),
        );
        program
    }

    /// Puts another command in front.
    pub fn under(&self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let mut program = self.clone();
        program
            .line
            .splice(0..0, wrapper.into_iter().map(|word| word.as_ref().into()));
        program
    }

    /// Runs the same arguments with another program file.
    pub fn with_file(&self, file: &Path) -> Self {
        let mut program = self.clone();
        program.line[usize::from(launcher().is_some())] = file.into();
        program
    }

    /// Another command line in the same folder, with a plain environment.
    pub fn beside(&self, line: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        Self {
            line: Vec::new(),
            variables: Vec::new(),
            folder: self.folder.clone(),
            is_test: false,
        }
        .args(line)
    }

    /// Sets an environment variable.
    pub fn env(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut program = self.clone();
        program.variables.push((name.into(), value.as_ref().into()));
        program
    }

    /// Names a tool's library.
    pub fn tool(&self, library: impl AsRef<OsStr>) -> Self {
        self.env(nvtx_sys::PATH_VARIABLE, library)
    }

    /// Attaches the raw tool with these options.
    pub fn raw_tool(&self, options: &str) -> Self {
        self.tool(library("raw_tool")).env("RAW_TOOL", options)
    }

    /// Makes a library loadable under another file name, and only by this program.
    pub fn with_library(&self, library: &Path, name: &str) -> Self {
        std::fs::create_dir_all(self.path("libraries")).unwrap();
        std::fs::copy(library, self.path("libraries").join(name)).unwrap();
        let variable = if cfg!(windows) {
            "PATH"
        } else {
            "LD_LIBRARY_PATH"
        };
        let inherited = std::env::var_os(variable).unwrap_or_default();
        self.env(
            variable,
            std::env::join_paths(
                [self.path("libraries")]
                    .into_iter()
                    .chain(std::env::split_paths(&inherited)),
            )
            .unwrap(),
        )
    }

    /// Gives it the double as its CUDA driver.
    pub fn with_cuda_double(&self) -> Self {
        self.with_library(&library("cuda_double"), crate::double::FILE)
    }

    /// A file in the program's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The command, for a test that has to talk to it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.line[0]);
        for inherited in [
            nvtx_sys::PATH_VARIABLE,
            "NVTX_LOG",
            "NVTX_DISABLE",
            "RUST_BACKTRACE",
        ] {
            command.env_remove(inherited);
        }
        command
            .args(&self.line[1..])
            .current_dir(self.folder.path())
            .env("RAW_TOOL_LOG", self.path("calls"))
            .envs(self.variables.clone());
        command
    }

    /// Runs it, however that ends. A hang fails the test.
    #[track_caller]
    pub fn try_run(&self) -> Outcome {
        let create = |name| File::create(self.path(name)).unwrap();
        create("calls");
        let mut child = self
            .command()
            .stdin(Stdio::null())
            .stdout(create("stdout"))
            .stderr(create("stderr"))
            .spawn()
            .unwrap();
        let deadline = Instant::now() + TIMEOUT;
        while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(3));
        }
        let _ = child.kill();
        let status = child.wait().unwrap();
        let read = |name| {
            String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap()).replace("\r\n", "\n")
        };
        assert!(
            Instant::now() < deadline,
            "the program hung:\n{}",
            read("stderr")
        );
        let stderr = read("stderr").replace(&format!("{CHILD}\n"), "");
        Outcome {
            status,
            stdout: read("stdout"),
            stderr,
            log: read("calls").lines().map(String::from).collect(),
        }
    }

    /// Runs it, and fails the test unless it succeeds.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        let outcome = self.try_run();
        assert!(
            outcome.status.success(),
            "{}\n{}\n{}",
            outcome.status,
            outcome.stdout,
            outcome.stderr
        );
        let started = || {
            std::fs::read(self.path("stderr"))
                .unwrap()
                .windows(CHILD.len())
                .any(|text| text == CHILD.as_bytes())
        };
        assert!(!self.is_test || started(), "the test's body did not run");
        outcome
    }
}

impl Outcome {
    /// The raw tool's calls, without its initialisation.
    pub fn calls(&self) -> Vec<&str> {
        self.log
            .iter()
            .map(String::as_str)
            .filter(|line| !line.starts_with("init "))
            .collect()
    }

    /// How many lines of the raw tool's log begin like this.
    pub fn count(&self, prefix: &str) -> usize {
        self.log
            .iter()
            .filter(|line| line.starts_with(prefix))
            .count()
    }
}
